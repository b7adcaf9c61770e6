"""A diagnosis in sentences, for the pages and the terminal."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lnray.diagnosis.accuracy import Accuracy
from lnray.diagnosis.checks.answers import NO_CLASS, WORDS, is_decided
from lnray.diagnosis.checks.rate import FEWEST_CHECKS
from lnray.diagnosis.result import Diagnosis, describe_rate
from lnray.diagnosis.shape import FEWEST_ERRORS
from lnray.review.display import DatasetDisplay
from lnray.review.predictions import compare_models
from lnray_output.text import counted

NEARLY_OUTVOTED = 0.25
"""A class is close to being outvoted if its own label leads the likeliest other by less than this share of it."""
MORE_CHECKS = 100
"""The findings say what so many more checks would gain."""
MOST_NAMED = 3
"""The findings name so many confusions, and so many classes whose size changes."""
MOST_EXAMPLES = 4
LEAST_BLAME = 0.3
"""An annotator is named if they gave the wrong label to at least this share of a confusion's rows."""

_LOCATION_SENTENCES = {
    "near": ("The errors lie near class boundaries.", "In a sweep, gap_min and resampling are such noise."),
    "far": (
        "The errors lie far from class boundaries.",
        "Clear cases are mislabelled, as under a sweep's gap_max, which does harm at far lower rates than it takes "
        "to outvote a class.",
    ),
    "neither": (
        "The errors lie neither clearly near class boundaries nor clearly far from them.",
        "Noise that ignores the inputs would put 50% there.",
    ),
}
"""For each verdict on where the errors lie: its headline, and what it means."""


@dataclass(frozen=True)
class Finding:
    """One thing that a diagnosis says. The terminal shows its `line`, and the page the detail too."""

    headline: str
    detail: str = ""
    examples: tuple[int, ...] = ()
    """Rows that a person has checked, and that show it. The most typical comes first."""
    sequel: str = ""
    """What follows the headline, also in the terminal."""

    @property
    def line(self) -> str:
        """Return the finding without its detail."""
        return f"{self.headline} {self.sequel}".rstrip()


def all_findings(diagnosis: Diagnosis, display: DatasetDisplay, predictions: pd.DataFrame) -> list[Finding]:
    """Return all that can be said of a diagnosis, starting with the rate of wrong labels.

    `predictions` has a column for each of the user's models.
    """
    candidates = [
        rate_finding(diagnosis),
        *confusion_findings(diagnosis, display, MOST_NAMED),
        _commonest_dispute_finding(diagnosis, display),
        _changes_finding(diagnosis),
        _errors_left_finding(diagnosis),
        _class_sizes_finding(diagnosis),
        *_accuracy_findings(diagnosis, predictions),
        _copies_finding(diagnosis, display),
        _outliers_finding(diagnosis, display),
        _outvoted_finding(diagnosis),
        _spread_finding(diagnosis),
        _location_finding(diagnosis),
    ]
    return [finding for finding in candidates if finding is not None]


# How many labels are wrong


def rate_finding(diagnosis: Diagnosis) -> Finding:
    """Say how many labels are wrong or, without an audit, disputed."""
    if diagnosis.audit:
        rate = diagnosis.audit.rate
        detail = (
            f"That rests on {counted(rate.checks, 'check')} of rows that were drawn by chance, of which {rate.wrong:,} "
            "found another label. Doubtful rows were drawn more often, and are weighted back. The interval takes the "
            "answers to be right."
        )
    else:
        detail = (
            "A label is disputed when another seems likelier. Labels alone give no rate: when people or rules err on "
            "the same kind of row in the same way, their errors look like signal. Checks give one, with an interval."
        )
    words = describe_rate(diagnosis)
    return Finding(f"{words[0].upper()}{words[1:]}.", detail)


