"""Through whole launches: results are neither stale nor doubled, and a search or a warning reaches the user."""

import numpy as np
import pytest

import lnray
from lnray.methods.base import Method
from lnray.methods.function import LossFunction
from lnray_analysis import tipping_points
from support import plan_of, run_here

OWN = "def loss(logits, labels, power):\n    return -logits.log_softmax(1).gather(1, labels[:, None])[:, 0] * power\n"


def curves(**grid):
    plan = plan_of({"grid": {"dataset": "digits", "noise": "uniform", "epsilon": 0.2} | grid})
    return list(dict.fromkeys(trial.curve for trial in plan.trials.values()))


@pytest.mark.parametrize(("stored", "written"), [(2, 2), (2, 2.0), (2.0, 2), (2.0, 2.0)])
def test_a_result_stored_under_either_spelling_is_reused(tmp_path, monkeypatch, stored, written):
    (tmp_path / "own.py").write_text(OWN)

    def run(power):
        method = {"name": f"{tmp_path}/own.py:loss", "power": power}
        grid = {"dataset": "gaussian", "noise": "uniform", "epsilon": 0.2, "method": method}
        return run_here({"grid": grid, "train": {"epochs": 1}}, tmp_path / "out")

    with monkeypatch.context() as first_release:
        first_release.setattr(LossFunction, "spec", Method.spec)
        before = run(stored)
    assert run(written).trial_id.tolist() == before.trial_id.tolist()
    assert len(run({"grid": [2, 2.0]})) == len(lnray.load_results(tmp_path / "out", everything=True)) == 1


def test_only_curves_that_meet_a_tie_get_a_new_id(tmp_path):
    labels = lnray.load_dataset("digits").source_labels
    np.save(tmp_path / "votes.npy", np.eye(10)[labels])
    np.save(tmp_path / "soft.npy", np.random.default_rng(0).dirichlet(np.ones(10), len(labels)))
    files = [{"name": "file", "path": tmp_path / f"{name}.npy", "kind": "probabilities"} for name in ("votes", "soft")]
    found = curves(features=[*files, "raw"], noise=["gap_max", "uniform_x"])
    marked = [curve for curve in found if curve.spec["features"] != curve.features.spec()]
    assert len(found) == 6
    assert [(curve.features.path.stem, curve.noise.name) for curve in marked] == [("votes", "gap_max")]


def test_a_probe_on_the_posterior_is_no_probe_on_the_inputs(tmp_path):
    features = {"grid": ["raw", "posterior", {"name": "raw", "calibrate": True}]}
    grid = {"dataset": "gaussian", "noise": "uniform", "epsilon": 0, "model": {"name": "probe", "features": features}}
    results = run_here({"grid": grid, "train": {"epochs": 5, "lr": 0.02}}, tmp_path)
    on_posterior = results.spec.str.contains('"_corrections":["posterior"]', regex=False)
    assert sorted(on_posterior) == [False, True]
    assert results.clean_accuracy[on_posterior].item() > 0.89 > results.clean_accuracy[~on_posterior].item()


def test_a_search_agrees_with_the_grid_where_high_rates_are_impossible(tmp_path):
    matrix = {"name": "matrix", "matrix": [[0.9, 0.1], [0.3, 0.7]]}
    grid = {"dataset": {"name": "gaussian", "classes": 2}, "noise": matrix, "method": "bayes"}
    searched = {"grid": grid | {"epsilon": {"search": "tipping_point"}}}
    full = {"grid": grid | {"epsilon": {"start": 0, "stop": 1, "step": 0.02}}}
    found, expected = (tipping_points(run_here(sweep, tmp_path)).tipping_point.item() for sweep in (searched, full))
    assert found == expected == pytest.approx(0.34)
    assert "past ε = 0.667" in next(iter(plan_of(searched).skipped))


@pytest.mark.parametrize(
    ("noise", "calibrate", "warnings"),
    [(["class", "uniform_x", "gap_max"], False, 1), ("uniform_x", True, 0), ("class", False, 0)],
)
def test_a_launch_warns_once_of_a_saturated_posterior(tmp_path, monkeypatch, capsys, noise, calibrate, warnings):
    monkeypatch.setenv("LNRAY_DATA", str(tmp_path))
    random = np.random.default_rng(0)
    np.savez(tmp_path / "a.npz", x=random.integers(0, 256, (200, 16, 16, 3), np.uint8), y=np.arange(200) % 4)
    grid = {"dataset": {"name": "arrays", "path": tmp_path / "a.npz"}, "noise": noise, "epsilon": 0.2, "model": "mlp"}
    grid["features"] = {"name": "vishash", "calibrate": calibrate}
    run_here({"grid": grid, "train": {"epochs": 1}}, tmp_path / "out")
    assert capsys.readouterr().err.count("Warning: the posterior from vishash") == warnings
