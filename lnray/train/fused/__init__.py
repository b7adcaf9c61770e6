"""MLPs trained by compiled code, one network at a time, so that each stays in the processor's nearest cache.

A method has no second definition here: its torch loss is traced, and the code is generated from the trace.
From the outside in:

    learner      which fits it takes, and what becomes of the others
    trainer      the weights, and the epochs
    phases       a trace with its kernel, checked against torch
    shuffles     batch orders
    kernels, prediction      the compiled programs
    generator    from a tape to loops
    tracing      from a loss to a tape
    layers, optimisers       the parts of a step that are the same for all methods
    language     how such parts are written and compiled
"""
