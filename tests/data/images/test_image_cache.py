"""A large set of images is decoded once into a cache, and reads back as the array that a small one would be."""

import io
import pickle
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import lnray
from lnray.components.hashing import array_digest
from lnray.data import DATASETS
from lnray.data.images import parquet_rows
from lnray.data.images.batches import Decoder, decode_in_threads, decoding_with
from lnray.data.images.cached import CachedImages
from lnray.data.images.pixels import Decoding
from lnray.features.cache import FeatureCache
from photos import AS_IF_LARGE, PART_IMAGES, as_if_large, parts_in, photo, write_photos


def load(path, **options):
    return DATASETS.resolve({"name": "images", "path": path, **options}).load()


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos")


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def heard():
    """The lines that are said, and the names of the files that are decoded."""
    record = SimpleNamespace(lines=[], names=[])

    def noting(batch):
        record.names += [file.name for file in batch.files]
        return batch

    with decoding_with(Decoder(lambda batches: decode_in_threads(map(noting, batches)), record.lines.append)):
        yield record


def test_cached_images_are_the_array(photos, data, monkeypatch):
    small = load(photos)
    as_if_large(monkeypatch, data)
    large = load(photos)
    array, cached = small.inputs, pickle.loads(pickle.dumps(large.inputs))
    assert (type(array), type(cached), cached.shape) == (np.ndarray, CachedImages, array.shape)
    assert len(pickle.dumps(cached)) < array.nbytes / 20

    random = np.random.default_rng(0)
    indices = [3, -1, slice(5, 30, 4), slice(0), [], random.random(40) < 0.5, (slice(2), 0), (..., 1)]
    indices += [random.integers(-40, 40, shape) for shape in (1, 9, 60, (3, 4))]
    for index in indices:
        np.testing.assert_array_equal(cached[index], array[index], strict=True)
    rows = random.integers(40, size=25)
    some = cached.take(rows, axis=0)
    np.testing.assert_array_equal(list(some), array[rows])
    np.testing.assert_array_equal(FeatureCache.keys_of(some), FeatureCache.keys_of(array[rows]), strict=True)
    colours = array[rows].reshape(-1, 3)
    np.testing.assert_allclose(some.colour_moments(), [colours.mean(axis=0), colours.std(axis=0)], rtol=1e-12)
    assert array_digest(cached) == array_digest(array)
    assert len(set(large.copies)) == 38
    np.testing.assert_array_equal(large.copies, small.copies)

    # What a user's code may do with an array
    np.testing.assert_array_equal(cached.reshape(40, -1).mean(axis=1), array.reshape(40, -1).mean(axis=1))
    np.testing.assert_array_equal(cached / 255, array / 255)
    assert type(lnray.load_dataset("images", path=photos).train.inputs) is np.ndarray


def test_a_small_set_writes_nothing(photos, data, monkeypatch):
    monkeypatch.setenv("LNRAY_DATA", str(data))
    load(photos)
    assert not data.exists()


def test_only_reading_all_at_once_has_a_limit(photos, data, monkeypatch):
    as_if_large(monkeypatch, data, most_at_once=10 * 24 * 20 * 3)
    images = load(photos).inputs
    assert len(images[:10]) == 10
    with pytest.raises(lnray.InputError, match=r"40 images are asked for at once.*image network"):
        images.reshape(40, -1)


def test_a_file_is_decoded_once_whatever_its_name(photos, data, monkeypatch, heard):
    as_if_large(monkeypatch, data)
    load(photos, first_rows=25)
    assert len(heard.names) == 24  # one is a copy
    load(photos)
    assert len(heard.names) == len(set(heard.names)) == 39
    assert "the remaining 15 of 39 images at 24 × 20 pixels needs 37.0 kB of disk" in heard.lines[1]

    heard.names.clear()
    (photos / "red/010.png").rename(photos / "green/moved.png")
    photo(np.random.default_rng(1)).save(photos / "red/012.png")
    samples = load(photos)
    assert heard.names == ["red/012.png"]
    np.testing.assert_array_equal(samples.inputs, [Image.open(photos / name) for name in samples.row_names])


def test_a_file_that_changes_while_it_waits_is_not_kept_under_its_old_hash(photos, data, monkeypatch):
    expected = load(photos).inputs
    file = photos / "red/010.png"
    original = file.read_bytes()
    as_if_large(monkeypatch, data)
    editing = Decoder(say=lambda line: photo(np.random.default_rng(1)).save(file))
    with decoding_with(editing), pytest.raises(lnray.InfrastructureError, match="changed while they were decoded"):
        load(photos)
    file.write_bytes(original)
    np.testing.assert_array_equal(load(photos).inputs, expected)


def test_the_disk_that_is_said_is_enough_and_less_is_refused_before_decoding(photos, data, monkeypatch, heard):
    as_if_large(monkeypatch, data)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=2**28 + 10**6))
        with pytest.raises(lnray.InfrastructureError, match=r"needs 4.7 MB of disk.*smaller size.*LNRAY_DATA"):
            load(photos, size=200)
    assert not heard.names
    load(photos, size=200)
    assert "needs 4.7 MB of disk" in heard.lines[0]
    assert sum(part.stat().st_size for part in parts_in(data)) == pytest.approx(4.7e6, rel=0.01)


