import os
from contextlib import closing

import pytest

from cluster.rig import Cluster, Launchers, Study, private_ray_environment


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


@pytest.fixture
def cluster(lnray):
    """A head without workers, which `lnray` joins."""
    with private_ray_environment() as env, closing(Cluster(env)) as cluster:
        lnray.env |= cluster.env | {"RAY_ADDRESS": cluster.address}
        yield cluster
