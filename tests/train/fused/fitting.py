"""Fits of the same tasks by both backends."""

from dataclasses import replace

import numpy as np
import pytest

from lnray.train.choices import learner_for
from lnray.train.fused.language.compiler import Processor
from lnray.train.methods import METHODS
from lnray.train.models import MODELS
from lnray.train.options import Train
from lnray.train.task import Notes, Task, TrueNoise
from support import told


def record(epochs, classes, losses):
    """In place of a trial's scoring: keeps all that the learner hands over."""
    rows = zip(epochs, losses, classes["train"], classes["test"], strict=True)
    return [{"epoch": epoch, "loss": loss, "classes": np.hstack([train, test])} for epoch, loss, train, test in rows]


def make_tasks(random, samples, width, classes, *, scale=1.0, epsilon=0.3, subsets=False, weights=False):
    """Four tasks, of which two share a seed. The last class has no samples."""
    clean = random.integers(classes - 1, size=samples + 70)
    rows = (scale * (random.normal(size=(classes, width))[clean] + random.normal(size=(len(clean), width)))).astype("f")
    inputs, tasks = {"train": rows[:samples], "test": rows[samples:]}, []
    for seed in (0, 1, 0, 2**40):
        flipped = random.random(samples) < epsilon
        labels = np.where(flipped, (clean[:samples] + 1) % (classes - 1), clean[:samples])
        transition = (1 - epsilon) * np.eye(classes) + epsilon * random.dirichlet(np.ones(classes), classes)
        task = Task(inputs, classes, labels, seed, TrueNoise(epsilon, transition), evaluate=record)
        if subsets and len(tasks) != 1:
            task = task.but(subset=random.permutation(samples)[: random.integers(1, samples + 1)])
        if weights and len(tasks) != 2:
            task = task.but(class_weights=random.uniform(0.2, 3, classes))
        tasks.append(task)
    return tasks


def fit(backend, tasks, method, model=None, **options):
    learner = learner_for(MODELS.resolve({"name": "mlp", **(model or {})}), Train.parse(options | {"backend": backend}))
    tasks = [replace(task, notes=Notes()) for task in tasks]
    return list(zip(tasks, learner.fit(tasks, METHODS.accept(told(method))), strict=True))


def assert_agree(tasks, method, model=None, tolerance=1e-4, **options):
    both = (fit(backend, tasks, method, model, **options) for backend in ("fused", "torch"))
    for (task, fused), (torch_task, expected) in zip(*both, strict=True):
        assert not task.failed and not torch_task.failed
        assert not task.notes.notices, task.notes.notices
        assert task.notes.metrics == pytest.approx(torch_task.notes.metrics, abs=tolerance)
        assert task.notes.told_noise == torch_task.notes.told_noise
        for split, logits in expected.logits.items():
            np.testing.assert_allclose(fused.logits[split], logits, atol=tolerance * max(1, abs(logits).max()))
            assert not np.array_equal(fused.logits[split], logits), "both were trained by the same code"
        np.testing.assert_array_equal(fused.selected, expected.selected)
        assert len(expected.history) > 1
        for row, expected_row in zip(fused.history, expected.history, strict=True):
            assert row["epoch"] == expected_row["epoch"]
            np.testing.assert_allclose(row["loss"], expected_row["loss"], rtol=tolerance, atol=tolerance)
            assert (row["classes"] == expected_row["classes"]).mean() > 0.98


def narrower(monkeypatch, lanes):
    """Compile for an older processor of this family, if there is one."""
    features = {4: "+sse2", 8: "+sse2,+avx"}.get(lanes)
    if features and Processor.here().lanes > lanes:
        monkeypatch.setattr(Processor, "here", lambda: Processor("x86-64", features))
