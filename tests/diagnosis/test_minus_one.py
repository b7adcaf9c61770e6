import numpy as np
import pytest

from lnray.diagnosis.given_labels import GivenLabels

RANDOM = np.random.default_rng(0)
TRUE = RANDOM.integers(4, size=600)
NOISY = np.where(RANDOM.random(600) < 0.15, RANDOM.integers(4, size=600), TRUE)
BLOBS = RANDOM.normal(size=(600, 5)) + 3 * np.eye(5)[TRUE]
CORNERS = np.array([[0, 0], [5, 0], [-3, 4], [-3, -4]])


def classes(labels, inputs):
    return GivenLabels.from_labels(labels).with_minus_one_as_gap(inputs).class_names


@pytest.mark.parametrize(
    "inputs",
    [BLOBS, RANDOM.normal(2 * TRUE)[:, None], RANDOM.normal(CORNERS[TRUE])],
    ids=["blobs", "grades", "amid the others"],
)
def test_minus_one_is_a_class_among_any_number_of_others(inputs):
    assert classes(NOISY - 1, inputs) == ("-1", "0", "1", "2")


@pytest.mark.parametrize(
    "is_gap",
    [RANDOM.random(600) < 0.3, (TRUE == 1) & (RANDOM.random(600) < 0.6), BLOBS[:, 4] + RANDOM.normal(size=600) > 1],
    ids=["at random", "in one class", "in rows of one kind"],
)
def test_minus_one_is_a_gap_where_its_rows_belong_to_the_other_classes(is_gap):
    assert classes(np.where(is_gap, -1, NOISY), BLOBS) == ("0", "1", "2", "3")
