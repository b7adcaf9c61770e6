"""A project in format 3 opens whole, and only its corrected trials run again."""

import json
import tarfile
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import lnray
import lnray_analysis
from lnray.store.formats import upgraded
from lnray.store.schema import RESULTS
from support import command


@pytest.fixture
def runs(tmp_path):
    with tarfile.open(Path(__file__).with_name("format3.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "project/runs"


@pytest.mark.filterwarnings("error")
def test_every_table_prediction_and_model_opens(runs):
    for name in ("results", "history", "matrices"):
        stored = pd.read_parquet(runs / "released" / name)
        assert len(lnray.load_results(runs / "released", table=name)) == len(stored) >= 18
    assert lnray.load_results(runs / "released", table="predictions").trial_id.nunique() == 18
    tuned = lnray.load_results(runs / "tuned")
    assert sorted(tuned.draw) == [0] * 4 + [1] * 4
    test = lnray.load_dataset("gaussian", classes=3, train_per_class=40, test_per_class=10).test
    for trial in tuned.itertuples():
        model = lnray.load_model(runs / "tuned", trial.trial_id)
        assert (model.predict(test.inputs) == test.labels).mean() == trial.clean_accuracy


def test_a_stored_history_that_is_not_the_methods_own_is_not_read(runs):
    results, history = (lnray.load_results(runs / "released", table=name) for name in ("results", "history"))
    chosen = lnray_analysis.choose(results, history=history).dropna(subset="validation_accuracy")
    assert chosen.groupby("method").clean_accuracy.mean().to_dict() == {"ce": 1, "./own.py:AlwaysWrong": 0}


def test_resume_says_what_it_runs_again_and_keeps_the_old_rows(runs):
    out = runs / "released"
    before = lnray.load_results(out)
    code, _, said = command("resume", out, "--in-process", "--json")
    after = lnray.load_results(out)
    kept = after[after.trial_id.isin(before.trial_id)]
    assert (code, len(after)) == (0, 18)
    assert set(zip(kept.noise, kept.method, strict=True)) == {
        ("class", "ce"),
        ("gap_max", "ce"),
        ("uniform", "cl_both"),
    }
    assert "8 finished trials run again" in said
    assert "dataset wine: whether each seed draws its own split has changed" in said
    assert "focal: its id now covers the files and variables that it reads" in said
    everything = lnray.load_results(out, everything=True).set_index("trial_id")
    pd.testing.assert_frame_equal(everything.loc[before.trial_id].reset_index()[list(before)], before)
    assert "run again" not in command("resume", out, "--in-process", "--json")[2]


def test_one_split_for_all_seeds_keeps_the_finished_trials(runs):
    said = command("resume", runs / "tuned", "--in-process", "--json", "--set", "grid.dataset.resplit=false")[2]
    assert "0 of 8 trials to run" in said


@pytest.mark.slow
def test_old_trials_lack_detection_and_new_ones_beside_them_have_it(runs):
    out = runs / "released"
    assert lnray.load_results(out)[["detection_ap", "detection_auroc"]].isna().all(axis=None)
    assert lnray.load_results(out, table="predictions").suspicion.isna().all()
    code, _, errors = command("resume", out, "--in-process", "--json")
    assert code == 0, errors
    stored = pd.read_parquet(out / "results")
    assert stored.detection_ap.notna().equals((stored.launch > 1) & (stored.realized_epsilon > 0))
    assert stored.detection_ap.notna().any()
    assert stored.outside_knowledge.eq(False).all()


def test_an_old_trial_that_had_pretrained_features_is_marked(runs):
    rows = pq.read_table(runs / "released/results").slice(0, 2)
    specs = [json.loads(spec) for spec in rows["spec"].to_pylist()]
    specs[1]["method"]["_inputs"] = {"noise": {"name": "resnet50"}}
    rows = rows.set_column(rows.column_names.index("spec"), "spec", [[json.dumps(spec) for spec in specs]])
    assert upgraded(rows, RESULTS)["outside_knowledge"].to_pylist() == [False, True]


def test_compare_says_why_old_trials_have_no_detection(runs):
    with pytest.raises(lnray.InputError, match=r"from before lnray scored detection\. To score those"):
        command("compare", runs / "released", "--metric", "detection_ap")
