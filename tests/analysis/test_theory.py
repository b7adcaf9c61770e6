import numpy as np
import pytest

from lnray_analysis import theory


def uniform_matrix(epsilon, classes):
    return np.where(np.eye(classes, dtype=bool), 1 - epsilon, epsilon / (classes - 1))


@pytest.mark.parametrize("seed", range(10))
def test_eq_5_and_6_follow_from_eq_3(seed):
    generator = np.random.default_rng(seed)
    classes, epsilon = generator.integers(2, 12), generator.random()
    clean = generator.dirichlet(np.full(classes, 0.2), size=50)
    noisy = theory.noisy_posterior(clean, uniform_matrix(epsilon, classes))

    np.testing.assert_allclose(theory.uniform_posterior(epsilon, classes, clean), noisy)
    # A classifier that samples from the noisy posterior meets a label drawn from it with probability Σ m².
    mean_posterior = (clean**2).sum(axis=1).mean()
    assert theory.uniform_noisy_accuracy(epsilon, classes, mean_posterior) == pytest.approx((noisy**2).sum(1).mean())


def test_eq_3_sums_over_true_classes_with_a_matrix_for_each_sample():
    transitions = [[[0.7, 0.3], [0.0, 1.0]], [[1.0, 0.0], [0.5, 0.5]]]
    np.testing.assert_allclose(theory.noisy_posterior([[1, 0], [0.2, 0.8]], transitions), [[0.7, 0.3], [0.6, 0.4]])


@pytest.mark.parametrize("seed", range(5))
def test_eq_9_to_11_match_their_printed_form(seed):
    generator = np.random.default_rng(seed)
    e, m, s, b = generator.random(), generator.uniform(0.5, 1), generator.integers(1, 9), 30.0
    assert theory.class_posterior(e, s, m) == pytest.approx(m * (1 - e * (s + 1) / s) + e / s)
    assert theory.class_noisy_accuracy(e, s, m) == pytest.approx(
        m * (1 - e * (s + 1) / s) ** 2 + e / s * (2 - e * (s + 1) / s)
    )
    assert theory.class_clean_accuracy(e, s, m, np.log(b)) == pytest.approx(
        m / (1 + b ** ((s + 1) / s * (2 * m - 1) * (e - s / (s + 1))))
    )


@pytest.mark.parametrize("classes", [2, 10, 1000])
def test_the_corollaries_hold_at_the_tipping_point(classes):
    tipping = theory.tipping_point(classes - 1)
    assert tipping == pytest.approx((classes - 1) / classes)
    assert theory.uniform_noisy_accuracy(tipping, classes, 0.9) == pytest.approx(1 / classes)
    assert theory.uniform_clean_accuracy(tipping, classes, 0.9) == pytest.approx(0.45)


def test_eq_7_does_not_overflow():
    with np.errstate(all="raise"):
        np.testing.assert_allclose(theory.uniform_clean_accuracy([0, 1], 2, 0.9, log_base=1e6), [0.9, 0])
