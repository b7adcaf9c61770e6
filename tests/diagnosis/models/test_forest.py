import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from lnray.diagnosis.models import forest, trees


def opinion(inputs, labels, groups=None, regression=None):
    one_hot = np.eye(labels.max() + 1, dtype=np.float32)[:, labels]
    groups = np.arange(len(labels)) if groups is None else groups
    regression = np.zeros_like(one_hot) + one_hot.mean(axis=1, keepdims=True) if regression is None else regression
    return forest.forest_opinion(inputs, one_hot, groups, [regression], np.random.default_rng(0))


@pytest.mark.parametrize("seed", range(8))
def test_each_leaf_holds_the_class_shares_of_the_rows_that_reach_it(seed):
    random = np.random.default_rng(seed)
    width, classes = random.choice([1, 5, 40]), random.choice([2, 7])
    values = random.normal(size=(500, width)).round(random.choice([0, 3])).astype(np.float32)
    labels = random.integers(classes, size=500)
    samples = [random.permutation(500)[:size] for size in (400, 3, 150)]
    grown = trees.grow(values, labels, classes, samples, random)
    assert len(grown.column) > 3
    for root, rows in enumerate(samples):
        leaves = grown.leaves(values, rows, np.full(len(rows), root))
        for leaf in np.unique(leaves):
            counts = np.bincount(labels[rows[leaves == leaf]], minlength=classes)
            assert grown.class_shares[leaf] == pytest.approx(counts / counts.sum())
            assert counts.sum() >= min(trees.SMALLEST_LEAF, len(rows))


def test_a_chessboard_is_learned_as_well_as_by_scikit_learns_forest(monkeypatch):
    monkeypatch.setattr(forest, "TREES", 32)
    inputs = np.random.default_rng(0).random((1_500, 5))
    labels = (3 * inputs[:, :2]).astype(int).sum(axis=1) % 2
    plain = RandomForestClassifier(32, min_samples_leaf=5, oob_score=True, random_state=0).fit(inputs, labels)
    assert np.mean(opinion(inputs, labels).argmax(axis=0) == labels) > max(0.9, plain.oob_score_ - 0.02)


@pytest.mark.parametrize("rows_a_tree", [100, 6_000])
def test_no_tree_votes_on_a_group_that_it_has_seen(rows_a_tree, monkeypatch):
    monkeypatch.setattr(forest, "ROWS_A_TREE", rows_a_tree)
    monkeypatch.setattr(forest, "_VOTING_ROWS", 1_000)
    random = np.random.default_rng(0)
    groups = random.permutation(1_500) % 150
    inputs, labels = random.normal(size=(150, 4))[groups], random.integers(2, size=150)[groups]
    assert roc_auc_score(labels, opinion(inputs, labels, groups)[1]) < 0.62
    assert roc_auc_score(labels, opinion(inputs, labels)[1]) > 0.72


@pytest.mark.parametrize(("common", "rare"), [(0, 1), (1, 0), (1e9, 1e9 + 1e-3), (-1e200, 1e200)])
def test_a_rare_value_is_parted_off_on_either_side_and_at_any_scale(common, rare):
    labels = (np.arange(2_000) % 100 == 0).astype(int)
    inputs = np.column_stack([np.where(labels, rare, common), np.random.default_rng(0).random((2_000, 15))])
    assert opinion(inputs, labels)[1, labels == 1].mean() > 0.7


def test_trees_are_added_only_where_they_know_more_than_the_regressions(monkeypatch):
    counts = []
    add_trees = forest._Forest.add_trees
    monkeypatch.setattr(forest._Forest, "add_trees", lambda self, count: counts.append(count) or add_trees(self, count))
    inputs = np.random.default_rng(0).random((300, 3))
    labels = (inputs[:, 0] > 0.5).astype(int)
    opinion(inputs, labels, regression=np.eye(2, dtype=np.float32)[:, labels])
    assert sum(counts) == forest.FIRST_TREES
    counts.clear()
    opinion(inputs, labels)
    assert sum(counts) == forest.TREES
