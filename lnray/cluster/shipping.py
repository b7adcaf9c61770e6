"""Get a pack's arrays and code to the workers. Each array goes into the object store once, and to a node once."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import ray

from lnray import usercode
from lnray.cluster.worker import Ticket, embed_batch
from lnray.errors import InputError, blaming
from lnray.features.base import FeatureSource
from lnray.features.cache import embed_cached
from lnray.progress import Display
from lnray.store.folder import Store
from lnray.sweep.packing import Hardware, Pack
from lnray.sweep.supplies import Key, Supplies
from lnray.training.runner import Place
from lnray.training.trials import Trial


class Shipper:
    def __init__(self, supplies: Supplies, store: Store, place: Place, hardware: Hardware, display: Display) -> None:
        self.supplies, self.store, self.place, self.display = supplies, store, place, display
        self.has_gpus = any(node.get("GPU") for node in hardware.kinds)
        self._refs: dict[Key, ray.ObjectRef] = {}
        supplies.embed = partial(embed_cached, compute=self._compute)

    def _compute(
        self, source: FeatureSource, inputs: np.ndarray, batches: list[np.ndarray]
    ) -> Iterator[tuple[int, np.ndarray]]:
        gpu = 1.0 if source.wants_gpu and self.has_gpus else 0.0
        task, shared = embed_batch.options(num_cpus=1, num_gpus=gpu), (ray.put(usercode.dumps(source)), ray.put(inputs))
        waiting = {task.remote(*shared, rows, gpu, usercode.folders()): at for at, rows in enumerate(batches)}
        with self.display.counting(f"{source.name} features", sum(map(len, batches))) as update:
            done = 0
            while waiting:
                for ready in ray.wait(list(waiting), timeout=1)[0]:
                    position = waiting.pop(ready)
                    try:
                        yield position, ray.get(ready)
                    except ray.exceptions.RayTaskError as error:
                        own = isinstance(error.cause, InputError)
                        raise InputError(str(error.cause if own else error)) from None
                    done += len(batches[position])
                update(done, 0, None)

    def _ref(self, key: Key, trial: Trial) -> ray.ObjectRef:
        if key not in self._refs:
            value = self.supplies.get(key, trial, keep=key[0] == "noise")
            self._refs[key] = ray.put(usercode.dumps(value) if key[0] == "noise" else value)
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
            trials = usercode.dumps(pack.trials)
        order: dict[str, Any] = {
            "trials": trials,
            "folds": pack.folds,
            "prepared": refs[pack.trials[0].curve.id]["prepared"],
            "scores": {curve: found["scores"] for curve, found in refs.items()},
            "noises": {curve: found["noise"] for curve, found in refs.items()},
            "store": self.store,
            "place": self.place,
            "folders": usercode.folders(),
        }
        return Ticket(ray.put(order), pack.request.amounts())
