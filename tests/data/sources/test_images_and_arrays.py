import hashlib
import io
import pickle
import re
import socket
import tarfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pandas as pd
import pytest
import torchvision
from PIL import Image

import lnray
from lnray.data import DATASETS

COLOURS = {"green": (0, 200, 0), "red": (200, 0, 0)}


def folders(root, count=4):
    for name, colour in COLOURS.items():
        (root / name).mkdir(parents=True)
        for number in range(count):
            Image.new("RGB", (16, 16), colour).save(root / name / f"{number}.png")
    return root


def assert_colours_match_labels(data):
    assert data.class_names == ("green", "red")
    for split in data.splits.values():
        assert (split.inputs[:, 0, 0] == np.array(list(COLOURS.values()))[split.labels]).all()


def test_class_folders_with_and_without_splits(tmp_path):
    folders(tmp_path / "split/train", 4), folders(tmp_path / "split/Test", 3)
    for path, extra, sizes in [
        ("split", {}, (8, 6)),
        ("split/train", {}, (6, 2)),
        ("split/train", {"test_path": tmp_path / "split/Test"}, (8, 6)),
    ]:
        data = lnray.load_dataset("images", path=tmp_path / path, **extra)
        assert (len(data.train.labels), len(data.test.labels)) == sizes
        assert_colours_match_labels(data)


def test_splits_are_never_taken_for_classes(tmp_path):
    folders(tmp_path / "a/validation"), folders(tmp_path / "a/testing")
    with pytest.raises(lnray.InputError, match="testing, validation look like splits"):
        lnray.load_dataset("images", path=tmp_path / "a")
    (tmp_path / "a/validation").rename(tmp_path / "a/train")
    assert_colours_match_labels(lnray.load_dataset("images", path=tmp_path / "a"))
    (folders(tmp_path / "b") / "red").rename(tmp_path / "b/train")
    assert lnray.load_dataset("images", path=tmp_path / "b").class_names == ("green", "train")


def test_stray_files_change_neither_the_data_nor_its_id(tmp_path):
    before = DATASETS.resolve({"name": "images", "path": folders(tmp_path)}).spec()
    for stray in (".DS_Store", "red/._0.png", "red/Thumbs.db", "README.txt", "__MACOSX/red/0.png"):
        (tmp_path / stray).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / stray).write_text("stray")
    assert DATASETS.resolve({"name": "images", "path": tmp_path}).spec() == before
    assert len(lnray.load_dataset("images", path=tmp_path).source_labels) == 8
    (tmp_path / "red/0.png").rename(tmp_path / "green/9.png")
    assert DATASETS.resolve({"name": "images", "path": tmp_path}).spec() != before


def test_modes_sizes_and_letter_case(tmp_path):
    grey = Image.new("L", (20, 30), 128)
    pictures = {
        "a.PNG": grey,
        "b.gif": grey.convert("P"),
        "c.png": grey.convert("RGBA"),
        "d.JPG": grey.resize((64, 64)),
        "e.png": Image.fromarray(np.full((9, 9), 128 * 257, np.uint16)),
        "f.png": Image.new("RGBA", (16, 16), (0, 0, 0, 127)),  # half-transparent black, over white
    }
    (folders(tmp_path) / "mixed").mkdir()
    for name, picture in pictures.items():
        picture.save(tmp_path / "mixed" / name)
    assert lnray.load_dataset("images", path=tmp_path).train.inputs.shape[1:] == (16, 16, 3)
    data = lnray.load_dataset("images", path=tmp_path, size=12)
    mixed = np.concatenate([split.inputs[split.labels == 1] for split in data.splits.values()])
    assert mixed.shape == (6, 12, 12, 3)
    assert (mixed == 128).all()


def test_an_unreadable_image_is_named(tmp_path):
    (folders(tmp_path) / "red/2.png").write_bytes(b"not a picture")
    with pytest.raises(lnray.InputError, match=r"red/2.png: cannot be read as an image"):
        lnray.load_dataset("images", path=tmp_path)


def test_hugging_face_parquet(tmp_path):
    def png(colour):
        Image.new("RGB", (16, 16), colour).save(content := io.BytesIO(), "PNG")
        return {"bytes": content.getvalue(), "path": None}

    frame = pd.DataFrame({"image": [png(colour) for colour in COLOURS.values()] * 4, "label": list(COLOURS) * 4})
    (tmp_path / "data").mkdir()
    for name in ("train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001"):
        frame.to_parquet(tmp_path / "data" / f"{name}.parquet")
    data = lnray.load_dataset("images", path=tmp_path)
    assert (len(data.train.labels), len(data.test.labels)) == (16, 8)
    assert_colours_match_labels(data)
    assert_colours_match_labels(lnray.load_dataset("images", path=tmp_path / "data/test-00000-of-00001.parquet"))


