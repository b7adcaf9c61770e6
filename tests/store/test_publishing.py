import itertools
import subprocess
from contextlib import suppress

import pandas as pd
import pyarrow.parquet as pq
import pytest

from lnray.errors import InputError
from lnray.store import folder
from lnray.store.files import Files
from lnray.store.folder import Store
from lnray.store.staging import Publisher, bundle, stage


def finished(*ids):
    results = [{"trial_id": id, "clean_accuracy": ord(id) / 1000, "train_loss": 1.0} for id in ids]
    others = [{"trial_id": id} for id in ids]
    return bundle({"results": results, "history": others, "matrices": others})


def publisher(store, said=None):
    return Publisher(store, "clean_accuracy", print if said is None else said.append)


def held(store, table="results"):
    """As a reader without lnray sees it."""
    rows = pq.read_table(store.files.path(table), filesystem=store.files.system)
    return "".join(sorted(rows["trial_id"].to_pylist()))


def publish(store, *ids):
    """Returns the name of the new batch."""
    before = set(store.files.names("results"))
    stage(store, finished(*ids))
    publisher(store)
    (name,) = set(store.files.names("results")) - before
    return name


def test_a_trial_that_is_staged_twice_is_published_once(store):
    publish(store, "a")
    launcher = publisher(store)
    stage(store, finished("a", "b"))
    stage(store, finished("b", "c"))
    launcher.hold(finished("c", "d"))
    launcher.hold(bundle({"failures": [{"trial_id": "a"}, {"trial_id": "e"}]}))
    launcher.publish()
    assert (held(store), held(store, "history"), held(store, "failures")) == ("abcd", "abcd", "e")
    assert (set(launcher.done), launcher.failed, store.files.names("staging")) == (set("abcd"), {"e"}, [])


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("same_launcher", [True, False])
@pytest.mark.parametrize("takes_effect", [True, False])
@pytest.mark.slow
def test_publishing_can_break_off_at_any_step(tmp_path, monkeypatch, error, same_launcher, takes_effect):
    for step in itertools.count():
        store, calls = Store(tmp_path / str(step)), itertools.count()
        store.create()
        launcher = publisher(store)
        stage(store, finished("a", "b"))
        stage(store, finished("b", "c"))

        def breaking(method, step=step, calls=calls):
            def call(*arguments):
                if next(calls) != step:
                    return method(*arguments)
                if takes_effect:
                    method(*arguments)
                raise error

            return call

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            for name in ("read", "write", "remove"):
                patch.setattr(Files, name, breaking(getattr(Files, name)))
            launcher.publish()
        assert held(store) in ("", "abc")
        (launcher if same_launcher else publisher(store)).publish()
        assert (held(store), held(store, "history"), store.files.names("staging")) == ("abc", "abc", [])
        if next(calls) <= step:
            break
    assert step == 7  # two reads, three writes and two removals


@pytest.mark.parametrize("table", ["results", "history"])
@pytest.mark.parametrize("harm", [lambda _: b"", lambda data: data[:-9], lambda data: data.replace(b"a", b"x", 1)])
@pytest.mark.slow
def test_a_damaged_file_is_named_and_only_its_trials_are_missing_again(store, table, harm):
    name, said = f"{table}/{publish(store, 'a')}", []
    publish(store, "b")
    damaged = harm(store.files.read(name))
    store.files.write(name, damaged)
    with pytest.warns(UserWarning, match=name):
        assert store.read(table)["trial_id"].to_pylist() == ["b"]
    assert set(publisher(store, said).done) == {"b"}
    assert name in said[0]
    assert (held(store, table), store.files.read(f"damaged/{name}")) == ("b", damaged)
    publish_again = publisher(store)
    publish_again.hold(finished("a"))
    publish_again.publish()
    assert (held(store), held(store, "history"), set(publish_again.done)) == ("ab", "ab", {"a", "b"})


def test_a_damaged_staged_file_publishes_nothing(store):
    stage(store, finished("a"))
    name = f"staging/{store.files.names('staging')[0]}"
    store.files.write(name, store.files.read(name)[:-1])
    said = []
    assert publisher(store, said).done == {}
    assert name in said[0]


def test_a_copied_results_file_does_not_double_its_trials(store):
    name = publish(store, "a", "b")
    store.files.write("results/zz-copy.parquet", store.files.read(f"results/{name}"))
    assert set(publisher(store).done) == {"a", "b"}
    assert store.read("results")["trial_id"].to_pylist() == ["a", "b"]


def test_a_full_disk_delays_results_and_loses_none(tmp_path, monkeypatch):
    if subprocess.run(["sh", "-c", 'mount -t tmpfs -o size=1m none "$0"', tmp_path], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    try:
        store, said = Store(tmp_path / "out"), []
        store.create()
        launcher = publisher(store, said)
        stage(store, finished("a"))
        with pytest.raises(OSError, match="No space"):
            (tmp_path / "filler").write_bytes(bytes(2**21))
        with pytest.raises(OSError, match="No space"):
            stage(store, finished("b"))
        launcher.hold(finished("b"))
        monkeypatch.setattr(folder, "PATIENCE_SECONDS", 0)
        with pytest.raises(InputError, match="still refuses writes"):
            launcher.settle()
        assert pd.read_parquet(tmp_path / "out/results").empty
        (tmp_path / "filler").unlink()
        launcher.publish()
        assert (held(store), held(store, "history")) == ("ab", "ab")
        assert [line.split(" (")[0] for line in said] == ["The store refuses writes", "The store takes writes again."]
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)
