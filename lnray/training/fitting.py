"""Train a pack's cells and score them: ordinary methods, confident learning's two stages, and the oracle."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from lnray.components.identity import stream
from lnray.methods.bayes import Bayes
from lnray.methods.confident import ConfidentLearning
from lnray.noise.drawing import noisy_posterior
from lnray.training import metrics
from lnray.training.cells import Cell, setting, stacked_labels
from lnray.training.checkpoints import Checkpoint
from lnray.training.feed import Feed
from lnray.training.loop import Task, Trainer
from lnray.training.trials import Curve, Materials

Errors = dict[int, BaseException]
"""The cells that failed, by position."""


class Diverged(ArithmeticError):
    pass


def _trainer(curve: Curve, feed: Feed, tasks: Sequence[Task], saved: dict[str, Any]) -> Trainer:
    assert curve.model is not None and curve.train is not None
    trainer = Trainer(feed, tasks, curve.model, curve.method, curve.train)
    if "trainer" in saved:
        trainer.load_state_dict(saved["trainer"])
    return trainer


def _mark_diverged(trainer: Trainer, values: torch.Tensor, what: str) -> None:
    """Fail each member that has a NaN or an infinity among its values [member, ...]."""
    for member in (~values.reshape(len(values), -1).sum(dim=1).isfinite()).nonzero().flatten().tolist():
        trainer.run.errors.setdefault(member, Diverged(f"training diverged: NaN or infinite {what}"))


def _epochs(trainer: Trainer, checkpoint: Checkpoint, progress: Callable[[], dict[str, Any]]) -> Iterator[np.ndarray]:
    """Train to the end, yielding each epoch's losses. Stops early when every trial has failed."""
    run = trainer.run
    while trainer.epoch < run.epochs and len({m // run.networks for m in run.errors}) * run.networks < run.members:
        losses = trainer.train_epoch()
        _mark_diverged(trainer, losses, "loss")
        yield losses.cpu().numpy()
        # A checkpoint holds no exceptions, so none is taken once a member has failed.
        if checkpoint.due and trainer.epoch < run.epochs and not run.errors:
            checkpoint.save(progress() | {"trainer": trainer.state_dict()})


def _hits(trainer: Trainer) -> tuple[metrics.Hits, np.ndarray]:
    """The hits of the present networks, and their predictions on the test split."""
    predicted = {}
    for split in trainer.feed.inputs:
        peaks, classes = zip(*(logits.max(dim=1) for logits in trainer.logits(split)), strict=True)
        _mark_diverged(trainer, torch.cat(peaks, dim=1), "logits")
        predicted[split] = torch.cat(classes, dim=1).cpu().numpy()
    return lambda split, labels: predicted[split] == labels, predicted["test"]


def train(
    cells: Sequence[Cell], tasks: Sequence[Task], materials: Materials, feed: Feed, checkpoint: Checkpoint
) -> Errors:
    """Train one task for each cell, and fill in the cells' metrics, history and confusion counts."""
    curve, data, saved = cells[0].trial.curve, materials.prepared.data, checkpoint.load()
    trainer, each = _trainer(curve, feed, tasks, saved), curve.method.networks
    noisy, history = stacked_labels(cells, each), saved.get("history", [])

    def by_trial(found: dict[str, Any]) -> dict[str, list[float]]:
        return {name: np.reshape(values, (-1, each)).mean(axis=1).tolist() for name, values in found.items()}

    for losses in _epochs(trainer, checkpoint, lambda: {"history": history}):
        if trainer.options.evaluates(trainer.epoch, trainer.run.epochs):
            hits, predicted = _hits(trainer)
            found = metrics.on_test(hits, data, noisy) | metrics.on_training(hits, data, noisy)
            with np.errstate(invalid="ignore"):
                history.append((trainer.epoch, by_trial(found | {"train_loss": losses})))
    errors = {member // each: error for member, error in trainer.run.errors.items()}
    if len(errors) == len(cells):
        return errors
    likelihoods, areas = [], []
    for logits, labels in zip(torch.cat(list(trainer.logits("test")), dim=2).cpu(), noisy["test"], strict=True):
        log_probabilities = logits.double().log_softmax(dim=0).numpy()
        likelihoods.append(metrics.likelihood(np.exp(log_probabilities), labels))
        areas.append(metrics.auroc(log_probabilities, data.test.labels))
    final: dict[str, Any] = {"noisy_likelihood": likelihoods, "auroc": areas}
    if trainer.selected is not None:
        final |= metrics.selection(trainer.selected.cpu().numpy(), noisy["train"] == data.train.labels)
    final = history[-1][1] | by_trial(final)
    for position, (cell, own) in enumerate(zip(cells, predicted.reshape(len(cells), each, -1), strict=True)):
        cell.metrics |= {name: values[position] for name, values in final.items()}
        cell.history = [{"epoch": epoch} | {name: row[name][position] for name in row} for epoch, row in history]
        cell.confusion = np.mean([metrics.count_pairs(data.test.labels, row, data.classes) for row in own], axis=0)
    return errors


def cross_validate(cells: Sequence[Cell], feed: Feed, checkpoint: Checkpoint) -> tuple[np.ndarray, Errors]:
    """Out-of-sample probabilities [cell, n, c]. Folds are members of one stack, or else run one after another."""
    curve, saved = cells[0].trial.curve, checkpoint.load()
    method = curve.method
    assert isinstance(method, ConfidentLearning)
    folds = [method.assign_folds(cell.noisy["train"], stream(cell.trial.seed, "folds")) for cell in cells]
    pairs = [(position, fold) for position in range(len(cells)) for fold in range(method.folds)]
    groups = [pairs] if curve.stacked else [[pair] for pair in pairs]
    probabilities = saved.get("probabilities", torch.zeros(len(cells), feed.samples, feed.classes)).cpu()
    errors: Errors = {}
    progress = {"group": saved.get("group", 0), "probabilities": probabilities}
    for group in groups[progress["group"] :]:
        tasks = [cells[at].task(f"fold {fold}", np.flatnonzero(folds[at] != fold)) for at, fold in group]
        trainer, saved = _trainer(curve, feed, tasks, saved), {}
        for _ in _epochs(trainer, checkpoint, lambda: progress):
            pass
        logits = torch.cat(list(trainer.logits("train")), dim=2)
        _mark_diverged(trainer, logits, "logits")
        for own, (at, fold) in zip(logits.cpu(), group, strict=True):
            held_out = torch.from_numpy(folds[at] == fold)
            probabilities[at, held_out] = own.T[held_out].softmax(dim=1)
        errors |= {group[member][0]: error for member, error in trainer.run.errors.items()}
        if len(errors) == len(cells):
            break
        progress["group"] += 1
        if checkpoint.due and not errors:
            checkpoint.save(progress)
    return probabilities.numpy(), errors


def pruned_task(cell: Cell, probabilities: np.ndarray, clean_labels: np.ndarray) -> Task:
    """Confident learning's second stage. Records how good the selection is."""
    method, labels = cell.trial.curve.method, cell.noisy["train"]
    assert isinstance(method, ConfidentLearning)
    kept = method.keep(labels, probabilities)
    cell.metrics |= {k: v.item() for k, v in metrics.selection(kept[None], (labels == clean_labels)[None]).items()}
    return cell.task(subset=np.flatnonzero(kept), weights=method.class_weights(labels, kept, probabilities.shape[1]))


def consult_oracle(cell: Cell, materials: Materials) -> None:
    trial, data, truth = cell.trial, materials.prepared.data, materials.prepared.posterior
    assert truth is not None
    noise, scores = materials.noises[trial.curve.id], materials.scores[trial.curve.id]
    posterior = noisy_posterior(noise, scores["train"], scores["test"], setting(trial, "test"), truth)
    credit = Bayes.credit(posterior)
    rows = np.arange(len(credit))
    found = metrics.on_test(lambda _, labels: np.atleast_2d(credit[rows, labels]), data, stacked_labels([cell]))
    cell.metrics = {name: values.item() for name, values in found.items()} | {
        "noisy_likelihood": metrics.likelihood(posterior.T, cell.noisy["test"]),
        "auroc": metrics.auroc(posterior.T.round(12), data.test.labels),
    }
    cell.confusion = np.stack([credit[data.test.labels == k].sum(axis=0) for k in range(data.classes)])
