"""Timeouts, interruptions, GPU errors and live curves, as far as they need no Ray."""

import os
import signal
import time
from contextlib import suppress

import numpy as np
import pytest
import torch
from tensorboardX.record_writer import RecordWriter
from typer.testing import CliRunner

import lnray
from lnray.cli import app
from lnray.errors import is_gpu_fault, is_out_of_memory
from lnray.features import pretrained
from lnray.sweep.launch import boards, in_process
from lnray.sweep.schedule.hardware import Hardware, ResourceRequest
from lnray.train.protocols.learner import Learner
from support import run_here, write_sweep
from sweep.launch.events import read_curves

BLOCK = {"dataset": {"name": "gaussian", "dims": 2, "classes": 3}, "noise": "uniform", "epsilon": 0.1}
SWEEP = {"grid": BLOCK | {"seed": [0, 1, 2, 3]}, "train": {"epochs": 2, "eval_every": 1}}

FULL = [
    "CUDA error: out of memory\nCUDA kernel errors might be asynchronously reported",
    "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
    "CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
    "cuDNN error: CUDNN_STATUS_ALLOC_FAILED",
    "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
    "cuDNN error: CUDNN_STATUS_NOT_INITIALIZED",
    "Unable to find a valid cuDNN algorithm to run convolution",
    "FIND was unable to find an engine to execute this computation",
    "Triton Error [CUDA]: out of memory",
    "CUDA driver error: out of memory",
    "DefaultCPUAllocator: can't allocate memory: you tried to allocate 80000000000 bytes",
]
FAULTS = [
    "CUDA error: device-side assert triggered",
    "CUDA error: uncorrectable ECC error encountered",
    "CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemm`",
    "cuDNN error: CUDNN_STATUS_EXECUTION_FAILED",
    "Triton Error [CUDA]: an illegal memory access was encountered",
]


@pytest.fixture
def at_start(monkeypatch):
    """Has a function called with the seeds of each pack that starts to train."""

    def install(function):
        def fit_together(learner, tasks, method, real=Learner._fit_together):
            function({task.seed for task in tasks})
            return real(learner, tasks, method)

        monkeypatch.setattr(Learner, "_fit_together", fit_together)

    return install


@pytest.fixture
def one_gpu(monkeypatch):
    monkeypatch.setattr(in_process, "this_machine", lambda: {"CPU": 1, "GPU": 1})


def causes(out):
    return dict(lnray.load_results(out, table="failures")[["seed", "cause"]].to_numpy())


@pytest.mark.parametrize("message", [*FULL, *FAULTS, "mat1 and mat2 shapes cannot be multiplied"])
def test_a_full_gpu_a_broken_one_and_a_plain_bug_are_told_apart(message):
    wrapped = lnray.InputError("in a user's component")
    wrapped.__cause__ = RuntimeError(message)
    for error in (wrapped, wrapped.__cause__):
        assert (is_out_of_memory(error), is_gpu_fault(error)) == (message in FULL, message in FAULTS)


def test_a_pack_is_halved_when_cublas_has_no_room(tmp_path, at_start):
    def fill(seeds):
        if len(seeds) > 2:
            raise RuntimeError(FULL[1])

    at_start(fill)
    assert list(run_here(SWEEP, tmp_path)["pack_size"]) == [2] * 4


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine whose torch has no GPU")
def test_a_gpu_that_torch_cannot_use_stops_the_sweep(tmp_path, one_gpu):
    with pytest.raises(lnray.InputError, match="cannot use the GPU"):
        run_here(SWEEP, tmp_path)


def test_a_cuda_fault_ends_the_launch_before_it_fails_later_trials(tmp_path, at_start, one_gpu, monkeypatch):
    def fault(seeds):
        raise RuntimeError(FAULTS[0])

    at_start(fault)
    monkeypatch.setenv("LNRAY_LOGICAL_GPUS", "1")
    with pytest.raises(lnray.InputError, match=f"cannot use its GPU again after RuntimeError: {FAULTS[0]}"):
        run_here(SWEEP, tmp_path, **{"resources.pack": 1})


