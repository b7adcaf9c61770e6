"""Which shape of synthetic noise real noisy labels resemble."""

import numpy as np
import pandas as pd

from lnray_analysis.frames import LABELS, first_row, groups
from lnray_analysis.labels import labelled
from lnray_analysis.seeds import mean_interval

_COLUMNS = [
    *("curve_id", *LABELS, "realized_epsilon", "real", "synthetic_id", "synthetic_label", "synthetic"),
    *("difference", "low", "high", "seeds", "below", "above"),
]


def real_label_matches(results: pd.DataFrame, metric: str = "clean_accuracy") -> pd.DataFrame:
    """Each set of real labels beside each synthetic curve of its dataset and method, at the same realised rate.

    `difference` is real minus synthetic, paired by seed, and the nearest shape comes first. A curve is interpolated
    between the realised rates `below` and `above`; one that doesn't span the real rate is left out.
    """
    results = labelled(results, metric).dropna(subset=[metric, "realized_epsilon"])
    results = results[results["dataset_label"].isin(results.loc[results["epsilon"].isna(), "dataset_label"])]
    rows = []
    for _, setting in groups(results, ["dataset_label", "method_label"]):
        is_real = setting["epsilon"].isna()
        for _, real in groups(setting[is_real], "curve_id"):
            matches = [_match(real, synthetic, metric) for _, synthetic in groups(setting[~is_real], "curve_id")]
            rows += sorted(filter(None, matches), key=lambda match: abs(match["difference"]))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _match(real: pd.DataFrame, synthetic: pd.DataFrame, metric: str) -> dict | None:
    by_seed = []
    for seed, rate, value in zip(real["seed"], real["realized_epsilon"], real[metric], strict=True):
        own = synthetic[synthetic["seed"] == seed].sort_values("realized_epsilon")
        rates = own["realized_epsilon"]
        if rates.min() <= rate <= rates.max():
            bracket = rates[rates <= rate].max(), rates[rates >= rate].min()
            by_seed.append((rate, value, np.interp(rate, rates, own[metric]), *bracket))
    if not by_seed:
        return None
    table = pd.DataFrame(by_seed, columns=["realized_epsilon", "real", "synthetic", "below", "above"])
    interval = mean_interval((table["real"] - table["synthetic"]).to_numpy())
    return (
        first_row(real, ["curve_id", *LABELS])
        | {"synthetic_id": synthetic["curve_id"].iloc[0], "synthetic_label": synthetic["noise_label"].iloc[0]}
        | table.mean().to_dict()
        | dict(zip(("difference", "low", "high", "seeds"), interval, strict=True))
    )