@pytest.fixture(params=[10, 100])
def cifar(request, tmp_path, monkeypatch):
    """A small archive in the official format, served on loopback. Only the address and the checksums are replaced."""
    classes, files = request.param, {}
    loader = getattr(torchvision.datasets, f"CIFAR{classes}")
    planes = np.random.default_rng(0).integers(0, 256, (200, 3072), dtype=np.uint8)
    batch = {"data": planes, "labels" if classes == 10 else "fine_labels": [k % classes for k in range(200)]}
    for part in ("train_list", "test_list"):
        files |= {name: pickle.dumps(batch) for name, _ in getattr(loader, part)}
        monkeypatch.setattr(
            loader, part, [[name, hashlib.md5(files[name]).hexdigest()] for name, _ in getattr(loader, part)]
        )
    files[loader.meta["filename"]] = meta = pickle.dumps({loader.meta["key"]: [f"thing {k}" for k in range(classes)]})
    monkeypatch.setitem(loader.meta, "md5", hashlib.md5(meta).hexdigest())
    archive = tmp_path / loader.filename
    with tarfile.open(archive, "w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(f"{loader.base_folder}/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    assert DATASETS.builtin(f"cifar{classes}").checksum == loader.tgz_md5
    monkeypatch.setattr(loader, "tgz_md5", hashlib.md5(archive.read_bytes()).hexdigest())
    monkeypatch.setenv("LNRAY_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(loader, "url", f"http://127.0.0.1:{server.server_port}/{archive.name}")
        yield f"cifar{classes}", archive, planes
        server.shutdown()


def test_cifar_downloads_once_when_several_ask_together(cifar, capsys):
    name, _, planes = cifar
    with ThreadPoolExecutor(4) as pool:
        loaded = list(pool.map(lnray.load_dataset, [name] * 4))
    assert capsys.readouterr().err.count('"GET ') == 1
    for data in loaded:
        assert (data.test.inputs[7, :, :, 1].ravel() == planes[7, 1024:2048]).all()
        assert data.class_names[data.train.labels[13]] == f"thing {13 % data.classes}"


def test_offline_the_message_says_which_file_goes_where(cifar, tmp_path):
    name, archive, _ = cifar
    moved, wanted = archive.rename(tmp_path / "elsewhere"), tmp_path / "data" / archive.name
    with pytest.raises(lnray.InputError, match=f"put it, unopened, at {wanted}"):
        lnray.load_dataset(name)
    moved.rename(wanted)
    assert len(lnray.load_dataset(name).test.labels) == 200


def test_a_download_says_first_where_a_copy_goes_and_then_how_far_it_is(cifar, tmp_path, capsys, monkeypatch):
    name, archive, _ = cifar
    monkeypatch.setattr("lnray.data.sources.cifar.REPORT_SECONDS", 0)
    lnray.load_dataset(name)
    lines = [line for line in capsys.readouterr().err.splitlines() if '"GET ' not in line]
    assert lines[0].endswith(f"put it, unopened, at {tmp_path / 'data' / archive.name}")
    assert re.fullmatch(rf"{archive.name}: (\d+) of \1 MB, about 0 min left", lines[-1])


@pytest.mark.parametrize("cifar", [10], indirect=True)
def test_a_silent_server_or_half_an_archive_ends_the_download_and_leaves_nothing(cifar, tmp_path, monkeypatch):
    name, archive, _ = cifar
    archive.write_bytes(archive.read_bytes()[:1000])
    with pytest.raises(lnray.InputError, match="not the whole archive"):
        lnray.load_dataset(name)
    monkeypatch.setattr("lnray.data.sources.cifar.SILENT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr(torchvision.datasets.CIFAR10, "url", f"http://127.0.0.1:{silent.getsockname()[1]}/a")
        with pytest.raises(lnray.InputError, match=r"timed out.*put it, unopened"):
            lnray.load_dataset(name)
    assert not [path for path in (tmp_path / "data").iterdir() if path.suffix != ".lock"]


def test_arrays_and_stratified_subsets(tmp_path):
    labels = np.repeat(["a", "b"], [900, 100])
    np.savez(tmp_path / "a.npz", X=np.arange(1000.0)[:, None], y=labels[:, None])
    data = lnray.load_dataset("arrays", path=tmp_path / "a.npz", test_size=100, train_size=500, validation_size=0.2)
    assert [np.bincount(split.labels).tolist() for split in data.splits.values()] == [[360, 40], [90, 10], [90, 10]]
    rows = np.concatenate([split.inputs[:, 0] for split in data.splits.values()])
    assert len(set(rows)) == 600
    assert (data.train.inputs[:, 0] == data.train.index).all()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": np.ones((4, 2)), "y": [0, 0, 1, 1]}, "named x or x_train; the file holds: features, y"),
        ({"x": np.ones((5, 2)), "y": [0, 0, 1, 1]}, "a row for each of 4 labels"),
        ({"x": np.full((4, 2), np.nan), "y": [0, 0, 1, 1]}, "NaN"),
        ({"x": np.ones((4, 2)), "y": np.ones((4, 4))}, "one value for each sample"),
        ({"x": np.ones((4, 2)), "y": [0, 0, 1, 1], "x_test": np.ones((2, 2))}, "y_test"),
        ({"x": np.ones((4, 2), object), "y": [0, 0, 1, 1]}, "never loaded"),
    ],
)
def test_bad_arrays_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(lnray.InputError, match=message):
        lnray.load_dataset("arrays", path=tmp_path / "a.npz")
