"""Image networks on the one loop, their checkpoints, and packs that run out of memory."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import lnray
from lnray.train.choices import learner_for
from lnray.train.learners.torch_trainer import TorchTrainer
from lnray.train.methods import METHODS
from lnray.train.models import MODELS
from lnray.train.options import Train
from support import run_here, told
from train.learners.tasks import task_on, trainer_of

NUMBERS = ["trial_id", "clean_accuracy", "noisy_likelihood", "auroc", "train_loss", "selection_recall"]
SOP_PLUS = {"name": "sop", "consistency": 0.9, "balance": 0.1}
OWN_MODEL = """
import lnray
from torch import nn

class Tiny(lnray.Model):
    def build(self, shape, classes):
        layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.2), nn.AdaptiveAvgPool2d(1)]
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(4, classes))
"""


@pytest.fixture
def images(tmp_path):
    """Three tints under heavy speckle."""
    labels = np.arange(88) % 3
    pixels = np.random.default_rng(0).integers(0, 150, (88, 16, 16, 3)) + 100 * np.eye(3)[labels][:, None, None]
    np.savez(tmp_path / "tints.npz", x=pixels.astype(np.uint8), y=labels)
    (tmp_path / "own.py").write_text(OWN_MODEL)
    return {
        "dataset": {"name": "arrays", "path": tmp_path / "tints.npz", "test_size": 23},
        "noise": "uniform",
        "epsilon": 0.2,
        "model": "resnet32",
    }


@pytest.mark.slow
def test_every_method_trains_resnet32(tmp_path, images):
    methods = [
        {"name": name, "folds": 2} if name.startswith("cl_") else name for name in METHODS.entries if name != "bayes"
    ]
    methods += [{"name": "forward", "matrix": "realized"}, {"name": "coteaching", "forget_rate": "true_rate"}]
    sweep = {"grid": images | {"method": methods}, "train": {"epochs": 2, "batch_size": 32, "lr": 0.01, "clip_norm": 5}}
    results = run_here(sweep, tmp_path / "out")
    assert len(results) == len(methods), lnray.load_results(tmp_path / "out", table="failures").cause.tolist()
    assert set(results.model) == {"resnet32"}
    assert results.labels_id.nunique() == 1


def test_timm_classifiers_probes_and_mlps_learn_images(tmp_path, images):
    timm = {
        "model": {"name": "timm", "model": "test_resnet", "size": 32},
        "train": {"epochs": 12, "batch_size": 16, "lr": 0.01},
    }
    stacked = {"model": ["mlp", {"name": "probe", "features": "raw"}], "seed": [0, 1], "train": {"epochs": 20}}
    images["dataset"] |= {"resplit": False}  # so that the seeds train as one stack
    results = run_here({"grid": [images | block | {"epsilon": 0} for block in (timm, stacked)]}, tmp_path / "out")
    assert results.pack_size.tolist() == [1, 2, 2, 2, 2]
    assert (results.clean_accuracy > 0.9).all()


@pytest.mark.parametrize("method", ["ce", "mixup", "coteaching", "elr", "forward", "sop", "jocor", "anl_ce", SOP_PLUS])
def test_no_step_reads_a_value_back_from_the_device(images, method):
    """These are the operations that would make the host wait for a GPU."""
    inputs, seen = {"train": lnray.load_dataset(images["dataset"]).train.inputs}, set()
    task = task_on(inputs, np.arange(len(inputs["train"])) % 3, 3, class_weights=np.ones(3))
    options = Train(batch_size=32, augment="crop", clip_norm=5, optimizer="sgd")
    trainer = trainer_of([task], MODELS.resolve("resnet32"), METHODS.resolve(told(method)), options)

    class Record(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.add(function.overloadpacket.__name__)
            return function(*args, **kwargs or {})

    with Record():
        trainer.train_epoch()
    assert "convolution_backward" in seen
    assert not seen & {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "equal"}


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("method", "model", "killed_after", "total"),
    [
        ("elr", "own", 7, 9),
        ("mixup", "own", 2, 9),
        ({"name": "coteaching", "features": "raw"}, "own", 5, 9),
        ("cl_pbc", "own", 22, 54),  # two folds finished, and the third under way
        ("cl_pbc", "own", 18, 54),
        ("cl_pbc", "own", 50, 54),
        ("elr", "mlp", 6, 9),
        ("dividemix", "own", 4, 9),
        (SOP_PLUS, "own", 4, 9),  # with strong augmentation
        ({"name": "sop", "lr_u": 1000, "lr_v": 1000}, "mlp", 5, 9),
        ({"name": "jocor", "forget_rate": "estimated"}, "mlp", 5, 9),
        ("anl_ce", "mlp", 5, 9),
    ],
)
@pytest.mark.slow
def test_a_killed_trial_goes_on_from_its_checkpoint_to_the_same_numbers(
    tmp_path, images, monkeypatch, method, model, killed_after, total
):
    # Two levels of noise make one stack. Two seeds would not, since each has a split of its own.
    own = {"model": f"{tmp_path}/own.py:Tiny"} if model == "own" else {"model": "mlp", "epsilon": [0.2, 0.3]}
    train = {"epochs": 9, "batch_size": 16, "lr": 0.02, "schedule": "cosine", "checkpoint_seconds": 0}
    sweep = {
        "grid": images | own | {"method": method},
        "train": train | {"augment": "crop" if model == "own" else "none", "backend": "torch"},
    }
    expected = run_here(sweep, tmp_path / "whole")
    epochs, limit, original = 0, None, TorchTrainer.train_epoch

    def counted(trainer):
        nonlocal epochs
        if epochs == limit:
            raise Killed
        epochs += 1
        return original(trainer)

    monkeypatch.setattr(TorchTrainer, "train_epoch", counted)
    for damaged in (False, True):
        epochs, limit, out = 0, killed_after, tmp_path / f"damaged-{damaged}"
        with pytest.raises(Killed):
            run_here(sweep, out)
        (checkpoint,) = (out / "checkpoints").iterdir()
        if damaged:
            content = bytearray(checkpoint.read_bytes())
            content[len(content) // 2] ^= 1
            checkpoint.write_bytes(content)
        limit = None
        torch.manual_seed(123)
        pd.testing.assert_frame_equal(run_here(sweep, out)[NUMBERS], expected[NUMBERS], check_exact=True)
        pd.testing.assert_frame_equal(*(lnray.load_results(f, table="history") for f in (out, tmp_path / "whole")))
        assert epochs > total if damaged else epochs == total
        assert not list((out / "checkpoints").iterdir())


def test_a_pack_that_runs_out_of_memory_is_halved(tmp_path):
    (tmp_path / "own.py").write_text(
        "import lnray, torch\n"
        "class Hungry(lnray.Method):\n"
        "    fits: int\n"
        "    def loss(self, batch, state):\n"
        "        torch.empty(2**55 * (batch.run.members > self.fits))\n"
        "        return -batch.log_p\n"
    )
    methods = ["ce", {"name": f"{tmp_path}/own.py:Hungry", "fits": {"grid": [2, 0]}}]
    grid = {"dataset": "gaussian", "noise": "uniform", "epsilon": 0.2, "method": methods, "seed": list(range(8))}
    results = run_here({"grid": grid, "train": {"epochs": 2}}, tmp_path / "out")
    assert results.pack_size.tolist() == [8] * 8 + [2] * 8
    np.testing.assert_allclose(results.train_loss[8:], results.train_loss[:8], atol=1e-5)
    assert lnray.load_results(tmp_path / "out", table="failures").cause.str.contains("allocate memory").sum() == 8


def test_a_pretrained_classifier_gets_the_scaling_of_its_weights_and_a_new_id(monkeypatch):
    entry = {"name": "timm", "model": "test_vit"}
    fresh, pretrained = MODELS.resolve(entry), MODELS.resolve(entry | {"pretrained": True})
    assert pretrained.spec().keys() - fresh.spec().keys() == {"_channels"}
    monkeypatch.setattr(type(pretrained), "build", lambda *_: torch.nn.Linear(1, 1))
    pixels = np.array([0, 51], np.uint8).repeat(12).reshape(2, 2, 2, 3)
    task = task_on({"train": pixels}, np.arange(2), 2)
    for model, scaled in ((fresh, [-1, 1]), (pretrained, [-1, -0.6])):  # its weights expect (x - 0.5) / 0.5
        inputs = learner_for(model, Train.parse({})).trainer([task], METHODS.resolve("ce")).inputs
        assert next(inputs.pieces("train", 2))[:, 0, 0, 0].tolist() == pytest.approx(scaled)


@pytest.mark.slow
def test_a_process_compiles_more_networks_than_the_limit_on_recompiling(tmp_path, images, monkeypatch):
    compiled = []

    def backend(graph, inputs):
        compiled.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    train = {"epochs": 1, "compile": True, "batch_size": {"grid": [65, 13, 5]}}
    with torch._dynamo.config.patch(cache_size_limit=2):
        run_here({"grid": images | {"model": f"{tmp_path}/own.py:Tiny"}, "train": train}, tmp_path / "out")
    assert len(compiled) == 3
