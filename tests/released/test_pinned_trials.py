"""The same sweep gives the ids, labels and numbers that the first release gave."""

import json
import shutil
from pathlib import Path

import pandas as pd

from support import run_here, write_sweep

HERE = Path(__file__).parent


def test_ids_labels_and_first_losses_are_those_of_the_release(tmp_path):
    pinned = json.loads((HERE / "trials.json").read_text())
    shutil.copy(HERE / "own.py.txt", tmp_path / "own.py")
    expected = pd.DataFrame.from_dict(pinned["trials"], orient="index").sort_index()
    results = run_here(write_sweep(tmp_path / "sweep.yaml", pinned["sweep"]), tmp_path / "out")
    found = results.set_index("trial_id")[expected.columns].rename_axis(None).sort_index()
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=0, atol=2e-5)
