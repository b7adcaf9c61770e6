"""The dataset `images`: a user's images, in class folders, in Parquet files, or named by a table."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from pydantic import AfterValidator, Field, PlainSerializer

from lnray.components import added_option, locate
from lnray.components.hashing import digest, file_digest
from lnray.data.dataset import Dataset
from lnray.data.encoder import Encoder
from lnray.data.files import SheetOptions
from lnray.data.files.options import LabelledSheetOptions
from lnray.data.images.cached import split_at
from lnray.data.images.image_list import ImageList, Source, list_images
from lnray.data.images.layout import FolderLayout, find_layout, find_one_part
from lnray.data.images.metadata import LabelRequest, Metadata, metadata_files, read_metadata
from lnray.data.images.pixels import Decoding, image_files, is_parquet
from lnray.data.images.reading import read_pixels
from lnray.data.images.survey import survey_of
from lnray.data.samples import Samples
from lnray.data.split_names import role_of
from lnray.errors import InputError, listing, unknown, within

BY_FOLDER = "folder"


def _content_digest(path: Path) -> str:
    """Hash the names and the contents of the images and the metadata files at a path."""
    files = [*image_files(path), *metadata_files(path)]
    return digest([(file.relative_to(path).as_posix(), file_digest(file)) for file in files])


ImagesPath = Annotated[Path, AfterValidator(locate), PlainSerializer(_content_digest)]
"""An option that names a folder or a file of images. Their content and their paths within it go into a trial's id."""


