"""Whatever happens to a file, the tables end as they were, and no more is trained again than was lost."""

import errno
import itertools
import json
import shutil
import subprocess
import threading

import pandas as pd
import pytest
from typer.testing import CliRunner

import lnray
from lnray.cli import app
from lnray.errors import InputError
from lnray.store import files
from lnray.store.files import Files
from lnray.store.folder import EMPTY, CheckpointFile, Store
from lnray.store.launches import Status
from lnray.store.lock import exclusive
from lnray.store.staging import Publisher, bundle, stage
from lnray.train.checkpoint import Checkpoint
from support import run_here

GRID = {"dataset": {"name": "gaussian", "classes": 3, "train_per_class": 20}, "noise": "uniform", "epsilon": 0.2}
SWEEP = {"name": "small", "grid": GRID | {"method": ["ce", "bayes"], "seed": [0, 1]}, "train": {"epochs": 2}}
TABLES = ("results", "history", "matrices", "points")
OF_THE_RUN = ["seconds", "launch", "finished_at", "pack_size"]
COPIES = ("{} (conflicted copy).parquet", "Copy of {}.parquet", "{}.sync-conflict-20250301.parquet", "{}.parquet.bak")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """One batch of four trials."""
    folder = tmp_path_factory.mktemp("original") / "out"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lnray.sweep.launch.in_process.PUBLISH_SECONDS", 1e9)
        run_here(SWEEP, folder)
    return folder


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original, tmp_path / "out")


def batch(out, table):
    (path,) = [path for path in (out / table).iterdir() if path.name != EMPTY]
    return path


def contents(out):
    paths = [path for path in out.rglob("*") if path.is_file() and "damaged" not in path.parts]
    return {str(path.relative_to(out)): path.read_bytes() for path in paths}


def assert_same_tables(out, original, read=lambda folder, table: pd.read_parquet(folder / table)):
    for table in TABLES:
        frames = []
        for folder in (out, original):
            frame = read(folder, table).drop(columns=OF_THE_RUN, errors="ignore")
            frames.append(frame.sort_values([key for key in ("trial_id", "epoch") if key in frame], ignore_index=True))
        pd.testing.assert_frame_equal(*frames)


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.stdout


def resume(out):
    assert command("resume", out, "--in-process", "--json")[0] == 0


def truncate(path):
    path.write_bytes(path.read_bytes()[:-9])


def delete(path):
    path.unlink()


@pytest.mark.parametrize("form", COPIES)
@pytest.mark.parametrize("fate", [lambda path: None, truncate, delete], ids=["kept", "truncated", "deleted"])
def test_a_sync_tools_copies_cost_nothing_and_stay(out, original, form, fate):
    copies = {}
    for path in [batch(out, table) for table in TABLES]:
        copies[shutil.copy(path, path.with_name(form.format(path.stem)))] = path.read_bytes()
        fate(path)
    assert len(Publisher(Store(out), "clean_accuracy", print).done) == 4
    assert_same_tables(out, original, lambda folder, table: lnray.load_results(folder, table=table))
    assert {path: path.read_bytes() for path in copies} == copies
    code, said = command("check", out)
    assert (code, said.count("repeats trials")) == ((0, 0) if fate in (truncate, delete) else (1, 4))


def test_batches_of_two_machines_that_overlap_keep_every_trial_once(out, tmp_path):
    run_here(SWEEP, tmp_path / "other", **{"grid.seed": [1, 2]})
    for table in TABLES:
        shutil.copytree(tmp_path / "other" / table, out / table, dirs_exist_ok=True)
    grown = run_here(SWEEP, out, **{"grid.seed": [0, 1, 2]})
    assert grown.launch.tolist() == [1] * 6
    assert [len(lnray.load_results(out, table=table, everything=True)) for table in ("results", "matrices")] == [6, 6]
    assert lnray.load_results(out, table="history").value_counts(["trial_id", "epoch"]).max() == 1


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("harm", [truncate, delete])
def test_a_lost_file_of_a_table_is_named_and_trained_again(out, original, table, harm):
    path = batch(out, table)
    harm(path)
    before = contents(out)
    code, said = command("check", out)
    assert contents(out) == before
    if harm is truncate:
        assert (code, path.name in said, Status.latest(Store(out)).damaged) == (1, True, [f"{table}/{path.name}"])
    assert ("4 of 4 trials are still to do" if table == "results" and harm is delete else f"{table}/") in said
    resume(out)
    assert_same_tables(out, original)
    assert command("check", out) == (0, f"{out} is in order.\n")


