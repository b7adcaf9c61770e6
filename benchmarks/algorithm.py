"""What `ce` costs when it is written as an Algorithm, beside the built-in, on ResNet-32.

    python benchmarks/algorithm.py

The two take turns at short epochs, so that a busy machine slows both alike. On a CPU, the time is the
process's own.
"""

import time

import numpy as np
import torch

import lnray
from lnray.allocator import keep_freed_memory
from lnray.data.devices import usable_device
from lnray.train.choices import learner_for
from lnray.train.methods import METHODS
from lnray.train.models import MODELS
from lnray.train.models.resnet import IMAGE_RECIPE
from lnray.train.options import Train
from lnray.train.process_settings import training_settings
from lnray.train.protocols.learner import Workspace

DEVICE = usable_device()
IMAGES = 256 if DEVICE == "cpu" else 12_800
ROUNDS = 15


class CrossEntropy(lnray.Algorithm):
    def loss(self, batch, state):
        return torch.nn.functional.cross_entropy(batch.logits, batch.labels)


def main() -> None:
    random = np.random.default_rng(0)
    images = random.integers(256, size=(IMAGES, 32, 32, 3), dtype=np.uint8)
    task = lnray.Task({"train": images}, 10, random.integers(10, size=IMAGES), seed=0)
    learner = learner_for(MODELS.resolve("resnet32"), Train.parse(IMAGE_RECIPE))
    learner.workspace = Workspace(DEVICE)
    trainers = [learner.trainer([task], method) for method in (METHODS.resolve("ce"), CrossEntropy())]
    clock = time.process_time if DEVICE == "cpu" else time.perf_counter

    seconds = np.zeros((1 + ROUNDS, 2))  # the first round warms up
    losses = np.zeros_like(seconds)
    for round_number, which in np.ndindex(seconds.shape):
        started = clock()
        losses[round_number, which] = trainers[which].train_epoch().item()
        seconds[round_number, which] = clock() - started
    low, median, high = np.percentile(seconds[1:, 1] / seconds[1:, 0], [25, 50, 75])
    print(f"The Algorithm takes {median:.3f} times as long as the built-in (quartiles {low:.3f} and {high:.3f}).")
    print(f"Their first epoch's losses are {losses[0, 0]:.6f} and {losses[0, 1]:.6f}.")


if __name__ == "__main__":
    keep_freed_memory()
    with training_settings(torch.get_num_threads()):
        main()
