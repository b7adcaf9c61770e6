"""Which values of ε a search tries next. It keeps no state: what has been measured decides."""

import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from lnray.sweep.axes import Search, exact

_COARSE_STEPS = 4
_FRACTIONS = {"tipping_point": 0.5, "tolerance": 0.95}


def next_epsilons(search: Search, measured: Mapping[float, float]) -> list[float]:
    """Given the seed-mean metric at each finished ε: a coarse grid, then the middle of the bracket, then nothing.

    New values lie on multiples of `within` from the start, so searches and ordinary grids share trials.
    """
    from lnray_analysis.curves import crossing

    start, stop = exact(search.start), exact(search.stop)

    def snap(epsilon: float) -> float:
        return min(exact(start + round(exact((epsilon - start) / search.within)) * search.within), stop)

    coarse = sorted({start, stop, *map(snap, np.linspace(start, stop, _COARSE_STEPS + 1)[1:-1].tolist())})
    widest = max(high - low for low, high in pairwise(coarse)) + 1e-9
    known = sorted(measured)
    covered = [(low, high) for low, high in pairwise(known) if high - low <= widest]
    wanted = [e for e in coarse if e not in measured and not any(low < e < high for low, high in covered)]
    if wanted or any(map(math.isnan, measured.values())):
        return wanted
    found = crossing(np.array(known), np.array([measured[e] for e in known]), _FRACTIONS[search.search])
    if found.below is None or found.above is None or found.above - found.below <= search.within + 1e-9:
        return []
    middle = snap((found.below + found.above) / 2)
    return [middle if found.below < middle < found.above else exact((found.below + found.above) / 2)]
