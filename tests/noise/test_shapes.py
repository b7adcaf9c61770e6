"""The eight shapes against their definitions, and the properties that every noise model must have."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import softmax
from scipy.stats import rankdata

from lnray.errors import InputError
from lnray.features.scores import from_centres, from_means
from lnray.noise import NOISES
from lnray.noise.base import FlipRule, Noise, Setting
from lnray.noise.drawing import draw, flips, noisy_posterior

SHAPES = ["uniform", "class", "feature", "uniform_x", "resampling", "inverse_resampling", "gap_min", "gap_max"]
LATER = ["bad_label", "pmd"]
ON_FEATURES = {"name": "part_dependent", "pixels": False}
RATES = [0, 1e-6, 0.1, 0.37, 0.5, 0.9, 1 - 1e-6, 1]


def gaussian(seed, extent=3.0, classes=None):
    random = np.random.default_rng(seed)
    classes = classes or int(random.integers(2, 8))
    means = random.uniform(-extent, extent, (classes, 2))
    labels = random.permutation(np.repeat(np.arange(classes), random.integers(2, 60, classes)))
    inputs = means[labels] + random.standard_normal((len(labels), 2))
    return inputs, labels, means, from_means({"train": inputs}, {"train": labels}, means)["train"]


def at(epsilon, spread=1, seed=0):
    return Setting(epsilon, spread, seed, "train")


@pytest.mark.parametrize("balance", [None, "class"])
@pytest.mark.parametrize("name", SHAPES + LATER)
def test_rows_sum_to_one_the_mean_is_epsilon_and_flips_are_nested(name, balance):
    noise = NOISES.resolve({"name": name, "balance": balance})
    for seed, extent in enumerate([0.0, 0.01, 3, 3, 30, 1e3, 1e8, 1e100]):
        _, labels, _, scores = gaussian(seed, extent)
        before = labels
        for epsilon in RATES:
            setting = at(epsilon, spread=1 + seed % (scores.classes - 1), seed=seed)
            eta = flips(noise, scores, setting).eta()
            flip = 1 - eta[np.arange(len(labels)), labels]
            assert eta.min() >= 0
            np.testing.assert_allclose(eta.sum(axis=1), 1, atol=1e-12)
            assert flip.mean() == pytest.approx(epsilon, abs=1e-9)
            if balance:
                np.testing.assert_allclose(np.bincount(labels, flip) / np.bincount(labels), epsilon, atol=1e-9)
            noisy = draw(noise, scores, setting).labels
            assert (noisy == before)[before != labels].all()
            assert (noisy == labels).all() if epsilon == 0 else epsilon < 1 or (noisy != labels).all()
            before = noisy


def plain_eta(name, inputs, labels, means, epsilon, spread):
    """Each definition again, one sample at a time."""
    classes = len(means)
    posterior = softmax(-((inputs[:, None] - means) ** 2).sum(axis=2) / 2, axis=1)
    weights, destinations, distances = [], [], []
    for x, k, row in zip(inputs, labels, posterior, strict=True):
        others = [j for j in range(classes) if j != k]
        runner_up = max(others, key=lambda j: row[j])
        p, q = row[k], row[runner_up]
        weights.append({"resampling": p, "inverse_resampling": 1 / p, "gap_min": p / q, "gap_max": q / p}.get(name, 1))
        nearest = sorted(others, key=lambda j: np.linalg.norm(means[j] - means[k]))[:spread]
        distances.append(min(np.linalg.norm(means[j] - x) for j in nearest))
        chosen = {
            "uniform": others,
            "class": nearest,
            "feature": nearest,
            "gap_min": [runner_up],
            "gap_max": [runner_up],
        }
        share = np.array([j in chosen[name] if name in chosen else row[j] * (j != k) for j in range(classes)], float)
        destinations.append(share / share.sum())
    log_a = brentq(lambda log_a: np.minimum(1, np.exp(log_a) * np.array(weights)).mean() - (1 - epsilon), -200, 200)
    keep = np.minimum(1, np.exp(log_a) * np.array(weights))
    for k in range(classes) if name == "feature" else ():
        weight = 1 - (rankdata(np.array(distances)[labels == k]) - 0.5) / (labels == k).sum()
        a = brentq(lambda a, weight=weight: np.minimum(1, a * weight).mean() - epsilon, 0, 1e4)
        keep[labels == k] = 1 - np.minimum(1, a * weight)
    return np.array(destinations) * (1 - keep)[:, None] + np.eye(classes)[labels] * keep[:, None]


@pytest.mark.parametrize("name", SHAPES)
def test_each_shape_matches_its_definition(name):
    inputs, labels, means, scores = gaussian(1, classes=5)
    for epsilon in (0.1, 0.6):
        found = flips(NOISES.resolve(name), scores, at(epsilon, spread=2)).eta()
        np.testing.assert_allclose(found, plain_eta(name, inputs, labels, means, epsilon, 2), atol=1e-8)


@pytest.mark.parametrize("seed", range(12))
def test_feature_noise_has_the_transition_matrix_of_class_noise(seed):
    random = np.random.default_rng(seed)
    inputs, labels, _, _ = gaussian(seed, classes=6)
    vectors = inputs.round() if seed % 2 else inputs  # so that many samples tie
    scores = from_centres({"train": vectors}, {"train": labels}, 6)["train"]
    setting = at(random.random(), spread=int(random.integers(1, 6)))
    by_class, by_feature = (flips(NOISES.resolve(name), scores, setting) for name in ("class", "feature"))
    expected, found = (np.eye(6)[labels].T @ each.eta() for each in (by_class, by_feature))
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert by_feature.flip.std() > 0
    for row in range(len(labels)):
        assert np.ptp(by_feature.flip[(vectors == vectors[row]).all(axis=1) & (labels == labels[row])]) == 0


def test_drawn_labels_follow_eta():
    _, labels, _, scores = gaussian(2, classes=4)
    noise = NOISES.resolve("resampling")
    drawn = np.mean([np.eye(4)[draw(noise, scores, at(0.5, seed=seed)).labels] for seed in range(2000)], axis=0)
    assert np.abs(drawn - flips(noise, scores, at(0.5)).eta()).max() < 0.05
    assert drawn.shape == (len(labels), 4)


@pytest.mark.parametrize("name", SHAPES + LATER)
def test_shuffle_keeps_the_transition_counts_and_the_nesting_but_moves_the_flips(name):
    _, labels, _, scores = gaussian(3, classes=5)
    control = NOISES.resolve({"name": name, "shuffle": True})
    plain, shuffled = (draw(noise, scores, at(0.4)).labels for noise in (NOISES.resolve(name), control))
    assert sorted(zip(labels, plain, strict=True)) == sorted(zip(labels, shuffled, strict=True))
    assert (plain != shuffled).any()
    assert (draw(control, scores, at(0.7)).labels == shuffled)[shuffled != labels].all()


def test_splits_and_seeds_get_their_own_random_numbers():
    scores, noise = gaussian(4)[3], NOISES.resolve("uniform")
    settings = [at(0.5), at(0.5, seed=1), replace(at(0.5), split="test")]
    assert len({draw(noise, scores, setting).labels.tobytes() for setting in settings}) == 3


@pytest.mark.parametrize("name", [*SHAPES, *LATER, ON_FEATURES])
def test_the_noisy_posterior_predicts_the_drawn_labels(name):
    random = np.random.default_rng(0)
    means, labels = random.uniform(-2, 2, (3, 2)), np.tile(np.arange(3), 20_000)
    inputs = means[labels] + random.standard_normal((len(labels), 2))
    scores, noise = from_means({"train": inputs}, {"train": labels}, means)["train"], NOISES.resolve(name)
    predicted = noisy_posterior(noise, scores, scores, at(0.3), np.exp(scores.log_posterior))
    observed = np.eye(3)[draw(noise, scores, at(0.3)).labels]
    for region in np.array_split(inputs[:, 0].argsort(), 5):
        np.testing.assert_allclose(predicted[region].mean(axis=0), observed[region].mean(axis=0), atol=0.015)


def test_part_dependent_rates_are_a_truncated_normal_around_epsilon():
    labels = np.tile(np.arange(4), 5000)
    vectors = np.random.default_rng(0).standard_normal((len(labels), 6))
    scores, noise = from_centres({"train": vectors}, {"train": labels}, 4)["train"], NOISES.resolve(ON_FEATURES)
    rates = draw(noise, scores, at(0.4)).flip_probability
    assert (rates.mean(), rates.std()) == pytest.approx((0.4, 0.1), abs=0.003)
    assert draw(noise, scores, at(0.1)).flip_probability.mean() == pytest.approx(0.1288, abs=0.003)
    assert (draw(noise, scores, at(0)).labels == labels).all()
    # The log odds of two destinations are linear in the features, within a class.
    destination = flips(noise, scores, at(0.4)).destination[labels == 0]
    residual = np.linalg.lstsq(vectors[labels == 0], np.log(destination[:, 1] / destination[:, 2]))[1]
    assert residual < 1e-12 < destination[:, 1].std()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda s: FlipRule(s.is_true), "one above 0"),
        (lambda s: FlipRule(s.labels), "must have shape"),
        (lambda s: FlipRule(~s.is_true, log_keep_weight=s.labels * np.nan), "no NaN"),
        (lambda s: FlipRule(~s.is_true, flip_probability=s.labels + 2.0), "between 0 and 1"),
        (lambda s: FlipRule(~s.is_true, s.log_true, rank_by=s.log_true), "can have neither"),
        (lambda s: s.labels, "must return lnray.FlipRule"),
    ],
)
def test_a_faulty_rule_is_named(rule, message):
    class Faulty(Noise):
        def rule(self, scores, setting):
            return rule(scores)

    with pytest.raises(InputError, match=message):
        draw(Faulty(), gaussian(0)[3], at(0.2))
