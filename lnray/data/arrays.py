"""A user's NumPy arrays."""

import numpy as np

from lnray.components import File
from lnray.data.array_files import pick, read_arrays
from lnray.data.base import Dataset
from lnray.data.samples import Samples
from lnray.errors import InputError, listing, within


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
        used = ("x", "x_train", "y", "y_train", "x_test", "y_test", "groups")
        unused = [key for key in arrays if key.casefold() not in used]
        notes = (f"not used: {listing(unused)}",) if unused else ()
        return Samples(inputs, labels, test_inputs, test_labels, groups, notes=notes)
