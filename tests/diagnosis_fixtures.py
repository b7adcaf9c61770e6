"""Fixtures that the tests of diagnosis/ and review/ share."""

import numpy as np
import pytest

from lnray.diagnosis.models import forest


@pytest.fixture(autouse=True)
def small_forest(monkeypatch):
    monkeypatch.setattr(forest, "TREES", 15)


@pytest.fixture
def blobs():
    """Makes (inputs, true classes, given labels). Each class flips to the next one at the given rate."""

    def make(rows=1200, classes=4, rate=0.2, width=100, apart=0.5, seed=0):
        random = np.random.default_rng(seed)
        true = random.integers(classes, size=rows)
        inputs = apart * random.normal(size=(classes, width))[true] + random.normal(size=(rows, width))
        return inputs, true, np.where(random.random(rows) < rate, (true + 1) % classes, true)

    return make
