"""`lnray report` and `lnray compare`, and opening the report in Chromium."""

import json
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cases.sweeps import PAPER_GRID, sweep_seconds
from cases.timing import THIS_CHECKOUT, Bench, Row, seconds_of

TRIALS = 100_000
ALL_PLOTS_DRAWN = "#explore[aria-busy=false]"


def report(bench: Bench) -> Iterator[Row]:
    """Each checkout has a folder of its own, since the earlier one may not read today's."""
    sweep = {"grid": PAPER_GRID | {"method": ["ce", "gce", "sce"], "seed": [0, 1, 2]}, "train": {"epochs": 20}}
    folders = {THIS_CHECKOUT: "this", bench.earlier: "earlier"}
    for checkout, folder in folders.items():
        sweep_seconds(bench, checkout, sweep, "--in-process", out=folder)

    def command_seconds(checkout: Path, command: str) -> float:
        return bench.lnray(checkout, command, folders[checkout])

    def call_seconds(checkout: Path, function: Callable[[str], float]) -> float:
        return bench.call(checkout, function, f"{folders[checkout]}-report")

    for command in ("report", "compare"):
        yield bench.beside_earlier(f"`{command}`, 180 trials", command_seconds, command)
    simulated(seeds=5).to_parquet(bench.folder / "trials.parquet")
    yield bench.beside_earlier(f"The report of {TRIALS:,} simulated trials", call_seconds, writing_seconds)
    yield bench.beside_earlier("Opening it, until all plots are drawn", call_seconds, opening_seconds)
    yield bench.beside_earlier("`compare_methods` on them", bench.call, comparing_seconds)


def simulated(seeds: int) -> pd.DataFrame:
    from lnray_analysis.results.labels import METHOD_ORDER, NOISE_ORDER
    from lnray_analysis.results.schema import MEASUREMENTS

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


def writing_seconds(folder: str) -> float:
    from lnray_analysis.report import About, write_report

    results = pd.read_parquet("trials.parquet")
    tables = dict.fromkeys(["history", "matrices", "points", "failures"], pd.DataFrame())
    return seconds_of(partial(write_report, Path(folder), results, About("simulated", "", "", ""), **tables))


def comparing_seconds() -> float:
    from lnray_analysis import compare_methods

    results = pd.read_parquet("trials.parquet")
    return seconds_of(lambda: compare_methods(results).table("text"))


def opening_seconds(folder: str) -> float:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 680})
        page.goto(Path(folder, "index.html").resolve().as_uri())
        page.wait_for_selector(ALL_PLOTS_DRAWN, state="attached")
        return page.evaluate("performance.now()") / 1000
