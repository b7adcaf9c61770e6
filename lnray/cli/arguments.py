"""The arguments that several commands take."""

from typing import Annotated

import typer

Folder = Annotated[str, typer.Argument(metavar="DIR", help="A results folder, or a URI such as s3://bucket/name.")]
Address = Annotated[str | None, typer.Option(help="A Ray cluster: auto or HOST:PORT. Default: RAY_ADDRESS, or local.")]
Sets = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Wins over the file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the counts as JSON.")]
Everything = Annotated[bool, typer.Option("--all", help="Cover every sweep in DIR, not only the latest.")]
InProcess = Annotated[
    bool, typer.Option("--in-process", help="Run here without Ray, with prints and tracebacks in sight.")
]
Pdb = Annotated[bool, typer.Option("--pdb", help="Like --in-process, and stop in the debugger at a trial's exception.")]
TensorBoard = Annotated[
    str | None, typer.Option(metavar="FOLDER", help="Write each trial's curves there for TensorBoard, as it trains.")
]
