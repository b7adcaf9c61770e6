from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from lnray import InputError
from lnray.cli import app
from lnray.data.all_rows import all_rows
from lnray.review.arguments import DiagnoseArguments


@pytest.fixture(autouse=True)
def visits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(60, 4)).round(2), columns=["a", "b", "c", "d"])
    table = table.assign(patient_id=random.integers(12, size=60), label=random.choice(["ill", "well"], 60))
    table.to_csv("visits.csv", index=False)


def diagnose(*arguments):
    return CliRunner().invoke(app, ["diagnose", *arguments], catch_exceptions=False).output


def test_the_flags_add_to_the_datasets_own_options():
    arguments = DiagnoseArguments("{path: visits.csv, ignore: a}", Path("out"), ignore="b, c,", group="patient_id")
    rows = all_rows(arguments.resolve_dataset())
    table = pd.read_csv("visits.csv")
    np.testing.assert_allclose(rows.inputs, table[["d"]], atol=1e-6)
    assert pd.factorize(rows.groups)[0].tolist() == pd.factorize(table.patient_id)[0].tolist()


@pytest.mark.slow
def test_the_folder_remembers_the_flags():
    assert "If it is one, list it under --ignore" in diagnose("visits.csv")
    unused = "not used: a (ignore), b (ignore), c (ignore), patient_id (group)"
    assert unused in diagnose("visits.csv", "--ignore", "a,b", "--ignore", "c", "--group", "patient_id")
    assert unused in diagnose("diagnosis")
    with pytest.raises(InputError, match="is repeated as it was"):
        diagnose("diagnosis", "--ignore", "d")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["visits.csv", "--ignore", "patient"], '--ignore: unknown column "patient". Did you mean "patient_id"'),
        (["visits.csv", "--group", "patient"], '--group: unknown column "patient"'),
        (["visits.csv", "--ignore", "label"], '--ignore: "label" holds the labels'),
        (["digits", "--ignore", "a"], "--ignore: only a table's columns"),
    ],
)
def test_a_wrong_flag_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        diagnose(*arguments)
    assert not Path("diagnosis").exists()
