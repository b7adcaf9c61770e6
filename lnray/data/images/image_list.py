"""List the images of one split with their labels and groups, without decoding any."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from lnray.data import samples
from lnray.data.images.layout import FolderLayout
from lnray.data.images.metadata import Metadata
from lnray.data.images.parquet_rows import ParquetRow, parquet_rows, with_bytes
from lnray.data.images.pixels import is_parquet
from lnray.data.split_names import role_of
from lnray.data.tables.layout import as_words
from lnray.errors import InputError, listing, reading, unknown, within

Source = Path | bytes | ParquetRow
"""An image's file, or its bytes, or where those lie."""


@dataclass(frozen=True)
class ImageList:
    """The images of one split, before they are decoded."""

    names: list[str]
    sources: Sequence[Source]
    labels: Any
    groups: list[str]
    """Each image's group, or "" if it has none."""
    split_hints: set[str]
    """Whatever might show that training and test images are mixed in this list, such as the names of the files."""
    class_order: list[str] | None = None
    """The names of the classes, if the files store them."""
    votes: pd.DataFrame | None = None


def list_images(layout: FolderLayout, files: list[Path], label: str, group: str | None) -> ImageList:
    """List the images in some of a layout's files. `label` and `group` name the columns of Parquet files."""
    if layout.metadata:
        return _from_metadata(files, layout.root, layout.metadata)
    if is_parquet(files[0]):
        return _from_parquet([layout.root / file for file in files], label, group)
    return _from_folders(files, layout.root, layout.class_depth)


def _from_metadata(files: list[Path], root: Path, metadata: Metadata) -> ImageList:
    """List images with the labels, groups and votes that a table gives them."""
    rows = metadata.rows.set_index("file").loc[files]
    votes = metadata.votes
    if votes is not None:
        votes = votes.assign(row=pd.Index(files).get_indexer(votes.file))
        votes = votes[votes.row >= 0].drop(columns="file")  # the others are of another split
    return ImageList(
        names=[file.as_posix() for file in files],
        sources=[root / file for file in files],
        labels=rows.label.to_numpy(),
        groups=rows.group.tolist(),
        split_hints={file.stem for file in files},
        votes=votes,
    )


def _from_parquet(files: list[Path], label: str, group: str | None) -> ImageList:
    """List the images that Parquet files hold as bytes, with their labels. An image without a group has ""."""
    names: list[str] = []
    sources: list[Source] = []
    labels: list[Any] = []
    groups: list[str] = []
    split_hints: set[str] = set()
    class_names = None
    for file in files:
        with within(file.name), reading("Parquet"):
            schema = pq.read_schema(file)
            if label not in schema.names:
                raise InputError(f"label: {unknown(label, schema.names, 'column')}")
            sources += parquet_rows(file)
            content = pq.read_table(file, columns=[name for name in schema.names if name in (label, group, "split")])
            class_names = _stored_class_names(schema, label)
            file_labels = content[label].to_pylist()
            _check_labelled(file_labels, class_names)
        labels += [class_names[number] for number in file_labels] if class_names else file_labels
        names += [f"{file.name}, row {row}" for row in range(len(content))]
        if group in content.column_names:
            groups += list(as_words(content[group].to_pandas().rename(group)))
        else:
            groups += [""] * len(content)
        if "split" in content.column_names:
            split_hints |= {str(split) for split in content["split"].to_pylist()}
    if sum(file.stat().st_size for file in files) <= samples.SMALL_IMAGE_BYTES:
        sources = list(with_bytes(sources))
    return ImageList(names, sources, labels, groups, split_hints, class_order=class_names)


def _stored_class_names(schema: pa.Schema, column: str) -> list[str] | None:
    """Return the names that Hugging Face stores beside a column of class numbers. Return None if the file has none."""
    stored = (schema.metadata or {}).get(b"huggingface", "{}")
    features = json.loads(stored).get("info", {}).get("features", {})
    return features.get(column, {}).get("names")


def _check_labelled(values: list[Any], class_names: list[str] | None) -> None:
    """Refuse a Parquet file whose labels are all -1, or are not all positions among its class names."""
    all_are_unlabelled = set(values) == {-1}
    some_have_no_class = class_names and not set(values) <= set(range(len(class_names)))
    if all_are_unlabelled or some_have_no_class:
        raise InputError(
            "some labels are missing or -1, which marks an unlabelled image. If this is the test split, "
            "give labelled images, such as the validation split, as test_path"
        )


def _from_folders(files: list[Path], root: Path, class_depth: int) -> ImageList:
    """List pictures whose class is a folder in their path. Pictures outside any class folder are stray."""
    files = [file for file in files if len(file.parts) > class_depth + 1]
    if not files:
        raise InputError(f"expected a folder for each class in {root}, with the images inside them")
    labels = [file.parts[class_depth] for file in files]
    classes = sorted(set(labels))
    if len(classes) > 1 and all(_is_split_folder(name) for name in classes):
        raise InputError(f"{listing(classes)} look like splits. Give each a folder for each class")
    return ImageList(
        names=[file.as_posix() for file in files],
        sources=[root / file for file in files],
        labels=labels,
        groups=_inner_folders(files, class_depth),
        split_hints={file.stem.replace(label, "") for file, label in zip(files, labels, strict=True)},
    )


def _is_split_folder(name: str) -> bool:
    """Tell whether a folder's name is a single word that names a split, such as "train"."""
    return name.isalpha() and role_of(name) is not None


def _inner_folders(files: list[Path], class_depth: int) -> list[str]:
    """Return each picture's first folder inside that of its class, or "". A split, as in cat/train, is passed over."""
    inner_paths = [file.parts[class_depth + 1 : -1] for file in files]
    if class_depth == 0 and all(folders and _is_split_folder(folders[0]) for folders in inner_paths):
        inner_paths = [folders[1:] for folders in inner_paths]
    return [folders[0] if folders else "" for folders in inner_paths]
