"""A launch: plan the sweep, see what the folder lacks, and have an executor run that."""

import re
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from lnray.components.usercode.excerpts import excerpts
from lnray.components.usercode.reads import UncoveredRead
from lnray.data.images.batches import decoding_with
from lnray.errors import InputError
from lnray.store.folder import Store, retrying
from lnray.store.launches import Launch, Status
from lnray.store.lock import exclusive
from lnray.store.staging import Publisher
from lnray.sweep.launch.checks import check_before_writing, check_resources
from lnray.sweep.launch.executor import Executor
from lnray.sweep.launch.interrupts import Interrupts, holding
from lnray.sweep.launch.progress import Display, Progress
from lnray.sweep.plan.changed_ids import reasons_to_run_again
from lnray.sweep.plan.known_reads import KnownReads, plan_and_work
from lnray.sweep.plan.plan import Plan
from lnray.sweep.schedule.hardware import Hardware
from lnray.sweep.schedule.queue import JobQueue
from lnray.sweep.schedule.saving import to_train_again
from lnray.sweep.spec.grid import Sweep
from lnray.trials.jobs.job import Worker
from lnray.trials.trial import Curve, Trial


def default_folder(sweep: Sweep) -> str:
    """Return runs/NAME. No name leads to a folder outside runs/."""
    name = re.sub(r"[/\\\0]", "_", sweep.name).lstrip(".")
    return f"runs/{name or 'sweep'}"


def launch(sweep: Sweep, store: Store, executor: Executor, display: Display) -> Status:
    """Run the trials that the store lacks. An interruption publishes what is finished, and raises KeyboardInterrupt."""

    def launch_plan(plan: Plan, known_reads: KnownReads) -> Status:
        return _Launcher(plan, known_reads, store, executor, display).launch()

    with decoding_with(executor.image_decoder(display.say)):
        return plan_and_work(sweep, store, display.say, launch_plan)


@dataclass
class _Launcher:
    """Carries out one plan."""

    plan: Plan
    known_reads: KnownReads
    store: Store
    executor: Executor
    display: Display

    def launch(self) -> Status:
        """Take the store's lock, record the launch, run what is missing, and return the sweep's status.

        Finished trials that lack a file to be saved train again too. After an interrupt, finished work is published
        first.
        """
        plan, store, say = self.plan, self.store, self.display.say
        check_before_writing(plan, store, self.executor)
        store.create()
        with holding() as interrupts, ExitStack() as stack:
            with interrupts.allowed():
                confirm_lease = stack.enter_context(exclusive(store, say))
                publisher = Publisher(store, plan.sweep.metric, say, confirm_lease)
                plan.go_on_from(store, publisher.done)
                missing = plan.missing(publisher.done)
                to_train = missing + list(to_train_again(plan, store, publisher.done))
                for line in plan.arrays.check(to_train) + plan.warnings:
                    say(line)
            self._say_why_trials_run_again(missing, publisher)
            self.known_reads.save()
            record = _begin_record(plan, store)
            say(f"{plan.sweep.name}: {len(missing):,} of {len(plan.trials):,} trials to run, into {store}")
            try:
                if to_train:
                    self._execute(to_train, publisher, record, interrupts)
            except KeyboardInterrupt:
                publisher.publish()
                say("Interrupted. Finished trials are kept, and the same command goes on from here.")
                raise
            _remove_spent_checkpoints(store, publisher)
        status = Status.of(store, plan.sweep.name, list(plan.trials), plan.skipped)
        return replace(status, unsaved=len(to_train_again(plan, store, publisher.done)))

    def _say_why_trials_run_again(self, missing: list[Trial], publisher: Publisher) -> None:
        if incomplete := sum(trial.id in publisher.survey.incomplete for trial in missing):
            self.display.say(f"{incomplete:,} finished trials train again, since their rows in another table are lost.")
        for line in reasons_to_run_again(self.plan, missing, self.store, publisher.done):
            self.display.say(line)

    def _execute(self, trials: list[Trial], publisher: Publisher, record: Launch, interrupts: Interrupts) -> None:
        """Start the executor, and have it work through the trials' jobs."""

        def add_to_record(new_trials: list[Trial]) -> None:
            retrying(record.add, [trial.columns() for trial in new_trials])

        done_before = len(publisher.done)
        worker = Worker(
            self.store,
            launch=record.number,
            points_seed=min(trial.seed for trial in self.plan.trials.values()),
            lost_points=frozenset(publisher.survey.lacking["points"]),
        )
        try:
            interrupts.check()
            workers = _packs_at_once(self.plan, trials, self.executor.known_hardware())
            with self.executor.started(self.store, interrupts, self.display.say, workers) as hardware:
                with interrupts.allowed():
                    check_resources(self.plan, trials, hardware)
                    queue = JobQueue(self.plan, publisher, hardware, record.number, add_to_record, self.known_reads)
                self._run_with_progress(queue, worker, interrupts)
        except (InputError, UncoveredRead):
            with suppress(InputError):
                publisher.publish()
            if len(publisher.done) == done_before and not publisher.has_work_in_hand:
                record.retract()  # a refused launch must not displace the sweep that `resume` and `report` mean
            raise

    def _run_with_progress(self, queue: JobQueue, worker: Worker, interrupts: Interrupts) -> None:
        """Run the queue on the executor while the display shows progress, and wait until the results are written."""
        for plural, count in queue.graph.planned.items():
            self.display.say(f"{plural[0].upper()}{plural[1:]} to run as well: {count:,}.")
        with self.display.counting(_progress(queue), live=not self.executor.shares_terminal) as update:
            self.executor.run(queue, worker, interrupts, lambda: update(_progress(queue)))
            with interrupts.allowed():
                queue.publisher.settle()
            update(_progress(queue))


