"""Define the commands `lnray report` and `lnray compare`."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from lnray.cli.arguments import Everything, Folder
from lnray_output.text import printable

Metric = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Default: the sweep's metric. detection_ap compares methods as detectors."),
]
Deviation = Annotated[
    bool, typer.Option("--deviation", help="Give mean ± standard deviation over seeds, and not the 95% interval.")
]
XAxis = Annotated[
    str | None, typer.Option("--x", metavar="OPTION", help="Plot against an option of the sweep, such as train_size.")
]


class TableFormat(StrEnum):
    """The choices of `--format`."""

    text = "text"
    markdown = "markdown"
    latex = "latex"
    csv = "csv"


class EpochChoice(StrEnum):
    """The choices of `--epoch`."""

    last = "last"
    validation = "validation"
    last10 = "last10"
    best = "best"


Epoch = Annotated[
    EpochChoice | None,
    typer.Option(
        help="For every method. last10 is the mean of the last ten, and best is chosen on the test set. "
        "Default: validation, where there are such rows."
    ),
]


def report(
    folder: Folder,
    figures: Annotated[
        bool, typer.Option("--figures", help="Also draw all the paper's figures as PNG and PDF.")
    ] = False,
    metric: Metric = None,
    epoch: Epoch = None,
    deviation: Deviation = False,
    x: XAxis = None,
    everything: Everything = False,
) -> None:
    """Write DIR/report/: a page of findings, plots and tables. Works on a partial sweep."""
    from lnray.store.report import write_report

    with _plain_warnings():
        page = write_report(
            folder,
            figures=figures,
            metric=metric,
            epoch=_value_of(epoch),
            deviation=deviation,
            x=x,
            everything=everything,
        )
        print(page)


def compare(
    folder: Folder,
    format: Annotated[TableFormat, typer.Option(help="Of the printed table.")] = TableFormat.text,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also write comparison.tex, .md, .csv, .pdf and .png here.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="METHOD", help="Show each method's paired difference from this one.")
    ] = None,
    metric: Metric = None,
    epoch: Epoch = None,
    deviation: Deviation = False,
    x: XAxis = None,
    everything: Everything = False,
) -> None:
    """Print the table of methods by noise and rate. A tuned method is at the draw that validation chose."""
    from lnray.store import report

    with _plain_warnings():
        comparison = report.compare(
            folder,
            against=against,
            metric=metric,
            epoch=_value_of(epoch),
            deviation=deviation,
            x=x,
            everything=everything,
        )
        if out is not None:
            comparison.write(out)
    # CSV keeps a name's control characters, as a file should. A terminal would obey them.
    print("\n".join(map(printable, comparison.table(format.value).split("\n"))), end="")


def _value_of(epoch: EpochChoice | None) -> str | None:
    """Return the text of the choice, or None if none was made."""
    return None if epoch is None else epoch.value


@contextmanager
def _plain_warnings() -> Iterator[None]:
    """Print each warning once, without the line of code that raised it."""
    with warnings.catch_warnings(record=True) as caught:
        yield
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"warning: {message}", file=sys.stderr)
