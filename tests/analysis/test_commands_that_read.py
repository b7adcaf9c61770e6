"""What the commands conclude from real training."""

import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import lnray
import lnray_analysis
from lnray.cli import app
from lnray.data.samples import Samples
from lnray.data.sources.cifar import Cifar10
from lnray.store.folder import Store
from lnray_analysis import paper_tables, published_differences, tipping_points
from support import command, run_here

pytestmark = pytest.mark.slow


def test_titles_and_the_note_reach_the_table_and_the_report(tmp_path):
    grid = {
        "dataset": {"name": "gaussian", "classes": 3, "validation_size": 0.2, "title": "Blobs"},
        "noise": {"name": "uniform", "title": "Slips"},
        "epsilon": 0.2,
        "method": ["ce", {"name": "gce", "title": "Ours"}],
        "seed": [0, 1],
    }
    train = {"epochs": 4, "eval_every": 2, "lr": 0.05}
    results = run_here({"note": "Why <we> ran it", "grid": grid, "train": train}, tmp_path / "out")
    arguments = ["compare", str(tmp_path / "out"), "--format", "markdown", "--out", str(tmp_path / "paper")]
    printed = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    assert printed == (tmp_path / "paper/comparison.md").read_text(encoding="utf-8")
    assert "on Blobs" in printed
    assert "| Method | Slips, ε = 0.2 |" in printed
    cells = pd.read_csv(tmp_path / "paper/comparison.csv").set_index("method_label")["mean"]
    assert list(cells.index) == ["ce", "Ours"]
    history = lnray.load_results(tmp_path / "out", table="history")
    ours = history[history.trial_id.isin(results.query("method == 'gce'").trial_id)].sort_values("epoch")
    best = ours.loc[ours.groupby("trial_id").validation_accuracy.idxmax()]
    assert cells["Ours"] == pytest.approx(best["clean_accuracy"].mean())
    assert {path.suffix for path in (tmp_path / "paper").glob("[!.]*")} == {".tex", ".md", ".csv", ".pdf", ".png"}

    CliRunner().invoke(app, ["report", str(tmp_path / "out")], catch_exceptions=False)
    assert "Why &lt;we&gt; ran it" in (tmp_path / "out/report/index.html").read_text(encoding="utf-8")
    assert (tmp_path / "out/report/comparison.md").read_text(encoding="utf-8") == printed


@pytest.fixture(scope="module")
def small_sweep(tmp_path_factory):
    out = tmp_path_factory.mktemp("small") / "out"
    grid = {"dataset": "gaussian", "noise": "uniform", "epsilon": [0, 0.6], "method": "bayes", "seed": 0}
    run_here({"grid": grid}, out)
    return str(out)


def test_commands_that_read_load_only_what_they_use(small_sweep):
    script = f"""
import sys
from lnray.cli import app
for arguments in (["--help"], ["status", {small_sweep!r}], ["compare", {small_sweep!r}], ["report", {small_sweep!r}]):
    app(arguments, standalone_mode=False)
    print(sorted({{"torch", "ray", "sklearn", "matplotlib", "pandas"}} & set(sys.modules)), file=sys.stderr)
"""
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stderr
    assert loaded.splitlines() == ["[]", "['pandas']", "['pandas']", "['matplotlib', 'pandas']"]


@pytest.mark.parametrize("name", ["compare", "report"])
def test_a_command_reads_each_table_once(small_sweep, name, monkeypatch):
    scans, scan = Counter(), Store.scan

    def counted_scan(store, table, columns=None):
        scans[table] += 1
        return scan(store, table, columns)

    monkeypatch.setattr(Store, "scan", counted_scan)
    assert CliRunner().invoke(app, [name, small_sweep], catch_exceptions=False).exit_code == 0
    assert scans["results"] == scans["history"] == max(scans.values()) == 1


def test_a_number_that_a_method_recorded_can_be_the_metric(tmp_path):
    grid = {"dataset": {"name": "gaussian", "classes": 3}, "noise": "uniform", "epsilon": 0.2}
    grid["model"] = {
        "name": "sklearn",
        "estimator": "sklearn.linear_model:LogisticRegression",
        "params": {"max_iter": 1},
    }
    run_here({"grid": grid}, tmp_path)
    code, printed, _ = command("compare", tmp_path, "--metric", "unconverged")
    assert (code, printed.split()[0], printed.split()[-1]) == (0, "Unconverged", "1")
    assert command("report", tmp_path, "--metric", "unconverged")[0] == 0


