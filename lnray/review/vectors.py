"""What a dataset's labels are judged by: its inputs, an encoder's features, or a file of the user's."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from PIL import Image

from lnray.data.all_rows import AllRows
from lnray.data.samples import Description, check_numbers, is_images
from lnray.errors import InputError, blaming
from lnray.features import FEATURES, encoder_for
from lnray.features.base import Embed, FeatureSource
from lnray.features.file import FromFile

PIXELS_A_SIDE = 32
"""Larger pictures are shrunk to this before their pixels are used as vectors."""
SMALLEST_PHOTO = 128
"""Smaller photographs are enlarged to this for the encoder, which was trained on larger ones."""


@dataclass(frozen=True)
class RowVectors:
    """The numbers that stand for each row of a dataset."""

    inputs: np.ndarray
    """[n, d]: the vectors that the models learn from."""
    description: str
    """What they are, in words that follow "judged by"."""
    probabilities: np.ndarray | pd.DataFrame | None = None
    """[n, c]: the predictions of the user's own model."""


def vectors_of(rows: AllRows, features: FeatureSource | None, embed: Embed) -> RowVectors:
    """Return the rows' vectors from the feature source that the user chose, or else from the default one."""
    if features is None:
        return _by_default(rows, embed)
    with blaming(f"--features: {features.name}"):
        if isinstance(features, FromFile):
            return _from_file(rows, features)
        return _embedded(rows, features, embed)


def wants_default_inputs(features: FeatureSource | None) -> bool:
    """Tell whether the user has left the vectors to lnray. Probabilities are only used beside them."""
    return features is None or (isinstance(features, FromFile) and features.kind == "probabilities")


def _by_default(rows: AllRows, embed: Embed) -> RowVectors:
    """Use a pretrained encoder for photographs, and the inputs themselves for anything else."""
    encoder = encoder_for(Description.of(rows.inputs, len(rows.class_names)))
    if encoder is None:
        return _raw_inputs(rows)
    size = max(encoder["size"], SMALLEST_PHOTO)
    try:
        return _embedded(rows, FEATURES.resolve({"name": "mobilenet", "size": size}), embed)
    except InputError as error:
        raise InputError(
            f"the image encoder could not be loaded: {str(error).rstrip('.')}. Pixels say too little about "
            'photographs to judge by. You can give your own embeddings: --features "{name: file, path: embeddings.npy}"'
        ) from None


def _raw_inputs(rows: AllRows) -> RowVectors:
    """Use each row's inputs or pixels as its vector."""
    inputs = rows.inputs
    if not is_images(inputs):
        return RowVectors(inputs.reshape(len(inputs), -1), "the inputs")
    if max(inputs.shape[1:3]) > PIXELS_A_SIDE:
        size = (PIXELS_A_SIDE, PIXELS_A_SIDE)
        inputs = np.stack([np.asarray(Image.fromarray(image).resize(size)) for image in inputs])
    return RowVectors(inputs.reshape(len(inputs), -1), "the pixels")


def _embedded(rows: AllRows, features: FeatureSource, embed: Embed) -> RowVectors:
    """Have a feature source compute the vectors."""
    kind = "images" if is_images(rows.inputs) else "vectors"
    if kind not in features.accepts:
        raise InputError(f"it does not work on {kind}")
    if features.name == "raw":
        return _raw_inputs(rows)
    if features.name == "trained":
        raise InputError("it has seen the labels that are to be judged. Give probabilities of unseen rows in a file")
    vectors = embed(features, rows.inputs) if features.cached else np.asarray(features.embed(rows.inputs))
    check_numbers(vectors, "its vectors")
    return RowVectors(vectors, f"the features of {getattr(features, 'model', features.name)}")


def _from_file(rows: AllRows, file: FromFile) -> RowVectors:
    """Read the user's embeddings, which replace the inputs, or probabilities, which are used beside them."""
    header_classes = file.classes_in_header(rows.class_names) if file.kind == "probabilities" else None
    column_classes = header_classes or file.classes_by_position(rows.class_names)
    main_row_count = len(rows.labels) - rows.test_rows
    values, test_values = file.read(main_row_count, rows.test_rows or None, column_classes, rows.samples.row_names)
    if test_values is not None:
        values = np.concatenate([values, test_values])
    if file.kind == "embeddings":
        return RowVectors(values, f"the embeddings in {file.path.name}")

    raw = _raw_inputs(rows)
    probabilities = pd.DataFrame(values, columns=header_classes) if header_classes else values
    return RowVectors(raw.inputs, f"the probabilities in {file.path.name} and {raw.description}", probabilities)