def test_features_stay_off_a_gpu_that_the_sweep_declines(tmp_path, one_gpu, monkeypatch):
    devices = []

    def network(name, size, device, folds_norms):
        devices.append(device)
        return pretrained.create(name, size, pretrained=False, classes=0).eval()

    monkeypatch.setattr(pretrained, "_network", network)
    monkeypatch.setattr(pretrained.Timm, "embed", _seeing_a_gpu(pretrained.Timm.embed))
    monkeypatch.setenv("LNRAY_DATA", str(tmp_path))
    images = np.random.default_rng(0).integers(256, size=(20, 16, 16, 3), dtype=np.uint8)
    np.savez(tmp_path / "images.npz", x=images, y=np.arange(20) % 2)
    block = BLOCK | {"dataset": {"name": "arrays", "path": tmp_path / "images.npz"}, "noise": "gap_max", "model": "mlp"}
    block["features"] = {"name": "timm", "model": "test_resnet", "size": 16}
    assert len(run_here(SWEEP | {"grid": block, "resources": {"gpu": 0}}, tmp_path / "out")) == 1
    assert set(devices) == {"cpu"}


def _seeing_a_gpu(embed):
    def patched(source, inputs):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch.cuda, "is_available", lambda: True)
            return embed(source, inputs)

    return patched


def test_two_kinds_of_cpu_work_share_the_head_and_call_for_no_gpu_node():
    hardware = Hardware([{"CPU": 4}], [({"CPU": 96, "GPU": 8}, 2)])
    hashing, training = ResourceRequest(1), ResourceRequest(4)
    assert hardware.room(hashing, {}) == 4
    assert hardware.room(training, {hashing: 1}) == hardware.room(hashing, {training: 1}) == 0
    assert hardware.room(training, {hashing: 0}) == 1
    assert [hardware.stays_on_head(request) for request in (hashing, ResourceRequest(8), ResourceRequest(1, 1))] == [
        True,
        False,
        False,
    ]


@pytest.mark.slow
def test_a_hung_trial_fails_the_rest_finish_and_the_exit_code_is_1(tmp_path, at_start):
    run_here(SWEEP, tmp_path / "warm")
    at_start(lambda seeds: time.sleep(600 * (1 in seeds)))
    sweep = write_sweep(tmp_path / "sweep.yaml", SWEEP | {"grid": BLOCK | {"seed": [0, 1]}})
    command = ["run", str(sweep), "--out", str(tmp_path / "out"), "--in-process", "--set", "resources.timeout=1"]
    assert CliRunner().invoke(app, command).exit_code == 1
    assert list(lnray.load_results(tmp_path / "out")["seed"]) == [0]
    assert causes(tmp_path / "out") == {1: "timed out after 1 s (resources.timeout)"}
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


@pytest.mark.parametrize("reaction", ["swallows it", "raises an error of its own"])
def test_ctrl_c_records_nothing_whatever_a_library_makes_of_it(tmp_path, at_start, reaction):
    """scikit-learn's MLP swallows it, and returns a model that is half trained."""

    def interrupted(seeds):
        with suppress(KeyboardInterrupt):
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(5)
        if reaction != "swallows it":
            raise RuntimeError("the child process ended")

    at_start(interrupted)
    with pytest.raises(KeyboardInterrupt):
        run_here(SWEEP, tmp_path)
    assert lnray.load_results(tmp_path).empty
    assert not causes(tmp_path)


def test_tensorboard_gets_each_trials_history_and_result(tmp_path):
    sweep = {"grid": BLOCK | {"method": ["ce", "bayes", "cl_pbc"]}, "train": {"epochs": 2, "eval_every": 1}}
    results = lnray.run(sweep, tmp_path / "out", in_process=True, tensorboard=tmp_path / "boards")
    history = lnray.load_results(tmp_path / "out", table="history")
    curves = read_curves(tmp_path / "boards")
    assert len(curves) == 3
    for row in results.itertuples():
        stored = history[history["trial_id"] == row.trial_id].set_index("epoch")["clean_accuracy"].to_dict()
        assert curves[row.trial_id[:8]]["clean_accuracy"] == pytest.approx(stored)
        assert curves[row.trial_id[:8]]["final/auroc"] == pytest.approx({0: row.auroc})


def test_records_are_framed_as_by_tensorboardx(tmp_path):
    writer = RecordWriter(str(tmp_path / "theirs"))
    writer.write(b"an event")
    writer.close()
    assert boards._record(b"an event") == (tmp_path / "theirs").read_bytes()


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"tensorboard": __file__}, "not a folder"),
        ({"tensorboard": "s3://a/b"}, "not a folder"),
        ({"callbacks": [print]}, "Tune"),
    ],
)
def test_live_curves_that_cannot_be_had_are_refused_at_once(tmp_path, options, problem):
    with pytest.raises(lnray.InputError, match=problem):
        lnray.run(SWEEP, tmp_path / "out", in_process=True, **options)
    assert not (tmp_path / "out").exists()
