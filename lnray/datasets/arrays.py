"""A user's NumPy arrays."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lnray.components import File
from lnray.datasets.base import Dataset
from lnray.datasets.data import Samples
from lnray.errors import InputError, listing, reading, within


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an .npz file by name, or that of an .npy file under "". Pickled objects are refused."""
    with reading("NumPy arrays of numbers or text (Python objects are never loaded)"):
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"": loaded}
        with loaded:
            return dict(loaded)


def pick(arrays: dict[str, np.ndarray], names: Sequence[str], *, required: bool = True) -> np.ndarray | None:
    """The array that has one of `names`, in any letter case."""
    found = [key for key in arrays if key.casefold() in names]
    if len(found) > 1 or (required and not found):
        raise InputError(f"expected one array named {' or '.join(names)}; the file holds: {listing(arrays)}")
    return arrays[found[0]] if found else None


class Arrays(Dataset):
    """An .npz file with x and y (or x_train and y_train), and optionally x_test, y_test and groups."""

    path: File

    in_title = ("path",)

    @property
    def title(self) -> str:
        return self.path.stem

    def read(self) -> Samples:
        with within(self.path.name):
            arrays = read_arrays(self.path)
            inputs, labels = pick(arrays, ("x", "x_train")), pick(arrays, ("y", "y_train"))
            has_test = any("test" in key.casefold() for key in arrays)
            test_inputs, test_labels = (pick(arrays, (key,), required=has_test) for key in ("x_test", "y_test"))
            groups = pick(arrays, ("groups",), required=False)
            if groups is not None and groups.shape != np.asarray(labels).shape[:1]:
                raise InputError(f"groups must hold one value for each label, not shape {groups.shape}")
        return Samples(inputs, _flat(labels), test_inputs, _flat(test_labels), groups)


def _flat(labels: np.ndarray | None) -> np.ndarray | None:
    if labels is None:
        return None
    labels = labels.astype(str) if labels.dtype.kind == "S" else labels
    return labels[:, 0] if labels.shape[1:] == (1,) else labels
