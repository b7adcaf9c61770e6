"""The same sweep gives the ids, labels and numbers that the first release gave."""

import json
import shutil
from pathlib import Path

import pandas as pd

from support import is_pinned, run_here, write_sweep

HERE = Path(__file__).parent


def test_ids_labels_and_first_losses_are_those_of_the_release(tmp_path):
    pinned = json.loads((HERE / "trials.json").read_text())
    shutil.copy(HERE / "own.py.txt", tmp_path / "own.py")
    expected = pd.DataFrame.from_dict(pinned["trials"], orient="index").sort_index()
    results = run_here(write_sweep(tmp_path / "sweep.yaml", pinned["sweep"]), tmp_path / "out")
    results = results.set_index("trial_id").rename_axis(None).sort_index()
    assert results.index.tolist() == expected.index.tolist()
    assert results.labels_id.tolist() == expected.labels_id.tolist()

    def assert_same(rows, columns):
        found = results.loc[rows, columns]
        pd.testing.assert_frame_equal(found, expected.loc[rows, columns], check_dtype=False, rtol=0, atol=2e-5)

    # Tiny's bias in front of batch normalisation has no true gradient, so Adam moves it by rounding errors alone.
    # Its predictions, and what confident learning makes of them, therefore vary with the processor.
    alone = results.model == "./own.py:Tiny"
    assert_same(~alone, list(expected.columns))
    if is_pinned("torch"):  # other releases draw other dropout masks from the same seed
        assert_same(alone & ~results.method.str.startswith("cl_"), ["train_loss"])
