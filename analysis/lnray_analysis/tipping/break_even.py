"""Apply the paper's theory to the noise in a row of results."""

from typing import Any

import pandas as pd

from lnray_analysis import theory


def theory_spread(curve: Any) -> float | None:
    """Return the s of the paper's theory for a row of results, or None if the theory doesn't cover its noise."""
    spreads = {"uniform": curve["classes"] - 1, "symmetric": curve["classes"] - 1, "class": curve["spread"]}
    spread = spreads.get(curve["noise"])
    return None if pd.isna(spread) else spread


def flipped_share(curve: Any) -> float:
    """Return the share of a row's ε that really flips. `symmetric` noise may draw a label's own class again."""
    return 1 - 1 / curve["classes"] if curve["noise"] == "symmetric" else 1.0


def break_even_rate(curve: Any, spread: float) -> float:
    """Return the ε at which a row's noise, which has this `spread`, makes a wrong label as frequent as the true one."""
    return 1.0 if curve["noise"] == "symmetric" else float(theory.tipping_point(spread))
