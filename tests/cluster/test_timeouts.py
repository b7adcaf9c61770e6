"""The end of a pack's thread, without a Ray to run it."""

import sys
from collections import defaultdict
from types import SimpleNamespace

from lnray.cluster import worker


def test_a_finished_pack_is_not_timed_out_when_another_thread_gets_its_id(monkeypatch):
    class EveryIdIsTaken(defaultdict):
        def get(self, id):
            return sys._getframe()

    monkeypatch.setattr(worker.ray, "get_runtime_context", lambda: SimpleNamespace(get_node_id=lambda: "node"))
    monkeypatch.setattr(worker.ray, "get", lambda inputs: inputs)
    monkeypatch.setattr(worker._PackRunner, "_run", lambda self, inputs: "the result")
    monkeypatch.setattr(sys, "_current_frames", EveryIdIsTaken)
    config = SimpleNamespace(inputs=None, token="timeouts", live=False, timeout=60)
    attempt = next(worker._PackRunner(config).results())["attempt"]
    assert (attempt.result, attempt.trouble) == ("the result", None)
