"""A job is the one kind of work that planners and executors know. A pack is jobs of one kind that run together."""

import io
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from lnray.components import Component
from lnray.components.usercode.accesses import Accesses
from lnray.components.usercode.reads import UncoveredRead
from lnray.errors import InputError
from lnray.store.folder import CheckpointFile, Store
from lnray.train.checkpoint import Checkpoint
from lnray.train.protocols.demand import Demand
from lnray.train.protocols.learner import Each, Workspace, do_nothing
from lnray.trials.arrays import ArrayKey
from lnray.trials.jobs.supervision import Supervisor
from lnray.trials.resources import Resources
from lnray.trials.trial import Curve

Metrics = Mapping[str, float | None]
_LONGEST_CAUSE = 300


@dataclass(frozen=True)
class Failure:
    """Why a job failed. The fields are columns of the table of failures."""

    cause: str
    """One line, by which failures are grouped."""
    traceback: str
    node: str | None = None
    output: str | None = None
    """The end of what the pack printed."""

    @classmethod
    def of(cls, error: BaseException, node: str | None = None) -> Self:
        """Describe an error by its first line and its traceback.

        The line starts with its type, unless it is an InputError.
        """
        first_line = str(error).strip().partition("\n")[0][:_LONGEST_CAUSE]
        cause = first_line if isinstance(error, InputError) else f"{type(error).__name__}: {first_line}"
        return cls(cause, "".join(traceback.format_exception(error)), node)

    @property
    def is_input_error(self) -> bool:
        """Whether lnray raised it for bad input. Then the cause says all, and the traceback would only be noise."""
        return f"\n{InputError.__module__}." in self.traceback


@dataclass(frozen=True)
class Worker:
    """Where a pack runs, and what it finds there."""

    store: Store
    launch: int = 0
    """The number of the launch, for the results."""
    points_seed: int = 0
    """The seed whose trials store their 2-d points."""
    lost_points: frozenset[str] = frozenset()
    """The ids of other trials that store their points, since the folder has lost them."""
    device: str = "cpu"
    threads: int = 1
    gpu_share: float = 0.0
    pack_size: int | None = None
    """The size of the whole pack, if the jobs in hand are only a part of it."""
    node: str = ""
    arrays: Mapping[ArrayKey, Any] = field(default_factory=dict)
    """The arrays that the pack's jobs need."""
    on_error: Callable[[BaseException], None] | None = None
    """Hears each exception that fails a job."""
    each: Each = iter
    """Iterates over epochs or steps. An estimate skips most of them."""
    on_metrics: Callable[[str, Metrics], None] | None = None
    """Hears a trial's id with each row of its history as it is made, and then with its result, which has no epoch."""
    check: Callable[[], None] = do_nothing
    """Raises if the work was interrupted."""
    supervisor: Supervisor = field(default_factory=Supervisor)
    observes_reads: bool = True
    """Whether to watch what a user's code reads. An estimate need not, since it stores nothing."""

    def workspace(self, job_ids: Sequence[str], checkpoint_seconds: float) -> Workspace:
        """Return what a learner gets to train these jobs, with their checkpoint if the store has one."""
        file = CheckpointFile(self.store, job_ids[0])
        checkpoint = Checkpoint(file, job_ids, checkpoint_seconds, self.device, self.supervisor.may_checkpoint)
        return Workspace(
            self.device,
            self.threads,
            checkpoint,
            each=self.each,
            check_interrupt=self.check,
            check_hidden_state=self.supervisor.check_hidden_state,
        )

    def check_result(self) -> None:
        """Raise unless the work that has just ended may be stored."""
        self.check()
        self.supervisor.check_result()

    def failure(self, error: BaseException) -> Failure:
        """Report an exception that fails a job, and return its record."""
        if self.on_error:
            self.on_error(error)
        return Failure.of(error, self.node)


