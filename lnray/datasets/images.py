"""A user's images, in class folders or in Hugging Face's Parquet layout."""

import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, ImageOps
from pydantic import AfterValidator, Field, PlainSerializer

from lnray.components import locate
from lnray.components.identity import digest, file_digest
from lnray.datasets.base import Dataset, check_size
from lnray.datasets.data import Samples
from lnray.errors import InputError, listing, reading, unknown, within

_PICTURES = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".avif"}
_TEST_NAMES = ("test", "validation", "valid", "val")


def _files(path: Path) -> list[Path]:
    """The pictures and Parquet files under a folder, in order. Hidden and stray files are left out."""
    if path.is_file():
        return [path] if path.suffix.lower() in {*_PICTURES, ".heic", ".parquet"} else []
    children = sorted(child for child in path.iterdir() if not child.name.startswith((".", "__MACOSX")))
    return [file for child in children for file in _files(child)]


def _content(path: Path) -> str:
    return digest([(file.relative_to(path).as_posix(), file_digest(file)) for file in _files(path)])


Collection = Annotated[Path, AfterValidator(locate), PlainSerializer(_content)]


@dataclass(frozen=True)
class _Listed:
    names: list[str]
    sources: Sequence[Path | bytes]
    labels: Any
    order: list[str] | None = None


class Images(Dataset):
    """Class folders or Parquet files of images. A "train" and a "test" part are used as such."""

    path: Collection
    test_path: Collection | None = None
    """Test images that lie elsewhere."""
    size: int | None = Field(None, ge=8, le=1024)
    """Resize every image to this many pixels a side. Needed when their sizes differ."""
    label: str = "label"
    """The Parquet column of classes."""

    in_title = ("path",)

    @property
    def title(self) -> str:
        return self.path.resolve().stem

    def read(self) -> Samples:
        with within(self.path.name):
            train, test = self._parts(self.path)
            if self.test_path:
                test, _ = self._parts(self.test_path, alone=True)
            inputs = self._decode(train)
            present = set(train.labels)
            order = tuple(name for name in train.order if name in present) if train.order else None
            if test is None:
                return Samples(inputs, train.labels, class_names=order)
            return Samples(inputs, train.labels, self._decode(test, inputs.shape[1:3]), test.labels, class_names=order)

    def _parts(self, path: Path, alone: bool = False) -> tuple[_Listed, _Listed | None]:
        """The training images and any test images. With `alone`, all that is there counts as one part."""
        files = _files(path)
        if not files:
            raise InputError(f"found no images or Parquet files in {path}")
        parquet = [file for file in files if file.suffix.lower() == ".parquet"]
        parts: dict[str, list[Path]] = {}
        for file in parquet or files:
            steps = [step.lower() for step in file.relative_to(path).parts]
            if parquet:  # test-00000-of-00001.parquet, or test/0000.parquet
                words = [re.split(r"[-._]", step)[0] for step in steps]
                parts.setdefault(next((word for word in words if word in ("train", *_TEST_NAMES)), ""), []).append(file)
            elif len(steps) > 2:  # a folder called "train" that holds pictures itself is a class
                parts.setdefault(steps[0], []).append(file)

        def listed(files: list[Path], depth: int) -> _Listed:
            return self._from_parquet(files) if parquet else _from_folders(files, path, depth)

        if "train" in parts and not alone:
            test = next((parts[name] for name in _TEST_NAMES if name in parts), None)
            return listed(parts["train"], 1), None if test is None else listed(test, 1)
        if any("train" in name for name in parts):
            raise InputError(f"{listing(parts)} look like splits. Give one as path, and another as test_path")
        return listed(parquet or files, 0), None

    def _from_parquet(self, files: list[Path]) -> _Listed:
        names, sources, labels, class_names = [], [], [], None
        for file in files:
            with within(file.name), reading("Parquet"):
                table = pq.read_table(file)
                if self.label not in table.column_names:
                    raise InputError(f"label: {unknown(self.label, table.column_names, 'column')}")
                flat = table.flatten()
                columns = [f.name for f in flat.schema if f.type in (pa.binary(), pa.large_binary())]
                if len(columns) != 1:
                    raise InputError(f"expected one column of image bytes among: {listing(flat.column_names)}")
                values = table[self.label].to_pylist()
                if class_names := _class_names(table.schema, self.label):
                    if not set(values) <= set(range(len(class_names))):
                        raise InputError("some labels are missing or -1, which marks an unlabelled image")
                    values = [class_names[value] for value in values]
            names += [f"{file.name}, row {row}" for row in range(len(table))]
            sources += flat[columns[0]].to_pylist()
            labels += values
        return _Listed(names, sources, labels, class_names)

    def _decode(self, listed: _Listed, shape: tuple[int, ...] | None = None) -> np.ndarray:
        images = np.empty((0, 0, 0, 3), np.uint8)
        for row, (name, source) in enumerate(zip(listed.names, listed.sources, strict=True)):
            with within(name):
                with reading("an image"):
                    pixels = _pixels(source, self.size)
                shape = shape or pixels.shape[:2]
                if pixels.shape[:2] != shape:
                    raise InputError(
                        f"it is {pixels.shape[1]} × {pixels.shape[0]} pixels, but others are {shape[1]} × {shape[0]}. "
                        "Set size to resize them all, such as size: 32"
                    )
            if row == 0:
                with within("set a smaller size"):
                    check_size(len(listed.names), pixels.size, images=True)
                images = np.empty((len(listed.names), *pixels.shape), np.uint8)
            images[row] = pixels
        return images


def _class_names(schema: pa.Schema, column: str) -> list[str] | None:
    """The names that Hugging Face stores beside a column of class numbers."""
    info = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    return info.get("features", {}).get(column, {}).get("names")


def _from_folders(files: list[Path], root: Path, depth: int) -> _Listed:
    """A picture's class is its folder `depth` levels below the root. Pictures outside any class folder are stray."""
    files = [file for file in files if len(file.relative_to(root).parts) > depth + 1]
    if not files:
        raise InputError(f"expected a folder for each class in {root}, with the images inside them")
    relative = [file.relative_to(root) for file in files]
    return _Listed([path.as_posix() for path in relative], files, [path.parts[depth] for path in relative])


def _pixels(source: Path | bytes, size: int | None) -> np.ndarray:
    with Image.open(source if isinstance(source, Path) else io.BytesIO(source)) as opened:
        image = ImageOps.exif_transpose(opened)
        if image.mode == "F":
            raise ValueError("its pixels are floating-point. Save it with 8 or 16 bits a channel")
        if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to white
            image = Image.fromarray((np.asarray(image).clip(0, 65_535) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("RGB")
        return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC) if size else image)
