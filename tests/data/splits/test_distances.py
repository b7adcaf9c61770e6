import numpy as np
import pytest
from scipy.spatial.distance import cdist

from lnray.data.splits.copies import distances
from lnray.data.splits.copies.vectors import _medians


@pytest.mark.parametrize("rows", [11, 80, 81, 500])
def test_the_nearest_rows_are_those_of_all_pairs_in_blocks_of_any_size(rows, monkeypatch):
    monkeypatch.setattr(distances, "_BLOCK_VALUES", 1)
    random = np.random.default_rng(rows)
    points = random.normal(size=(rows, 3))
    probes = np.r_[random.permutation(rows - 1)[:9], rows - 1]
    expected = np.sort(cdist(points[probes], points, "sqeuclidean"))[:, 1:11]
    np.testing.assert_allclose(distances.nearest_squares(points, probes, 10), expected)


def test_medians_pass_over_gaps():
    random = np.random.default_rng(0)
    values = np.where(random.random((20, 30)) < 0.4, np.nan, random.normal(size=(20, 30)))
    assert (_medians(values) == np.nanmedian(values, axis=0)).all()