@dataclass
class PackResult:
    """What the launcher must hear of a pack. A job that is not mentioned has its work in the store."""

    failures: dict[str, Failure] = field(default_factory=dict)
    bundles: list[bytes] = field(default_factory=list)
    """Finished rows that the worker could not stage."""
    outputs: dict[str, bytes] = field(default_factory=dict)
    """The outputs that the launcher is to save, by job id."""
    lacking: dict[str, list[str]] = field(default_factory=dict)
    """The jobs that could not start, each with the prerequisites whose stored output was damaged."""
    notices: set[str] = field(default_factory=set)
    """What the user should hear, once for the whole launch."""
    accesses: list[tuple[str, Accesses]] = field(default_factory=list)
    """What the user's components read and wrote, each under its key."""
    uncovered: dict[str, UncoveredRead] = field(default_factory=dict)
    """The jobs that gave no result, since they read something that their ids lack."""
    seconds: float = 0.0
    """How long the work took, or 0 if the pack failed as a whole."""

    def __or__(self, other: "PackResult") -> "PackResult":
        """Join the results of two parts of a pack."""
        return PackResult(
            self.failures | other.failures,
            self.bundles + other.bundles,
            self.outputs | other.outputs,
            self.lacking | other.lacking,
            self.notices | other.notices,
            self.accesses + other.accesses,
            self.uncovered | other.uncovered,
            self.seconds + other.seconds,
        )


class Job(ABC):
    """A piece of work for a worker.

    `plural` is what the user hears jobs of this kind called. `prerequisites` are the jobs that must succeed first.
    """

    is_trial: ClassVar[bool] = False
    """Whether it gives a row of the results. Any other job exists only because a trial needs it."""
    has_work: ClassVar[bool] = True
    """Whether a worker must run it. If not, it is done as soon as its prerequisites are."""

    def __init__(self, id: str, plural: str, resources: Resources, prerequisites: Sequence["Job"] = ()) -> None:
        self.id = id
        self.plural = plural
        self.resources = resources
        self.prerequisites = prerequisites

    def __getstate__(self) -> dict[str, Any]:
        """Leave the jobs before it behind when it is sent to a worker."""
        return vars(self) | {"prerequisites": ()}

    @property
    @abstractmethod
    def pack_key(self) -> Hashable:
        """A key that is equal for jobs which can share a pack. They have the same resources, demand and members."""

    @property
    def recipe(self) -> str:
        """A key that is equal for the jobs of a pack which run as one computation. The others run before or after."""
        return ""

    @property
    def cost_key(self) -> Hashable:
        """A key that is equal for jobs whose real times follow their `seconds` alike. An estimate times one for all."""
        return self.pack_key

    def shortened(self) -> Self:
        """Return a part of the job that is enough to time it. Loops of `Worker.each` are cut short anyway."""
        return self

    @property
    def seed(self) -> int:
        """The seed of its batch orders. Jobs of one seed are packed together, so that those are drawn once."""
        return 0

    @property
    def demand(self) -> Demand:
        """What each of its members asks of a machine."""
        return Demand()

    @property
    def members(self) -> int:
        """The number of networks that it trains."""
        return 1

    @property
    def seconds(self) -> float:
        """A rough guess at its time, for ordering packs and showing progress."""
        return self.demand.seconds * self.members

    @property
    def arrays(self) -> Mapping[ArrayKey, Curve]:
        """The arrays that it needs in `Worker.arrays`, each with a curve from which the launcher can make it."""
        return {}

    @property
    def components(self) -> Sequence[Component]:
        """The components whose code it runs."""
        return ()

    @classmethod
    @abstractmethod
    def run(cls, jobs: Sequence[Self], worker: Worker) -> PackResult:
        """Do a pack's work. An exception fails all of its jobs."""

    def save(self, output: bytes, store: Store) -> None:
        """Keep the job's output where the jobs that wait for it will look."""
        store.write_output(self.id, output)

    def failure_rows(self, failure: Failure) -> list[dict[str, Any]]:
        """Return the rows that record its failure. The jobs that wait for it fail too, and record their own."""
        return []

    def failure_notice(self, failure: Failure) -> str | None:
        """Return what the user is to hear of a failure that no row records. Return None if there is nothing to say."""
        return None


def array_output(array: np.ndarray) -> bytes:
    """Return an array as a job's output, in NumPy's file format."""
    content = io.BytesIO()
    np.save(content, array, allow_pickle=False)
    return content.getvalue()