def _changes_finding(diagnosis: Diagnosis) -> Finding:
    """Say what the corrected table does with the disputed labels and with the rows that had none, and why."""
    disputed_count = int(diagnosis.is_disputed.sum())
    changed_count = int(diagnosis.is_changed.sum())
    answered_count = int(np.sum(diagnosis.is_changed & is_decided(diagnosis.answers)))
    disputed = counted(disputed_count, "disputed label")
    changed = f"the {disputed}" if changed_count == disputed_count else f"{changed_count:,} of the {disputed}"
    sentences = []
    if changed_count > answered_count:
        sentences.append(
            f"The corrected table changes {changed}: {answered_count:,} by your answers, and "
            f"{changed_count - answered_count:,} by what those taught."
        )
    elif changed_count:
        sentences.append(f"The corrected table changes {changed}, all by your answers.")
    elif disputed_count:
        sentences.append("No label is changed yet, since only checks can show that a change is right.")
        sentences.append(f"For the {disputed}, the corrected table has the models' opinion under suggested_label.")
    else:
        sentences.append("No label is changed.")
    if unlabelled_count := len(diagnosis.labels) - diagnosis.labelled_count:
        sentences.append(f"{counted(unlabelled_count, 'row')} had no label, and got the likeliest.")

    detail = ""
    if disputed_count > changed_count > 0:
        detail = "The others stay until checks support them too. The models' opinion is under suggested_label."
    elif disputed_count > changed_count:
        detail = (
            "A disputed label may be wrong, or its row may only be hard. Where that is so, changing it would make the "
            "table worse. The first checks tell which it is, and then the changes that they support are made."
        )
    return Finding(sentences[0], detail, sequel=" ".join(sentences[1:]))


def _errors_left_finding(diagnosis: Diagnosis) -> Finding | None:
    """Say how many of the corrected table's labels are wrong, and what more checks would mend."""
    left, low, high = diagnosis.errors_left, diagnosis.errors_left_low, diagnosis.errors_left_high
    if left is None or low is None or high is None:
        return None
    if is_decided(diagnosis.answers).all():
        return Finding("Every row has been checked.")
    verb = "is" if round(left) == 1 else "are"
    headline = f"About {_rough(left)} of the corrected labels {verb} wrong (95% interval {_rough_range(low, high)})."
    check_count = len(diagnosis.next_rows(MORE_CHECKS))
    gain = diagnosis.gain_of_checks(MORE_CHECKS)
    if not check_count or gain is None or round(left) == 0:
        return Finding(headline)
    sequel = f"{counted(check_count, 'more check')} would mend about {_rough(gain)}."
    return Finding(headline, "What they teach about other rows comes on top.", sequel=sequel)


def table_headline(diagnosis: Diagnosis) -> str:
    """Say in one short sentence how far the corrected table has got, for the top of the review page."""
    left, low, high = diagnosis.errors_left, diagnosis.errors_left_low, diagnosis.errors_left_high
    changed_count = int(diagnosis.is_changed.sum())
    if left is not None and low is not None and high is not None:
        return f"Changed: {changed_count:,}. Still wrong: about {_rough(left)} ({_rough_range(low, high)})."
    return f"Changed: {changed_count:,}." if changed_count else "None is changed yet."


# What went wrong


def confusion_findings(diagnosis: Diagnosis, display: DatasetDisplay, most: int) -> list[Finding]:
    """Describe the commonest ways in which the labels are wrong. Without enough checks there are none."""
    confusions = []
    for confusion in diagnosis.confusions.head(most).to_dict("records"):
        true_label = confusion["true_label"]
        true_class = "of none of the classes" if true_label is None else f'"{true_label}"'
        verb = "is" if confusion["rows"] == 1 else "are"
        noun = display.noun if confusion["rows"] == 1 else f"{display.noun}s"
        claim = f'{noun} labelled "{confusion["given_label"]}" {verb} {true_class}'
        if confusion["low"] == confusion["high"]:
            headline = f"{confusion['rows']:,} {claim}."
        else:
            interval = _rough_range(confusion["low"], confusion["high"])
            headline = f"About {_rough(confusion['rows'])} {claim} (95% interval {interval})."
        blame = ""
        if confusion["annotator_share"] >= LEAST_BLAME:
            blame = f'"{confusion["annotator"]}" gave that label to {confusion["annotator_share"]:.0%} of them.'
        detail = f"You have checked {len(confusion['examples']):,} of them."
        confusions.append(Finding(headline, detail, _without_repeats(confusion["examples"], display), blame))
    return confusions


