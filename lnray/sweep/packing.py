"""Decide what each trial asks of the cluster, and group trials into packs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from lnray.models.mlp import Mlp, Probe
from lnray.sweep.blocks import Resources
from lnray.training.trials import Curve, Trial

PACK_BYTES = {"cpu": 200 * 2**20, "gpu": 2 * 2**30}
PACK_MEMBERS = {"cpu": 256, "gpu": 2048}
# A node has one unit of its accelerator type, however many cards it holds.
_ACCELERATOR_SHARE = 0.001

Node = Mapping[str, float]


@dataclass(frozen=True)
class Request:
    cpu: float
    gpu: float = 0.0
    accelerator: str | None = None

    def __str__(self) -> str:
        return f"{self.cpu:g} CPU" + (f" + {self.gpu:g} {self.accelerator or 'GPU'}" if self.gpu else "")

    def amounts(self) -> dict[str, float]:
        """In Ray's terms."""
        kind = {f"accelerator_type:{self.accelerator}": _ACCELERATOR_SHARE} if self.accelerator else {}
        return {name: amount for name, amount in {"CPU": self.cpu, "GPU": self.gpu, **kind}.items() if amount}

    def slots(self, node: Node) -> int:
        return min(int(node.get(name, 0) / amount + 1e-6) for name, amount in self.amounts().items())


@dataclass(frozen=True)
class Hardware:
    """The live nodes, and the kinds of node that an autoscaler may add, each with its greatest number."""

    nodes: list[Node]
    node_types: list[tuple[Node, int]] = field(default_factory=list)

    @property
    def kinds(self) -> list[Node]:
        return [*self.nodes, *(node for node, _ in self.node_types)]

    def with_nodes(self, nodes: list[Node]) -> "Hardware":
        return Hardware(nodes, self.node_types)

    def slots(self, request: Request) -> int:
        """How many such packs run at once now or, if none can, on one new node."""
        return sum(map(request.slots, self.nodes)) or max(map(request.slots, self.kinds), default=0)

    def most_slots(self, request: Request) -> int:
        return max(self.slots(request), sum(request.slots(node) * count for node, count in self.node_types))

    def request(self, curve: Curve, given: Resources) -> Request:
        if curve.model is None:
            return Request(1)
        gpu = given.gpu
        if gpu is None:
            has_gpus = given.accelerator or any(node.get("GPU") for node in self.kinds)
            gpu = 0 if not has_gpus else 0.25 if curve.stacked else 1
        cores = 1 if gpu or curve.stacked else max(1, min(4, int(max(node.get("CPU", 0) for node in self.kinds))))
        return Request(cores if given.cpu is None else given.cpu, gpu, given.accelerator if gpu else None)


@dataclass(frozen=True, eq=False)
class Pack:
    """What Tune schedules. With `folds`, it runs the cross-validations that its trials wait for."""

    trials: list[Trial]
    request: Request
    retries: int
    folds: bool = False
    losses: int = 0


def member_bytes(curve: Curve) -> int:
    """Roughly what one network of a stack holds while it trains and while it is scored."""
    rows, classes = curve.description.rows, curve.description.classes
    if not isinstance(curve.model, Mlp) or curve.train is None:
        return 64 * rows
    widths = [2048 if isinstance(curve.model, Probe) else curve.description.width, *curve.model.hidden, classes]
    weights = sum(fan_in * fan_out for fan_in, fan_out in pairwise(widths))
    batch = min(curve.train.batch_size, rows)
    return 24 * weights + 12 * batch * sum(widths) + 2_000 * sum(widths) + rows * (120 + 12 * classes)


def make_packs(
    trials: Iterable[Trial], resources: Mapping[str, Resources], hardware: Hardware, *, folds: bool = False
) -> list[Pack]:
    """Packs of equal size within each recipe, the heaviest first. `auto` leaves at least one for each free slot."""
    groups: dict[tuple[object, ...], dict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    keys: dict[Curve, tuple[Request, Resources, str]] = {}
    for trial in trials:
        if (curve := trial.curve) not in keys:
            given = resources[curve.id]
            keys[curve] = hardware.request(curve, given), given, curve.folds_recipe_id if folds else curve.recipe_id
        groups[*keys[curve], trial.split_seed][trial.unit(folds)].append(trial)
    waiting: dict[object, int] = defaultdict(int)
    for key, found in groups.items():
        waiting[key[0]] += len(found)
    packs = []
    for found in groups.values():
        units = list(found.values())
        curve = units[0][0].curve
        request, given, _ = keys[curve]
        members = getattr(curve.method, "folds", 1) if folds else curve.method.networks
        device, slots = "gpu" if request.gpu else "cpu", max(1, hardware.slots(request))
        most = min(PACK_MEMBERS[device], PACK_BYTES[device] // member_bytes(curve)) // members
        size = min(most, math.ceil(waiting[request] / slots)) if given.pack == "auto" else given.pack
        count = math.ceil(len(units) / (max(1, size) if curve.stacked else 1))
        if given.pack == "auto" and count > slots:  # whole waves, so that no slot idles through the last one
            count = min(len(units), math.ceil(count / slots) * slots)
        for low, high in pairwise(len(units) * number // count for number in range(count + 1)):
            pack = Pack([trial for unit in units[low:high] for trial in unit], request, given.retries, folds)
            packs.append(((high - low) * members * member_bytes(curve), pack))
    return [pack for _, pack in sorted(packs, key=lambda item: -item[0])]
