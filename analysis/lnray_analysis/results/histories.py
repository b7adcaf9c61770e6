"""Find the histories that are those of the model that a method returned.

A history is recorded while a network trains. If the method changes its predictions afterwards, the history is that of
another model, and its last row is not the trial's result.
"""

import numpy as np
import pandas as pd

from lnray_analysis.results.grouping import is_among
from lnray_analysis.results.schema import MEASUREMENTS

_ROUNDING = 1e-6


def is_as_returned(results: pd.DataFrame, history: pd.DataFrame) -> pd.Series:
    """Mark the trials whose method has no history of its own, so that they can be read only at their results.

    One trial shows that for its whole curve, since a method's last step may happen to change no score in the others.
    A trial that has a training loss and no history is another matter: it had one, and lost it.
    """
    epochs = _matching_epochs(results, history)
    metrics = [name for name in MEASUREMENTS if name in results and name in epochs]
    distances = (results[metrics].astype(float) - epochs[metrics].astype(float)).abs()
    is_of_another_model = (distances > _ROUNDING).any(axis=1)
    has_loss = results["train_loss"].notna() if "train_loss" in results else False
    had_history = epochs["epoch"].notna() | has_loss | (results["lost_history"] > 0)
    return (is_of_another_model | ~had_history).groupby(results["curve_id"]).transform("any").astype(bool)


def returned_history(results: pd.DataFrame, history: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `history` that belong to `results`, and are of the models that their methods returned."""
    if history.empty:
        return history
    trial_ids = results.loc[~is_as_returned(results, history), "trial_id"]
    return history[is_among(history["trial_id"], trial_ids)]


def _matching_epochs(results: pd.DataFrame, history: pd.DataFrame) -> pd.DataFrame:
    """Return the row of `history` that each result should equal: that of its chosen epoch, or else the last."""
    history = history.drop_duplicates(["trial_id", "epoch"]).astype({"epoch": float})
    last = history.groupby("trial_id")["epoch"].max().reindex(results["trial_id"]).to_numpy()
    chosen = results["epoch"].to_numpy(float, na_value=np.nan) if "epoch" in results else last
    keys = results[["trial_id"]].assign(epoch=np.where(np.isnan(chosen), last, chosen))
    return keys.merge(history, how="left").set_axis(results.index)
