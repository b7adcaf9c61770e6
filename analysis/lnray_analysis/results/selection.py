"""Choose options and epochs on the validation split. The test set takes part only in the rule "best", which says so."""

import hashlib
import json
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from lnray_analysis.render.phrases import range_text
from lnray_analysis.results.checking import checked
from lnray_analysis.results.curve_names import display_name
from lnray_analysis.results.draws import (
    AS_RETURNED,
    BEST,
    LAST,
    LAST_TEN,
    ONE_SEED,
    STOPPED,
    VALIDATION,
    best_draws,
    is_stopped,
)
from lnray_analysis.results.grouping import groups, is_among
from lnray_analysis.results.histories import is_as_returned
from lnray_analysis.results.labels import labelled
from lnray_analysis.results.schema import DETECTION, HELP, LABELS, SETTING, recorded_metrics
from lnray_analysis.results.specifications import TUNED, is_version, options, parse_json

EpochRule = Literal["last", "validation", "last10", "best"]

_LAST_EPOCH_ONLY = ("noisy_likelihood", "auroc", "selection_precision", "selection_recall", *DETECTION, "extra")
_TEST_METRICS = ("clean_accuracy", "balanced_accuracy", "worst_class_recall", "noisy_accuracy")
_TEN = 10
_NO_VALIDATION_HISTORY = "the history holds no validation accuracy for these trials"


def choose(
    results: pd.DataFrame,
    metric: str = "clean_accuracy",
    *,
    history: pd.DataFrame | None = None,
    epoch: EpochRule | None = None,
) -> pd.DataFrame:
    """Choose each seed's draw and epoch, by one rule for every method.

    A method without a history of its own has no epoch to choose, and is read "as returned". A trial whose history
    is lost cannot follow the rule: its metrics are null, and `lost_history` counts such trials.

    Parameters
    ----------
    results : DataFrame
        A row for each trial, as from `lnray.load_results`.
    metric : str, default="clean_accuracy"
        The column that you mean to read. The history must hold it. It takes part only in the rule "best".
    history : DataFrame, optional
        The metrics by epoch, as from `lnray.load_results(DIR, table="history")`.
    epoch : {"validation", "last", "last10", "best"}, optional
        With "validation", a row is at the draw and the recorded epoch of best validation accuracy, the earliest of
        equals. With the others, validation chooses only the draw, at its last epoch. "last10" is the mean over the
        last ten epochs, as far as they are recorded. "best" is the recorded epoch with the best `metric` on the test
        set, or the best clean accuracy if the metric is of another split. The default is "validation" wherever
        `history` allows it, and otherwise "last".

    Returns
    -------
    DataFrame
        One row for each curve, ε and seed. `chosen_by` says which rule it follows, `chosen` has its draw's options,
        and `candidates` counts the draws.

    Examples
    --------
    >>> import pandas as pd
    >>> from lnray_analysis import choose
    >>> scores = {"validation_accuracy": [0.7, 0.6], "clean_accuracy": [0.9, 0.8]}
    >>> history = pd.DataFrame({"trial_id": "t", "epoch": [5, 10], **scores})
    >>> results = history.tail(1).drop(columns="epoch").assign(curve_id="c", epsilon=0.2, seed=0)
    >>> choose(results, history=history)[["epoch", "clean_accuracy", "chosen_by"]]
       epoch  clean_accuracy                                chosen_by
    0      5             0.9  epoch chosen on noisy validation labels
    """
    if epoch is not None and epoch not in get_args(EpochRule):
        raise ValueError(f'epoch must be "last" or "validation", or else "last10" or "best", not {epoch!r}')
    results = checked(results, metric, all_draws=True)
    if epoch in ("last10", "best"):
        if history is None or metric not in history:
            raise ValueError(f'epoch="{epoch}" needs a history with {metric}')
        return _as_papers_report(best_draws(results), history, metric, epoch)
    can_choose = _can_choose_epoch(results, history, metric)
    if epoch == "validation" and not can_choose.any():
        raise ValueError(f'epoch="validation" needs a validation split, and a history with {metric}')
    if epoch == "last" or history is None or not can_choose.any():
        return best_draws(results)

    is_returned = can_choose & is_as_returned(results, history)
    stops_early = can_choose & ~is_returned
    readings = pd.Series(LAST, results.index).mask(stops_early, STOPPED).mask(is_returned, AS_RETURNED)
    chosen = best_draws(_at_validated_epochs(results, history, stops_early), readings)
    return chosen.replace({VALIDATION: {-np.inf: np.nan}})


