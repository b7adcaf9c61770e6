"""Run a method's loss and its gradient once, on a real batch, and write down what torch did.

step       one training step of one trial, as a tape
recorder   hears each of torch's operations, and refuses what a tape could not repeat
rewrites   some operations in terms of simpler ones
numbers    the epoch and the step, which change while the tape stays the same
tables     a method's state, and all else that outlasts a step
tape       what is written down
"""
