import numpy as np
import pandas as pd
import pytest

from lnray_analysis import label_curves, summary

LABELS = ["dataset_label", "noise_label", "method_label"]


def labels(*curves):
    return sorted(map(tuple, label_curves(pd.concat(curves)).drop_duplicates("curve_id")[LABELS].to_numpy()))


@pytest.mark.parametrize(
    ("part", "one", "other", "column", "expected"),
    [
        ("dataset", {"path": "a1" * 32}, {"path": "b2" * 32}, 0, ["toy, path=a1a1a1a1", "toy, path=b2b2b2b2"]),
        ("dataset", {}, {"revision": 2}, 0, ["toy, dataset revision=1", "toy, dataset revision=2"]),
        ("noise", {}, {"balance": "class"}, 1, ["gap_max", "gap_max, balance=class"]),
        ("noise", {}, {"shuffle": True}, 1, ["gap_max", "gap_max, shuffle"]),
        ("features", {"size": 64}, {"size": 224}, 1, ["gap_max, size=224", "gap_max, size=64"]),
        ("method", {"alpha": 0.1}, {"alpha": 6}, 2, ["ce, alpha=0.1", "ce, alpha=6"]),
        ("model", {}, {"hidden": [128]}, 2, ["ce, hidden=[10,10]", "ce, hidden=[128]"]),
        ("train", {"decay": {"at": 1}}, {"decay": {"at": 2}}, 2, ["ce, decay.at=1", "ce, decay.at=2"]),
    ],
)
def test_labels_show_the_option_that_differs(curve, part, one, other, column, expected):
    found = labels(*(curve(noise="gap_max", features="raw", options={part: own}) for own in (one, other)))
    assert [label[column] for label in found] == expected


def test_feature_sources_and_models_are_named_where_there_are_several(curve):
    assert labels(
        curve(),
        curve(noise="class", spread=2, features="raw"),
        curve(noise="class", spread=2, features="phash", model="resnet32"),
    ) == [
        ("toy", "class s=2, phash", "ce, resnet32"),
        ("toy", "class s=2, raw", "ce, mlp"),
        ("toy", "uniform", "ce, mlp"),
    ]


def test_a_lone_control_and_a_method_told_the_noise_are_marked(curve):
    assert labels(curve(method="forward", options={"noise": {"shuffle": True}})) == [
        ("toy", "uniform, shuffle", "forward †")
    ]


def test_curves_that_differ_in_no_known_way_are_still_kept_apart(curve):
    one = curve(lambda _: 0.9)
    other = curve(lambda _: 0.1).assign(curve_id="other", trial_id=one["trial_id"] + "x")
    assert len(set(labels(one, other))) == 2
    assert set(summary(pd.concat([one, other]))["mean"].round(6)) == {0.1, 0.9}


def test_a_subset_keeps_its_labels_but_labels_that_collide_are_made_anew(curve):
    slow, fast = (curve(options={"train": {"lr": rate}}) for rate in (0.1, 0.2))
    subset = label_curves(pd.concat([slow, fast])).iloc[:3]
    assert labels(subset) == [("toy", "uniform", "ce, lr=0.1")]
    assert labels(label_curves(slow), label_curves(fast)) == labels(slow, fast)


def test_any_mix_of_options_gives_each_curve_its_own_label(curve):
    generator = np.random.default_rng(0)
    values = [None, False, True, 1, 2.5, "1", [1, 2]]
    curves = [
        curve(
            epsilon=[0],
            seeds=[0],
            options={part: {"x": values[generator.integers(7)]} for part in ("dataset", "noise", "method", "train")},
        )
        for _ in range(150)
    ]
    assert len(set(labels(*curves))) == pd.concat(curves)["curve_id"].nunique()