def test_results_outlive_their_history_until_they_are_trained_again(out, original):
    truncate(batch(out, "history"))
    assert command("check", out, "--repair")[0] == 1
    run_here(SWEEP, out, **{"grid.seed": 0})
    results = lnray.load_results(out, everything=True)
    assert results.launch.tolist() == [1] * 4
    with pytest.warns(UserWarning, match="lost the history of 1 trials"):
        lnray.load_results(out, table="history", everything=True)
    run_here(SWEEP, out)
    assert_same_tables(out, original)


def test_a_results_file_that_arrives_late_gets_its_history_back(out, original, tmp_path):
    path = batch(out, "results")
    path.rename(tmp_path / "late")
    assert "4 of 4 trials are still to do" in command("check", out, "--repair")[1]
    (tmp_path / "late").rename(path)
    assert command("check", out, "--repair")[0] == 0
    assert contents(out) == contents(original)


@pytest.mark.filterwarnings("ignore:.*has lost its plan")
@pytest.mark.parametrize("name", ["lnray.json", "launches/000001/sweep.json", "launches/000001/plan-000.parquet"])
@pytest.mark.parametrize("harm", [truncate, delete])
def test_a_lost_marker_sweep_or_plan_is_named_and_costs_no_result(out, name, harm):
    harm(out / name)
    assert len(lnray.load_results(out)) == 4
    assert json.loads(command("status", out, "--json")[1])["damaged"] == [name]
    assert name in command("check", out)[1]
    assert run_here(SWEEP, out).launch.tolist() == [1] * 4
    assert command("check", out)[0] == 0


def test_a_lost_sweep_does_not_bring_back_the_one_before_it(out):
    run_here(SWEEP, out, **{"grid.seed": 0})
    for path in (out / "launches/000002").rglob("sweep.json"):
        truncate(path)
    assert command("check", out, "--repair")[0] == 1
    with pytest.raises(InputError, match="`lnray run` with the sweep file"):
        resume(out)


def test_check_reads_the_files_that_workers_write_and_repair_waits_for_no_launcher(out):
    store = Store(out)
    for folder in ("staging", "shared", "checkpoints"):
        length = 32 if folder == "staging" else 20
        store.write_sealed(f"{folder}/{'a' * length}", b"work")
        store.files.write(f"{folder}/{'b' * length}", store.files.read(f"{folder}/{'a' * length}")[:-1])
    assert command("check", out)[1].count("bbb is damaged") == 3
    with exclusive(store, print), pytest.raises(InputError, match="another launcher"):
        command("check", out, "--repair")
    assert command("check", out, "--repair")[0] == 0
    assert [name.rstrip("b") for name in store.files.names("damaged", recursive=True)] == [
        "checkpoints/",
        "shared/",
        "staging/",
    ]


@pytest.mark.slow
def test_saved_predictions_models_and_encoders_are_checked_and_made_again(out):
    def saved():
        return {name: content for name, content in contents(out).items() if name.startswith(("predictions", "models"))}

    run_here(SWEEP | {"save": ["predictions", "models"]}, out, **{"grid.method": "ce"})
    (out / "models/mine.safetensors").write_text("not lnray's")
    before = saved()
    predictions, models = sorted(out.glob("predictions/*")), sorted(out.glob("models/*.safetensors"))
    (encoder,) = out.glob("models/encoders/*")
    for harms in [{predictions[1]: truncate, models[0]: truncate}, {encoder: truncate}]:
        for path, harm in harms.items():
            harm(path)
        code, said = command("check", out)
        assert code == 1
        assert all(path.name in said for path in harms)
        command("check", out, "--repair")
        resume(out)
        assert saved().keys() == before.keys()
        assert command("check", out)[0] == 0
    delete(encoder)
    resume(out)
    assert lnray.load_model(out, models[0].stem).predict([[0.0, 0.0]]).shape == (1,)


