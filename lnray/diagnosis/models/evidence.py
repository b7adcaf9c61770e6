"""What the inputs and the given labels alone say about each row's true class.

`weigh_evidence` has small models predict each row's label without having seen it (`ensemble.py`). It then explains the
labels as true classes that noise has flipped (`mixture.py`), or weighs the annotators' votes (`consensus.py`).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr
from threadpoolctl import ThreadpoolController

from lnray.diagnosis.models import mixture
from lnray.diagnosis.models.consensus import Votes, consensus
from lnray.diagnosis.models.ensemble import Ensemble, Progress, no_progress, safe_log
from lnray.diagnosis.models.unlabelled import UNLABELLED

PLAIN_SHARE = 0.4
"""The weight of the models' plain prediction beside the posterior. A transition matrix can't know that people err most
on hard rows."""
WEAK_SIGNAL = 0.05
"""Inputs that explain less than this share of the labels' entropy barely predict them."""
CHANCE_GAIN = 6.0
"""Nats of log likelihood, over all rows, that useless inputs can gain by luck."""
FEWEST_ROWS = 5
"""A class with fewer rows cannot be learned well enough to judge its labels."""
SMALL_CLASS = 0.2
"""A class with under this share of the mean class's rows is small, and the models underrate it."""
MODEST_SKILL = 0.5
"""Models that are less than this far from naming the commonest class to guessing every label get a warning."""
UNJUDGED_BENEFIT = 0.51
"""The belief that a label keeps where the models can't judge it. It is over a half, so the label stands."""
SMALL_CLASS_BENEFIT = 0.15
"""The belief that a label of a small class keeps."""


@dataclass(frozen=True)
class Evidence:
    """What the models make of a dataset, before a person has checked any row."""

    beliefs: np.ndarray
    """[n, c]: p(true class | inputs, given label)."""
    posterior: np.ndarray
    """[n, c]: the same, if the noise depends on the true class alone."""
    predicted: np.ndarray
    """[n, c]: p(given label | inputs), which owes nothing to the row's own label."""
    nearness: np.ndarray
    """[n, c]: higher for the classes whose centres are nearer."""
    explained: float
    """The share of the labels' entropy that the inputs explain, out of sample. It is 0 if that could be luck."""
    agreement: float
    """The share of the given labels that the models predict, out of sample."""
    is_rare: np.ndarray
    """[c]: the classes that are too small to judge."""
    is_small: np.ndarray
    """[c]: the classes that are so small that the models underrate them."""
    commonest_share: float
    """The share of the labels that the commonest class has."""
    has_many_copies: bool
    """Whether a tenth of the rows were held out together with others."""
    by_votes: bool
    """Whether the beliefs rest on several annotators' votes for the same rows."""

    @property
    def is_weak(self) -> bool:
        """Tell whether the inputs barely predict the labels."""
        return self.explained < WEAK_SIGNAL

    @property
    def is_modest(self) -> bool:
        """Tell whether the models miss so many labels that hard rows may pass for wrong ones."""
        missed_by_models = 1 - self.agreement
        missed_by_commonest_class = 1 - self.commonest_share
        return self.is_weak or missed_by_models > (1 - MODEST_SKILL) * missed_by_commonest_class


# NumPy and SciPy each have a pool of threads, and the two slow each other down on matrices this small.
@ThreadpoolController().wrap(limits=1, user_api="blas")
def weigh_evidence(
    labels: np.ndarray,
    inputs: np.ndarray | None,
    class_count: int,
    seed: int = 0,
    *,
    probabilities: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    votes: Votes | None = None,
    progress: Progress = no_progress,
) -> Evidence:
    """Judge class numbers [n] by inputs [n, d], by out-of-sample probabilities [n, c], or by both."""
    ensemble = Ensemble(labels, inputs, class_count, seed, probabilities, groups, progress)

    progress("Estimating the noise")
    # The plain prediction takes every label to be right.
    log_opinions = [safe_log(opinion) for opinion in ensemble.first_opinions]
    plain = mixture.fit([ensemble.prior, *log_opinions], ensemble.labels, likelihoods=ensemble.one_hot, rough=True)
    by_votes = votes is not None and votes.overlap
    if votes is not None and by_votes:
        posterior, nearness = consensus(ensemble, votes)
        beliefs = posterior
    else:
        posterior, nearness = _posterior_and_nearness(ensemble)
        beliefs = plain.class_probabilities**PLAIN_SHARE * posterior ** (1 - PLAIN_SHARE)
    beliefs = ensemble.in_data_order(beliefs / beliefs.sum(axis=0))

    class_shares = ensemble.one_hot.mean(axis=1)
    is_small = np.zeros(class_count, bool) if by_votes else class_shares < SMALL_CLASS / class_count
    is_unlearnable = _unlearnable_classes(labels, ensemble.fold_groups, class_count)
    fold_group_count = ensemble.fold_groups.max() + 1
    return Evidence(
        beliefs=beliefs,
        posterior=ensemble.in_data_order(posterior),
        predicted=ensemble.in_data_order(plain.class_probabilities),
        nearness=ensemble.in_data_order(nearness),
        explained=_explained_entropy(class_shares, plain.log_loss, len(labels)),
        agreement=float(np.mean(plain.class_probabilities.argmax(axis=0) == ensemble.labels)),
        is_rare=is_unlearnable | (is_small & _vanishing_classes(labels, beliefs)),
        is_small=is_small,
        commonest_share=float(class_shares.max()),
        has_many_copies=fold_group_count < 0.9 * len(labels),
        by_votes=by_votes,
    )


