"""The same jobs in this process and through Tune."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest
import torch

import lnray
from lnray.sweep.launch.progress import Progress
from support import run_cli, run_here, write_sweep

OWN = """
import os
import lnray, torch

def plain(logits, labels):
    return torch.nn.functional.cross_entropy(logits, labels, reduction="none")

def broken(logits, labels):
    culprit = 6 * 7
    print("about to break")
    raise KeyError("on purpose")

class Chatty(lnray.Method):
    ending: str

    def start(self, run):
        return {"seen": torch.zeros(run.members, run.classes)}

    def loss(self, batch, state):
        if self.ending == "well":
            for _ in range(100):
                print("x" * (2**20 - 1))
            return -batch.log_p
        os.write(2, b"the last words, from native code\\n")
        if self.ending == "crash":
            os._exit(1)
        raise KeyError("on purpose")
"""
GRID = {"dataset": {"name": "gaussian", "classes": 3}, "noise": "class", "epsilon": [0.1, 0.3], "seed": [0, 1]}


@pytest.fixture
def study(tmp_path):
    def write(grid, **sections):
        (tmp_path / "own.py").write_text(OWN)
        return write_sweep(tmp_path / "sweep.yaml", {"grid": grid, "train": {"epochs": 5, "lr": 0.02}} | sections)

    return write


def test_tune_gives_the_ids_and_accuracies_of_this_process(study, tmp_path):
    sweep = study(GRID | {"method": ["gce", "cl_both", "./own.py:plain"]})
    assert run_cli("run", sweep, "--out", tmp_path / "tune").returncode == 0
    tuned, here = lnray.load_results(tmp_path / "tune"), run_here(sweep, tmp_path / "here")
    columns = ["trial_id", "labels_id", "clean_accuracy", "noisy_accuracy", "selection_recall"]
    pd.testing.assert_frame_equal(tuned[columns], here[columns], check_exact=True)
    assert len(here) == 12
    assert not set(tuned.node) & set(here.node)


@pytest.mark.slow
def test_under_ray_output_is_bounded_and_a_failure_shows_its_end(study, tmp_path):
    method = {"name": "./own.py:Chatty", "ending": {"grid": ["well", "error", "crash"]}}
    grid = GRID | {"epsilon": 0.1, "seed": 0, "method": method}
    sweep = study(grid, train={"epochs": 1, "batch_size": 1000}, resources={"retries": 0})
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:  # short, for Ray's sockets
        result = run_cli("run", sweep, "--out", tmp_path / "out", env=os.environ | {"TMPDIR": scratch})
        files = [path for place in (scratch, tmp_path) for path in Path(place).rglob("*") if path.is_file()]
        assert any(path.name == "raylet.out" for path in files)
        assert sum(path.stat().st_size for path in files) < 30 * 2**20
    assert result.returncode == 1
    assert len(lnray.load_results(tmp_path / "out")) == 1
    assert len(result.stdout + result.stderr) < 20_000
    assert "| the last words, from native code" in result.stdout
    causes = run_cli("status", tmp_path / "out").stdout.split("  1 failed: ")[1:]
    assert ["| the last words, from native code" in cause for cause in causes] == [True, True]


@pytest.mark.slow
def test_in_process_needs_no_ray_and_stops_in_the_debugger_with_prints_in_sight(study, tmp_path):
    sweep = study(GRID | {"method": ["bayes", "./own.py:broken"]})
    without_ray = "import sys; sys.modules['ray'] = None; from lnray.cli import main; main()"
    command = [sys.executable, "-c", without_ray, "run", sweep, "--out", tmp_path / "out", "--pdb"]
    result = subprocess.run(command, input="p culprit\ncontinue\n", capture_output=True, text=True)
    assert result.returncode == 1, result.stderr
    assert "about to break" in result.stdout
    assert result.stdout.count("(Pdb) 42") == 1
    assert 'own.py", line 11, in broken' in result.stderr
    assert "4 done, 4 failed" in result.stdout


def test_quitting_the_debugger_ends_the_launch_and_records_no_failure(study, tmp_path, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda prompt: "quit")
    with pytest.raises(KeyboardInterrupt):
        lnray.run(study(GRID | {"method": "./own.py:broken"}), tmp_path / "out", pdb=True)
    assert lnray.load_results(tmp_path / "out", table="failures").empty


def test_in_process_leaves_torch_as_it_was(study, tmp_path):
    state = torch.get_rng_state()
    run_here(study(GRID | {"method": "./own.py:plain"}), tmp_path / "out")
    assert torch.equal(torch.get_rng_state(), state)
    assert (torch.tensor(1e-40) * 1).item() > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"address": "auto"}, "take no --address"),
        ({"overrides": {"resources.cpu": 4096}}, "Run with --set resources.cpu="),
        ({"overrides": {"grid.model": {"name": "mlp", "hidden": [16384] * 4000}}}, "mlp needs at least"),
    ],
)
def test_what_this_machine_cannot_run_is_refused(study, tmp_path, options, message):
    with pytest.raises(lnray.InputError, match=message):
        lnray.run(study(GRID), tmp_path / "out", in_process=True, **options)


def test_the_time_left_follows_the_work_and_not_the_count():
    line = Progress(total=100, done=90, seconds_left=180, others={"cross-validations": (1, 4)}).line(60, done_before=0)
    assert line == "trials: 90/100 done, 0 failed, 1/4 cross-validations, 0:01:00 spent, 1.5/s, 0:03:00 left"


def test_status_shows_no_rate_for_collected_labels_and_obeys_no_escape_code(tmp_path):
    (tmp_path / "own.py").write_text("def loss(logits, labels):\n    raise ValueError('\\x1b[2Jgone')\n")
    labels = lnray.load_dataset("digits").source_labels
    pd.DataFrame({"label": labels}).to_csv(tmp_path / "labels.csv", index=False)
    grid = {"dataset": "digits", "noise": {"name": "labels", "path": "labels.csv"}, "method": "./own.py:loss"}
    run_here(write_sweep(tmp_path / "sweep.yaml", {"grid": grid}), tmp_path / "out")
    said = run_cli("status", tmp_path / "out").stdout
    assert "such as digits, labels, ./own.py:loss, seed 0" in said
    assert "ValueError: \\x1b[2Jgone" in said
    assert "\x1b" not in said