def test_all_damaged_images_are_named_and_the_others_stay_decoded(photos, data, monkeypatch, heard):
    as_if_large(monkeypatch, data)
    damaged = [photos / "green/005.png", photos / "red/030.png"]
    for file in damaged:
        file.write_bytes(file.read_bytes()[:200])  # the header is whole
    with pytest.raises(lnray.InputError, match=r"green/005.png: cannot be read as an image.* 1 more .*red/030.png"):
        load(photos)
    for file in damaged:
        file.unlink()
    heard.names.clear()
    assert len(load(photos).inputs) == 38
    assert not heard.names


@pytest.mark.parametrize("seed", range(8))
def test_a_damaged_part_never_gives_wrong_pixels_and_is_made_again(photos, data, monkeypatch, seed):
    expected = load(photos)
    as_if_large(monkeypatch, data)
    load(photos)
    part = parts_in(data)[0]
    content = bytearray(part.read_bytes())
    start = len(content) * seed // 8 + 300
    content[start : start + 64] = np.random.default_rng(seed).bytes(64)
    part.write_bytes(content if seed else content[:1000])
    try:
        np.asarray(load(photos).inputs)
    except lnray.InfrastructureError:
        assert not part.exists()
    samples = load(photos)
    np.testing.assert_array_equal(samples.inputs, expected.inputs)
    np.testing.assert_array_equal(samples.copies, expected.copies)


@pytest.mark.slow
def test_decoding_resumes_after_a_kill(photos, data, monkeypatch, heard):
    expected = load(photos).inputs
    as_if_large(monkeypatch, data)
    killed_in_the_third_part = f"""{AS_IF_LARGE}
import itertools, os, sys, lnray
syncs = itertools.count(1)
os.fsync = lambda file: next(syncs) == 3 and os.kill(os.getpid(), 9)
lnray.load_dataset("images", path=sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", killed_in_the_third_part, photos]).returncode == -9
    assert list(data.glob("*/*/drafts/*"))
    np.testing.assert_array_equal(load(photos).inputs, expected)
    assert len(heard.names) == 39 - 2 * PART_IMAGES
    assert not list(data.glob("*/*/drafts/*"))


@pytest.mark.parametrize("row_group_size", [3, 1000])
def test_parquet_files_are_read_a_few_rows_at_a_time(photos, tmp_path, data, monkeypatch, row_group_size):
    monkeypatch.setattr(parquet_rows, "_BATCH_ROWS", 4)
    files = sorted(photos.glob("*/*.png"))
    frame = pd.DataFrame({"image": [{"bytes": file.read_bytes(), "path": "x"} for file in files]})
    frame["label"] = [file.parent.name for file in files]
    (tmp_path / "hub").mkdir()
    for name, rows in {"train-0": frame[:13], "train-1": frame[13:30], "test-0": frame[30:]}.items():
        rows.to_parquet(tmp_path / "hub" / f"{name}.parquet", row_group_size=row_group_size)
    expected = load(photos).inputs

    as_if_large(monkeypatch, data)
    load(tmp_path / "hub", first_rows=25)  # which leaves a gap to fill
    dataset = DATASETS.resolve({"name": "images", "path": tmp_path / "hub"})
    samples = dataset.load()
    np.testing.assert_array_equal(samples.inputs, expected[:30])
    np.testing.assert_array_equal(samples.test_inputs, expected[30:])
    sources = dataset.files_of(samples)
    assert not any(isinstance(source, bytes) for source in sources)
    rows = [27, 11, 11, 2, 35]
    np.testing.assert_array_equal(Decoding().decode("abcde", [sources[row] for row in rows]), expected[rows])


@pytest.mark.parametrize(("sizes", "side"), [([(30, 30), (20, 45), (90, 64)], 30), ([(400, 300), (300, 400)], 224)])
def test_photos_of_different_sizes_need_no_option(tmp_path, sizes, side):
    random = np.random.default_rng(0)
    for number in range(6):
        (tmp_path / "ab"[number // 3]).mkdir(exist_ok=True)
        photo(random, size=sizes[number % len(sizes)]).save(tmp_path / "ab"[number // 3] / f"{number}.jpg")
    samples = load(tmp_path)
    np.testing.assert_array_equal(samples.inputs, load(tmp_path, size=side).inputs)
    assert f"stretched to {side} × {side} pixels" in samples.notes[0]
    assert samples.encoder.fitted(samples.inputs, 6)([photo(random, size=(50, 70))]).shape == (1, side, side, 3)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_photos_that_have_one_size_when_upright_keep_it(tmp_path, file_format):
    random = np.random.default_rng(0)
    for number in range(4):
        exif = Image.Exif()
        exif[0x0112] = 6 if number % 2 else 1
        content = io.BytesIO()
        photo(random, size=(20, 30) if number % 2 else (30, 20)).save(content, file_format, exif=exif)
        (tmp_path / "ab"[number // 2]).mkdir(exist_ok=True)
        (tmp_path / "ab"[number // 2] / f"{number}.{file_format.lower()}").write_bytes(content.getvalue())
    assert load(tmp_path).inputs.shape == (4, 20, 30, 3)
