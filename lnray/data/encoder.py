"""Turn new raw samples into the inputs that a model was trained on."""

import os
import zlib
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import ConfigDict

from lnray.data.conversion import as_numbers
from lnray.data.files.arrays import array_named, read_arrays
from lnray.data.images.pixels import Decoding, images_under
from lnray.data.images.reading import read_pixels
from lnray.data.samples import is_images
from lnray.data.storable import Storable
from lnray.data.tables.encoding import TableEncoder
from lnray.data.tables.layout import Cells
from lnray.errors import InputError, reading, within


class Encoder(Storable):
    """All that was learnt from a training split about its inputs. `to_bytes` stores that without pickle.

    Call it on raw samples: a DataFrame, an array, a list of images, or the path of any of these.
    """

    model_config = ConfigDict(extra="ignore")

    shape: tuple[int, ...] = ()
    """The shape of one sample's inputs, before any scaling."""
    table: TableEncoder | None = None
    """How cells become numbers, if the samples are the rows of a table."""
    images: Decoding | None = None
    """How files become pixels, if the samples are images."""
    left_out: tuple[int, ...] = ()
    """The columns of an array that are no inputs."""

    def fitted(self, train: Cells | np.ndarray, total_rows: int) -> Self:
        """Return a copy that has learnt from the training inputs. `total_rows` will be encoded, and must fit memory."""
        if isinstance(train, Cells):
            table = TableEncoder.fit(train, total_rows)
            return self.model_copy(update={"table": table, "shape": (table.width,)})
        images = None
        if is_images(train):
            images = self.images or Decoding()
        return self.model_copy(update={"images": images, "shape": train.shape[1:]})

    def encode(self, inputs: Cells | np.ndarray) -> np.ndarray:
        """Turn inputs that a dataset has read into an array."""
        if not isinstance(inputs, Cells):
            return inputs
        assert self.table is not None
        return self.table.encode(inputs)

    def without_left_out(self, array: np.ndarray) -> np.ndarray:
        """Drop the columns that are no inputs. An array that lacks them already stays as it is."""
        if not self.left_out or array.ndim != 2 or array.shape[1:] == self.shape:
            return array
        input_columns = np.setdiff1d(np.arange(array.shape[1]), self.left_out)
        return array[:, input_columns]

    def __call__(self, raw: Any) -> np.ndarray:
        """Return the inputs [n, *shape] of new samples, which are given in memory or by their path."""
        if isinstance(raw, str | os.PathLike):
            path = Path(raw).expanduser()
            if not path.exists():
                raise InputError(f"{path} does not exist")
            with within(path.name):
                inputs = self._from_file(path)
        else:
            inputs = self._from_memory(raw)
        if inputs.shape[1:] != self.shape or not len(inputs):
            raise InputError(f"expected rows of shape {self.shape}, as in training, not an array of {inputs.shape}")
        return inputs

    def _from_memory(self, raw: Any) -> np.ndarray:
        """Turn samples in memory into an array of the kind that was trained on: from a table, images or numbers."""
        if self.table is not None:
            return self.table.encode(self.table.layout.cells_of(raw))
        if self.images is None:
            return self.without_left_out(as_numbers(raw, "inputs"))
        is_one_pillow_image = hasattr(raw, "getpixel")
        if isinstance(raw, pd.DataFrame) or is_one_pillow_image:
            raise InputError("expected a list of images: files, Pillow images or uint8 arrays")
        sources = list(raw)
        names = [f"image {row}" for row in range(len(sources))]
        return self.images.decode(names, sources, self.shape[:2])

    def _from_file(self, path: Path) -> np.ndarray:
        """Read and encode the samples at a path: arrays, a table or images.

        Of several arrays, the one named x is taken.
        """
        if path.suffix.lower() in (".npy", ".npz"):
            arrays = read_arrays(path)
            if len(arrays) == 1:
                (only_array,) = arrays.values()
                return self._from_memory(only_array)
            return self._from_memory(array_named(arrays, ("x",)))
        if self.table is not None:
            return self.table.encode(self.table.layout.cells_from_file(path))
        if self.images is None:
            raise InputError("the model was trained on arrays, so give an array, or an .npy or .npz file")
        names, sources = images_under(path)
        return read_pixels(names, sources, self.images, self.shape[:2])

    def to_bytes(self) -> bytes:
        """Return the encoder as compressed JSON."""
        return zlib.compress(self.model_dump_json().encode(), level=1)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Restore an encoder from what `to_bytes` returned."""
        with reading("a stored encoder"):
            return cls.model_validate_json(zlib.decompress(content))

    def __repr__(self) -> str:
        return f"Encoder(shape={self.shape})"
