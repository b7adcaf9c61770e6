"""The `lnray` command. Each command imports what it needs, so that those which only read start quickly."""

import json
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lnray.errors import InputError
from lnray.interrupts import exit_on_signals

if TYPE_CHECKING:
    from lnray.sweep.blocks import Sweep

app = typer.Typer(
    help="Label-noise sweeps: how much noise, of which shape, can a classifier take?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Folder = Annotated[str, typer.Argument(metavar="DIR", help="A results folder, or a URI such as s3://bucket/name.")]
Address = Annotated[str | None, typer.Option(help="A Ray cluster: auto or HOST:PORT. Default: RAY_ADDRESS, or local.")]
Sets = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Wins over the file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the counts as JSON.")]
Everything = Annotated[bool, typer.Option("--all", help="Cover every sweep in DIR, not only the latest.")]


@app.command()
def run(
    sweep: Annotated[str, typer.Argument(help="A sweep file, or the name of a shipped sweep.")],
    out: Annotated[str | None, typer.Option(metavar="DIR", help="A path or URI. Default: runs/NAME.")] = None,
    address: Address = None,
    sets: Sets = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show trials, packs and resources; run nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run the trials that DIR does not hold yet, and print the tipping points."""
    from lnray.sweep.document import Document, parse_set

    document = Document.open(sweep).with_sets(map(parse_set, sets or []))

    from lnray import launch
    from lnray.cli import summaries
    from lnray.progress import Display
    from lnray.store.folder import Store
    from lnray.sweep.blocks import Sweep

    parsed = Sweep(document)
    out = out or launch.default_folder(parsed)
    if not dry_run:
        _launch(parsed, out, address, as_json)
        return
    counts = launch.dry_run(parsed, Store(out), Display())
    print(json.dumps(counts) if as_json else summaries.dry_run(counts))


@app.command()
def resume(folder: Folder, address: Address = None, sets: Sets = None, as_json: AsJson = False) -> None:
    """Run the failed and missing trials of the sweep last launched in DIR."""
    from lnray.store.folder import Store
    from lnray.store.launches import Launch
    from lnray.sweep.document import Document, parse_set

    document = Document.from_record(Launch.latest(Store(folder)).record()).with_sets(map(parse_set, sets or []))

    from lnray.sweep.blocks import Sweep

    _launch(Sweep(document), folder, address, as_json)


def _launch(sweep: "Sweep", out: str, address: str | None, as_json: bool) -> None:
    from lnray.cli import summaries
    from lnray.launch import launch
    from lnray.progress import Display
    from lnray.reporting import load_results
    from lnray.store.folder import Store

    found = launch(sweep, Store(out), address, Display())
    if as_json:
        print(json.dumps(found.counts()))
    else:
        print(summaries.tipping_points(load_results(out), sweep.metric), end="")
        print(summaries.status(found, tracebacks=1), summaries.next_step(found, out), sep="\n")
    raise typer.Exit(int(found.done < found.total))


@app.command()
def status(folder: Folder, as_json: AsJson = False, everything: Everything = False) -> None:
    """Count the trials, and group the failures by cause. Works while the sweep runs."""
    from lnray.cli import summaries
    from lnray.store.folder import Store
    from lnray.store.launches import Status

    found = Status.latest(Store(folder), everything=everything)
    print(json.dumps(found.counts()) if as_json else summaries.status(found, tracebacks=3))


@app.command()
def report(
    folder: Folder,
    metric: Annotated[str | None, typer.Option(metavar="COLUMN", help="Default: the sweep's metric.")] = None,
    everything: Everything = False,
) -> None:
    """Write DIR/report/: a page of findings, figures and tables. Works on a partial sweep."""
    from lnray.reporting import write_report

    print(write_report(folder, metric=metric, everything=everything))


@app.command()
def noise(
    dataset: Annotated[str, typer.Argument(help='As in a sweep file: digits, or "{name: table, path: a.csv}".')],
    name: Annotated[str, typer.Option("--noise", metavar="NAME", help="As in a sweep file.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv or .parquet file.")],
    epsilon: Annotated[float | None, typer.Option(help="The noise rate, from 0 to 1.")] = None,
    spread: Annotated[int, typer.Option(help="For class and feature noise.")] = 1,
    features: Annotated[str | None, typer.Option(help="As in a sweep file.")] = None,
    seed: int = 0,
) -> None:
    """Write the training labels that such a trial sees."""
    from lnray import export
    from lnray.sweep.document import parse_yaml

    entries: list[Any] = [text and parse_yaml(text) for text in (dataset, name, features)]
    export.check_destination(out, entries)
    table = export.noisy_table(entries[0], entries[1], entries[2], epsilon, spread, seed)
    export.write_table(table, out)
    print(f"{out}: {len(table):,} training labels, {(table.clean_label != table.noisy_label).mean():.1%} flipped")


@app.command("list")
def list_all() -> None:
    """Show the shipped sweeps and every component, with its options."""
    from lnray.cli.catalogue import catalogue

    print(catalogue())


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if sys.argv[1:2] in (["run"], ["resume"]):
        exit_on_signals()
    try:
        app(prog_name="lnray")
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
