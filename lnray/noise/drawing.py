"""Apply a noise model to one split: `flips` gives the probabilities η of the paper, and `draw` samples labels."""

from dataclasses import dataclass, replace

import numpy as np

from lnray.components.randomness import seeded, stream
from lnray.errors import InputError
from lnray.features.scores import ClassScores
from lnray.noise.base import FlipRule, Noise, Setting
from lnray.noise.rates import capped_probability, ranks_within_class, solve_class_scales

_LARGEST_LOG_WEIGHT = 1e300
_SMALLEST_KEEP_PROBABILITY = 1e-300


@dataclass(frozen=True)
class Flips:
    """What a noise model does to one split, as probabilities."""

    labels: np.ndarray
    """[n]: the true classes."""
    flip: np.ndarray
    """[n]: the probability that each label flips."""
    destination: np.ndarray
    """[n, c]: where a flip lands. Each row sums to 1, unless the sample has nowhere to go."""
    scale: np.ndarray | None
    """[c, 2]: each class's solved a, if the rule has weights or ranks."""
    rank_by: np.ndarray | None = None
    """[n]: the values that ranked the samples, if the rule has them."""

    def eta(self) -> np.ndarray:
        """Return the paper's η [n, c]: the probability of each noisy label, given the sample and its true class."""
        eta = self.destination * self.flip[:, None]
        eta[np.arange(len(eta)), self.labels] = 1 - self.flip
        return eta


@dataclass(frozen=True)
class NoisyLabels:
    """A split's drawn labels [n], and the probability [n] that each had to flip."""

    labels: np.ndarray
    flip_probability: np.ndarray


def draw(noise: Noise, scores: ClassScores, setting: Setting) -> NoisyLabels:
    """Draw a split's labels. The random numbers depend on the seed and the split alone, so flips are nested in ε."""
    probabilities = flips(noise, scores, setting)
    clean_labels = scores.labels
    flip_draws, destination_draws = stream(setting.seed, "labels", setting.split).random((2, len(clean_labels)))
    flipped_rows = np.flatnonzero(flip_draws < probabilities.flip)
    labels = clean_labels.astype(np.int64)
    labels[flipped_rows] = _pick_classes(probabilities.destination[flipped_rows], destination_draws[flipped_rows])
    noisy = NoisyLabels(labels, probabilities.flip)
    if noise.shuffle:
        return _shuffled_within_classes(noisy, clean_labels, setting)
    return noisy


