"""`bad_label` and `pmd` against their definitions."""

import numpy as np
import pytest
from scipy.optimize import brentq

import lnray
from lnray.features.scores import from_probabilities
from lnray.noise import NOISES
from lnray.noise.base import Setting
from lnray.noise.drawing import draw, flips

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(0, 4, 200)
PROBABILITIES = RANDOM.dirichlet(np.full(4, 0.7), 200)
OTHERS = np.ma.array(PROBABILITIES, mask=np.eye(4)[LABELS])
SCORES = from_probabilities({"train": PROBABILITIES}, {"train": LABELS}, 4)["train"]
POLYNOMIALS = {1: lambda g: (1 - g**2) / 2, 2: lambda g: 1 - g**3, 3: lambda g: 1 - (g + g**2 + g**3) / 3}


@pytest.mark.parametrize("seed", [0, 1])
def test_bad_label_flips_exactly_the_samples_with_the_least_likely_class(seed):
    expected, first = LABELS.copy(), OTHERS.min(axis=1).argsort()[:60]
    expected[first] = OTHERS.argmin(axis=1)[first]
    assert (draw(NOISES.resolve("bad_label"), SCORES, Setting(0.3, 1, seed, "train")).labels == expected).all()


def test_bad_label_shares_the_flips_among_samples_that_tie():
    scores = from_probabilities({"train": np.eye(4)[LABELS]}, {"train": LABELS}, 4)["train"]
    found = flips(NOISES.resolve("bad_label"), scores, Setting(0.3, 1, 0, "train"))
    np.testing.assert_allclose(found.flip, 0.3, atol=1e-5)


@pytest.mark.parametrize("kind", POLYNOMIALS)
@pytest.mark.parametrize("epsilon", [0.35, 0.95])
def test_pmd_scales_its_polynomial_as_the_authors_program_does(kind, epsilon):
    second, top = np.sort(PROBABILITIES, axis=1)[:, -2:].T
    weights = POLYNOMIALS[kind](top - second)
    factor = brentq(lambda factor: np.maximum(1 - (1 - weights) / factor, 0).mean() - epsilon, 1e-9, 1e3)
    found = flips(NOISES.resolve({"name": "pmd", "type": kind}), SCORES, Setting(epsilon, 1, 0, "train"))
    np.testing.assert_allclose(found.flip, np.maximum(1 - (1 - weights) / factor, 0), atol=1e-8)
    assert (found.destination.argmax(axis=1) == OTHERS.argmax(axis=1)).all()


def test_pmd_has_three_types():
    with pytest.raises(lnray.InputError, match="pmd: type: Input should be less than or equal to 3"):
        NOISES.resolve({"name": "pmd", "type": 4})
