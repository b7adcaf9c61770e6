"""Photos beyond memory: what a short sweep and a diagnosis take, and how much of training is spent on reading.

python benchmarks/large_images.py memory [--photos 100000] [--features resnet50] [--model resnet18] [--address auto]
python benchmarks/large_images.py reading [--photos 4000] [--steps 8]

The photos are synthetic JPEGs of 224 pixels, in ten classes. They and their cache take 165 kB of disk each, in
`--folder` or else in a temporary one. By default the network is tiny and the features are thumbnails, so that a CPU
gets through 100,000 photos in minutes. With `--address`, the sweep also runs on that cluster, and the results are
compared. Its `--out` must be a place that all nodes share.
"""

import argparse
import io
import os
import resource
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
import yaml
from PIL import Image

SIDE = 224
CLASSES = 10
MISFILED = 0.1
CHEAP_FEATURES = "{name: thumbnail, size: 4}"
TINY_NETWORK = """
import lnray
from torch import nn

class Tiny(lnray.Model):
    accepts = ("images",)

    def build(self, shape, classes):
        head = [nn.ReLU(), nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(8 * 4 * 4, classes)]
        return nn.Sequential(nn.Conv2d(3, 8, 2, stride=8), *head)
"""


def write_photos(folder: Path, count: int) -> None:
    """Write blurred noise around each class's pattern. Photos that are there already stay."""
    patterns = np.random.default_rng(0).normal(128, 15, (CLASSES, 7, 7, 3))
    for label in range(CLASSES):
        (folder / f"class{label}").mkdir(parents=True, exist_ok=True)
    for number in range(count):
        random = np.random.default_rng([1, number])
        true_class = number % CLASSES
        label = random.integers(CLASSES) if random.random() < MISFILED else true_class
        path = folder / f"class{label}" / f"{number:07}.jpg"
        if not path.exists():
            coarse = random.normal(patterns[true_class], 50).clip(0, 255).astype(np.uint8)
            content = io.BytesIO()
            Image.fromarray(coarse).resize((SIDE, SIDE), Image.Resampling.BILINEAR).save(content, "JPEG")
            path.write_bytes(content.getvalue())


def measure(title: str, folder: Path, *arguments: object) -> None:
    """Run a command of lnray, and print its time and the peaks of its memory.

    "All processes" adds up their proportional sizes, which count a shared page once. Pages of mapped files count too.
    """
    processor_before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    started = time.perf_counter()
    all_peak, command_peak = 0, 0
    with (folder / "log.txt").open("w") as log:
        command = psutil.Popen(
            [sys.executable, "-m", "lnray", *map(str, arguments)], cwd=folder, stdout=log, stderr=log
        )
        while command.poll() is None:
            with suppress(psutil.Error):
                processes = [command, *command.children(recursive=True)]
                all_peak = max(all_peak, sum(process.memory_full_info().pss for process in processes))
                command_peak = max(command_peak, command.memory_info().rss)
            time.sleep(0.5)
    if command.returncode:
        sys.exit((folder / "log.txt").read_text())
    processor = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - processor_before
    print(
        f"{title:<22} {time.perf_counter() - started:6.0f} s {processor:6.0f} s of the command's CPU "
        f"{command_peak / 1e9:5.2f} GB in the command {all_peak / 1e9:5.2f} GB in all processes",
        flush=True,
    )


def results_in(out: str | Path) -> pd.DataFrame:
    import lnray

    return lnray.load_results(out).set_index("trial_id").sort_index()


def memory(folder: Path, options: argparse.Namespace) -> None:
    """Run a sweep of two trials through Ray, and then a diagnosis."""
    dataset = {"name": "images", "path": "photos", "size": SIDE}
    grid = {"dataset": dataset, "noise": "gap_max", "features": yaml.safe_load(options.features), "epsilon": [0.1, 0.4]}
    sweep = {"grid": grid | {"model": options.model}, "train": {"epochs": 1, "batch_size": 64, "lr": 0.003}}
    (folder / "tiny.py").write_text(TINY_NETWORK)
    (folder / "sweep.yaml").write_text(yaml.safe_dump(sweep | {"resources": {"cpu": 1}}))
    out = Path(tempfile.mkdtemp(dir=folder))

    if options.address:  # it comes first, so that the cluster decodes
        cluster_out = options.out or out / "cluster"
        measure("sweep on the cluster", folder, "run", "sweep.yaml", "--out", cluster_out, "--address", options.address)
    measure("sweep", folder, "run", "sweep.yaml", "--out", out / "local", "--address", "local")
    local = results_in(out / "local")
    print("accuracies:", local.clean_accuracy.round(4).tolist())
    if options.address:
        on_cluster = results_in(cluster_out)
        difference = (on_cluster.clean_accuracy - local.clean_accuracy).abs().max(skipna=False)
        print(f"on {on_cluster.node.nunique()} nodes, they differ by at most {difference:g}")

    entry = yaml.safe_dump(dataset, default_flow_style=True).strip()
    measure("diagnosis", folder, "diagnose", entry, "--features", options.features, "--out", out / "diagnosis")
    cache_bytes = sum(file.stat().st_size for file in folder.glob("data/decoded-images/*/*.arrow"))
    print(f"the cache takes {cache_bytes / 1e9:.2f} GB")


