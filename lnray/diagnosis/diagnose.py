"""The way of a diagnosis: `diagnose` checks a user's arguments, and `diagnose_labels` does the work."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from lnray.data.conversion import as_numbers
from lnray.data.labels import class_name
from lnray.data.samples import check_size
from lnray.data.splits.copies import find_copies, for_folds, joined
from lnray.data.splits.time_blocks import time_blocks
from lnray.data.votes.counting import long_votes
from lnray.diagnosis.given_labels import GivenLabels
from lnray.diagnosis.models.ensemble import Progress, no_progress
from lnray.diagnosis.models.evidence import Evidence, cautious_beliefs, doubt, weigh_evidence
from lnray.diagnosis.models.probabilities import check_order, check_unseen
from lnray.diagnosis.models.unlabelled import UNLABELLED, beliefs_of_all_rows, interleaved
from lnray.diagnosis.result import Diagnosis
from lnray.errors import InputError
from lnray.features.file import as_probabilities


def diagnose(
    labels: Any = None,
    inputs: Any = None,
    *,
    votes: Any = None,
    probabilities: Any = None,
    groups: Any = None,
    checks: int = 200,
    seed: int = 0,
) -> Diagnosis:
    """Find the labels that look wrong, and the best label for each row.

    Small models judge each row without having seen its label. That shows which labels are disputed, but not which of
    them are wrong, or how many. For that, have a person check the rows that `next_rows` names, or those of `to_check`,
    and pass the answers to `audited`. A label changes only when such checks support it. No file is written.

    Parameters
    ----------
    labels : array-like of shape (n_samples,), optional
        The labels to judge, of any type. A missing one is a row to be labelled. So is −1 among classes from 0, unless
        the inputs show a class there. Give either `labels` or `votes`.
    inputs : array-like of shape (n_samples, ...), optional
        Numbers or embeddings to judge the labels by. Give `inputs`, `probabilities` or both.
    votes : DataFrame of shape (n_samples, n_annotators), optional
        Each annotator's labels, with gaps. A row's majority stands as its given label.
    probabilities : array-like of shape (n_samples, n_classes), optional
        The predictions of a model of yours that was not trained on that row, as from `cross_val_predict`. The columns
        are the classes in sorted order or, in a DataFrame, by name.
    groups : array-like of shape (n_samples,), optional
        Rows with the same value, such as those of one patient, are not judged by each other. By default, neither
        are neighbours, if the rows' order seems to be one of time.
    checks : int, default=200
        The number of rows to draw for the audit.
    seed : int, default=0
        The seed of the folds, the models and the audit.

    Returns
    -------
    Diagnosis
        The best labels, how suspect each given one is, the shape of the noise, and the rows to check.

    Raises
    ------
    InputError
        If the arguments don't fit together, or the probabilities seem to be in the wrong columns or to come from a
        model that was trained on these rows.

    Examples
    --------
    >>> import lnray
    >>> from sklearn.datasets import make_blobs
    >>> inputs, true = make_blobs(90, 100, centers=3, shuffle=False, random_state=0)
    >>> labels = true.copy()
    >>> labels[::5] = (true[::5] + 1) % 3  # every fifth label is wrong
    >>> diagnosis = lnray.diagnose(labels, inputs, checks=40)
    >>> labels[:6], diagnosis.suggested[:6]
    (array([1, 0, 0, 0, 0, 1]), array([0, 0, 0, 0, 0, 0]))

    In real use, a person gives the answers:

    >>> answers = {row: true[row] for row in diagnosis.to_check}
    >>> audited = diagnosis.audited(answers)
    >>> audited.rate_low <= 0.2 <= audited.rate_high
    True
    """
    _check_whole_number(checks, "checks", least=1)
    _check_whole_number(seed, "seed", least=0)
    if (labels is None) == (votes is None):
        raise InputError("give either labels or votes. With votes, name the inputs: diagnose(votes=…, inputs=…)")
    if inputs is None and probabilities is None:
        raise InputError("give inputs, probabilities or both")

    given_labels = GivenLabels.from_labels(labels) if votes is None else _labels_from_votes(votes)
    row_count = len(given_labels.labels)
    copies = None
    if inputs is not None:
        inputs = as_numbers(inputs, "inputs")
        _check_row_count(inputs, row_count, "inputs")
        copies = find_copies(inputs, labels=given_labels.labels)
        inputs = inputs.reshape(row_count, -1)
    if probabilities is not None:
        numbers = as_numbers(probabilities, "probabilities")
        _check_row_count(numbers, row_count, "probabilities")
        if not isinstance(probabilities, pd.DataFrame):  # a DataFrame's column names are still needed
            probabilities = numbers
    if groups is not None:
        groups = _group_numbers(groups, row_count)
    elif inputs is not None and (in_time := time_blocks(inputs, given_labels.labels)):
        groups = in_time.blocks

    diagnosis = diagnose_labels(
        given_labels, inputs, probabilities=probabilities, groups=groups, copies=copies, checks=checks, seed=seed
    )
    return replace(diagnosis, labels_index=_index_unless_positions(labels if votes is None else votes))


def diagnose_labels(
    given_labels: GivenLabels,
    inputs: np.ndarray | None,
    *,
    probabilities: np.ndarray | pd.DataFrame | None,
    groups: np.ndarray | None,
    copies: np.ndarray | None,
    checks: int,
    seed: int = 0,
    progress: Progress = no_progress,
) -> Diagnosis:
    """Diagnose labels by inputs [n, d], probabilities [n, c] or both, whose shapes have been checked.

    `groups` and `copies` [n] are numbers that rows share. The copies were found in the samples, before those became the
    vectors `inputs`.
    """
    row_count = len(given_labels.labels)
    vectors = np.asarray(probabilities).reshape(row_count, -1) if inputs is None else inputs
    given_labels = given_labels.with_minus_one_as_gap(vectors, for_folds(copies))
    held_out_together = _held_out_together(groups, copies, given_labels.labels)

    if probabilities is not None:
        columns = _columns_of(probabilities)
        given_labels = given_labels.with_classes_of(columns)
        probabilities = as_probabilities(probabilities, given_labels.class_names)
        _refuse_misleading_probabilities(probabilities, columns, given_labels, inputs, held_out_together, seed)

    width = 1 if inputs is None else inputs.shape[1]
    check_size(row_count, width, classes=len(given_labels.class_names))
    evidence = _evidence_for_all_rows(given_labels, inputs, probabilities, held_out_together, seed, progress)
    if groups is not None:  # the user knows that these are held out together, and needs no warning
        evidence = replace(evidence, has_many_copies=False)
    return Diagnosis.before_checks(evidence, given_labels, vectors, checks, seed)


def _check_whole_number(value: Any, name: str, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")


def _check_row_count(array: np.ndarray, row_count: int, name: str) -> None:
    if array.shape[:1] != (row_count,) or not array.size:
        raise InputError(f"{name} must have a row for each of {row_count:,} labels, not shape {array.shape}")


def _labels_from_votes(votes: Any) -> GivenLabels:
    """Read a table that has a row for each sample and a column for each annotator."""
    if not isinstance(votes, pd.DataFrame) and np.ndim(votes) != 2:
        raise InputError("votes must be a DataFrame with a row for each sample and a column for each annotator")
    return GivenLabels.from_votes(long_votes(pd.DataFrame(votes)), len(votes))


def _group_numbers(groups: Any, row_count: int) -> np.ndarray:
    """Number a user's groups from 0."""
    values = np.asarray(groups)
    _check_row_count(values, row_count, "groups")
    numbers, _ = pd.factorize(values.ravel())
    if len(numbers) != row_count or numbers.min() < 0:
        raise InputError("groups must hold one value for each label, and none may be missing")
    return numbers


