"""The work that is left. Resuming, retrying, shared cross-validations and searching all come down to planning again."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import replace

from lnray.store.staging import Publisher, bundle
from lnray.sweep.packing import Hardware, Pack, Request, make_packs
from lnray.sweep.plan import Plan
from lnray.training.trials import Trial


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
        self._folded: set[str] = set()
        self._add([trial for trial in plan.trials.values() if trial.id not in publisher.done])

    def _add(self, trials: list[Trial]) -> None:
        if any(trial.curve.folds_id for trial in trials):
            self._folded.update(self.publisher.store.files.names("shared"))
        blocked = [trial for trial in trials if trial.curve.folds_id and trial.folds_id not in self._folded]
        ids = {trial.id for trial in blocked}
        self._queue(make_packs(blocked, self.plan.resources, self.hardware, folds=True))
        self._queue(make_packs([trial for trial in trials if trial.id not in ids], self.plan.resources, self.hardware))

    def _queue(self, packs: list[Pack]) -> None:
        for pack in packs:
            self.queues[pack.request].append(pack)
            self._folding += pack.folds and pack.trials[0].curve.stacked

    def take(self) -> Pack | None:
        """The next pack to hand over, if its queue has room. GPU packs go first, so that they find CPUs free."""
        ready = [request for request, queue in self.queues.items() if queue and self._has_room(request)]
        if not ready:
            return None
        request = min(ready, key=lambda request: (not request.gpu, self.running[request]))
        self.running[request] += 1
        return self.queues[request].popleft()

    def _has_room(self, request: Request) -> bool:
        # A worker is reused only if a pack is already waiting for it.
        return self.running[request] < self.hardware.most_slots(request) + 2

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
            self._folded.update(self.publisher.store.files.names("shared"))
            released, self._blocked = [trial for trial in self._blocked if trial.folds_id in self._folded], []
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
            return self.fail(pack, f"the worker {cause}, with no retry left", details)
        first = set(units[: len(units) // 2] if halve else units)
        parts: dict[bool, list[Trial]] = defaultdict(list)
        for trial in left:
            parts[trial.unit(pack.folds) in first].append(trial)
        self._queue([replace(pack, trials=part, losses=losses) for part in parts.values()])
        return self.finished(pack, release=False)

    def fail(self, pack: Pack, cause: str, details: str) -> None:
        """Record a failure that the worker could not record itself."""
        outcome = {"cause": cause, "traceback": details, "launch": self.launch}
        self.publisher.hold(bundle({"failures": [trial.columns() | outcome for trial in pack.trials]}))
        self.finished(pack, release=False)
