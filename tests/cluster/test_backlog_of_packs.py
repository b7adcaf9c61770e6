from collections import Counter

import pytest

from lnray.store.folder import Store
from lnray.store.staging import Publisher, bundle, stage
from lnray.sweep.backlog import Backlog
from lnray.sweep.packing import Hardware
from support import plan_of, run_here

BLOCK = {"dataset": {"name": "gaussian", "dims": 2, "classes": 3}, "noise": "uniform", "epsilon": 0.1}
GPU_NODE = {"CPU": 8, "GPU": 1}


@pytest.fixture
def backlog_of(tmp_path):
    def make(grid, hardware, **resources):
        Store(tmp_path).create()
        publisher = Publisher(Store(tmp_path), "clean_accuracy", print)
        return Backlog(plan_of({"grid": grid, "resources": resources}), publisher, hardware, 1, print)

    return make


def sizes_until_given_up(backlog, details):
    sizes = []
    while pack := backlog.take():
        sizes.append(len(pack.trials))
        backlog.lost(pack, details)
    backlog.publisher.publish()
    return sizes


def test_a_lost_pack_is_tried_again_whole_then_in_halves_then_recorded(backlog_of):
    backlog = backlog_of(BLOCK | {"seed": [0, 1, 2, 3]}, Hardware([{"CPU": 1}]), retries=2)
    assert sizes_until_given_up(backlog, "the node died") == [4, 4, 2, 2]
    assert backlog.is_finished()
    causes = backlog.publisher.store.read("failures")["cause"].to_pylist()
    assert causes == ["the worker was lost, with no retry left"] * 4


def test_halving_for_memory_uses_no_retries(backlog_of):
    backlog = backlog_of(BLOCK | {"seed": [0, 1, 2, 3]}, Hardware([{"CPU": 1}]), retries=0)
    assert sizes_until_given_up(backlog, "OutOfMemoryError") == [4, 2, 2, 1, 1, 1, 1]
    assert len(backlog.publisher.failed) == 4


def test_what_a_lost_worker_had_staged_is_not_run_again(backlog_of):
    backlog = backlog_of(BLOCK | {"seed": [0, 1]}, Hardware([{"CPU": 1}]))
    pack = backlog.take()
    stage(backlog.publisher.store, bundle({"results": [trial.columns() for trial in pack.trials]}))
    backlog.lost(pack, "the node died")
    assert backlog.is_finished()
    assert not backlog.publisher.failed


@pytest.mark.parametrize(
    ("hardware", "by_gpu_share"),
    [
        (Hardware([GPU_NODE]), {0.25: 4 + 2, 0: 8 - 4 + 2}),
        (Hardware([{"CPU": 2}, GPU_NODE], [(GPU_NODE, 3)]), {0.25: 12 + 2, 0: 2 + 8 - 4}),
    ],
)
def test_cpu_packs_leave_room_for_gpu_packs_and_call_for_no_gpu_node(backlog_of, hardware, by_gpu_share):
    block = BLOCK | {"seed": list(range(50))}
    backlog = backlog_of([block | {"resources": {"gpu": 0}}, block | {"noise": "gap_max"}], hardware, pack=1)
    assert Counter(pack.request.gpu for pack in iter(backlog.take, None)) == by_gpu_share


def test_a_pack_that_fills_its_gpu_is_halved_on_the_spot(study):
    study.write(study.block | {"seed": [0, 1, 2, 3]})
    study.gate.set("cramped")
    rows = run_here(study.sweep, study.out)
    assert set(rows["pack_size"]) == {2}
    study.assert_undisturbed()
