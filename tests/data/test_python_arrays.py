"""Arrays as they come in Python give the labels that a plain array gives."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

import lnray
from lnray.data import DATASETS
from lnray.noisy_labels import noisy_table

CODES = np.resize([0, 1, 2], 60)
COUNTS = np.random.default_rng(0).poisson(1 + CODES[:, None], (60, 4)).astype(float)
COUNTS[:, 3] = COUNTS[:, 3] > 1
FRAME = pd.DataFrame(COUNTS).astype({0: "Int64", 1: "Float64", 3: bool})


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


INPUTS = {
    "nullable": FRAME,
    "objects": FRAME.to_numpy(),
    "arrow": FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "sparse frame": pd.DataFrame(COUNTS).astype(pd.SparseDtype(float, 0)),
    "lists in a column": pd.Series(COUNTS.tolist()),
    "csr": sparse.csr_matrix(COUNTS),
    "coo": sparse.coo_array(COUNTS),
    "tensor": torch.tensor(COUNTS, requires_grad=True),
    "bfloat16": torch.tensor(COUNTS).bfloat16(),
    "sparse tensor": torch.tensor(COUNTS).to_sparse(),
    "tensors": list(torch.tensor(COUNTS)),
    "read-only": read_only(COUNTS),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", INPUTS)
def test_inputs_of_any_kind(kind):
    for noise in ("gap_max", "part_dependent"):
        expected = lnray.add_noise(CODES, noise, 0.3, inputs=COUNTS)
        np.testing.assert_array_equal(lnray.add_noise(CODES, noise, 0.3, inputs=INPUTS[kind]), expected)

    class Own(lnray.Dataset):
        def read(self):
            return lnray.Samples(INPUTS[kind], torch.tensor(CODES))

    np.testing.assert_array_equal(Own().load().inputs, COUNTS)


@pytest.mark.parametrize(
    "labels",
    [pd.Series(CODES, dtype="Int64"), pd.Categorical(CODES), torch.tensor(CODES), read_only(CODES), CODES[:, None]],
    ids=lambda labels: type(labels).__name__,
)
def test_labels_of_any_kind(labels):
    assert lnray.add_noise(labels, "uniform", 0.3).ravel().tolist() == lnray.add_noise(CODES, "uniform", 0.3).tolist()


def test_one_hot_labels_come_back_one_hot():
    expected = np.eye(3)[lnray.add_noise(CODES, "uniform", 0.3)]
    for labels in (np.eye(3)[CODES], pd.get_dummies(CODES), sparse.csr_array(np.eye(3)[CODES])):
        np.testing.assert_array_equal(lnray.add_noise(labels, "uniform", 0.3), expected)


@pytest.mark.parametrize(
    ("labels", "inputs", "message"),
    [
        (CODES, FRAME.assign(site="north"), "these columns are not: site"),
        (CODES, FRAME.mask(FRAME == 2).astype("Float64"), "NaN"),
        (CODES, np.ma.masked_equal(COUNTS, 2), "masked"),
        (CODES, sparse.csr_array((60, 10**7)), "past the limit"),
        (["a", "b", float("nan")] * 20, COUNTS, "label is missing in 20"),
    ],
    ids=range(5),
)
def test_what_is_not_numbers_or_labels_is_refused(labels, inputs, message):
    with pytest.raises(lnray.InputError, match=message):
        lnray.add_noise(labels, "gap_max", 0.3, inputs=inputs)


def test_an_archive_past_the_limit_is_refused_by_its_header_and_unused_arrays_are_named(tmp_path):
    np.savez(tmp_path / "a.npz", x=COUNTS, y=CODES, x_val=COUNTS)
    assert DATASETS.resolve({"name": "arrays", "path": tmp_path / "a.npz"}).load().notes == ("not used: x_val",)
    with (tmp_path / "huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**4)})
    with pytest.raises(lnray.InputError, match="past the limit of 500,000,000"):
        lnray.load_dataset("arrays", path=tmp_path / "huge.npy")


@pytest.mark.parametrize(
    ("noise", "features", "how"),
    [
        ({"name": "part_dependent", "pixels": True}, None, {}),
        ("gap_min", {"name": "raw", "calibrate": True}, {"calibrate": True}),
    ],
)
def test_add_noise_gives_a_trials_labels_with_pixels_and_with_calibration(noise, features, how):
    train = lnray.load_dataset("digits").train
    noisy = lnray.add_noise(train.labels, noise, 0.3, inputs=train.inputs, **how)
    assert noisy.tolist() == noisy_table("digits", noise, features, 0.3, 1, 0).noisy_label.tolist()


def test_add_noise_warns_of_probabilities_that_are_far_too_sure():
    sure = np.eye(3)[np.where(np.arange(60) < 30, CODES, 0)] * 0.97 + 0.01
    with pytest.warns(UserWarning, match="Pass calibrate=True"):
        lnray.add_noise(CODES, "gap_min", 0.3, probabilities=sure)
