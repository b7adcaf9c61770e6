import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification
from sklearn.linear_model import Ridge
from sklearn.metrics import average_precision_score

from lnray.diagnosis.for_training import estimate_noise
from lnray.diagnosis.models import mixture, opinions, transitions
from lnray.diagnosis.models.evidence import cautious_beliefs, weigh_evidence
from lnray.diagnosis.models.folds import fold_groups


def doubt(labels, inputs, **options):
    evidence = weigh_evidence(labels, inputs, labels.max() + 1, **options)
    return 1 - cautious_beliefs(evidence, labels)[np.arange(len(labels)), labels], evidence


def test_a_one_way_confusion_is_found_with_true_classes_in_rows(blobs):
    inputs, true, given = blobs(rate=0.3)
    counts = np.zeros((4, 4))
    np.add.at(counts, (true, given), 1)
    estimate = estimate_noise(given, inputs, 4)
    assert estimate.matrix == pytest.approx(counts / counts.sum(axis=1, keepdims=True), abs=0.02)
    assert estimate.rate == pytest.approx(np.mean(true != given), abs=0.01)


def test_shared_sums_give_what_separate_ridge_regressions_give():
    random = np.random.default_rng(0)
    features, targets = random.normal(3, 1, (60, 5)).astype(np.float32), random.random((3, 60), np.float32)
    folds = [slice(0, 10), slice(10, 35), slice(35, 60)]
    scores = opinions.Ridge(features.copy(), np.eye(5), [2.0], folds, targets)(targets)
    for fold in folds:
        rest = np.delete(np.arange(60), fold)
        plain = Ridge(2.0).fit(features[rest], targets.T[rest]).predict(features[fold])
        np.testing.assert_allclose(scores[:, fold].T, plain, atol=1e-3)


def test_the_mixture_recovers_the_matrix_that_made_the_labels():
    random = np.random.default_rng(0)
    logits = 4 * random.normal(size=(3, 20_000))
    true = (logits + random.gumbel(size=logits.shape)).argmax(axis=0)
    matrix = np.array([[0.7, 0.3, 0], [0.1, 0.8, 0.1], [0, 0, 1]])
    given = (random.random(len(true))[:, None] > matrix.cumsum(axis=1)[true]).sum(axis=1)
    fitted = mixture.fit([logits, random.normal(size=logits.shape)], given)
    assert fitted.transitions == pytest.approx(matrix, abs=0.025)


@pytest.mark.parametrize("classes", [3, mixture.MANY_CLASSES])
def test_the_mixture_has_the_loss_of_its_formula_in_blocks_of_any_size(classes, monkeypatch):
    random = np.random.default_rng(0)
    scores = list(random.normal(size=(2, classes, 700)))
    labels = (2 * scores[0] + random.gumbel(size=(classes, 700))).argmax(axis=0)
    whole = mixture.fit(scores, labels)
    monkeypatch.setattr(mixture, "_BLOCK_VALUES", 1)
    fitted = mixture.fit(scores, labels)
    chances = (fitted.transitions.T @ fitted.class_probabilities)[labels, np.arange(700)]
    assert fitted.log_loss == pytest.approx(-np.log(chances).mean(), rel=1e-5)
    assert fitted.log_loss == pytest.approx(whole.log_loss, rel=1e-3)


@pytest.mark.parametrize("form", [transitions.Logits(4), transitions.Roots(4, floor=0.01)])
def test_a_transition_matrix_has_the_gradient_that_differences_give(form):
    random = np.random.default_rng(0)
    parameters, counts = random.normal(size=(4, 4)) / 2, random.random((4, 4))

    def loss(flat):
        return -np.sum(counts * np.log(form.matrix(flat.reshape(4, 4))))

    gradient = form.gradient(parameters, form.matrix(parameters), counts)
    assert gradient.ravel() == pytest.approx(approx_fprime(parameters.ravel(), loss), abs=1e-4)
    assert form.matrix(parameters).sum(axis=1) == pytest.approx(1)
    assert form.matrix(form.first_guess()).diagonal() == pytest.approx(0.75, abs=0.03)


def test_a_one_way_confusion_is_found_among_many_classes(blobs):
    inputs, true, given = blobs(rows=2_400, classes=40, rate=0.3, apart=1)
    matrix = estimate_noise(given, inputs, 40).matrix
    assert np.roll(matrix, -1, axis=1).diagonal().mean() == pytest.approx(np.mean(true != given), abs=0.02)


def test_a_few_rows_of_each_of_many_classes_are_not_learned_by_heart():
    """Where the models are weak, T could explain each row by a flip of its own, and call 85% of the labels wrong."""
    inputs, true = make_classification(2_000, 32, n_informative=16, n_classes=200, class_sep=2, random_state=0)
    random = np.random.default_rng(0)
    given = np.where(random.random(2_000) < 0.2, random.integers(200, size=2_000), true)
    evidence = weigh_evidence(given, inputs, 200)
    assert np.mean(evidence.beliefs.argmax(axis=1) != given) < 0.55


def test_the_discriminant_of_many_classes_keeps_the_axes_that_part_them(monkeypatch):
    monkeypatch.setattr(opinions, "MOST_AXES", 4)
    random = np.random.default_rng(0)
    labels = np.arange(600) % 12
    points = 8 * random.normal(size=(12, 4))[labels] + random.normal(size=(600, 4))
    scores = (random.normal(size=(12, 4)) @ points.T).astype(np.float32)
    folds = [slice(0, 300), slice(300, 600)]
    guesses = opinions.discriminant(scores, folds, np.eye(12, dtype=np.float32)[:, labels]).argmax(axis=0)
    assert np.mean(guesses == labels) > 0.95


