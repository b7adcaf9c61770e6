"""`lnray diagnose`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    import numpy as np

    from lnray.diagnosis.result import Diagnosis
    from lnray.features.base import FeatureSource


def diagnose(
    dataset: Annotated[str, typer.Argument(help='As in a sweep file: digits, or "{name: table, path: a.csv}".')],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the page and the tables.")],
    checks: Annotated[int | None, typer.Option(metavar="N", min=1, help="Rows in audit.csv. Default: 200.")] = None,
    audit: Annotated[str | None, typer.Option(metavar="FILE", help="audit.csv, with true_label filled in.")] = None,
    features: Annotated[
        str | None, typer.Option(help='What to judge by, as in a sweep file: "{name: file, path: embeddings.npy}".')
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Estimate how noisy your labels are. Says in what shape, and which of them look wrong."""
    from lnray.review import Request, diagnose_into_folder
    from lnray.review.findings import findings
    from lnray.sweep.document import parse_yaml
    from lnray.sweep.launch.progress import Display
    from lnray_analysis.render.text import printable

    command = ["lnray", "diagnose", dataset, "--out", str(out), *(["--features", features] if features else [])]
    sheet = parse_yaml(audit) if audit and audit.startswith("{") else audit
    request = Request(parse_yaml(dataset), out, parse_yaml(features) if features else None, checks, sheet, command)
    display = Display()
    diagnosis, warnings, page = diagnose_into_folder(request, _embed, lambda line: display.say(printable(line)))
    if as_json:
        print(json.dumps(_summary(diagnosis) | {"warnings": warnings, "page": str(page)}, indent=2))
        return
    for line in [*warnings, *(finding.headline for finding in findings(diagnosis)), str(page)]:
        print(printable(line))


def _embed(source: "FeatureSource", inputs: "np.ndarray") -> "np.ndarray":
    from rich.progress import track

    from lnray.features.cache import embed_cached
    from lnray.sweep.launch.progress import Display

    console = Display().console
    return embed_cached(source, inputs, lambda batches: track(batches, "Features", console=console) if batches else [])


def _summary(diagnosis: "Diagnosis") -> dict[str, Any]:
    return {
        "rows": len(diagnosis.labels),
        "rate": diagnosis.rate,
        "rate_low": diagnosis.rate_low,
        "rate_high": diagnosis.rate_high,
        "rough_estimate": diagnosis.audit is None,
        "checked": diagnosis.audit.rate.checks if diagnosis.audit else 0,
        "errors_lie": diagnosis.errors_lie,
        "effective_spread": diagnosis.effective_spread,
        "weak_inputs": diagnosis.weak_inputs,
        "classes": json.loads(diagnosis.classes.reset_index().to_json(orient="records")),
    }
