"""Group jobs into packs."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import pairwise

from lnray.sweep.schedule.hardware import Hardware, ResourceRequest
from lnray.trials.arrays import ArrayKey
from lnray.trials.jobs.job import Job
from lnray.trials.trial import Curve

PACK_BYTES = {"cpu": 200 * 2**20, "gpu": 2 * 2**30}
PACK_MEMBERS = {"cpu": 256, "gpu": 2048}


@dataclass(frozen=True, eq=False)
class Pack:
    """The jobs that an executor runs at one go."""

    jobs: list[Job]
    request: ResourceRequest
    losses: int = 0
    """The number of workers that have died with it."""

    @property
    def kind(self) -> Hashable:
        """What it has in common with the packs whose jobs take as long as its own."""
        return self.jobs[0].cost_key

    @property
    def seconds(self) -> float:
        """A rough guess at its time."""
        return len(self.jobs) * self.jobs[0].seconds

    @property
    def arrays(self) -> dict[ArrayKey, Curve]:
        """The arrays that its jobs need, each with a curve from which the launcher can make it."""
        return {key: curve for job in self.jobs for key, curve in job.arrays.items()}


def make_packs(jobs: Iterable[Job], hardware: Hardware) -> list[Pack]:
    """Divide each group of like jobs into packs of equal size. Return all the packs, the heaviest first."""
    groups: dict[Hashable, list[Job]] = defaultdict(list)
    for job in jobs:
        groups[job.pack_key].append(job)
    requests = {key: hardware.request(group[0].demand, group[0].resources) for key, group in groups.items()}
    jobs_by_request: Counter[ResourceRequest] = Counter()
    for key, group in groups.items():
        jobs_by_request[requests[key]] += len(group)

    packs = []
    for key, group in groups.items():
        request = requests[key]
        group.sort(key=lambda job: (job.recipe, job.seed))
        count = _pack_count(group, request, jobs_by_request[request], slots=max(1, hardware.slots(request)))
        bounds = [len(group) * number // count for number in range(count + 1)]
        packs += [Pack(group[start:end], request) for start, end in pairwise(bounds)]
    return sorted(packs, key=lambda pack: -pack.seconds)


def _pack_count(jobs: list[Job], request: ResourceRequest, all_waiting: int, slots: int) -> int:
    """Return how many packs these jobs make. `all_waiting` counts all the jobs that want the same `slots`."""
    member_bytes, asked_size = jobs[0].demand.pack_bytes, jobs[0].resources.pack
    if member_bytes is None:  # such jobs train alone
        return len(jobs)
    if asked_size != "auto":
        return math.ceil(len(jobs) / asked_size)

    device = "gpu" if request.gpu else "cpu"
    most_members = min(PACK_MEMBERS[device], PACK_BYTES[device] // max(1, member_bytes))
    share_of_a_slot = math.ceil(all_waiting / slots)
    size = max(1, min(most_members // jobs[0].members, share_of_a_slot))
    count = math.ceil(len(jobs) / size)
    if count > slots:  # whole waves, so that no slot idles through the last one
        count = min(len(jobs), math.ceil(count / slots) * slots)
    return count
