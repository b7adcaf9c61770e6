"""Get a pack's arrays and code to the workers. Each array goes into the object store once, and to a node once."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import ray

from lnray.cluster.installation import FINGERPRINT
from lnray.cluster.preflight import live_nodes
from lnray.cluster.stalls import Stalls
from lnray.cluster.worker import Ticket, embed_batch
from lnray.components import pickling, usercode
from lnray.errors import InputError, blaming
from lnray.features.base import FeatureSource
from lnray.features.cache import embed_cached
from lnray.launch.progress import Display
from lnray.store.folder import Store
from lnray.sweep.packing import Hardware, Pack, Request
from lnray.sweep.supplies import Key, Supplies
from lnray.training.runner import Place
from lnray.training.trials import Trial


def _vectors(batch: ray.ObjectRef) -> np.ndarray:
    try:
        return ray.get(batch)
    except ray.exceptions.RayTaskError as error:
        raise InputError(str(error.cause if isinstance(error.cause, InputError) else error)) from None
    except ray.exceptions.RayError as error:
        raise InputError(f"its workers keep being lost: {error}") from None


class Shipper:
    def __init__(
        self, supplies: Supplies, store: Store, place: Place, hardware: Hardware, display: Display, local: bool
    ) -> None:
        self.supplies, self.store, self.place, self.display = supplies, store, place, display
        self.has_gpus = bool(hardware.slots(Request(1, 1)))
        self.fingerprint = None if local else FINGERPRINT
        self._refs: dict[Key, ray.ObjectRef] = {}
        supplies.embed = partial(embed_cached, compute=self._compute)

    def _compute(
        self, source: FeatureSource, inputs: np.ndarray, batches: list[np.ndarray]
    ) -> Iterator[tuple[int, np.ndarray]]:
        request = Request(1, float(source.wants_gpu and self.has_gpus))
        task = embed_batch.options(num_cpus=request.cpu, num_gpus=request.gpu)
        shared, rest = (ray.put(pickling.dumps(source)), ray.put(inputs)), (usercode.folders(), self.fingerprint)
        waiting = {task.remote(*shared, rows, request.gpu, *rest): at for at, rows in enumerate(batches)}
        stalls, done = Stalls(self.display.say), 0
        try:
            with self.display.counting(f"{source.name} features", sum(map(len, batches))) as update:
                while waiting:
                    ready = ray.wait(list(waiting), timeout=1)[0]
                    if ready:
                        position = waiting.pop(ready[0])
                        yield position, _vectors(ready[0])
                        done += len(batches[position])
                    stalls.watch(set() if ready or any(map(request.slots, live_nodes())) else {request})
                    update(done, 0, None)
        finally:
            for batch in waiting:
                ray.cancel(batch)

    def _ref(self, key: Key, trial: Trial) -> ray.ObjectRef:
        if key not in self._refs:
            value = self.supplies.get(key, trial, keep=key[0] == "noise")
            self._refs[key] = ray.put(pickling.dumps(value) if key[0] == "noise" else value)
        return self._refs[key]

    def prepare(self, trials: Iterable[Trial]) -> None:
        """Compute features and store the arrays before any pack takes the cluster's resources."""
        for key, trial in self.supplies.needs(trials).items():
            self._ref(key, trial)

    def ticket(self, pack: Pack) -> Ticket:
        firsts = {trial.curve.id: trial for trial in pack.trials}
        refs = {
            curve: {kind: self._ref(key, trial) for kind, key in self.supplies.keys(trial).items()}
            for curve, trial in firsts.items()
        }
        with blaming("sending your code to the workers"):
            trials = pickling.dumps(pack.trials)
        order: dict[str, Any] = {
            "trials": trials,
            "folds": pack.folds,
            "prepared": refs[pack.trials[0].curve.id]["prepared"],
            "scores": {curve: found["scores"] for curve, found in refs.items()},
            "noises": {curve: found["noise"] for curve, found in refs.items()},
            "store": self.store,
            "place": self.place,
            "folders": usercode.folders(),
            "fingerprint": self.fingerprint,
        }
        return Ticket(ray.put(order), pack.request.amounts())
