"""Tasks and trainers on plain arrays."""

import numpy as np

from lnray.learners.base import Workspace
from lnray.learners.task import Task, TrueNoise


def task_on(inputs, labels, classes, seed=0, **options):
    return Task(inputs, classes, labels, seed, TrueNoise(0.2, np.eye(classes)), **options)


def trainer_of(tasks, model, method, options, device="cpu"):
    learner = model.make_learner(options)
    learner.workspace = Workspace(device)
    return learner.trainer(tasks, method)