def _without_repeats(rows: list[int], display: DatasetDisplay) -> tuple[int, ...]:
    """Return the first few rows that don't look just like an earlier one."""
    first_rows = np.array(rows[: 3 * MOST_EXAMPLES])
    is_repeat = display.cells(first_rows).drop(columns=display.id_columns, errors="ignore").duplicated()
    return tuple(np.delete(first_rows, np.flatnonzero(is_repeat))[:MOST_EXAMPLES].tolist())


def disputes(diagnosis: Diagnosis) -> pd.DataFrame:
    """Count the disputed `rows` of each `given_label` and `suggested_label`, the commonest first."""
    pairs = np.column_stack([diagnosis.labels, diagnosis.likeliest])[diagnosis.is_disputed]
    pairs, counts = np.unique(pairs, axis=0, return_counts=True)
    names = dict(enumerate(diagnosis.class_names)) | {NO_CLASS: WORDS[NO_CLASS]}
    table = pd.DataFrame(pairs, columns=["given_label", "suggested_label"]).map(names.get).assign(rows=counts)
    return table.sort_values("rows", ascending=False, kind="stable", ignore_index=True)


def _commonest_dispute_finding(diagnosis: Diagnosis, display: DatasetDisplay) -> Finding | None:
    """Name the label that the models dispute most, as long as there are too few checks to say what is wrong."""
    if diagnosis.has_verdict or not diagnosis.is_disputed.any():
        return None
    given_label, suggested_label, row_count = disputes(diagnosis).iloc[0]
    verb = "looks" if row_count == 1 else "look"
    rows = counted(row_count, display.noun)
    return Finding(
        f'The commonest dispute: {rows} labelled "{given_label}" {verb} like "{suggested_label}".',
        "That is only the models' opinion. The commonest error may be one that they have learned as the truth.",
    )


def _class_sizes_finding(diagnosis: Diagnosis) -> Finding | None:
    """Name the classes whose size the correction changes most."""
    counts = diagnosis.class_counts.set_axis(diagnosis.class_names)
    shifts = (counts.corrected - counts.given).abs()
    if not diagnosis.is_changed.any() or not shifts.any():
        return None
    largest = counts.loc[shifts[shifts > 0].nlargest(MOST_NAMED).index]
    changes = [f'"{name}" from {row.given:,.0f} to {row.corrected:,.0f}' for name, row in largest.iterrows()]
    return Finding(f"The classes whose size changes most: {'; '.join(changes)}.")


# The user's models


def _accuracy_findings(diagnosis: Diagnosis, predictions: pd.DataFrame) -> list[Finding]:
    """Give each model's true accuracy, and the first one's lead over each of the others."""
    comparison = compare_models(diagnosis, predictions)
    findings = []
    for name, accuracy in comparison.accuracies.items():
        score = f"scores {accuracy.on_given_labels:.1%} on the given labels"
        if diagnosis.has_verdict:
            interval = f"95% interval {accuracy.low:.1%} to {accuracy.high:.1%}"
            headline = f'The true accuracy of "{name}" is {accuracy.estimate:.1%} ({interval}).'
            findings.append(Finding(headline, sequel=f"It {score}."))
        else:
            findings.append(Finding(f'"{name}" {score}.', sequel=f"Its true accuracy takes {FEWEST_CHECKS} checks."))
    detail = "That is estimated from the rows on which they disagree, so it may differ from the gap between the two."
    for names, difference in comparison.differences.items():
        findings.append(Finding(_describe_difference(*names, difference), detail))
    return findings


def _describe_difference(name: str, other_name: str, difference: Accuracy) -> str:
    """Say which of two models is ahead, and whether that is clear."""
    lead, low, high = (100 * share for share in (difference.estimate, difference.low, difference.high))
    if lead < 0:
        name, other_name, lead, low, high = other_name, name, -lead, -high, -low
    size = f"by {lead:.1f} points (95% interval {low:z.1f} to {high:z.1f})"
    if low > 0:
        return f'"{name}" is more accurate than "{other_name}", {size}.'
    return f'Neither "{name}" nor "{other_name}" is clearly more accurate. The first leads {size}.'


# Odd rows


def _copies_finding(diagnosis: Diagnosis, display: DatasetDisplay) -> Finding | None:
    """Count the copies that have different labels."""
    sets = diagnosis.oddities.copy_sets
    if not len(sets):
        return None
    set_count = len(np.unique(sets))
    verb = "has" if set_count == 1 else "have"
    return Finding(
        f"{counted(set_count, 'set')} of copies or near-copies {verb} different labels "
        f"({counted(len(sets), display.noun)}).",
        "Unless the little that tells them apart matters, some of those labels are wrong.",
    )


