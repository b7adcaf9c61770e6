"""A results folder of format 1 opens whole, and grows."""

import itertools
import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import lnray
from lnray.store.files import Files
from lnray.store.folder import Store
from lnray.store.launches import Status
from lnray.store.report import write_report
from lnray.store.staging import Publisher
from support import run_here

HERE = Path(__file__).parent
TABLES = ("results", "history", "matrices", "points", "failures")
CHANCE = 34 / 100  # 100 test samples in three classes


def unpack(place):
    with tarfile.open(HERE / "format1.tar.gz") as archive:
        archive.extractall(place, filter="data")
    return place / "format1"


@pytest.fixture
def folder(tmp_path):
    return unpack(tmp_path)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Each table as pandas reads it, without lnray."""
    folder = unpack(tmp_path_factory.mktemp("stored"))
    return {table: pd.read_parquet(folder / table) for table in TABLES}


def sweep_of(folder):
    return json.loads((folder / "launches/000001/sweep.json").read_text())["sweep"]


def assert_intact(folder, stored, read=lambda folder, table: pd.read_parquet(folder / table)):
    for table, old in stored.items():
        keys = [key for key in ("trial_id", "epoch", "launch") if key in old]
        found = old[keys].merge(read(folder, table), on=keys, how="left")
        pd.testing.assert_frame_equal(found[old.columns], old, check_exact=True)


def through_lnray(folder, table):
    return lnray.load_results(folder, table=table, everything=True)


@pytest.mark.slow
def test_reading_changes_no_file(folder, stored):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "report" not in path.parts}

    before = contents()
    assert_intact(folder, stored, through_lnray)
    assert lnray.load_results(folder).chance_accuracy.tolist() == [CHANCE] * 24
    assert Status.latest(Store(folder)).counts().items() >= {"done": 24, "failed": 2, "damaged": []}.items()
    write_report(folder)
    assert sorted(pd.read_csv(folder / "report/tipping_points.csv")["seeds"] > 0) == [False, *[True] * 4]
    assert contents() == before


@pytest.mark.slow
def test_it_grows_by_a_seed_and_publishes_what_was_staged(folder, stored, capsys):
    grown = run_here(sweep_of(folder), folder, **{"grid.0.seed": [0, 1, 2], "grid.dataset.resplit": False})
    assert (len(grown), len(pd.read_parquet(folder / "results"))) == (36, 42)
    reasons = 'its id now covers the diagnosis by which it estimates the noise, forget_rate is "estimated"'
    assert f"method coteaching: {reasons}, and was unset" in capsys.readouterr().err
    assert grown.launch[grown.seed == 2].value_counts().to_dict() == {2: 9, 1: 3}
    assert set(pd.read_parquet(folder / "results").chance_accuracy) == {CHANCE}
    assert json.loads((folder / "lnray.json").read_text()) == {"format": 4}
    assert_intact(folder, stored)
    assert not (folder / "damaged").exists()


def test_stored_cross_validations_serve_a_new_variant(folder, capsys):
    changes = {"grid.0.method": "cl_pbnr", "grid.dataset.resplit": False}
    assert len(run_here(sweep_of(folder), folder, **changes)) == 6
    assert "Cross-validations to run" not in capsys.readouterr().err


class Killed(BaseException):
    pass


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.slow
def test_a_migration_killed_at_any_write_loses_nothing(tmp_path, stored, monkeypatch, when):
    write = Files.write
    for step in itertools.count():
        folder, writes = unpack(tmp_path / str(step)), itertools.count()

        def dying(files, name, content, writes=writes, step=step):
            is_fatal = next(writes) == step
            if not (is_fatal and when == "before"):
                write(files, name, content)
            if is_fatal:
                raise Killed

        with monkeypatch.context() as patched:
            patched.setattr(Files, "write", dying)
            try:
                Publisher(Store(folder), "clean_accuracy", print)
                break
            except Killed:
                pass
        assert_intact(folder, stored)
        assert_intact(folder, stored, through_lnray)
        assert len(Publisher(Store(folder), "clean_accuracy", print).done) == 27
        assert_intact(folder, stored)
        assert pd.read_parquet(folder / "results").chance_accuracy.tolist() == [CHANCE] * 27
    assert step > 6
