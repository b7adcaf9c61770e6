"""A text file's column gets a type only where that loses no cell."""

import numpy as np
import pandas as pd
import pytest

from lnray.data.files import SheetOptions
from lnray.review.outputs.own_format.typed_columns import typed_column


def typed(texts, is_label=False, **options):
    column = typed_column(pd.Series(texts, dtype=object), SheetOptions(**options), is_label=is_label)
    return [None if pd.isna(cell) else cell for cell in column]


@pytest.mark.parametrize(
    "texts",
    [["007", "12"], ["+49", "3"], ["NA", "null"], ["NA", "oak"], ["True", "1"], ["1e400"], ["9" * 19], ["1_0"], ["١"]],
)
def test_a_column_that_numbers_would_change_stays_text(texts):
    assert typed(texts) == texts


def test_plain_numbers_and_truths_get_their_types():
    assert repr(typed(["1", "-20", "9" * 18])) == repr([1, -20, int("9" * 18)])
    assert typed(["1", " 2.5", "NA", "", ".5e-3"]) == [1, 2.5, None, None, 0.0005]
    assert typed(["True", "False", ""]) == [True, False, None]
    assert typed(["1,5", "2"], decimal=",") == [1.5, 2]
    assert typed(["1.500", "2"], decimal=",") == ["1.500", "2"]
    assert typed(["-999", "?"], missing=["-999", "?"]) == [-999, None]
    assert typed(["9" * 18, ""]) == ["9" * 18, None]


def test_every_float_comes_back_with_all_its_digits():
    numbers = (np.random.default_rng(0).normal(size=2_000) * 10.0 ** np.arange(-20, 20, 0.02)).tolist()
    assert typed(list(map(repr, numbers))) == numbers


def test_labels_are_numbers_only_if_those_spell_them():
    assert typed(["1.10", "1.1"], is_label=True) == ["1.10", "1.1"]
    assert typed(["1", "2", "NA"], is_label=True) == [1, 2, None]