def _packs_at_once(plan: Plan, trials: list[Trial], hardware: Hardware | None) -> int | None:
    """Return the most packs of these trials that can run at once, or None if the hardware is not known yet."""
    if hardware is None:
        return None
    curves = {trial.curve for trial in trials}
    requests = {hardware.request(curve.demand, plan.resources[curve.id]) for curve in curves}
    return min(len(trials), max(map(hardware.slots, requests)))


def _progress(queue: JobQueue) -> Progress:
    """Count the planned trials that are done or failed, and the other jobs that have ended. Add the time left."""
    planned_ids, graph = queue.plan.trials.keys(), queue.graph
    return Progress(
        total=len(planned_ids),
        done=len(planned_ids & queue.publisher.done.keys()),
        failed=len(planned_ids & queue.publisher.failed),
        seconds_left=queue.forecast.seconds_left(graph.open_seconds),
        others={plural: (graph.ended[plural], count) for plural, count in graph.planned.items()},
    )


def _begin_record(plan: Plan, store: Store) -> Launch:
    """Store what this launch asks for, so that `resume`, `status` and `report` know."""
    curves = list(dict.fromkeys(trial.curve for trial in plan.trials.values()))
    first_draws = [curve for curve in curves if not (curve.draw and curve.draw.number)]
    content = {
        "name": plan.sweep.name,
        "metric": plan.sweep.metric,
        "skipped": plan.skipped,
        **plan.sweep.document.record(store.path),
        "skipped_trials": plan.skipped_trials,
        # The draws of a tuned method share their curve_id, and the first one stands for them.
        "curves": {curve.columns["curve_id"]: curve.spec for curve in reversed(curves)},
        "code": _users_code(first_draws),
    }
    return Launch.begin(store, content, [trial.columns() for trial in plan.trials.values()])


def _users_code(curves: Iterable[Curve]) -> dict[str, str]:
    """Return as much of the user's code as the curves reach, under a distinct name for each file."""
    versions = {}
    for curve in curves:
        for component in (curve.method, curve.model, curve.noise, curve.features, curve.dataset):
            if component and component.users_code:
                versions[id(component)] = component.users_code
    files = {file for version in versions.values() for file in version.files}
    reached_names = {name for version in versions.values() for name in version.names}
    component_names = {version.reads.component for version in versions.values()}

    texts: dict[str, str] = {}
    for name, text in sorted(set(excerpts(list(files), reached_names, component_names))):
        texts[f"{len(texts)}-{name}" if name in texts else name] = text
    return texts


def _remove_spent_checkpoints(store: Store, publisher: Publisher) -> None:
    """Remove the checkpoints of workers that died between staging a result and tidying up."""
    with suppress(OSError):
        if names := store.files.names("checkpoints"):
            for name in set(names) & {*publisher.done, *store.output_ids()}:
                store.files.remove(f"checkpoints/{name}")
