"""Methods are compared with the same model and training, where labels still help and scores are above chance."""

import pandas as pd
import pytest

from lnray_analysis import compare_methods, method_ranks, paired_differences, paper_tables, summary
from lnray_analysis.report.findings import findings
from lnray_analysis.report.headline import headline
from lnray_analysis.report.sweep_analysis import SweepAnalysis
from lnray_analysis.results.labels import labelled
from lnray_analysis.results.recipes import without_recipe


def study_of(results):
    return SweepAnalysis(labelled(results), labelled(results), *[pd.DataFrame()] * 3, "clean_accuracy")


@pytest.fixture(scope="module")
def sizes(curve):
    """Size matters far more than the method. `gce` is worse than `ce` at 32, and better at 128."""
    accuracies = {("ce", 32): 0.6, ("gce", 32): 0.55, ("ce", 128): 0.8, ("gce", 128): 0.83}
    curves = [
        curve(method=method, options={"model": {"hidden": [size]}}, epsilon=[0.2], clean_accuracy=accuracy)
        for (method, size), accuracy in accuracies.items()
    ]
    return pd.concat(curves, ignore_index=True)


def test_bold_is_chosen_within_a_size(sizes):
    for cells in (summary(sizes), compare_methods(sizes).cells):
        assert set(cells.loc[cells["best"], "method_label"]) == {"ce, hidden=[32]", "gce, hidden=[128]"}
    assert paper_tables(sizes)["toy"].count("**") == 4


def row_names(table, column=1):
    return [line.split("|")[column].strip() for line in table.splitlines() if "±" in line and line.startswith("|")]


def test_rows_leave_out_the_options_that_their_heading_shows(sizes):
    assert row_names(compare_methods(sizes).table()) == ["ce", "gce", "ce", "gce"]
    assert row_names(compare_methods(sizes, against="ce").table()) == ["gce", "gce"]
    assert row_names(paper_tables(sizes)["toy"], column=2) == ["ce", "gce", "ce", "gce"]
    assert "gce, hidden=[32]" in compare_methods(sizes).table("csv")


@pytest.mark.parametrize(
    "values", [{"nesterov": [True, False]}, {"params": [{"C": 1}, {"C": 10}]}, {"path": ["a" * 40, "b"]}]
)
def test_rows_keep_a_methods_own_options_and_lose_the_headings_however_they_are_spelt(curve, values):
    ((name, choices),) = values.items()
    methods = [("ce", {}), ("gce", {"q": 0.4}), ("gce", {"q": 0.7}), ("forward", {})]
    curves = [
        curve(method=method, options={"method": own, "model": {name: choice}}, epsilon=[0.2], jitter=0.01)
        for method, own in methods
        for choice in choices
    ]
    assert row_names(compare_methods(pd.concat(curves)).table()) == ["ce", "gce, q=0.4", "gce, q=0.7", "forward †"] * 2


def test_row_names_stay_whole_if_two_would_become_one():
    assert without_recipe(["mine", "mine, lr=0.1"], "lr=0.1") == ["mine", "mine, lr=0.1"]
    assert without_recipe(["elr, lr=0.15, lr=0.1 − ce, lr=0.1"], "lr=0.1") == ["elr, lr=0.15 − ce"]


def test_ranks_and_findings_set_a_method_beside_ce_of_its_size(sizes):
    ranks = method_ranks(sizes).set_index("method_label")
    assert ranks["rank"].to_dict() == {
        "ce, hidden=[32]": 1,
        "gce, hidden=[32]": 2,
        "gce, hidden=[128]": 1,
        "ce, hidden=[128]": 2,
    }
    (table,) = (block.table for block in findings(study_of(sizes)) if block.heading == "Which method helps")
    gains = dict(zip(table["Model and training"], table["Best minus ce"].str[:6], strict=True))
    assert gains == {"hidden=[32]": "", "hidden=[128]": "+0.030"}


def test_a_size_at_which_ce_did_not_run_is_not_set_beside_another(sizes):
    results = sizes.query("clean_accuracy != 0.8")
    assert list(paired_differences(results)["difference"]) == pytest.approx([-0.05])
    caption = compare_methods(results, against="ce").caption
    assert "Left out, since ce did not run with the same labels, model and training: gce, hidden=[128]." in caption


def test_uniform_noise_is_ranked_while_the_true_label_is_the_commonest(curve):
    levels = {"classes": 10, "epsilon": [0, 0.4, 0.8, 0.9]}
    baseline = curve(lambda epsilon: 0.9 if epsilon < 0.5 else 0.3, **levels)
    robust = curve(lambda epsilon: 0.88 if epsilon < 0.5 else 0.7, method="gce", **levels)
    ranks = method_ranks(pd.concat([baseline, robust]))
    assert list(ranks["method"]) == ["gce", "ce"]
    assert set(ranks["largest_epsilon"]) == {0.8}


def test_no_table_names_a_winner_among_scores_at_chance(curve):
    def falling_to(accuracy):
        return lambda epsilon: accuracy if epsilon else 0.9

    levels = {"epsilon": [0, 0.7], "jitter": 0.002}
    results = pd.concat([curve(falling_to(0.24), **levels), curve(falling_to(0.27), method="gce", **levels)])
    for cells in (summary(results), compare_methods(results).cells, compare_methods(results, against="ce").cells):
        assert not cells.query("epsilon == 0.7")[["best", "tied"]].any(axis=None)
    assert method_ranks(results).empty
    assert "no method is clearly above chance" in headline(study_of(results)).sentences[-1]


def test_a_score_at_chance_is_not_tied_with_the_best(curve):
    pair = {"epsilon": [0.2], "seeds": [0, 1]}
    erratic = curve(clean_accuracy=lambda trial: 0.8 + 0.15 * trial["seed"], **pair)
    cells = summary(pd.concat([erratic, curve(method="wrong", clean_accuracy=0.0, **pair)]))
    assert cells[["best", "tied"]].to_numpy().tolist() == [[True, False], [False, False]]


def test_bold_ranks_and_findings_name_the_same_best_method(curve):
    def run(method, accuracy, validation):
        return curve(method=method, clean_accuracy=accuracy, validation_accuracy=validation, epsilon=[0.2])

    results = pd.concat([run("ce", 0.7, 0.5), run("gce", 0.9, 0.55), run("elr", 0.8, 0.6)])
    assert list(summary(results).query("best")["method"]) == ["gce"]
    assert method_ranks(results)["method"].iloc[0] == "gce"
    assert headline(study_of(results)).sentences[-1].endswith("The best mean clean accuracy is that of gce.")
