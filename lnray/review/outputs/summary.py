"""What `lnray diagnose` prints of its findings: lines for a person, or JSON for a program."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from lnray.diagnosis.checks.answers import UNCHECKED, is_decided
from lnray.diagnosis.result import Diagnosis
from lnray.review.display import DatasetDisplay
from lnray.review.outputs.findings import MORE_CHECKS, all_findings
from lnray.review.outputs.pages import excerpt
from lnray.review.predictions import compare_models

EXAMPLES = 2
"""The terminal shows so many checked rows under a confusion."""


def summary_lines(diagnosis: Diagnosis, display: DatasetDisplay, predictions: pd.DataFrame) -> list[str]:
    """Return the findings' headlines, each with a few rows that show it."""
    lines = []
    for finding in all_findings(diagnosis, display, predictions):
        lines.append(finding.line)
        lines += [f"    Checked: {excerpt(display, row)} (index {row})" for row in finding.examples[:EXAMPLES]]
    return lines


def summary_values(diagnosis: Diagnosis, predictions: pd.DataFrame) -> dict[str, Any]:
    """Return the findings as values that JSON can hold."""
    comparison = compare_models(diagnosis, predictions)
    accuracies = [{"column": name} | asdict(accuracy) for name, accuracy in comparison.accuracies.items()]
    differences = []
    for (name, other_name), difference in comparison.differences.items():
        differences.append({"column": name, "other_column": other_name} | asdict(difference))
    copies_by_set = diagnosis.conflicting_copies.groupby("set")["index"]
    return {
        "rows": len(diagnosis.labels),
        "unlabelled": len(diagnosis.labels) - diagnosis.labelled_count,
        "disputed": diagnosis.disputed,
        "disputed_rows": int(diagnosis.is_disputed.sum()),
        "changed": int(diagnosis.is_changed.sum()),
        "changed_by_model": int(np.sum(diagnosis.is_changed & ~is_decided(diagnosis.answers))),
        "rate": diagnosis.rate,
        "rate_low": diagnosis.rate_low,
        "rate_high": diagnosis.rate_high,
        "rate_note": None if diagnosis.audit else "The true rate may be far higher than disputed. It takes an audit.",
        "checked": diagnosis.audit.rate.checks if diagnosis.audit else 0,
        "answered": int(np.sum(diagnosis.answers != UNCHECKED)),
        "errors_left": diagnosis.errors_left,
        "errors_left_low": diagnosis.errors_left_low,
        "errors_left_high": diagnosis.errors_left_high,
        "gain_of_100_checks": diagnosis.gain_of_checks(MORE_CHECKS),
        "errors_lie": diagnosis.errors_lie,
        "effective_spread": diagnosis.effective_spread,
        "weak_inputs": diagnosis.weak_inputs,
        "confusions": _as_records(diagnosis.confusions),
        "class_counts": _as_records(diagnosis.class_counts.reset_index()),
        "classes": _as_records(diagnosis.classes.reset_index()),
        "annotators": None if diagnosis.annotators is None else _as_records(diagnosis.annotators.reset_index()),
        "accuracies": _as_records(pd.DataFrame(accuracies)),
        "accuracy_differences": _as_records(pd.DataFrame(differences)),
        "conflicting_copies": [rows.tolist() for _, rows in copies_by_set],
        "outliers": diagnosis.oddities.outlier_rows.tolist(),
    }


def _as_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a table's rows as values that JSON can hold. NaN becomes None."""
    return json.loads(table.to_json(orient="records"))