def _index_unless_positions(labels: Any) -> pd.Index | None:
    """Return the index of a Series or a DataFrame, unless it just counts the rows from 0.

    Return None then, and for labels of any other type.
    """
    if isinstance(labels, pd.Series | pd.DataFrame) and not labels.index.equals(pd.RangeIndex(len(labels))):
        return labels.index
    return None


def _held_out_together(groups: np.ndarray | None, copies: np.ndarray | None, labels: np.ndarray) -> np.ndarray | None:
    """Join the groups and the copies. Copies don't count if the labelled rows have too few sets to fill the folds.

    Return None if nothing has to be held out together.
    """
    if copies is not None and for_folds(copies[labels != UNLABELLED]) is None:
        copies = None
    return joined(groups, copies)


def _columns_of(probabilities: np.ndarray | pd.DataFrame) -> list[Any]:
    """Return a DataFrame's column names, or the positions of an array's columns."""
    if isinstance(probabilities, pd.DataFrame):
        return list(probabilities.columns)
    return list(range(probabilities.shape[-1]))


def _refuse_misleading_probabilities(
    probabilities: np.ndarray,
    columns: list[Any],
    given_labels: GivenLabels,
    inputs: np.ndarray | None,
    groups: np.ndarray | None,
    seed: int,
) -> None:
    """Refuse probabilities whose columns seem to be in the wrong order, or whose model seems to know the labels."""
    labels = given_labels.labels
    is_labelled = labels != UNLABELLED
    are_positions = columns == list(range(len(columns)))
    are_class_names = {class_name(column) for column in columns} == set(given_labels.class_names)
    if are_positions or not are_class_names:
        check_order(probabilities[is_labelled], labels[is_labelled], given_labels.class_names)

    def p_wrong_by_inputs() -> np.ndarray:
        """Return the doubt about each labelled row that the inputs give, without the user's probabilities."""
        evidence = _evidence_for_all_rows(given_labels, inputs, None, groups, seed, no_progress)
        return doubt(cautious_beliefs(evidence, labels), labels)[is_labelled]

    check_unseen(probabilities[is_labelled], labels[is_labelled], None if inputs is None else p_wrong_by_inputs)