def two_classes(folder, distance):
    """A sweep on two normal classes whose means are `distance` apart."""
    labels = np.arange(2000) % 2
    inputs = np.random.default_rng(0).standard_normal((len(labels), 2))
    inputs[:, 0] += distance * labels
    np.savez(folder / "data.npz", x=inputs, y=labels)
    dataset = {"name": "arrays", "path": str(folder / "data.npz")}
    grid = {"dataset": dataset, "noise": "uniform", "epsilon": [0, 0.2, 0.4, 0.6, 0.8], "seed": [0, 1, 2]}
    return {"grid": grid, "train": {"epochs": 10, "lr": 0.01}}


def test_a_weak_model_reaches_chance_at_one_half(tmp_path):
    (row,) = tipping_points(run_here(two_classes(tmp_path, distance=1.05), tmp_path / "out")).itertuples()
    assert row.reference_value == pytest.approx(0.7, abs=0.04)
    assert row.chance_point == pytest.approx(0.5, abs=0.05)
    assert not row.tipping_point < 0.55


def test_a_run_on_random_labels_ends_with_a_warning(tmp_path):
    (tmp_path / "sweep.yaml").write_text(json.dumps(two_classes(tmp_path, distance=0)))
    arguments = ["run", str(tmp_path / "sweep.yaml"), "--in-process", "--out", str(tmp_path / "out")]
    printed = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    assert "Warning: No curve starts clearly above chance." in printed
    assert "> 0.8" not in printed


def test_the_trials_of_cifar_n_and_bad_label_sweeps_find_their_published_figures(tmp_path, monkeypatch):
    labels = np.arange(200) % 10
    images = np.random.default_rng(0).integers(0, 256, (len(labels), 32, 32, 3), dtype=np.uint8)
    samples = Samples(images, labels, images, labels, class_names=tuple("abcdefghij"))
    monkeypatch.setattr(Cifar10, "read", lambda self: samples)
    np.savez(tmp_path / "crowd.npz", clean_label=labels, worse_label=np.maximum(labels, 4))
    crowd = {"name": "labels", "path": str(tmp_path / "crowd.npz"), "column": "worse_label"}
    features = {"name": "trained", "model": "mlp", "train": {"epochs": 1}}
    grid = {"dataset": "cifar10", "features": features, "noise": [crowd, "bad_label"], "epsilon": 0.4, "model": "mlp"}
    results = run_here({"grid": grid, "train": {"epochs": 1}}, tmp_path / "out")

    table = published_differences(results)
    assert table[["source", "published"]].to_numpy().tolist() == [["bad_label", 0.5572], ["cifar_n", 0.683]]
    assert table["note"].str.contains("200 training images").all()
    assert "68.30" in paper_tables(results)["cifar10"]


def test_the_options_of_a_papers_table_reach_compare_and_the_report(tmp_path):
    dataset = {"name": "gaussian", "classes": 3, "train_per_class": {"grid": [20, 80]}}
    grid = {"dataset": dataset, "noise": "uniform", "epsilon": 0.3, "seed": [0, 1]}
    train = {"epochs": 12, "eval_every": 1, "lr": 0.05, "backend": "torch"}
    results = run_here({"grid": grid, "train": train}, tmp_path)
    history = lnray.load_results(tmp_path, table="history").merge(results[["trial_id", "train_size", "seed"]])
    last_ten = 100 * history.query("epoch > 2").groupby(["train_size", "seed"]).clean_accuracy.mean()
    row = " | ".join(f"{last_ten[size].mean():.1f} ± {last_ten[size].std():.1f}" for size in (60, 240))

    options = ["--x", "train_size", "--epoch", "last10", "--deviation"]
    assert f"| ce | {row} |" in command("compare", tmp_path, "--format", "markdown", *options)[1]
    command("report", tmp_path, *options)
    assert f"| ce | {row} |" in (tmp_path / "report/by_train_size.md").read_text(encoding="utf-8")
    assert "--deviation --epoch last10 --x train_size" in (tmp_path / "report/index.html").read_text(encoding="utf-8")
    detection = command("compare", tmp_path, "--metric", "detection_ap")[1]
    assert f"{100 * results.query('train_size == 60').detection_ap.mean():.1f}" in detection
    with pytest.raises(lnray.InputError, match="measured at the last epoch only"):
        command("compare", tmp_path, "--metric", "detection_ap", "--epoch", "best")
    with pytest.raises(lnray.InputError, match='--x: the sweep does not vary "lr"'):
        command("report", tmp_path, "--x", "lr")


def test_a_table_as_csv_prints_no_escape_to_the_terminal(curve, monkeypatch):
    results = pd.concat([curve(), curve(method="gce", titles='{"method": "\\u001b[2Jours"}')])
    monkeypatch.setattr("lnray.store.report.compare", lambda *_, **__: lnray_analysis.compare_methods(results))
    printed = CliRunner().invoke(app, ["compare", ".", "--format", "csv"], color=True).stdout
    assert ("\x1b" in printed, r"\x1b[2Jours" in printed) == (False, True)
