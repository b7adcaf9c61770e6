"""The work that is left. Resuming, retrying, shared cross-validations and searching all come down to planning again."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import replace

from lnray.store.folder import patiently
from lnray.store.staging import Publisher, bundle
from lnray.sweep.packing import Hardware, Pack, Request, make_packs
from lnray.sweep.plan import Plan
from lnray.training.trials import Trial

SPARE_PACKS = 2
"""Beyond those that can run. Tune keeps a worker for reuse if a pack is already waiting for it."""


class Backlog:
    """Each kind of request has a queue of its own, so packs that cannot be placed hide none that can."""

    def __init__(
        self, plan: Plan, publisher: Publisher, hardware: Hardware, launch: int, on_new: Callable[[list[Trial]], None]
    ) -> None:
        self.plan, self.publisher, self.hardware, self.launch, self.on_new = plan, publisher, hardware, launch, on_new
        self.queues: dict[Request, deque[Pack]] = defaultdict(deque)
        self.running: Counter[Request] = Counter()
        self._blocked: list[Trial] = []
        self._folding = 0
        self._add([trial for trial in plan.trials.values() if trial.id not in publisher.done])

    def _add(self, trials: list[Trial]) -> None:
        folded = self._folded() if any(trial.curve.folds_id for trial in trials) else set()
        blocked = [trial for trial in trials if trial.curve.folds_id and trial.folds_id not in folded]
        ids = {trial.id for trial in blocked}
        self._queue(make_packs(blocked, self.plan.resources, self.hardware, folds=True))
        self._queue(make_packs([trial for trial in trials if trial.id not in ids], self.plan.resources, self.hardware))

    def _folded(self) -> set[str]:
        return set(patiently(self.publisher.store.files.names, "shared"))

    def _queue(self, packs: list[Pack]) -> None:
        for pack in packs:
            self.queues[pack.request].append(pack)
            self._folding += pack.folds and pack.trials[0].curve.stacked

    def cross_validations(self) -> int:
        """How many are queued."""
        packs = [pack for queue in self.queues.values() for pack in queue if pack.folds]
        return len({trial.folds_id for pack in packs for trial in pack.trials})

    def take(self) -> Pack | None:
        """The next pack to hand over, if its queue has room. GPU packs go first, so that they find CPUs free."""
        waiting = [request for request, queue in self.queues.items() if queue]
        ready = [request for request in waiting if self.running[request] < self._room(request)]
        if not ready:
            return None
        request = min(ready, key=lambda request: (not request.gpu, self.running[request], -request.gpu))
        self.running[request] += 1
        return self.queues[request].popleft()

    def _room(self, request: Request) -> int:
        """How many packs to hand over at once. CPU packs leave GPU packs their CPUs, and call for no GPU node."""
        hardware = self.hardware
        if request.gpu:
            return hardware.most_slots(request) + SPARE_PACKS
        taken = sum(min(count, hardware.slots(other)) * other.cpu for other, count in self.running.items() if other.gpu)
        live = sum(map(request.slots, hardware.nodes)) - math.ceil(taken / request.cpu)
        coming = sum(request.slots(node) * count for node, count in hardware.node_types if not node.get("GPU"))
        starts_gpu_nodes = any(node.get("GPU") for node, _ in hardware.node_types)
        return max(1, live, coming) + (0 if starts_gpu_nodes else SPARE_PACKS)

    def is_finished(self) -> bool:
        """Whether all is done. When only a search is left, this plans its next round instead."""
        if self.running.total() or any(self.queues.values()):
            return False
        if self.plan.searches:
            self.publisher.settle()
            added = self.plan.search(self.publisher.done)
            if added:
                self.on_new(added)
                self._add([trial for trial in added if trial.id not in self.publisher.done])
                return self.is_finished()
        return True

    def finished(self, pack: Pack, *, release: bool = True) -> None:
        """A pack has ended. If it ran cross-validations, `release` queues the trials that waited for them."""
        self.running[pack.request] -= 1
        if not pack.folds:
            return
        stacked = pack.trials[0].curve.stacked
        self._folding -= stacked
        self._blocked += pack.trials if release else []
        if not (stacked and self._folding):  # stacks wait for each other, to make full packs
            folded = self._folded()
            released, self._blocked = [trial for trial in self._blocked if trial.folds_id in folded], []
            self._queue(make_packs(released, self.plan.resources, self.hardware))

    def lost(self, pack: Pack, details: str) -> None:
        """Its worker died. Start it again, halved after a second loss or a kill for memory, until retries run out."""
        self.publisher.publish()
        left = [trial for trial in pack.trials if trial.id not in self.publisher.done]
        left = [trial for trial in left if trial.id not in self.publisher.failed]
        units = list(dict.fromkeys(trial.unit(pack.folds) for trial in left))
        short_of_memory = "low on memory" in details or "OutOfMemory" in details
        halve = len(units) > 1 and (short_of_memory or pack.losses > 0)
        losses = pack.losses + (not (halve and short_of_memory))
        if losses > pack.retries:
            cause = "ran out of memory" if short_of_memory else "was lost"
            return self.fail(pack, f"the worker {cause}, with no retry left", details, left)
        first = set(units[: len(units) // 2] if halve else units)
        parts: dict[bool, list[Trial]] = defaultdict(list)
        for trial in left:
            parts[trial.unit(pack.folds) in first].append(trial)
        self._queue([replace(pack, trials=part, losses=losses) for part in parts.values()])
        return self.finished(pack, release=False)

    def fail(self, pack: Pack, cause: str, details: str, trials: list[Trial] | None = None, node: str = "") -> None:
        """Record a failure, of the whole pack or of these trials, that the worker could not record itself."""
        outcome = {"cause": cause, "traceback": details, "node": node or None, "launch": self.launch}
        failed = pack.trials if trials is None else trials
        self.publisher.hold(bundle({"failures": [trial.columns() | outcome for trial in failed]}))
        self.finished(pack, release=False)