class Images(Dataset, LabelledSheetOptions):
    """Your images: in class folders, in Parquet files, or with a table of labels.

    Splits are known by words such as train, test and val in the names of folders and files. Without a test split, the
    validation split is used for testing. Images become RGB, are turned upright, and are laid over white.
    """

    path: ImagesPath
    """A folder of class folders or of splits, Parquet files in Hugging Face's layout, a table with a column that names
    images under its folder, or a folder with such tables."""
    test_path: ImagesPath | None = None
    """Test images that lie elsewhere. Any test split under path is then left unread."""
    size: int | None = Field(None, ge=8, le=1024)
    """Stretch every image to a square of this many pixels a side. By default they stay as they are if all have one
    size, and otherwise get their median side, but at most 224."""
    label: str | tuple[str, ...] = "label"
    """The column of classes in Parquet files or in a table, or a list of a table's one-hot columns. Class names that
    are stored in the file are used."""
    group: str | None = added_option(None)
    """A column of Parquet files or a table, such as a patient, whose images stay on one side of every split and fold.
    With class folders, "folder" takes the folder inside the class's, as in ill/patient7/1.jpg."""
    revision: int = 3
    """The version of this reader, which is part of each trial's id."""

    in_title = ("path",)

    @property
    def title(self) -> str:
        return self.path.resolve().stem

    def spec(self) -> dict[str, Any]:
        """Return what goes into a trial's id. The options for tables count only where they are set."""
        spec = super().spec()
        for name in SheetOptions.model_fields.keys() - self.changes().keys():
            spec.pop(name, None)
        for option, path in (("path", self.path), ("test_path", self.test_path)):
            if path and (other_files := self._files_beyond_digest(path)):
                spec[option] = digest(spec[option], other_files)
        return spec

    def _files_beyond_digest(self, path: Path) -> list[tuple[str, str]]:
        """Return the name and the hash of each file that is read, and that the path's own hash does not cover."""
        with within(path.name):
            metadata = read_metadata(path, self._label_request)
        if metadata is None or not metadata.tables:
            return []
        root = path.parent if path.is_file() else path
        covered = {*image_files(path), *metadata_files(path)}
        files = [file for file in (*metadata.tables, *metadata.rows.file) if root / file not in covered]
        return [(file.as_posix(), file_digest(root / file)) for file in files]

    @property
    def _label_request(self) -> LabelRequest:
        label_columns = (self.label,) if isinstance(self.label, str) else self.label
        is_label_named = "label" in self.model_fields_set
        return LabelRequest(self, label_columns, is_label_named, self.group, self.merge_spellings)

    def read(self) -> Samples:
        with within(self.path.name):
            layout, train, test = self._list_splits()
            groups = self._numbered_groups(layout, train, test)
            inputs, test_inputs, decoding = self._pixels(train, test)
        count = len(inputs)  # with `first_rows`, the others were not decoded
        return Samples(
            inputs,
            train.labels[:count],
            test_inputs,
            test.labels if test else None,
            groups=None if groups is None else groups[:count],
            class_names=_classes_in_stored_order(train),
            notes=tuple(self._notes(layout, train, decoding)),
            row_names=np.array(train.names[:count], object),
            encoder=Encoder(images=decoding),
            votes=train.votes,
        )

    def _pixels(self, train: ImageList, test: ImageList | None) -> tuple[Any, Any, Decoding]:
        """Return the pixels of the training images, those of any test images, and how they were decoded."""
        test_names, test_sources = (test.names, test.sources) if test else ([], [])
        survey = survey_of([*train.names, *test_names], [*train.sources, *test_sources])
        decoding, shape = survey.decoding(self.size)

        names, sources = train.names[: self.first_rows], train.sources[: self.first_rows]
        pixels = read_pixels([*names, *test_names], [*sources, *test_sources], decoding, shape)
        if test is None:
            return pixels, None, decoding
        train_pixels, test_pixels = split_at(pixels, len(names))
        return train_pixels, test_pixels, decoding

    def _notes(self, layout: FolderLayout, train: ImageList, decoding: Decoding) -> list[str]:
        """Return what the user should be told about how the images were read."""
        notes = list(layout.notes)
        if layout.unused_parts:
            notes.append(f"not used: {listing(layout.unused_parts)}")
        if decoding.size != self.size:
            side = decoding.size
            notes.append(f"the images differ in size, and are stretched to {side} × {side} pixels; size sets another")
        if decoding.bits < 16:
            notes.append(f"the 16-bit images use {decoding.bits} bits, so {2**decoding.bits - 1:,} is white")
        if {"train", "test"} <= {role_of(hint) for hint in train.split_hints}:
            notes.append("Warning: some images are marked as train and some as test, but are pooled. Save them apart")
        return notes

    def originals(self, samples: Samples) -> pd.DataFrame:
        """Return the name of each image's file."""
        names = list(samples.row_names)
        if samples.test_inputs is not None:
            _, _, test = self._list_splits()
            if test:
                names += test.names
        return pd.DataFrame({"file": names})

    def files_of(self, samples: Samples | None = None) -> list[Source]:
        """Return the source of each sample's image, with test images last. Without samples, return all."""
        with within(self.path.name):
            _, train, test = self._list_splits()
        sources = list(train.sources)
        if samples:
            sources = sources[: len(samples.labels)]  # first_rows may have cut some off
        if test:
            sources += test.sources
        return sources

    def _list_splits(self) -> tuple[FolderLayout, ImageList, ImageList | None]:
        """Return the layout of `path`, the training images, and any test images."""
        metadata = read_metadata(self.path, self._label_request)
        layout = find_layout(self.path, _if_it_has_labels(metadata), with_test=self.test_path is None)
        layout = replace(layout, notes=metadata.notes if metadata else [])
        label = str(self.label)
        train = list_images(layout, layout.train, label, self.group)
        test = None
        if self.test_path:
            test_metadata = read_metadata(self.test_path, self._label_request)
            elsewhere = find_one_part(self.test_path, _if_it_has_labels(test_metadata))
            test = list_images(elsewhere, elsewhere.train, label, self.group)
        elif layout.test:
            test = list_images(layout, layout.test, label, self.group)
        return layout, train, test

    def _numbered_groups(self, layout: FolderLayout, train: ImageList, test: ImageList | None) -> np.ndarray | None:
        """Number the groups of the training images, and check that no test image is in one of them.

        Return None if the option `group` is not set.
        """
        if self.group is None:
            return None
        first_file = layout.root / layout.train[0]
        has_columns = is_parquet(first_file) or layout.metadata is not None
        if not has_columns and self.group != BY_FOLDER:
            raise InputError(
                f'group: images in class folders have no column "{self.group}". Set group: {BY_FOLDER} if they lie as '
                f'class/{self.group}/photo.png, or add a table with file_name, label and "{self.group}"'
            )
        if is_parquet(first_file):
            columns = pq.read_schema(first_file).names
            if self.group not in columns:
                raise InputError(f"group: {unknown(self.group, columns, 'column')}")
        ungrouped = [name for name, group in zip(train.names, train.groups, strict=True) if not group]
        if ungrouped:
            need = f'value of "{self.group}"' if has_columns else "folder inside its class's folder"
            raise InputError(f"group: each image needs a {need}, but these have none: {listing(ungrouped, 3)}")
        shared_groups = set(train.groups) & set(test.groups) if test else set()
        if shared_groups:
            raise InputError(f"group: some have both training and test images: {listing(sorted(shared_groups), 5)}")
        group_numbers, _ = pd.factorize(np.array(train.groups, object))
        return group_numbers


def _if_it_has_labels(metadata: Metadata | None) -> Metadata | None:
    """Return the metadata if it comes from a table that is used, and None if it is absent or holds only notes."""
    return metadata if metadata and metadata.tables else None


def _classes_in_stored_order(train: ImageList) -> tuple[str, ...] | None:
    """Return the classes that have training images, if the files give their order. Otherwise return None."""
    if not train.class_order:
        return None
    present = set(train.labels)
    return tuple(name for name in train.class_order if name in present)
