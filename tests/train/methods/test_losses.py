"""Each method's loss and gradient against a plain single-model version of its formula."""

import math

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, one_hot

import lnray
from lnray.train.methods import METHODS
from lnray.train.methods.confident import assign_folds
from lnray.train.task import TrueNoise
from support import reference, told

MEMBERS, SAMPLES, CLASSES, A = 4, 10, 5, -math.log(1e-4)


def random(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


class Setup:
    """Linear networks, so that gradients reach something that a plain version shares."""

    def __init__(self, entry, epsilon=0.4, scale=1.0):
        self.method = METHODS.resolve(told(entry))
        self.weights = (scale * random(MEMBERS, CLASSES, 3)).requires_grad_()
        self.inputs = random(MEMBERS // 2, SAMPLES, 3, seed=1).repeat_interleave(2, dim=0)
        self.labels = random(MEMBERS // 2, SAMPLES, CLASSES, seed=2).argmax(dim=2).repeat_interleave(2, dim=0)
        self.transition = random(MEMBERS, CLASSES, CLASSES, seed=3).relu() + torch.eye(CLASSES)
        self.transition /= self.transition.sum(dim=2, keepdim=True)
        self.run = lnray.Run(
            SAMPLES,
            CLASSES,
            200,
            [SAMPLES],
            self.method.networks,
            [TrueNoise(epsilon, matrix.numpy()) for matrix in self.transition],
            [(m, "final") for m in range(MEMBERS)],
        )
        self.state = self.method.start(self.run)

    def step(self, epoch=0, order=None):
        order = torch.arange(SAMPLES) if order is None else order
        self.method.begin_epoch(self.run, epoch, self.state)
        arrays = self.inputs[:, order], self.labels[:, order], order.expand(MEMBERS, -1)
        self.batch = lnray.Batch(self.run, epoch, 0, *arrays, lambda x: self.weights @ x.mT)
        return self.method.loss(self.batch, self.state)

    def logits(self, member):
        return self.inputs[member] @ self.weights[member].T

    def check(self, found, plain):
        expected = torch.stack([plain(member) for member in range(MEMBERS)])
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(
            *(torch.autograd.grad(losses.sum(), self.weights)[0] for losses in (found, expected))
        )


def reverse(probabilities, y):
    return -(probabilities * one_hot(y, CLASSES).clamp(min=1e-4).log()).sum(dim=1)


FORMULAS = {
    "ce": ({}, lambda P, p, y, T: -p.log()),
    "sce": ({"alpha": 6, "beta": 0.5}, lambda P, p, y, T: -6 * p.log() + 0.5 * reverse(P, y)),
    "gce": ({}, lambda P, p, y, T: (1 - p**0.7) / 0.7),
    "nce_rce": ({"alpha": 10, "beta": 0.1}, lambda P, p, y, T: 10 * p.log() / P.log().sum(dim=1) + 0.1 * A * (1 - p)),
    "forward": ({}, lambda P, p, y, T: -(P @ T)[range(SAMPLES), y].log()),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_plain_losses(name):
    options, formula = FORMULAS[name]
    setup = Setup({"name": name, **options})

    def plain(member):
        probabilities, y = setup.logits(member).softmax(dim=1), setup.labels[member]
        return formula(probabilities, probabilities[range(SAMPLES), y], y, setup.transition[member])

    setup.check(setup.step(), plain)


@pytest.mark.parametrize("name", [*FORMULAS, "elr", "mixup", "coteaching", "sop", "jocor"])
def test_saturated_logits_give_finite_losses_and_gradients(name):
    setup = Setup(name, scale=1e4)
    for epoch in range(30):
        losses = setup.step(epoch)
    assert losses.isfinite().all()
    assert torch.autograd.grad(losses.sum(), setup.weights)[0].isfinite().all()


def test_mixup():
    setup = Setup("mixup")
    found = setup.step()

    def plain(member):
        share, partner, y = setup.state["share"][member, 0], setup.state["partner"][member], setup.labels[member]
        assert sorted(partner.tolist()) == list(range(SAMPLES)) != partner.tolist()
        logits = (share * setup.inputs[member] + (1 - share) * setup.inputs[member, partner]) @ setup.weights[member].T
        return share * cross_entropy(logits, y, reduction="none") + (1 - share) * cross_entropy(
            logits, y[partner], reduction="none"
        )

    setup.check(found, plain)


@pytest.mark.parametrize("alpha", [0.2, 1, 4])
def test_mixup_shares_have_betas_variance(alpha):
    setup = Setup({"name": "mixup", "alpha": alpha})
    setup.run.batch_sizes = [2] * 2000
    setup.method.begin_epoch(setup.run, 0, setup.state)
    assert setup.state["share"].var().item() == pytest.approx(1 / (8 * alpha + 4), rel=0.05)


def test_elr_keeps_a_target_for_each_sample():
    setup, targets = Setup("elr"), torch.zeros(MEMBERS, SAMPLES, CLASSES)
    for order in (torch.tensor([3, 1, 4]), torch.tensor([4, 0, 3, 9])):

        def plain(member, order=order):
            logits = setup.logits(member)[order]
            probabilities = logits.softmax(dim=1).clamp(1e-4, 1 - 1e-4)
            targets[member, order] = 0.7 * targets[member, order] + 0.3 * probabilities.detach()
            agreement = (targets[member, order] * probabilities).sum(dim=1)
            return cross_entropy(logits, setup.labels[member, order], reduction="none") + 3 * (1 - agreement).log()

        setup.check(setup.step(order=order), plain)


@pytest.mark.parametrize(
    ("options", "epsilon", "epoch", "kept"),
    [
        ({}, 0.4, 0, 10),
        ({}, 0.4, 5, 8),
        ({}, 0.4, 10, 6),
        ({}, 0.9, 99, 1),
        ({}, 1, 99, 1),
        ({"forget_rate": 0.2}, 0.9, 99, 8),
    ],
)
def test_coteaching_learns_from_the_peers_smallest_losses(options, epsilon, epoch, kept):
    setup = Setup({"name": "coteaching", **options}, epsilon)

    def plain(member):
        return cross_entropy(setup.logits(member), setup.labels[member], reduction="none")

    setup.check(setup.step(epoch), plain)
    for member, peer in enumerate([1, 0, 3, 2]):
        assert setup.batch.selected[member].nonzero().flatten().tolist() == sorted(
            plain(peer).argsort()[:kept].tolist()
        )
    assert setup.method.told_noise == (not options)


@pytest.mark.parametrize("variant", ["conf_joint", "argmax", "pbc", "pbnr", "both"])
def test_confident_learning_agrees_with_the_published_masks(variant):
    saved = np.load(reference("reference/confident_learning.npz"))
    kept = METHODS.resolve(f"cl_{variant}").keep(
        saved["noisy_labels"].astype(int), saved["probabilities"].astype(np.float32)
    )
    assert (kept == saved[f"keep_{variant}"]).mean() >= 0.995


def test_confident_learning_weights_and_folds():
    method, labels = METHODS.resolve("cl_pbc"), np.repeat([0, 1, 3], [12, 2, 7])
    assert method.class_weights(labels, np.arange(21) % 3 == 0, 4).tolist() == [3, 2, 0, 3.5]
    folds = assign_folds(labels, 5, np.random.default_rng(0))
    for members in (folds, *(folds[labels == k] for k in (0, 1, 3))):
        assert np.ptp(np.bincount(members, minlength=5)) <= 1