def chosen_trials(
    results: pd.DataFrame, metric: str, history: pd.DataFrame | None, epoch: EpochRule | None
) -> pd.DataFrame:
    """Return the trials from which every table starts: checked, at their chosen draws and epochs, and labelled."""
    return labelled(choose(results, metric, history=history, epoch=epoch), metric)


def _can_choose_epoch(results: pd.DataFrame, history: pd.DataFrame | None, metric: str) -> pd.Series:
    """Mark the trials that have a validation accuracy and no chosen epoch yet, if `history` has what is needed."""
    if history is None or not {metric, VALIDATION} <= set(history) or VALIDATION not in results:
        return pd.Series(False, results.index)
    return _is_at_last_epoch(results) & results[VALIDATION].notna()


def _is_at_last_epoch(results: pd.DataFrame) -> pd.Series:
    """Mark the rows that are read at their last epoch. A row without a `chosen_by` counts as one."""
    return results["chosen_by"].astype("string").str.startswith(LAST, na=True).astype(bool)


def _at_validated_epochs(results: pd.DataFrame, history: pd.DataFrame, stops_early: pd.Series) -> pd.DataFrame:
    """Replace the metrics of each trial that `stops_early` by those of its epoch of best validation accuracy.

    A trial that has lost its history gets a validation accuracy of −∞, so that any other draw wins.
    """
    epochs = _best_epochs(history, VALIDATION)
    is_lost = stops_early & ~is_among(results["trial_id"], epochs.index)
    results = _with_metrics_of(epochs, results, stops_early, is_lost)
    return results.assign(**{VALIDATION: results[VALIDATION].mask(is_lost, -np.inf)})


def _as_papers_report(results: pd.DataFrame, history: pd.DataFrame, metric: str, rule: EpochRule) -> pd.DataFrame:
    """Read the chosen draws by the rule "last10" or "best". A row that is no longer at its last epoch stays."""
    can_change = _is_at_last_epoch(results)
    is_returned = can_change & is_as_returned(results, history)
    is_read = can_change & ~is_returned
    history = history[is_among(history["trial_id"], results.loc[is_read, "trial_id"])]
    if rule == "best":
        epochs = _best_epochs(history, metric if metric in _TEST_METRICS else "clean_accuracy")
        reading = BEST
    else:
        epochs, reading = _means_of_last_ten(history)
    is_lost = is_read & ~is_among(results["trial_id"], epochs.index)
    readings = pd.Series(LAST, results.index).mask(is_read, reading).mask(is_returned, AS_RETURNED)
    return best_draws(_with_metrics_of(epochs, results, is_read, is_lost), readings)