def _pick_classes(weights: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Pick a class for each sample in proportion to its `weights` [n, c], by its uniform random number."""
    cumulative = weights.cumsum(axis=1)
    thresholds = draws[:, None] * cumulative[:, -1:]
    return (cumulative <= thresholds).sum(axis=1)


def _shuffled_within_classes(noisy: NoisyLabels, clean_labels: np.ndarray, setting: Setting) -> NoisyLabels:
    """Give each class's noisy labels to random samples of that class."""
    draws = stream(setting.seed, "shuffle", setting.split).random(len(clean_labels))
    by_class = np.argsort(clean_labels, kind="stable")
    by_class_at_random = np.lexsort((draws, clean_labels))
    shuffled = np.empty_like(noisy.labels)
    shuffled[by_class_at_random] = noisy.labels[by_class]
    class_sizes = np.maximum(np.bincount(clean_labels), 1)
    class_rates = np.bincount(clean_labels, noisy.flip_probability) / class_sizes
    return NoisyLabels(shuffled, class_rates[clean_labels])


def noisy_posterior(
    noise: Noise, train: ClassScores, test: ClassScores, setting: Setting, posterior: np.ndarray
) -> np.ndarray:
    """Return the noisy posterior m_k(x) = Σ_i η_ik(x) · m*_i(x) of the test samples (Eq. 3).

    `posterior` [n, c] is their clean posterior m*, and η is the noise that the training split received.
    """
    train_flips = flips(noise, train, replace(setting, split="train"))
    if noise.shuffle:  # η then depends on the class alone
        return posterior @ _transition_matrix(train_flips, train.classes)
    total = np.zeros_like(posterior)
    for true_class in range(test.classes):
        as_that_class = replace(test, labels=np.full(len(posterior), true_class))
        eta = flips(noise, as_that_class, replace(setting, split="test"), like=train_flips).eta()
        total += posterior[:, [true_class]] * eta
    return total


def _transition_matrix(split: Flips, classes: int) -> np.ndarray:
    """Return the mean η of each true class, [c, c]."""
    eta = split.eta()
    return np.stack([eta[split.labels == label].mean(axis=0) for label in range(classes)])


def flips(noise: Noise, scores: ClassScores, setting: Setting, like: Flips | None = None) -> Flips:
    """Return the probabilities that a noise model gives a split, before any shuffle.

    With `like`, nothing is solved anew: the samples get the scales and the ranks that were found on that other split.
    """
    scores = replace(scores, tie_seed=(setting.seed, setting.split))
    setting = replace(setting, epsilon=noise.flip_rate(setting.epsilon, scores.classes))
    rule = _checked(_rule_of(noise, scores, setting), scores)
    if rule.rank_by is not None:
        return _flips_by_rank(rule.rank_by, rule.destination, scores, setting.epsilon, like)
    if like is not None and rule.expected_flip is not None:
        # The rule draws its probabilities at random, so only their mean carries over to new samples.
        rate = setting.epsilon if noise.balance else rule.expected_flip
        return _flips_at_one_rate(rate, rule.destination, scores)

    log_keep_weight = rule.log_keep_weight
    if rule.flip_probability is not None and noise.balance:
        log_keep_weight = np.log(np.maximum(1 - rule.flip_probability, _SMALLEST_KEEP_PROBABILITY))
    if log_keep_weight is not None:
        by_class = bool(noise.balance)
        keep, scale = _scaled(log_keep_weight, scores, setting.epsilon, like, by_class=by_class)
        can_flip = rule.destination.any(axis=1)
        return Flips(scores.labels, np.where(can_flip, 1 - keep, 0.0), rule.destination, scale)
    if rule.flip_probability is not None:
        return Flips(scores.labels, rule.flip_probability.astype(np.float64), rule.destination, None)
    return _flips_at_one_rate(setting.epsilon, rule.destination, scores)


def _flips_at_one_rate(rate: float, destination: np.ndarray, scores: ClassScores) -> Flips:
    """Flip every sample with the same probability."""
    return Flips(scores.labels, np.full(len(scores.labels), rate, np.float64), destination, None)


def _flips_by_rank(
    rank_by: np.ndarray, destination: np.ndarray, scores: ClassScores, epsilon: float, like: Flips | None
) -> Flips:
    """Flip a sample with probability min(1, a·(1 − r)), where r is its rank within its class."""
    if like is not None and like.rank_by is not None:
        ranks = ranks_within_class(rank_by, scores.labels, like.rank_by, like.labels)
    else:
        ranks = ranks_within_class(rank_by, scores.labels, rank_by, scores.labels)
    # These are weights to flip, not to keep, so ε and 1 − ε change places.
    flip, scale = _scaled(np.log1p(-ranks), scores, 1 - epsilon, like, by_class=True)
    return Flips(scores.labels, flip, destination, scale, rank_by)


def _scaled(
    log_weight: np.ndarray, scores: ClassScores, epsilon: float, like: Flips | None, *, by_class: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities min(1, a·w) with the mean 1 − ε, and the scales a. Those of `like` are reused."""
    log_weight = np.clip(log_weight.astype(np.float64), -_LARGEST_LOG_WEIGHT, _LARGEST_LOG_WEIGHT)
    if like is not None and like.scale is not None:
        scale = like.scale
    else:
        scale = solve_class_scales(log_weight, scores.labels, scores.classes, epsilon, by_class=by_class)
    return capped_probability(log_weight, scores.labels, scale), scale


def _rule_of(noise: Noise, scores: ClassScores, setting: Setting) -> FlipRule:
    """Ask the model for its rule. A user's rule may draw global random numbers, which must follow from the seed too."""
    if noise.is_built_in:
        return noise.rule(scores, setting)
    global_seed = int(stream(setting.seed, "rule", setting.split).integers(2**63))
    with seeded(global_seed):
        return noise.rule(scores, setting)


def _checked(rule: FlipRule, scores: ClassScores) -> FlipRule:
    """Refuse a rule that makes no sense, and return it with destinations that sum to 1."""
    if not isinstance(rule, FlipRule):
        raise InputError(f"rule() must return lnray.FlipRule, not {type(rule).__name__}")
    _check_shapes(rule, scores)
    if rule.rank_by is not None and (rule.log_keep_weight is not None or rule.flip_probability is not None):
        raise InputError("a rule with a rank_by can have neither a log_keep_weight nor a flip_probability")
    probability = rule.flip_probability
    if probability is not None and (probability.min() < 0 or probability.max() > 1):
        raise InputError("the rule's flip_probability must lie between 0 and 1")

    destination = np.where(scores.is_true, 0.0, rule.destination).astype(np.float64, copy=False)
    total = destination.sum(axis=1)
    flips_to_nowhere = total == 0
    if probability is not None:
        flips_to_nowhere &= probability > 0
    if destination.min() < 0 or np.isinf(total).any() or flips_to_nowhere.any():
        raise InputError("the rule's destination needs finite weights, none negative, and one above 0 for each flip")
    destination /= np.where(total > 0, total, 1)[:, None]
    return replace(rule, destination=destination)


def _check_shapes(rule: FlipRule, scores: ClassScores) -> None:
    """Refuse a rule that has an array of the wrong shape, or one that holds NaN."""
    samples = len(scores.labels)
    expected_shapes = {
        "destination": (samples, scores.classes),
        "log_keep_weight": (samples,),
        "rank_by": (samples,),
        "flip_probability": (samples,),
    }
    for name, expected in expected_shapes.items():
        values = getattr(rule, name)
        if values is not None and (np.shape(values) != expected or np.isnan(values).any()):
            raise InputError(f"the rule's {name} must have shape {expected} and no NaN; it has {np.shape(values)}")
