"""Training, which stands alone: it knows nothing of noise models, ids or the store. `training.fit` is the way in.

training                  fit(method, model, options, inputs, labels), and which learner a model gets
fused/, learners/         the ways to fit a model
models/, methods/         the built-in ones
model, learner, method    their protocols
task, fit, batch          what passes between them
"""
