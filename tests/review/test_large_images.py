"""A diagnosis of images on disk is that of the same images in memory."""

from pathlib import Path

import pandas as pd
import pytest

from lnray.data.images import cached, parquet_rows
from lnray.features import cache
from photos import as_if_large, parts_in, write_photos
from support import command

IMAGE_BYTES = 24 * 20 * 3


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["folders", "parquet"])
def test_a_diagnosis_and_its_pages_read_a_few_images_at_a_time(tmp_path, monkeypatch, layout):
    monkeypatch.chdir(tmp_path)
    write_photos(Path(layout, "train"))
    write_photos(Path(layout, "test"), count=10, seed=1)
    if layout == "parquet":
        for split in ("train", "test"):
            files = sorted(Path(layout, split).glob("*/*.png"))
            columns = {"image": [file.read_bytes() for file in files], "label": [file.parent.name for file in files]}
            pd.DataFrame(columns).to_parquet(Path(layout, f"{split}.parquet"))
    assert command("diagnose", layout, "--features", "thumbnail", "--out", "in-memory")[0] == 0

    as_if_large(monkeypatch, tmp_path / "data", most_at_once=8 * IMAGE_BYTES)
    monkeypatch.setattr(cached, "_BATCH_BYTES", 8 * IMAGE_BYTES)
    monkeypatch.setattr(cache, "_BATCH_VALUES", 8 * IMAGE_BYTES)
    monkeypatch.setattr(parquet_rows, "_QUICK_BYTES", 0)  # so that the pages draw from the cache
    code, _, errors = command("diagnose", layout, "--features", "thumbnail", "--out", "from-disk")
    assert code == 0
    assert "Decoding 48 images" in errors
    assert parts_in(tmp_path / "data")
    for name in ("rows.csv", "corrected.csv", "audit.html"):
        assert Path("from-disk", name).read_text() == Path("in-memory", name).read_text().replace(
            "in-memory", "from-disk"
        )
