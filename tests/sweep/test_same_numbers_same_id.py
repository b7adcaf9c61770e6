"""Through whole launches: results are neither stale nor doubled, and a search or a warning reaches the user."""

import numpy as np
import pytest

from lnray_analysis import tipping_points
from support import plan_of, run_here


def test_a_probe_on_the_posterior_is_no_probe_on_the_inputs(tmp_path):
    features = {"grid": ["raw", "posterior", {"name": "raw", "calibrate": True}]}
    grid = {"dataset": "gaussian", "noise": "uniform", "epsilon": 0, "model": {"name": "probe", "features": features}}
    results = run_here({"grid": grid, "train": {"epochs": 5, "lr": 0.02}}, tmp_path)
    on_posterior = results.spec.str.contains('"name":"posterior"', regex=False)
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
