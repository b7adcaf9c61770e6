"""Time the report: writing it, and opening it in Chromium until its main figure and then all its plots are drawn.

python benchmarks/report.py [RESULTS_FOLDER ...] [--beside CHECKOUT] [--seeds 5 1] [--no-browser] [--screenshot FILE]

With folders, it times the commands `lnray report` and `lnray compare` on each. Without any, it times `write_report` on
100,000 simulated trials, once for each number of seeds. All times are the processor's.

`--beside` does the same with the lnray of another checkout, which must be able to read the folders, and gives ratios.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from lnray_analysis.results.labels import METHOD_ORDER, NOISE_ORDER
from lnray_analysis.results.schema import MEASUREMENTS
from lnray_output.text import counted

TRIALS = 100_000
THIS_CHECKOUT = Path(__file__).resolve().parents[1]
# Each checkout runs this in a process of its own, on the same trials. It prints the seconds that `write_report` took.
WRITE_REPORT = """
import sys, time
from pathlib import Path
import pandas as pd
from lnray_analysis.report import About, write_report

results = pd.read_parquet(sys.argv[1])
tables = dict.fromkeys(["history", "matrices", "points", "failures"], pd.DataFrame())
start = time.process_time()
write_report(Path(sys.argv[2]), results, About("simulated", "", "", ""), **tables)
print(time.process_time() - start)
"""
# Seconds from the request to the first frame that has each part.
STOPWATCH = """
window.times = [];
(function watch() {
  const next = ["#lead-legend li", "#explore[aria-busy=false]"][times.length];
  if (document.querySelector(next)) times.push(performance.now() / 1000);
  if (times.length < 2) requestAnimationFrame(watch);
})();
"""


def simulated(seeds: int) -> pd.DataFrame:
    axes = {"noise": NOISE_ORDER[:10], "method": METHOD_ORDER[:10], "epsilon": np.arange(10) / 10, "seed": range(seeds)}
    axes = {"dataset": [f"set {number}" for number in range(TRIALS // 1000 // seeds)]} | axes
    results = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
    names = results[["dataset", "noise", "method"]]
    errors = 0.01 * np.random.default_rng(0).standard_normal((len(MEASUREMENTS), len(results)))
    return results.assign(
        trial_id=results.index.astype(str),
        curve_id=names.groupby(list(names)).ngroup().astype(str),
        classes=10,
        spec=[json.dumps({part: {"name": name} for part, name in row.items()}) for row in names.to_dict("records")],
        **{name: 0.9 - 0.8 * results["epsilon"] + error for name, error in zip(MEASUREMENTS, errors, strict=True)},
    )


def time_opening(index: Path, screenshot: Path | None) -> str:
    """The median of three loads, each in a new browser."""
    times = []
    with sync_playwright() as driver:
        for _ in range(3):
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1280, "height": 680})
            page.add_init_script(STOPWATCH)
            page.goto(index.resolve().as_uri())
            page.wait_for_function("times.length == 2")
            times.append(page.evaluate("times"))
            if screenshot:
                page.screenshot(path=screenshot)
            browser.close()
    lead, whole = map(median, zip(*times, strict=True))
    return f"{index.stat().st_size / 1e6:.0f} MB, main figure after {lead:.1f} s, all plots after {whole:.1f} s"


def run_python(checkout: Path, *arguments: str | Path) -> str:
    """Run Python on one thread with the packages of a checkout, and return what it prints."""
    path = os.pathsep.join([str(checkout), str(checkout / "analysis")])
    environment = os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
    # Without -P, the packages in the working folder would come first.
    command = [sys.executable, "-P", *arguments]
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def command_seconds(checkout: Path, command: str, folder: Path) -> float:
    """Return the processor time of one `lnray` command."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run_python(checkout, "-m", "lnray", command, folder)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def times_text(seconds: list[float]) -> str:
    """Word the time of this checkout, which is the last, beside that of the other if there is one."""
    *others, ours = seconds
    text = f"{ours:.1f} s"
    for other in others:
        text += f" against {other:.1f} s, {other / ours:.1f} times as fast"
    return text


def time_commands(folder: Path, checkouts: list[Path]) -> None:
    """Print the median time of three runs of each command. The checkouts take turns."""
    for command in ("compare", "report"):
        rounds = [[command_seconds(checkout, command, folder) for checkout in checkouts] for _ in range(3)]
        print(f"lnray {command} {folder}: {times_text(np.median(rounds, axis=0).tolist())}", flush=True)


def time_simulated(seeds: int, folder: Path, checkouts: list[Path]) -> None:
    """Print the time that a report of simulated trials takes. The last checkout's is left in `folder`/report."""
    results, trials_file = simulated(seeds), folder / "trials.parquet"
    results.to_parquet(trials_file)
    seconds = []
    for checkout in checkouts:
        shutil.rmtree(folder / "report", ignore_errors=True)
        seconds.append(float(run_python(checkout, "-c", WRITE_REPORT, trials_file, folder / "report")))
    print(f"{len(results):,} trials of {counted(seeds, 'seed')}: {times_text(seconds)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="another checkout of lnray, to compare with")
    parser.add_argument("--seeds", type=int, nargs="+", default=[5, 1], help="of the simulated sweeps")
    parser.add_argument("--no-browser", action="store_true", help="don't open the pages")
    parser.add_argument("--screenshot", type=Path, help="save the first screen")
    arguments = parser.parse_args()
    checkouts = [THIS_CHECKOUT]
    if arguments.beside:
        # Python would quietly take the installed packages, and the ratio would be of this checkout to itself.
        if not (arguments.beside / "analysis/lnray_analysis").is_dir():
            parser.error(f"{arguments.beside} is not a checkout of lnray")
        checkouts.insert(0, arguments.beside.resolve())

    def open_page(folder: Path) -> None:
        if not arguments.no_browser:
            print(f"  {time_opening(folder / 'report/index.html', arguments.screenshot)}")

    if arguments.folders:
        for folder in arguments.folders:
            time_commands(folder, checkouts)
            open_page(folder)
        return
    for seeds in arguments.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            time_simulated(seeds, Path(scratch), checkouts)
            open_page(Path(scratch))


if __name__ == "__main__":
    main()