def _posterior_and_nearness(ensemble: Ensemble) -> tuple[np.ndarray, np.ndarray]:
    """Return p(true class | inputs, label) and the nearness to each class, both [c, n] in the ensemble's order.

    The models learn a second time, from the labels as their first opinions have corrected them.
    """
    first_fit = None
    targets = ensemble.one_hot
    if ensemble.centres is not None:
        first_opinions = [ensemble.prior, *ensemble.first_opinions, ensemble.centres(targets)]
        first_fit = mixture.fit(first_opinions, ensemble.labels, rough=True)
        targets = first_fit.posterior(ensemble.labels)
    opinions, nearness = ensemble.learn_from(targets)
    second_fit = mixture.fit(opinions, ensemble.labels, start=first_fit)
    return second_fit.posterior(ensemble.labels), nearness


def _explained_entropy(class_shares: np.ndarray, log_loss: float, row_count: int) -> float:
    """Return the share of the labels' entropy that a model with this loss explains, or 0 if that could be luck."""
    entropy = float(entr(class_shares).sum())
    gain = entropy - log_loss
    if gain * row_count > CHANCE_GAIN and entropy > 0:
        return gain / entropy
    return 0.0


def _unlearnable_classes(labels: np.ndarray, fold_groups: np.ndarray, class_count: int) -> np.ndarray:
    """Tell which classes [c] have too few rows, or have all their rows held out together."""
    rows_of_class = np.bincount(labels, minlength=class_count)
    one_group_of_class = np.zeros(class_count, fold_groups.dtype)
    one_group_of_class[labels] = fold_groups
    rows_in_other_groups = np.bincount(labels, fold_groups != one_group_of_class[labels], class_count)
    return (rows_of_class < FEWEST_ROWS) | (rows_in_other_groups == 0)


def _vanishing_classes(labels: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
    """Tell which classes [c] would keep under a third of their rows, if every row got its likeliest class."""
    class_count = beliefs.shape[1]
    keeps_label = beliefs.argmax(axis=1) == labels
    rows_kept = np.bincount(labels[keeps_label], minlength=class_count)
    return rows_kept < np.bincount(labels, minlength=class_count) / 3


def doubt(beliefs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the probability [n] that each label is wrong. A row without a label gets NaN."""
    is_other_class = labels[:, None] != np.arange(beliefs.shape[1])
    # 1 − the belief in the label would round tiny doubts to 0, and lose their order.
    belief_in_others = np.sum(beliefs, axis=1, where=is_other_class, dtype=np.float64)
    belief_in_label = beliefs[np.arange(len(labels)), labels]
    return np.where(labels == UNLABELLED, np.nan, belief_in_others / (belief_in_others + belief_in_label))


def joint_of(beliefs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the shares of all rows [c, c], with true classes down and given labels across."""
    class_count = beliefs.shape[1]
    counts = np.stack([np.bincount(labels, belief_in_class, class_count) for belief_in_class in beliefs.T])
    return counts / counts.sum()


def benefit_of_the_doubt(evidence: Evidence, labels: np.ndarray) -> np.ndarray:
    """Return the belief [n] that each label keeps, whatever the models say."""
    benefit_of_class = np.zeros(len(evidence.is_rare))
    benefit_of_class[evidence.is_small] = SMALL_CLASS_BENEFIT
    benefit_of_class[evidence.is_rare] = UNJUDGED_BENEFIT
    if evidence.is_weak and not evidence.by_votes:
        benefit_of_class[:] = UNJUDGED_BENEFIT
    return np.where(labels == UNLABELLED, 0, benefit_of_class[labels])


def cautious_beliefs(evidence: Evidence, labels: np.ndarray) -> np.ndarray:
    """Return the evidence's beliefs [n, c], after giving each label its benefit of the doubt."""
    return moved_to_labels(evidence.beliefs, labels, benefit_of_the_doubt(evidence, labels))


def moved_to_labels(beliefs: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return a copy of the beliefs in which each row has moved its share [n] of them to its label."""
    moved = beliefs * (1 - shares[:, None]).astype(beliefs.dtype)
    moved[np.arange(len(labels)), labels] += shares
    return moved
