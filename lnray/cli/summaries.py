"""The counts and failures that commands print."""

import shlex
import textwrap
from typing import Any

from lnray.store.launches import Status

MAX_CAUSES = 10


def _counts(counts: dict[str, Any]) -> list[str]:
    parts = ", ".join(f"{counts[key]:,} {key}" for key in ("done", "failed", "missing", "skipped"))
    lines = [f"{counts['name']}: {counts['total']:,} trials: {parts}"]
    lines += [f"  {count:,} skipped: {reason}" for reason, count in counts["skipped_by_reason"].items()]
    return lines + [f"  damaged: {name}; `lnray resume` runs its trials again" for name in counts["damaged"]]


def status(found: Status, tracebacks: int) -> str:
    """The counts, then the commonest causes of failure, the first few with the end of a traceback."""
    counts = found.counts()
    lines, causes = _counts(counts), list(counts["failed_by_cause"].items())
    for position, (cause, count) in enumerate(causes[:MAX_CAUSES]):
        first = found.failures[found.failures["cause"] == cause].iloc[0]
        lines.append(f"  {count:,} failed: {cause}")
        lines.append(
            f"    such as {first.dataset}, {first.noise}, ε = {first.epsilon:g}, {first.method}, seed {first.seed}"
        )
        if position < tracebacks and not first.traceback.rstrip().rpartition("\n")[2].startswith("lnray."):
            lines.append(textwrap.indent("\n".join(first.traceback.rstrip().splitlines()[-8:]), "    | "))
    if len(causes) > MAX_CAUSES:
        lines.append(f"  and {len(causes) - MAX_CAUSES:,} more causes, which --json lists")
    return "\n".join(lines)


def next_step(found: Status, out: str) -> str:
    return f"Next: lnray {'resume' if found.done < found.total else 'report'} {shlex.quote(out)}"


def dry_run(counts: dict[str, Any]) -> str:
    lines = _counts(counts)
    lines.append("  by method: " + ", ".join(f"{name} {count:,}" for name, count in counts["by_method"].items()))
    for kind in counts["resources"]:
        shared = kind["cross_validation_packs"]
        line = f"  resources {kind['request']}: {kind['trials']:,} trials in {kind['packs']:,} packs"
        lines.append(line + f", after {shared:,} packs of cross-validation" * bool(shared))
    if counts["search"]:
        lines.append("  A search adds rounds to these as it goes.")
    return "\n".join([*lines, "  Default resources and pack sizes are those for this machine."])