def test_the_landmarks_of_many_rows_move_to_the_middle_of_their_nearest_rows(monkeypatch):
    points = np.random.default_rng(0).normal(size=(1_000, 6)).astype(np.float32)
    random_rows = opinions._landmarks(points, 2, np.random.default_rng(1))
    nearest = cdist(points, random_rows).argmin(axis=1)
    expected = [np.vstack([row, points[nearest == number]]).mean(axis=0) for number, row in enumerate(random_rows)]
    monkeypatch.setattr(opinions, "MANY_ROWS", 999)
    np.testing.assert_allclose(opinions._landmarks(points, 2, np.random.default_rng(1)), expected, atol=1e-5)


@pytest.mark.parametrize("bottom", range(6))
def test_the_best_strength_is_found_wherever_it_lies(bottom):
    assert opinions._bottom_of_valley(range(6), lambda value: abs(value - bottom)) == bottom


@pytest.mark.slow
def test_a_table_is_diagnosed_without_importing_torch_or_scikit_learn():
    program = (
        "import sys, lnray, numpy; x = numpy.random.default_rng(0).random((300, 9)); lnray.diagnose(x[:, 0] > 0.5, x);"
        "print(sorted({'torch', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "[]\n"


@pytest.mark.parametrize("leak", ["none", "copies", "near-copies", "groups"])
def test_random_labels_are_not_predicted_through_copies_or_groups(leak):
    random = np.random.default_rng(1)
    inputs, labels, groups = random.normal(size=(150, 100)), random.integers(3, size=150), None
    if leak != "none":
        inputs, labels = inputs.repeat(4, axis=0), labels.repeat(4)
    if leak == "near-copies":
        inputs = inputs + 0.3 * random.normal(size=inputs.shape)
    if leak == "groups":
        inputs, groups = inputs + random.normal(size=inputs.shape), np.arange(600) // 4
        assert not doubt(labels, inputs)[1].is_weak
    p_wrong, evidence = doubt(labels, inputs, groups=groups)
    assert evidence.is_weak
    assert p_wrong.max() < 0.5


def test_tight_classes_are_not_taken_for_near_copies(blobs):
    inputs, true, given = blobs(rows=600, classes=30, apart=5, rate=0.01)
    p_wrong, evidence = doubt(given, inputs)
    assert not evidence.has_many_copies
    assert p_wrong[true != given].min() > 0.5


def test_copies_tie_their_groups_together():
    inputs = np.arange(36.0).reshape(12, 3) * [0, 0.1, 0.1]
    inputs[2] = inputs[0] * [-1, 1, 1]  # -0 is 0
    assert fold_groups(inputs, np.arange(12) // 2, inputs, np.zeros(12)).tolist() == [
        0,
        0,
        0,
        0,
        1,
        1,
        2,
        2,
        3,
        3,
        4,
        4,
    ]


def test_a_few_yes_no_columns_are_not_taken_for_copies():
    random = np.random.default_rng(0)
    inputs = random.integers(2, size=(600, 2))
    is_wrong = random.random(600) < 0.1
    p_wrong, _ = doubt(inputs[:, 0] ^ inputs[:, 1] ^ is_wrong, inputs)
    assert p_wrong[is_wrong].min() > p_wrong[~is_wrong].max()


def test_a_rule_hidden_among_columns_of_other_scales_is_learned():
    random = np.random.default_rng(0)
    inputs = np.column_stack([1e9 + 1e-3 * random.random(800), random.lognormal(10, 2, (800, 12))])
    is_wrong = random.random(800) < 0.15
    true = (inputs[:, 0] > np.median(inputs[:, 0])) & (inputs[:, 1] > np.exp(9))
    assert average_precision_score(is_wrong, doubt((true ^ is_wrong).astype(int), inputs)[0]) > 0.9


def test_rare_and_absent_classes_are_left_alone(blobs):
    inputs, _, given = blobs(rows=400)
    given[:3] = [4, 4, 6]
    assert doubt(given, inputs)[0][:3].max() < 0.5
    assert estimate_noise(given, inputs, 8).matrix[4:] == pytest.approx(np.eye(8)[4:])


def test_useless_inputs_give_no_noise():
    labels = np.random.default_rng(0).integers(3, size=300)
    estimate = estimate_noise(labels, np.ones((300, 4)), 3)
    assert estimate.rate == 0
    assert (estimate.matrix == np.eye(3)).all()


@pytest.mark.parametrize("seed", range(24))
def test_any_small_problem_gives_a_stochastic_matrix(seed):
    random = np.random.default_rng(seed)
    rows, width, classes = random.choice([2, 3, 11, 90]), random.choice([1, 2, 40, 600]), random.choice([2, 3, 60])
    labels = random.integers(classes, size=rows)
    inputs = (random.normal(size=(rows, width)) + labels[:, None]) * 10.0 ** random.integers(-20, 20, width)
    estimate = estimate_noise(labels, inputs.astype(random.choice(["f4", "f8", "?"])), classes, seed)
    assert estimate.matrix.sum(axis=1) == pytest.approx(1)
    assert estimate.matrix.min() >= 0
    assert 0 <= estimate.rate <= 1