def _best_epochs(history: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return each trial's row of the history with the highest `metric`, the earliest of equals, by its id."""
    best_first = history.dropna(subset=metric).sort_values([metric, "epoch"], ascending=[False, True])
    return best_first.drop_duplicates("trial_id").set_index("trial_id")


def _means_of_last_ten(history: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Return each trial's means over its last ten epochs, by its id, and words that say if some are not recorded."""
    history = history.drop_duplicates(["trial_id", "epoch"])
    last_epochs = history.groupby("trial_id")["epoch"].transform("max")
    by_trial = history[history["epoch"] > last_epochs - _TEN].groupby("trial_id")
    recorded = by_trial.size()
    too_few = recorded[recorded < by_trial["epoch"].max().clip(upper=_TEN)]
    reading = LAST_TEN
    if not too_few.empty:
        reading += f", of which the history has only {range_text(too_few)} (train.eval_every: 1 records all)"
    return by_trial.mean(numeric_only=True).assign(epoch=np.nan), reading


def _with_metrics_of(
    epochs: pd.DataFrame, results: pd.DataFrame, is_read: pd.Series, is_lost: pd.Series
) -> pd.DataFrame:
    """Give each trial that `is_read` the metrics that `epochs` has for its id, and count the lost histories."""
    epochs = epochs.reindex(results["trial_id"]).set_axis(results.index)
    epochs = epochs.assign(**{name: np.nan for name in _LAST_EPOCH_ONLY if name in results})
    epochs = epochs.select_dtypes("number")

    # What methods recorded is of the last epoch too.
    results = results.drop(columns=recorded_metrics(results).columns, errors="ignore")
    columns = {name: epochs[name].where(is_read, results.get(name, np.nan)) for name in epochs}
    lost_draws = is_lost.groupby([results[name] for name in ONE_SEED], dropna=False).transform("sum")
    columns["lost_history"] = lost_draws.where(_is_at_last_epoch(results), results["lost_history"])
    return results.assign(**columns)


def select_options(results: pd.DataFrame) -> pd.DataFrame:
    """Keep, for each ε and seed, the trial whose method, model and training options did best on validation.

    The curves of one method and model on one dataset and noise shape compete. Curves with different titles or
    different versions of their code don't, nor does a method that had help with one that had none. An ε and
    seed counts once all its candidates have finished.

    Parameters
    ----------
    results : DataFrame
        A row for each trial, with `validation_accuracy`.

    Returns
    -------
    DataFrame
        Results in which the competing curves have become one new curve, whose contested options read "tuned".
        `chosen` names each row's winner.

    Examples
    --------
    >>> import pandas as pd
    >>> from lnray_analysis import select_options
    >>> specs = ['{"method": {"q": 0.4}}', '{"method": {"q": 0.7}}']
    >>> results = pd.DataFrame({"curve_id": ["a", "b"], "spec": specs, "validation_accuracy": [0.6, 0.7]})
    >>> select_options(results.assign(method="gce", epsilon=0.2, seed=0))["chosen"].tolist()
    ['gce, q=0.7']
    """
    results = _validated(results)
    results["rivalry"] = _rivalries(results)
    winners = [_winners(rivals) for _, rivals in groups(results, [*SETTING, "rivalry"])]
    return _as_new_curves(pd.concat(winners).drop(columns="rivalry"))


def _rivalries(results: pd.DataFrame) -> pd.Series:
    """Return for each trial a key that is equal for curves whose methods and models differ only in tunable options."""
    had_help = results.groupby("curve_id")[HELP].any()
    keys = {}
    for curve in results.drop_duplicates("curve_id", keep="last").to_dict("records"):
        identity: list[Any] = had_help.loc[curve["curve_id"]].tolist()
        for part in ("method", "model"):
            versions = {name: value for name, value in options(curve["spec"], part).items() if is_version(name)}
            identity += [str(curve[part]), display_name(curve, part), versions]
        keys[curve["curve_id"]] = json.dumps(identity, sort_keys=True)
    return results["curve_id"].map(keys)


def _winners(rivals: pd.DataFrame) -> pd.DataFrame:
    """Return the best of these trials for each ε and seed that all their curves have, as one curve."""
    curves = rivals.drop_duplicates("curve_id")
    scores = rivals.groupby(["epsilon", "seed"], dropna=False)[VALIDATION]
    is_complete = scores.size() == len(curves)
    winners = rivals.loc[scores.idxmax()[is_complete]]
    winners = winners.assign(chosen=winners["method_label"], candidates=len(curves))
    if len(curves) == 1:
        return winners

    specs = [parse_json(spec) for spec in curves["spec"]]
    common_parts = {part: _common([spec.get(part) for spec in specs]) for part in ("method", "model", "train")}
    return winners.assign(
        curve_id=_new_id(*sorted(curves["curve_id"])),
        spec=[json.dumps(parse_json(spec) | common_parts) for spec in winners["spec"]],
        variant="options chosen on validation",
        chosen_by=winners["chosen_by"] + "; options chosen on validation labels",
    )


def _common(values: list[Any]) -> Any:
    """Return what these values share, with "tuned" wherever they differ. Dictionaries are compared entry by entry."""
    if all(isinstance(value, dict) for value in values):
        names = dict.fromkeys(name for value in values for name in value)
        return {name: _common([value.get(name) for value in values]) for name in names}
    are_equal = all(value == values[0] for value in values)
    return values[0] if are_equal else TUNED


def select_epoch(results: pd.DataFrame, history: pd.DataFrame) -> pd.DataFrame:
    """Return each trial at its recorded epoch of best validation accuracy, the earliest of equals, as a new curve.

    The new curves have ids of their own, so they can stand beside the old ones in one table.

    Parameters
    ----------
    results : DataFrame
        A row for each trial, with `validation_accuracy`.
    history : DataFrame
        The metrics by epoch, as from `lnray.load_results(DIR, table="history")`.

    Returns
    -------
    DataFrame
        Results with the chosen `epoch`. Metrics that the history doesn't hold are null. A method that has no epoch
        to choose keeps its curve and its results, with a null `epoch`, and `chosen_by` says so.

    Examples
    --------
    >>> import pandas as pd
    >>> from lnray_analysis import select_epoch
    >>> scores = {"validation_accuracy": [0.7, 0.6], "clean_accuracy": [0.9, 0.8]}
    >>> history = pd.DataFrame({"trial_id": "t", "epoch": [5, 10], **scores})
    >>> results = history.tail(1).drop(columns="epoch").assign(curve_id="c", epsilon=0.2, seed=0)
    >>> select_epoch(results, history)[["epoch", "clean_accuracy"]]
       epoch  clean_accuracy
    0      5             0.9
    """
    _validated(results)
    if VALIDATION not in history:
        raise ValueError(_NO_VALIDATION_HISTORY)
    chosen = chosen_trials(results, VALIDATION, history, "validation")
    if chosen[VALIDATION].isna().all():
        raise ValueError(_NO_VALIDATION_HISTORY)
    stopped = chosen[is_stopped(chosen)]
    chosen = chosen.astype({"spec": object})  # results that came without it have a column of NaN
    chosen.loc[stopped.index, "curve_id"] = [_new_id(curve_id, "stopped") for curve_id in stopped["curve_id"]]
    chosen.loc[stopped.index, "spec"] = [_with_tuned_epochs(spec) for spec in stopped["spec"]]
    return _as_new_curves(chosen.astype({"epoch": "Int64"}))


def _with_tuned_epochs(spec: Any) -> str:
    """Return a specification's JSON with its number of epochs marked as tuned."""
    parts = parse_json(spec)
    train = (parts.get("train") or {}) | {"epochs": TUNED}
    return json.dumps(parts | {"train": train})


def _validated(results: pd.DataFrame) -> pd.DataFrame:
    """Return the labelled trials that have a validation accuracy, and raise a ValueError if there are none."""
    results = labelled(results, VALIDATION).dropna(subset=VALIDATION)
    if results.empty:
        raise ValueError("no trial has a validation accuracy: give the dataset a validation_size")
    return results


def _as_new_curves(results: pd.DataFrame) -> pd.DataFrame:
    """Drop the labels, so that the next function names the curves afresh."""
    return results.drop(columns=LABELS).reset_index(drop=True)


def _new_id(*parts: str) -> str:
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:16]
