"""Each way of training on a GPU beside the CPU, through whole sweeps in this process. `training.py` runs these.

Without a GPU, the same paths run on the CPU.
"""

import importlib.util
import io
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr, suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

import lnray
from lnray.data.devices import encoding_on
from lnray.features import FEATURES
from lnray.train.checkpoint import Checkpoint
from methods import TOLD

ON_GPU = torch.cuda.is_available()
LIMITS = {"fp32": 0.02, "bf16": 0.08}
"""Of the relative difference in an epoch's loss. Convolutions in fp32 use TF32 on recent cards."""
FUNCTION = f"{Path(__file__).with_name('literature.py')}:focal"
METHODS = [
    *("ce", "mixup", "sce", "gce", "nce_rce", "elr", "anl_ce", "sop", "dividemix", *TOLD.values()),
    *(["cl_conf_joint"] if importlib.util.find_spec("cleanlab") else []),
]

Check = tuple[str, float, float]
"""Its name, the difference that was found, and the limit."""


def generated(count: int, side: int = 32) -> tuple[np.ndarray, np.ndarray]:
    """Ten coarse patterns under speckle: CIFAR's shape, and something to learn."""
    random, labels = np.random.default_rng(0), np.arange(count) % 10
    patterns = random.integers(0, 96, (10, 4, 4, 3), dtype=np.uint8).repeat(side // 4, 1).repeat(side // 4, 2)
    return patterns[labels] + random.integers(0, 160, (count, side, side, 3), dtype=np.uint8), labels


def losses(sweep: dict[str, Any], folder: str, gpu: bool, **train: Any) -> pd.Series:
    """Each method's, seed's and epoch's. A trial that failed is missing, and so are all if a path was given up."""
    own = sweep | {"train": sweep["train"] | train, "resources": {"gpu": int(gpu)}}
    with redirect_stderr(io.StringIO()) as said:
        results = lnray.run(own, folder, in_process=True)
    history = lnray.load_results(folder, table="history")[["trial_id", "epoch", "train_loss"]]
    found = history.merge(results[["trial_id", "method", "seed"]]).set_index(["method", "seed", "epoch"]).train_loss
    if any(words in said.getvalue() for words in ("without CUDA graphs", "Traceback")):
        print(said.getvalue())
        return found[:0]
    return found


def stop_at_a_checkpoint(sweep: dict[str, Any], folder: str, **train: Any) -> None:
    def save_and_stop(checkpoint: Checkpoint, state: Any, save: Any = Checkpoint.save) -> None:
        save(checkpoint, state)
        raise KeyboardInterrupt

    with patch.object(Checkpoint, "save", save_and_stop), suppress(KeyboardInterrupt):
        losses(sweep, folder, ON_GPU, **train)


def paths_agree(name: str, sweep: dict[str, Any], paths: list[dict[str, Any]]) -> Iterator[Check]:
    """The reference is eager fp32 on the CPU. Each path is also stopped at its first checkpoint, and resumed."""
    with tempfile.TemporaryDirectory() as folder:
        expected = losses(sweep, f"{folder}/reference", False, backend="torch")
        for number, path in enumerate(paths):
            stop_at_a_checkpoint(sweep, f"{folder}/{number}", checkpoint_seconds=0, **path)
            found = losses(sweep, f"{folder}/{number}", ON_GPU, **path)
            gaps = (found - expected).abs() / expected.abs().clip(lower=0.5)
            gap = gaps.fillna(np.inf).max() if len(expected) else np.inf
            yield f"{name}, {path or 'fp32'}", gap, LIMITS[path.get("precision", "fp32")]


def encoder_agrees() -> Check:
    """With random weights, so that nothing is downloaded."""
    from lnray.features import pretrained

    def create(*arguments: Any, original: Any = pretrained.create, **options: Any) -> torch.nn.Module:
        torch.manual_seed(0)
        return original(*arguments, **options | {"pretrained": False})

    source, vectors = FEATURES.resolve({"name": "timm", "model": "resnet18", "size": 32}), []
    for device in ("cpu", "cuda" if ON_GPU else "cpu"):
        with patch.object(pretrained, "create", create), encoding_on(device):
            vectors.append(source.embed(generated(8)[0]))
    return "Image features", float(np.linalg.norm(vectors[1] - vectors[0]) / np.linalg.norm(vectors[0])), 0.02


def checks(*, small: bool) -> Iterator[Check]:
    """An epoch has 17 full batches, which is enough for a CUDA graph."""
    graphs = [{"cuda_graphs": True}, {"cuda_graphs": True, "precision": "bf16"}] if ON_GPU else []
    grid = {"noise": "uniform", "epsilon": 0.2}
    train = {"epochs": 2, "batch_size": 16, "optimizer": "sgd", "lr": 0.002, "schedule": "constant", "eval_every": 1}
    mlps = grid | {"dataset": {"name": "gaussian", "train_per_class": 28}, "method": METHODS, "seed": [0, 1]}
    stacks = [{"backend": "torch"}, {"precision": "bf16"}, *graphs]
    brisk = train | {"lr": 0.02}  # so that a step that is not taken shows
    yield from paths_agree("Stacked MLPs", {"grid": mlps, "train": brisk}, stacks)
    fused = [{"backend": "fused"}] if importlib.util.find_spec("llvmlite") else []
    yield from paths_agree("A function", {"grid": mlps | {"method": FUNCTION}, "train": brisk}, [stacks[0], *fused])
    with tempfile.TemporaryDirectory() as folder:
        images, labels = generated(60 if small else 380, side=8 if small else 16)
        np.savez(f"{folder}/images.npz", x=images, y=labels)
        resnets = grid | {"dataset": {"name": "arrays", "path": f"{folder}/images.npz"}, "model": "resnet32"}
        agree = partial(paths_agree, "ResNet-32")
        methods = ["ce", "dividemix"] if small else METHODS
        yield from agree({"grid": resnets | {"method": methods}, "train": train}, [{}, *graphs])
        if not small:
            yield from agree({"grid": resnets, "train": train}, [{"precision": "bf16"}, {"compile": True}])
    if importlib.util.find_spec("timm"):
        yield encoder_agrees()