class Killed(BaseException):
    pass


def test_mending_can_be_killed_at_any_step(tmp_path, monkeypatch):
    def rows(ids):
        return bundle(
            {table: [{"trial_id": id, "train_loss": 1.0} for id in ids] for table in ("results", "history", "matrices")}
        )

    for step in itertools.count():
        store, calls = Store(tmp_path / str(step)), itertools.count()
        store.create()
        stage(store, rows("abc"))
        Publisher(store, "clean_accuracy", print)
        results = batch(tmp_path / str(step), "results")
        results.rename(results.with_name(f"{results.stem} (1).parquet"))
        truncate(batch(tmp_path / str(step), "history"))
        stage(store, rows("ab"))

        def dying(method, step=step, calls=calls):
            def call(*arguments):
                if next(calls) >= step:
                    raise Killed
                return method(*arguments)

            return call

        with monkeypatch.context() as patch:
            for name in ("write", "move", "remove"):
                patch.setattr(Files, name, dying(getattr(Files, name)))
            try:
                Publisher(store, "clean_accuracy", print)
                break
            except Killed:
                pass
        assert set(Publisher(store, "clean_accuracy", print).done) == {"a", "b"}
        held = {table: "".join(sorted(store.read(table)["trial_id"].to_pylist())) for table in TABLES}
        assert held == {"results": "abc", "history": "ab", "matrices": "abc", "points": ""}
    assert step > 2


@pytest.mark.parametrize("errors", [2, 100])
def test_a_read_error_does_not_cost_a_good_checkpoint(out, monkeypatch, errors):
    def attempt():
        checkpoint = Checkpoint(CheckpointFile(Store(out), "job"), ["job"], seconds=0)
        checkpoint.begin_fit([])
        epoch = checkpoint.load().get("epoch", 0) + 1
        if checkpoint.due:
            checkpoint.save({"epoch": epoch})
        return epoch

    def flaky(self, name, read=Files._read_once, calls=itertools.count()):  # noqa: B008
        if next(calls) < errors:
            raise OSError(errno.EIO, "Input/output error")
        return read(self, name)

    assert [attempt(), attempt()] == [1, 2]
    with monkeypatch.context() as patch:
        patch.setattr(files, "READ_PAUSES", (0, 0, 0))
        patch.setattr(Files, "_read_once", flaky)
        assert attempt() == (3 if errors == 2 else 1)
    assert attempt() == (4 if errors == 2 else 3)


@pytest.mark.slow
def test_a_full_disk_holds_up_cleanlab_trials_with_a_word(tmp_path, monkeypatch):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "none", tmp_path], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    said, filler = [], tmp_path / "filler"

    def hear(display, line):
        said.append(line)
        if "to run as well" in line:
            with pytest.raises(OSError, match="No space"):
                filler.write_bytes(bytes(2**21))
        if "are kept until" in line:
            threading.Timer(0.1, filler.unlink).start()

    monkeypatch.setattr("lnray.sweep.launch.progress.Display.say", hear)
    try:
        assert len(run_here(SWEEP, tmp_path / "out", **{"grid.method": "cl_both"})) == 2
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)
    assert any("No space" in line and "The cross-validations are kept" in line for line in said)


def test_a_folder_without_results_outlives_the_loss_of_its_marker_and_of_their_empty_file(tmp_path):
    Store(tmp_path).create()
    for name in ("lnray.json", "results/000000-schema.parquet"):
        (tmp_path / name).write_bytes(b"")
    grid = {"dataset": "gaussian", "noise": "uniform", "epsilon": 0.1, "method": "bayes"}
    assert len(run_here({"grid": grid}, tmp_path)) == 1
