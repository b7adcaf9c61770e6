"""Keep a curve's id in step with what the first release stored: the same id for the same numbers, and no other."""

from dataclasses import replace
from functools import cached_property

from lnray.components.identity import digest
from lnray.noise.checks import breaks_ties
from lnray.store.folder import Store
from lnray.sweep.arrays import Arrays
from lnray.sweep.curves import obstacle
from lnray.trials.trial import Curve, Trial


class CurveIds:
    def __init__(self, arrays: Arrays, store: Store | None) -> None:
        self._arrays, self._store = arrays, store
        self._ties: dict[tuple[object, ...], bool] = {}

    def settled(self, curve: Curve) -> Curve:
        """The curve under the id that its trials are to have."""
        if self._breaks_ties(curve):
            features = curve.spec["features"]
            corrections = sorted({*features.get("_corrections", ()), "ties"})
            curve = replace(curve, spec=curve.spec | {"features": features | {"_corrections": corrections}})
        for method in curve.method.stored_specs():
            spec = curve.spec | {"method": method}
            if digest(spec) in self._stored:
                return replace(curve, spec=spec)
        return curve

    @cached_property
    def _stored(self) -> set[str]:
        if self._store is None or not self._store.exists():
            return set()
        return set(self._store.scan("results", ["curve_id"]).rows["curve_id"].to_pylist())

    def _breaks_ties(self, curve: Curve) -> bool:
        """Judged on the splits of seed 0, so that the id does not depend on which seeds are run."""
        if curve.features is None or not curve.features.can_tie(curve.description.kind) or obstacle(curve):
            return False
        key = (curve.dataset_id, curve.scores_id, curve.noise_id, curve.spread)
        if key not in self._ties:
            trial = Trial.on(curve, None, 0)
            self._ties[key] = breaks_ties(self._arrays.noise(trial), self._arrays.scores(trial), curve.spread or 1)
        return self._ties[key]
