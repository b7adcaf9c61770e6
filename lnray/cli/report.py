"""`lnray report`."""

from typing import Annotated

import typer

from lnray.cli.arguments import Everything, Folder


def report(
    folder: Folder,
    metric: Annotated[str | None, typer.Option(metavar="COLUMN", help="Default: the sweep's metric.")] = None,
    everything: Everything = False,
) -> None:
    """Write DIR/report/: a page of findings, figures and tables. Works on a partial sweep."""
    from lnray.export.report import write_report

    print(write_report(folder, metric=metric, everything=everything))