def reading(folder: Path, options: argparse.Namespace) -> None:
    """Train timm's ResNet-18, which has ImageNet's stem, on batches from a cache that is not in the system's memory."""
    from lnray.data import DATASETS
    from lnray.data.images.cached import CachedImages
    from lnray.train.choices import learner_for
    from lnray.train.learners.streamed_images import StreamedImages
    from lnray.train.methods import METHODS
    from lnray.train.models import MODELS
    from lnray.train.options import Train
    from lnray.train.protocols.learner import Workspace
    from lnray.train.task import Task

    samples = DATASETS.resolve({"name": "images", "path": folder / "photos", "size": SIDE}).load()
    model = MODELS.resolve({"name": "timm", "model": "resnet18", "pretrained": False})
    learner = learner_for(model, Train.parse({"epochs": 1, "batch_size": options.batch_size, "augment": "crop"}))
    learner.workspace = Workspace.here()
    task = Task({"train": samples.inputs}, CLASSES, samples.labels, seed=0)
    with patch("lnray.train.learners.device_inputs.CARD_SHARE", 0):  # also a large GPU is to read each batch
        trainer = learner.trainer([task], METHODS.resolve("ce"))  # type: ignore[attr-defined]
    if not trainer.inputs.is_streamed:
        sys.exit("So few photos are held in memory. Ask for more.")
    trainer.each = lambda steps: steps[: options.steps]
    forget_cached_pages(folder)

    seconds = {"waiting": 0.0, "reading": 0.0, "reading's CPU": 0.0}
    with (
        patch.object(StreamedImages, "rows", timed(StreamedImages.rows, seconds, "waiting", time.perf_counter)),
        patch.object(CachedImages, "_read", timed(CachedImages._read, seconds, "reading", time.perf_counter)),
        patch.object(CachedImages, "_read", timed(CachedImages._read, seconds, "reading's CPU", time.thread_time)),
    ):
        started, processor_started = time.perf_counter(), time.process_time()
        trainer.train(range(1))
        elapsed, processor = time.perf_counter() - started, time.process_time() - processor_started
    print(f"{options.steps} steps of {options.batch_size} photos on {learner.workspace.device}: {elapsed:.1f} s")
    print(f"training waited for batches {seconds['waiting'] / elapsed:.2%} of the time")
    print(f"threads read for {seconds['reading'] / elapsed:.2%} of the time, added up")
    print(f"""reading took {seconds["reading's CPU"] / processor:.2%} of the processor time""")


def timed(function: Any, seconds: dict[str, float], name: str, clock: Any) -> Any:
    """Return the function, but one that adds its time by this clock to `seconds`."""

    def with_timing(*arguments: Any) -> Any:
        started = clock()
        result = function(*arguments)
        duration = clock() - started
        seconds[name] += duration
        return result

    return with_timing


def forget_cached_pages(folder: Path) -> None:
    """Have the system read the cache from the disk, as it must when that is larger than memory."""
    for part in folder.glob("data/decoded-images/*/*.arrow"):
        with part.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["memory", "reading"])
    parser.add_argument("--photos", type=int, help="by default 100,000 for memory, and 4,000 for reading")
    parser.add_argument("--folder", type=Path, help="keeps the photos and their cache for another run")
    parser.add_argument("--features", default=CHEAP_FEATURES)
    parser.add_argument("--model", default="./tiny.py:Tiny")
    parser.add_argument("--address")
    parser.add_argument("--out")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--batch-size", type=int, default=32)
    options = parser.parse_args()
    count = options.photos or (100_000 if options.what == "memory" else 4_000)

    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.folder or Path(temporary)).absolute()
        os.environ["LNRAY_DATA"] = str(folder / "data")
        write_photos(folder / "photos", count)
        count = sum(1 for _ in folder.glob("photos/*/*.jpg"))
        print(f"{count:,} photos, {count * SIDE * SIDE * 3 / 1e9:.2f} GB when decoded", flush=True)
        run = memory if options.what == "memory" else reading
        run(folder, options)


if __name__ == "__main__":
    main()
