"""Images on disk train as they do in memory, and are never read all at once."""

import threading

import numpy as np
import pandas as pd
import pytest
import torch

import lnray
from lnray.data import DATASETS, samples
from lnray.data.images import cached
from lnray.features import cache
from lnray.noise import part_dependent
from lnray.store.schema import METRICS
from lnray.train.learners import device_inputs, streamed_images
from lnray.train.learners.device_inputs import DeviceInputs
from photos import as_if_large, write_photos
from support import ROOT, run_here

IMAGE_BYTES = 24 * 20 * 3
CPU = torch.device("cpu")


def in_small_batches(monkeypatch):
    """Scale down what is read at once, to six images."""
    monkeypatch.setattr(cached, "_BATCH_BYTES", 6 * IMAGE_BYTES)
    monkeypatch.setattr(cache, "_BATCH_VALUES", 6 * IMAGE_BYTES)
    monkeypatch.setattr(part_dependent, "chunks", lambda array: samples.chunks(array, 6 * IMAGE_BYTES))
    monkeypatch.setitem(streamed_images.PIECE_PIXELS, "cpu", 6 * 24 * 20)


def sweep_on(photos, blocks):
    shared = {"dataset": {"name": "images", "path": str(photos), "validation_size": 8}, "epsilon": 0.3}
    shared |= {"noise": "uniform", "model": {"name": "small_cnn", "width": 2}}
    return {"grid": [shared | block for block in blocks], "train": {"epochs": 2, "batch_size": 8}}


@pytest.mark.slow
def test_a_sweep_gives_the_same_ids_and_numbers_from_disk(tmp_path, monkeypatch):
    photos = write_photos(tmp_path / "photos", 64)
    blocks = [
        {"method": ["ce", "cl_both", "aum"], "train": {"augment": "crop"}},
        {"method": ["coteaching", str(ROOT / "examples/mean_teacher.py:MeanTeacher")]},
        {"noise": ["gap_max", "part_dependent"]},
        {"noise": "gap_max", "features": "dhash", "model": {"name": "probe", "features": "thumbnail"}},
    ]
    sweep = sweep_on(photos, blocks)
    monkeypatch.setenv("LNRAY_DATA", str(tmp_path / "first"))
    in_memory = run_here(sweep, tmp_path / "in-memory")
    as_if_large(monkeypatch, tmp_path / "second", most_at_once=16 * IMAGE_BYTES)
    in_small_batches(monkeypatch)
    from_disk = run_here(sweep, tmp_path / "from-disk")

    assert len(from_disk) == 8
    columns = ["trial_id", "labels_id", *METRICS]
    pd.testing.assert_frame_equal(from_disk[columns], in_memory[columns], rtol=1e-5)


@pytest.mark.slow
def test_a_saved_algorithm_predicts_for_a_large_folder(tmp_path, monkeypatch):
    photos = write_photos(tmp_path / "photos")
    as_if_large(monkeypatch, tmp_path / "data")
    sweep = sweep_on(photos, [{"method": str(ROOT / "examples/mean_teacher.py:MeanTeacher")}]) | {"save": ["models"]}
    (trial_id,) = run_here(sweep, tmp_path / "out").trial_id
    model = lnray.load_model(tmp_path / "out", trial_id)
    expected = model.predict_proba(sorted(photos.glob("*/*.png")))
    as_if_large(monkeypatch, tmp_path / "data", most_at_once=16 * IMAGE_BYTES)
    in_small_batches(monkeypatch)
    np.testing.assert_allclose(model.predict_proba(photos), expected, atol=1e-6)


@pytest.fixture
def images(tmp_path, monkeypatch):
    as_if_large(monkeypatch, tmp_path / "data")
    return DATASETS.resolve({"name": "images", "path": write_photos(tmp_path / "photos")}).load().inputs


def test_expected_batches_are_read_ahead_and_once_and_any_others_are_right_too(images, monkeypatch):
    streamed = DeviceInputs({"train": images}, CPU)
    monkeypatch.setattr(samples, "SMALL_IMAGE_BYTES", images.nbytes)
    whole = DeviceInputs({"train": images}, CPU)
    assert (streamed.is_streamed, whole.is_streamed) == (True, False)

    readers, read = [], cached.CachedImages._read
    monkeypatch.setattr(
        cached.CachedImages, "_read", lambda *arguments: readers.append(threading.current_thread()) or read(*arguments)
    )
    order = torch.tensor(np.stack([np.random.default_rng(seed).permutation(40) for seed in range(2)]))
    sizes = [6] * 6 + [4]
    streamed.expect(order, sizes)
    for index in order.split(sizes, dim=1):
        for _view in range(2):
            assert torch.equal(streamed.batch(index), whole.batch(index))
    assert len(readers) == len(sizes)
    assert threading.current_thread() not in readers

    streamed.expect(order, sizes)
    assert torch.equal(streamed.batch(order[:, 3:9]), whole.batch(order[:, 3:9]))
    assert torch.equal(torch.cat(list(streamed.pieces("train", 9))), torch.cat(list(whole.pieces("train", 9))))


def test_images_lie_on_a_card_that_has_room_for_them(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (78 * 10**9, 80 * 10**9))
    assert device_inputs._fit_on(torch.device("cuda"), 15 * 10**9)
    assert not device_inputs._fit_on(torch.device("cuda"), 47 * 10**9)
    assert not device_inputs._fit_on(CPU, 15 * 10**9)