def _outliers_finding(diagnosis: Diagnosis, display: DatasetDisplay) -> Finding | None:
    """Count the rows that are like no other."""
    count = len(diagnosis.oddities.outlier_rows)
    if not count:
        return None
    verb = "is" if count == 1 else "are"
    return Finding(
        f"{counted(count, display.noun)} {verb} like no other.", "Such a one may be damaged, or of none of the classes."
    )


# The shape of the noise


def _spread_finding(diagnosis: Diagnosis) -> Finding | None:
    """Give the effective spread s, and the break-even rate s / (s + 1) that follows from it."""
    spread = diagnosis.effective_spread
    if spread is None or not diagnosis.has_verdict:
        return None
    other_classes = len(diagnosis.class_names) - 1
    break_even = "The break-even rate, at which a wrong label is as likely as the right one,"
    if other_classes == 1:
        return Finding("The effective spread is 1, as always with two classes.", f"{break_even} is then 50%.")
    return Finding(
        f"The effective spread is {spread:.1f}, on a scale from 1 to {other_classes}.",
        f"It is 1 when each class's wrong labels all go to one other class, and {other_classes} when they go evenly "
        f"to all. {break_even} is {spread / (spread + 1):.0%} with this spread in every class, and "
        f"{other_classes / (other_classes + 1):.0%} for uniform noise.",
    )


def _outvoted_finding(diagnosis: Diagnosis) -> Finding | None:
    """Say how many classes have another label more often than their own, or nearly so."""
    judged_classes = diagnosis.classes.set_axis(diagnosis.class_names).dropna(subset="distance_from_tipping")
    if judged_classes.empty or diagnosis.effective_spread is None:
        return None
    leads = judged_classes.distance_from_tipping
    outvoted_count = int((leads <= 0).sum())
    close_count = int((leads < NEARLY_OUTVOTED).sum())
    if outvoted_count:
        verb = "seems" if outvoted_count == 1 else "seem"
        headline = f"{outvoted_count:,} of {len(leads):,} classes {verb} to be outvoted."
    elif close_count:
        verb = "is" if close_count == 1 else "are"
        headline = f"{close_count:,} of {len(leads):,} classes {verb} close to being outvoted."
    else:
        headline = "No class is close to being outvoted."

    worst = judged_classes.loc[leads.idxmin()]
    detail = (
        "A class is outvoted when another label is likelier for it than its own, and a classifier then learns that "
        f'label. The worst is "{worst.name}": {1 - worst.flip_rate:.0%} of it has its own label, and '
        f"{worst.mistaken_rate:.0%} the likeliest other."
    )
    return Finding(headline, f"{detail} Noise also costs accuracy well before that.")


def _location_finding(diagnosis: Diagnosis) -> Finding | None:
    """Say whether the audit's errors lie near class boundaries or far from them."""
    if not diagnosis.audit or not diagnosis.has_verdict:
        return None
    location = diagnosis.audit.location
    if location is None:
        if diagnosis.weak_inputs:
            reason = "These inputs don't show where the boundaries are."
        else:
            reason = f"That takes at least {FEWEST_ERRORS} wrong and {FEWEST_ERRORS} right labels among the answers."
        return Finding("It can't be told whether the errors lie near class boundaries or far from them.", reason)
    measurement = (
        f"The half of the rows that is nearest to a boundary, or beyond one, holds {location.share:.0%} of the wrong "
        f"labels (95% interval {location.low:.0%} to {location.high:.0%})."
    )
    headline, meaning = _LOCATION_SENTENCES[location.verdict]
    return Finding(headline, f"{measurement} {meaning}")


def _rough(count: float, rounding: Callable[[float], int] = round) -> str:
    """Return an estimated count with no more than two digits that aren't 0."""
    step = 10 ** max(len(str(round(count))) - 2, 0)
    return f"{step * rounding(count / step):,}"


def _rough_range(low: float, high: float) -> str:
    """Return the ends of an interval of counts, rounded outwards."""
    return f"{_rough(max(round(low), 0), math.floor)} to {_rough(round(high), math.ceil)}"
