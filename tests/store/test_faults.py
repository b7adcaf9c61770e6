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
from lnray.learners.checkpoints import Checkpoint
from lnray.store import files
from lnray.store.files import Files
from lnray.store.folder import EMPTY, Store
from lnray.store.launches import Status
from lnray.store.lock import exclusive
from lnray.store.staging import Publisher, bundle, stage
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
        patch.setattr("lnray.launch.in_process.PUBLISH_SECONDS", 1e9)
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


def assert_same_tables(out, original):
    for table in TABLES:
        frames = []
        for folder in (out, original):
            frame = pd.read_parquet(folder / table).drop(columns=OF_THE_RUN, errors="ignore")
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
def test_a_sync_tools_copies_cost_nothing(out, original, form, fate):
    for tables in (["results"], TABLES):
        for path in [batch(out, table) for table in tables]:
            shutil.copy(path, path.with_name(form.format(path.stem)))
            fate(path)
        assert len(Publisher(Store(out), "clean_accuracy", print).done) == 4
        assert contents(out) == contents(original)


def test_a_copy_that_broke_off_is_kept_aside(out, original):
    path = batch(out, "results")
    path.with_name(f"{path.stem} (1).parquet").write_bytes(b"PAR1")
    assert command("check", out, "--repair")[0] == 0
    assert contents(out) == contents(original)
    assert (out / f"damaged/results/{path.stem} (1).parquet").read_bytes() == b"PAR1"


def test_batches_of_two_machines_that_overlap_keep_every_trial_once(out, tmp_path):
    run_here(SWEEP, tmp_path / "other", **{"grid.seed": [1, 2]})
    for table in TABLES:
        shutil.copytree(tmp_path / "other" / table, out / table, dirs_exist_ok=True)
    grown = run_here(SWEEP, out, **{"grid.seed": [0, 1, 2]})
    assert grown.launch.tolist() == [1] * 6
    assert [len(pd.read_parquet(out / table)) for table in ("results", "matrices")] == [6, 6]
    assert pd.read_parquet(out / "history").value_counts(["trial_id", "epoch"]).max() == 1


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("harm", [truncate, delete])
def test_a_lost_file_of_a_table_is_named_and_trained_again(out, original, table, harm):
    path = batch(out, table)
    harm(path)
    before = contents(out)
    code, said = command("check", out)
    assert (code, path.name in said, contents(out)) == (1, True, before)
    if table != "results":
        assert Status.latest(Store(out)).damaged == [f"{table}/{path.name}"]
    resume(out)
    assert_same_tables(out, original)
    assert command("check", out) == (0, f"{out} is in order.\n")


def test_results_outlive_their_history_until_they_are_trained_again(out, original):
    truncate(batch(out, "history"))
    assert command("check", out, "--repair")[0] == 1
    run_here(SWEEP, out, **{"grid.seed": 0})
    results = lnray.load_results(out, everything=True)
    assert sorted(zip(results.seed, results.launch, strict=True)) == [(0, 2), (0, 2), (1, 1), (1, 1)]
    with pytest.warns(UserWarning, match="lost the history of up to 2 trials"):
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


@pytest.mark.parametrize("name", ["lnray.json", "launches/000001/sweep.json", "launches/000001/plan-000.parquet"])
@pytest.mark.parametrize("harm", [truncate, delete])
def test_a_lost_marker_sweep_or_plan_is_named_and_restored(out, original, name, harm):
    harm(out / name)
    assert len(lnray.load_results(out)) == 4
    assert json.loads(command("status", out, "--json")[1])["damaged"] == [name]
    assert name in command("check", out)[1]
    assert command("check", out, "--repair")[0] == 0
    assert contents(out) == contents(original)


def test_a_plan_without_a_spare_is_made_again_by_resume(out):
    shutil.rmtree(out / "launches/000001/spare")
    truncate(out / "launches/000001/plan-000.parquet")
    with pytest.raises(InputError, match=r"plan-000\.parquet is damaged\. `lnray resume`"):
        lnray.load_results(out)
    assert command("check", out, "--repair")[0] == 1
    resume(out)
    assert lnray.load_results(out, everything=True).launch.tolist() == [1] * 4
    assert command("check", out, "--repair")[0] == 0
    assert (out / "damaged/launches/000001/sweep.json").exists()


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
        store.write_sealed(f"{folder}/good", b"work")
        store.files.write(f"{folder}/bad", store.files.read(f"{folder}/good")[:-1])
    assert command("check", out)[1].count("/bad is damaged") == 3
    with exclusive(store, print), pytest.raises(InputError, match="another launcher"):
        command("check", out, "--repair")
    assert command("check", out, "--repair")[0] == 0
    assert store.files.names("damaged", recursive=True) == ["checkpoints/bad", "shared/bad", "staging/bad"]


@pytest.mark.slow
def test_saved_predictions_models_and_encoders_are_checked_and_made_again(out):
    def saved():
        return {name: content for name, content in contents(out).items() if name.startswith(("predictions", "models"))}

    run_here(SWEEP | {"save": ["predictions", "models"]}, out, **{"grid.method": "ce"})
    (out / "models/mine.safetensors").write_text("not lnray's")
    before = saved()
    predictions, models = sorted(out.glob("predictions/*")), sorted(out.glob("models/*.safetensors"))
    (encoder,) = out.glob("models/encoders/*")
    shutil.copy(predictions[0], predictions[0].with_name(COPIES[0].format(predictions[0].stem)))
    for harms in [{predictions[1]: truncate, models[0]: truncate}, {encoder: truncate}, {encoder: delete}]:
        for path, harm in harms.items():
            harm(path)
        code, said = command("check", out)
        assert code == 1
        assert all(path.name in said for path in harms)
        command("check", out, "--repair")
        resume(out)
        assert saved().keys() == before.keys()
        assert command("check", out)[0] == 0
    assert lnray.load_model(out, models[0].stem).predict([[0.0, 0.0]]).shape == (1,)


class Killed(BaseException):
    pass


def test_mending_and_replacing_can_be_killed_at_any_step(tmp_path, monkeypatch):
    def rows(ids):
        return bundle({table: [{"trial_id": id} for id in ids] for table in ("results", "history", "matrices")})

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
        assert set(Publisher(store, "clean_accuracy", print).incomplete) == {"c"}
        held = {table: "".join(sorted(store.read(table)["trial_id"].to_pylist())) for table in TABLES}
        assert held == {"results": "abc", "history": "ab", "matrices": "abc", "points": ""}
    assert step > 8


@pytest.mark.parametrize("errors", [2, 100])
def test_a_read_error_does_not_cost_a_good_checkpoint(out, monkeypatch, errors):
    def attempt():
        checkpoint = Checkpoint(Store(out), ["job"], seconds=0)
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
        if "Trials wait" in line:
            threading.Timer(0.1, filler.unlink).start()

    monkeypatch.setattr("lnray.launch.progress.Display.say", hear)
    try:
        assert len(run_here(SWEEP, tmp_path / "out", **{"grid.method": "cl_both"})) == 2
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)
    assert any("No space" in line and "until their cross-validations are saved" in line for line in said)
