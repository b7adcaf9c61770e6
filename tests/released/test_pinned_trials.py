"""A trial that still has the id that a release gave it has that release's labels and numbers too."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from support import run_here, write_sweep

HERE = Path(__file__).parent


@pytest.mark.slow
def test_an_id_changes_where_the_numbers_were_corrected_and_nowhere_else(tmp_path):
    pinned = json.loads((HERE / "trials.json").read_text())
    shutil.copy(HERE / "own.py.txt", tmp_path / "own.py")
    expected = pd.DataFrame.from_dict(pinned["trials"], orient="index")
    results = run_here(write_sweep(tmp_path / "sweep.yaml", pinned["sweep"]), tmp_path / "out")
    results = results.set_index("trial_id").rename_axis(None)
    is_users = results.spec.str.contains("_source")
    is_corrected = results.noise.isin(["feature", "part_dependent"]) | results.method.isin(["coteaching", "forward"])
    is_new = is_users | is_corrected | (results.dataset == "digits")  # which has another default model
    assert results.index.isin(expected.index).tolist() == (~is_new).tolist()
    kept = results.loc[~is_new, list(expected)]
    pd.testing.assert_frame_equal(kept, expected.loc[kept.index], check_dtype=False, rtol=0, atol=2e-5)
