"""The quick ways through a table give what pandas' own do."""

import numpy as np
import pandas as pd
import pytest

from lnray_analysis.results.grouping import is_among, records
from lnray_output.text import csv


def test_records_are_those_of_pandas():
    columns = {"text": ["a", "b"], "whole": [1, 2], "real": [0.5, np.inf], "flag": [True, False]}
    table = pd.DataFrame(columns).assign(count=pd.array([1, None], "Int64"), name=pd.array([None, "x"], "string"))
    assert repr(records(table)) == repr(table.to_dict("records"))
    assert records(table[:0]) == []


@pytest.mark.parametrize("pool", [["a", "b", "c", None], [0.0, 0.2, 0.4, np.nan], [1, 2, 3, 4]])
def test_is_among_marks_what_isin_does(pool):
    values = pd.Series(pool)
    for seed in range(12):
        ids = values.sample(6, replace=True, random_state=seed)
        others = values.sample(seed % 4, replace=True, random_state=seed + 100)
        assert is_among(ids, others).equals(ids.isin(others))


@pytest.mark.parametrize("marks", [{}, {"sep": ";", "decimal": ","}])
def test_a_csv_has_the_numbers_that_pandas_would_write(marks):
    generator = np.random.default_rng(0)
    numbers = [np.nan, np.inf, -np.inf, -0.0, 3.0, *generator.standard_normal(40) * 10.0 ** np.arange(-20, 20)]
    table = pd.DataFrame({"name": "nan.5", "value": numbers, "none": np.nan}, index=[7] * len(numbers))
    before = table.copy()
    assert csv(table, **marks) == table.to_csv(index=False, float_format="%.10g", lineterminator="\n", **marks)
    assert table.equals(before)