def _evidence_for_all_rows(
    given_labels: GivenLabels,
    inputs: np.ndarray | None,
    probabilities: np.ndarray | None,
    groups: np.ndarray | None,
    seed: int,
    progress: Progress,
) -> Evidence:
    """Weigh the evidence about the labelled rows, and then learn the classes of any other rows from it."""
    is_labelled = given_labels.labels != UNLABELLED

    def labelled_part(array: np.ndarray | None) -> np.ndarray | None:
        """Return the labelled rows of an array. None stays None."""
        if array is None or is_labelled.all():  # large inputs are not copied without need
            return array
        return array[is_labelled]

    votes = given_labels.votes
    if votes is not None:
        votes = votes.renumbered(np.flatnonzero(is_labelled))
    evidence = weigh_evidence(
        given_labels.labels[is_labelled],
        labelled_part(inputs),
        len(given_labels.class_names),
        seed,
        probabilities=labelled_part(probabilities),
        groups=labelled_part(groups),
        votes=votes,
        progress=progress,
    )
    if is_labelled.all():
        return evidence

    progress("Labelling the rest")
    views = [view for view in (inputs, probabilities) if view is not None]
    beliefs = np.mean([beliefs_of_all_rows(evidence.beliefs, is_labelled, view, seed) for view in views], axis=0)
    guesses = beliefs[~is_labelled]
    return replace(
        evidence,
        beliefs=beliefs,
        posterior=interleaved(is_labelled, evidence.posterior, guesses),
        predicted=interleaved(is_labelled, evidence.predicted, guesses),
        nearness=interleaved(is_labelled, evidence.nearness, guesses),
    )
