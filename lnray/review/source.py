"""All the rows of a dataset: as vectors for the models, and as cells and pictures for a person."""

import io
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from lnray.data import DATASETS
from lnray.data.builtin import Digits
from lnray.data.samples import Description, check_numbers, is_images
from lnray.data.whole import Rows, all_rows
from lnray.errors import InputError, blaming, within
from lnray.features import FEATURES, encoder_for
from lnray.features.base import Embed, FeatureSource
from lnray.features.file import FromFile

PIXELS_A_SIDE = 32
"""Larger pictures are shrunk to this before their pixels are used as vectors."""
SHOWN_VALUES = 30
SHOWN_PIXELS = 256


@dataclass(frozen=True)
class Source:
    """vectors [n, d] and any probabilities [n, c] of `rows`. `judged_by` says in words what they are."""

    rows: Rows
    vectors: np.ndarray
    probabilities: np.ndarray | None
    judged_by: str
    warnings: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return self.rows.dataset.given_title or self.rows.dataset.title

    def cells(self, indices: np.ndarray) -> pd.DataFrame:
        """What the dataset holds in these rows, without their labels."""
        if self.rows.originals is not None:
            label = getattr(self.rows.dataset, "label", ())
            labels = [] if self.has_pictures else [label] if isinstance(label, str) else list(label)
            cells = self.rows.originals.iloc[indices].drop(columns=labels, errors="ignore").dropna(axis=1, how="all")
            is_readable = [all(map(pd.api.types.is_scalar, column)) for _, column in cells.items()]
            return cells.loc[:, is_readable].reset_index(drop=True)
        values = self.rows.inputs[indices].reshape(len(indices), -1)[:, : 0 if self.has_pictures else SHOWN_VALUES]
        return pd.DataFrame(values).add_prefix("x")

    @property
    def files(self) -> np.ndarray | None:
        """[n]: the file of each picture, which its index alone would not lead a person to."""
        originals = self.rows.originals if self.has_pictures else None
        return originals["file"].to_numpy() if originals is not None and "file" in originals else None

    @property
    def has_pictures(self) -> bool:
        return self._picture_shape is not None

    @cached_property
    def _picture_shape(self) -> tuple[int, ...] | None:
        """Of one row, if it can be drawn: grey or colour, with the channels first or last."""
        shape = (8, 8) if isinstance(self.rows.dataset, Digits) else self.rows.samples.inputs.shape[1:]
        sides = [size for size in shape if size not in (1, 3)]
        is_picture = len(sides) == 2 and min(sides) >= 8 and shape.count(3) <= 1
        return shape if is_picture or is_images(self.rows.inputs) else None

    def picture(self, index: int) -> bytes:
        """A PNG file of the row."""
        pixels = self.rows.inputs[index]
        if not is_images(self.rows.inputs):
            pixels = pixels.reshape(self._picture_shape or ()).squeeze().astype(np.float64)
            pixels = np.moveaxis(pixels, 0, -1) if len(pixels) == 3 else pixels
            pixels = (255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)).astype(np.uint8)
        image = Image.fromarray(pixels)
        image.thumbnail((SHOWN_PIXELS, SHOWN_PIXELS))
        file = io.BytesIO()
        image.save(file, "PNG")
        return file.getvalue()


def read_source(dataset: Any, features: Any, embed: Embed) -> Source:
    """`dataset` and `features` are written as in a sweep file. `features` may be None."""
    with within("dataset"):
        component = DATASETS.resolve(dataset)
    with within("--features"):
        chosen = None if features is None else FEATURES.resolve(features)
    with blaming(f"dataset: {component.name}"):
        rows = all_rows(component)
    if len(np.unique(rows.labels)) < 2:
        raise InputError("at least two classes are needed, but all rows have one label")
    if chosen is None:
        return _by_default(rows, embed)
    with blaming(f"--features: {chosen.name}"):
        if not isinstance(chosen, FromFile):
            return _embedded(rows, chosen, embed)
        main_rows = len(rows.labels) - rows.test_rows
        main, test = chosen.read(main_rows, rows.test_rows or None, rows.class_names, rows.samples.row_names)
    values = main if test is None else np.concatenate([main, test])
    if chosen.kind == "embeddings":
        return Source(rows, values, None, f"the embeddings in {chosen.path.name}")
    plain = _plain(rows)
    return Source(rows, plain.vectors, values, f"the probabilities in {chosen.path.name} and {plain.judged_by}")


def _by_default(rows: Rows, embed: Embed) -> Source:
    encoder = encoder_for(Description.of(rows.inputs, len(rows.class_names)))
    if encoder is None:
        return _plain(rows)
    try:
        return _embedded(rows, FEATURES.resolve(encoder), embed)
    except InputError as error:  # no network, and the weights were never downloaded
        warning = f"The pictures were judged by their pixels, which say little about photographs, because {error}."
        return _plain(rows, warning)


def _plain(rows: Rows, *warnings: str) -> Source:
    inputs = rows.inputs
    if not is_images(inputs):
        return Source(rows, inputs.reshape(len(inputs), -1), None, "the inputs")
    if max(inputs.shape[1:3]) > PIXELS_A_SIDE:
        size = (PIXELS_A_SIDE, PIXELS_A_SIDE)
        inputs = np.stack([np.asarray(Image.fromarray(image).resize(size)) for image in inputs])
    return Source(rows, inputs.reshape(len(inputs), -1), None, "the pixels", warnings)


def _embedded(rows: Rows, source: FeatureSource, embed: Embed) -> Source:
    kind = "images" if is_images(rows.inputs) else "vectors"
    if kind not in source.accepts:
        raise InputError(f"it does not work on {kind}")
    if source.name == "raw":
        return _plain(rows)
    if source.name == "trained":
        raise InputError("it has seen the labels that are to be judged. Give probabilities of unseen rows in a file")
    vectors = embed(source, rows.inputs) if source.cached else np.asarray(source.embed(rows.inputs))
    check_numbers(vectors, "its vectors")
    return Source(rows, vectors, None, f"the features of {getattr(source, 'model', source.name)}")
