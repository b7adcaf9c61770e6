import os
from contextlib import closing
from unittest.mock import patch

import pytest

from cluster.rig import RAY_SETTINGS, Cluster, Launchers, Study, private_ray_environment
from lnray.cluster.connection import connected


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


@pytest.fixture
def lnray(tmp_path):
    """Starts `lnray ...`, and ends whatever is left of it after the test."""
    with private_ray_environment() as env:
        launchers = Launchers(tmp_path, os.environ | env)
        yield launchers
        for launcher in launchers.started:
            launcher.stop()


@pytest.fixture(scope="session")
def head():
    with private_ray_environment() as env, closing(Cluster(env)) as cluster:
        yield cluster


@pytest.fixture
def cluster(head, lnray):
    """A head without workers, which `lnray` joins."""
    lnray.env |= head.env | {"RAY_ADDRESS": head.address}
    yield head
    head.clear()


@pytest.fixture(scope="module")
def own_ray():
    """A local Ray in this process, which `lnray.run` borrows. Its one node has a CPU and a logical GPU."""
    import ray

    def init(*arguments, real=ray.init, **options):
        real(*arguments, **options | {"num_cpus": 1, "num_gpus": 1})

    with patch.dict(os.environ, RAY_SETTINGS), patch.object(ray, "init", init), connected("local"):
        yield
