import sys

import pandas as pd

from lnray.store.schema import METRICS
from photos import AS_IF_LARGE, parts_in, write_photos
from support import run_here, write_sweep

LAUNCHER_THAT_CANNOT_DECODE = f"""{AS_IF_LARGE}
from lnray.data.images.pixels import Decoding
Decoding.decode_one = None
from lnray.cli import main
main()
"""


def test_nodes_with_their_own_disks_decode_and_fetch_each_part_once(cluster, lnray, tmp_path):
    grid = {"dataset": {"name": "images", "path": str(write_photos(tmp_path / "photos"))}, "noise": "gap_max"}
    grid |= {"epsilon": 0.3, "model": {"name": "small_cnn", "width": 2}, "seed": list(range(6))}
    sweep = write_sweep(tmp_path / "sweep.yaml", {"grid": grid, "train": {"epochs": 2, "batch_size": 8}})
    expected = run_here(sweep, tmp_path / "here")

    disks = {cluster.add(cpus=1, env={"LNRAY_DATA": str(tmp_path / name)}): tmp_path / name for name in "ab"}
    command = (sys.executable, "-c", LAUNCHER_THAT_CANNOT_DECODE, "run", sweep, "--out", tmp_path / "out")
    output = lnray.command(*command, LNRAY_DATA=str(tmp_path / "launcher")).finish()
    assert "Decoding 39 images" in output

    results = pd.read_parquet(tmp_path / "out/results")
    columns = ["trial_id", "labels_id", *METRICS]
    found, expected = (rows[columns].sort_values("trial_id", ignore_index=True) for rows in (results, expected))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4)

    # A part that came again would be younger than the first trial that the node finished.
    names = [part.name for part in parts_in(tmp_path / "launcher")]
    for node, rows in results.groupby(results.node.str.rpartition("/")[2]):
        parts = parts_in(disks[node])
        assert [part.name for part in parts] == names
        assert max(part.stat().st_mtime for part in parts) < rows.finished_at.min().timestamp()
