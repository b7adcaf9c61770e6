"""The jobs that compute features and fill the launcher's cache."""

import io
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from lnray.components import Component
from lnray.components.hashing import array_digest, digest
from lnray.data.devices import encoding_on
from lnray.errors import InfrastructureError, InputError
from lnray.features.base import FeatureSource
from lnray.features.cache import FeatureCache, vectors_of_rows
from lnray.store.folder import Store
from lnray.train.protocols.demand import Demand
from lnray.trials.jobs.job import Failure, Job, PackResult, Worker, array_output
from lnray.trials.resources import Resources

TIMED_ROWS = 64
"""The rows of a batch that an estimate times."""


class FeatureBatch(Job):
    """Computes the vectors of these `rows` of the inputs. `keys` are the rows' names in the cache."""

    def __init__(
        self, cache: FeatureCache, inputs: np.ndarray, rows: np.ndarray, keys: np.ndarray, resources: Resources
    ) -> None:
        self.source: FeatureSource = cache.source
        self.cache = cache
        self.inputs = inputs
        self.rows = rows
        self.keys = keys
        job_id = digest(cache.folder.name, array_digest(keys))
        super().__init__(job_id, f"batches of {self.source.name} features", resources)

    def __getstate__(self) -> dict[str, Any]:
        """Send only its own rows to a worker. Of images that lie on disk, that is only where they lie."""
        return super().__getstate__() | {
            "inputs": self.inputs.take(self.rows, axis=0),
            "rows": np.arange(len(self.rows)),
        }

    @property
    def pack_key(self) -> Hashable:
        return self.cache.folder, self.resources

    @property
    def components(self) -> Sequence[Component]:
        return [self.source]

    def shortened(self) -> Self:
        return type(self)(self.cache, self.inputs, self.rows[:TIMED_ROWS], self.keys[:TIMED_ROWS], self.resources)

    @property
    def demand(self) -> Demand:
        if self.source.wants_gpu:
            return Demand(gpu=1, seconds=0.05 * len(self.rows))
        return Demand(seconds=0.001 * len(self.rows))

    @classmethod
    def run(cls, jobs: Sequence[Self], worker: Worker) -> PackResult:
        result = PackResult()
        for job in jobs:
            with encoding_on(worker.device):
                vectors = vectors_of_rows(job.source, job.inputs, job.rows)
            result.outputs[job.id] = array_output(vectors)
        return result

    def save(self, output: bytes, store: Store) -> None:
        try:
            self.cache.add(self.keys, np.load(io.BytesIO(output)))
        except OSError as error:
            raise InfrastructureError(f"features cannot be cached: {error}. LNRAY_DATA names the folder") from None

    def failure_rows(self, failure: Failure) -> list[dict[str, Any]]:
        """Refuse the whole sweep, as for any other input that cannot be read."""
        details = "" if failure.is_input_error else f"\n{failure.traceback}{failure.output or ''}".rstrip()
        raise InputError(f"features: {self.source.name}: {failure.cause}{details}")


class AllOf(Job):
    """Stands for many jobs, so that each of many trials waits for just one."""

    has_work = False

    def __init__(self, jobs: Sequence[Job]) -> None:
        super().__init__(digest([job.id for job in jobs]), jobs[0].plural, jobs[0].resources, jobs)

    @property
    def pack_key(self) -> Hashable:
        return self.id

    @classmethod
    def run(cls, jobs: Sequence[Self], worker: Worker) -> PackResult:
        return PackResult()
