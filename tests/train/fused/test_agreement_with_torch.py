"""The torch stack is the reference. From the same seed, the compiled loops must reach the same numbers."""

from dataclasses import replace

import numpy as np
import pytest

from lnray.components import Component
from lnray.train.choices import learner_for
from lnray.train.fused.language.compiler import Processor
from lnray.train.fused.methods import LOSSES
from lnray.train.methods import METHODS
from lnray.train.models import MODELS
from lnray.train.models.mlp import Probe
from lnray.train.options import Train
from lnray.train.task import Notes, Task, TrueNoise
from support import told

METHOD_OPTIONS = {
    "ce": {},
    "mixup": {"alpha": 0.4},
    "sce": {"alpha": 0.3, "beta": 0.6},
    "gce": {"q": 0.4},
    "nce_rce": {"alpha": 2.0, "beta": 0.2},
    "elr": {"beta": 0.5, "lam": 2.0},
    "forward": {},
    "coteaching": {"ramp": 0.4},
}
SCHEDULES = ["constant", "step", "cosine", {"name": "linear", "start": 0.3, "beta1": 0.1}]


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
    return list(zip(tasks, learner.fit(tasks, METHODS.resolve(told(method))), strict=True))


def assert_agree(tasks, method, model=None, tolerance=1e-4, **options):
    both = (fit(backend, tasks, method, model, **options) for backend in ("fused", "torch"))
    for (task, fused), (torch_task, expected) in zip(*both, strict=True):
        assert not task.failed and not torch_task.failed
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


@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(8, 32))])
def test_random_shapes_and_options_agree_after_50_steps(seed, monkeypatch):
    random, name = np.random.default_rng(seed), list(METHOD_OPTIONS)[seed % 8]
    narrower(monkeypatch, [16, 8, 4][seed % 3])
    batch = int(random.integers(2, 130))
    samples = 4 * batch + int(random.integers(1, batch))  # the fifth batch is short
    subsets = name not in ("elr", "coteaching") and random.random() < 0.5
    width, classes = int(random.integers(1, 40)), int(random.integers(3, 14))
    tasks = make_tasks(random, samples, width, classes, subsets=subsets, weights=random.random() < 0.5)
    model = {
        "hidden": random.integers(2, 24, random.integers(4)).tolist(),
        "activation": str(random.choice(["tanh", "relu"])),
    }
    options = {
        "optimizer": str(random.choice(["adam", "sgd"])),
        "lr": random.uniform(0.003, 0.02),
        "momentum": random.uniform(0.1, 0.9),
        "nesterov": bool(random.integers(2)),
        "weight_decay": random.choice([0, 0.05]),
        "schedule": SCHEDULES[random.integers(4)],
        "clip_norm": [None, 0.3][random.integers(2)],
    }
    method = {"name": name, **METHOD_OPTIONS[name]}
    # Rounding can put a sample on either side of a ReLU's kink. Torch then differs from itself by as much.
    tolerance = 1e-3 if model["activation"] == "relu" else 2e-5
    assert_agree(tasks, method, model, tolerance, epochs=10, batch_size=batch, eval_every=3, **options)


@pytest.mark.parametrize("method", METHOD_OPTIONS)
@pytest.mark.parametrize("case", [{"epsilon": 1.0}, {"scale": 1e6}], ids=["every label wrong", "huge inputs"])
def test_extremes_agree(method, case):
    tasks = make_tasks(np.random.default_rng(0), 65, 2, 4, **case)  # the last batch holds one sample
    assert_agree(tasks, method, {"hidden": [5]}, epochs=10, batch_size=16, lr=0.01)


def test_huge_logits_agree():
    tasks = make_tasks(np.random.default_rng(0), 65, 2, 4, scale=1e12)
    assert_agree(tasks, "ce", {"hidden": []}, epochs=10, batch_size=16, lr=0.01)


def test_a_batch_larger_than_the_data_and_a_given_forget_rate_agree():
    tasks = make_tasks(np.random.default_rng(0), 16, 2, 4)
    method = {"name": "coteaching", "forget_rate": 0.4, "ramp": 0}
    assert_agree(tasks, method, {"hidden": [5]}, epochs=50, batch_size=10**9)


def failures(backend, tasks, model, **options):
    return [repr(task.notes.error) for task, _ in fit(backend, tasks, "ce", model, batch_size=16, **options)]


def test_divergence_fails_the_same_trials_with_the_same_cause():
    tasks, linear = make_tasks(np.random.default_rng(0), 65, 2, 4), {"hidden": []}
    options = {"epochs": 10, "optimizer": "sgd", "lr": 1e30, "weight_decay": 1}
    assert failures("fused", tasks, linear, **options) == failures("torch", tasks, linear, **options)
    assert "infinite loss" in failures("fused", tasks, linear, **options)[0]

    tasks[0].inputs["train"][7] = np.inf
    tasks = [task if position == 1 else task.but(subset=np.arange(8, 65)) for position, task in enumerate(tasks)]
    found = failures("fused", tasks, linear, epochs=10, clip_norm=1)
    assert found == failures("torch", tasks, linear, epochs=10, clip_norm=1)
    assert "loss" in found[1] and "logits" in found[2]


def test_a_diverged_trial_leaves_its_neighbours_as_they_would_be_alone():
    tasks = make_tasks(np.random.default_rng(0), 65, 2, 4)
    tasks[0] = tasks[0].but(class_weights=np.full(4, np.nan))
    options = {"epochs": 10, "batch_size": 16, "clip_norm": 1}
    together = fit("fused", tasks, "ce", {"hidden": []}, **options)
    ((_, alone),) = fit("fused", [tasks[2].but(class_weights=np.ones(4))], "ce", {"hidden": []}, **options)
    assert [task.failed for task, _ in together] == [True, False, False, False]
    np.testing.assert_array_equal(together[2][1].logits["test"], alone.logits["test"])


def test_no_option_has_been_added_that_the_compiled_loops_would_ignore():
    """A new one must be compiled and compared above, or else refused by FusedLearner."""
    heeded = {"epochs", "steps", "batch_size", "optimizer", "lr", "momentum", "nesterov", "weight_decay", "schedule"}
    heeded |= {"clip_norm", "class_weights", "eval_every", "checkpoint_seconds", "backend"}
    assert set(Train.model_fields) - heeded == {"precision", "augment", "compile", "cuda_graphs"}
    for_methods = {name for method in LOSSES for name in method.model_fields}
    known = {"alpha", "beta", "q", "lam", "forget_rate", "ramp", "folds", "matrix"}
    assert for_methods - set(Component.model_fields) == known
    assert set(Probe.model_fields) - set(Component.model_fields) == {"hidden", "activation", "features"}
