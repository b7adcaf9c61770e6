"""Small MLPs trained by compiled code, one network at a time, so that each stays in the processor's nearest cache.

From the outside in:

    learner      which fits it takes, and what they cost
    trainer      the weights and batch orders, as NumPy arrays
    methods      which built-in method is which compiled loss, and the arrays that each needs
    shuffles     batch orders
    kernels      the compiled loops: a training step, and prediction
    losses, softmax, layers, optimisers      the parts of a step
    language     how such parts are written and compiled
"""
