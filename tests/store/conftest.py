import uuid

import pytest

from lnray.store.folder import Store
from store.buckets import ENVIRONMENT, bucket


@pytest.fixture(scope="module")
def uri():
    with pytest.MonkeyPatch.context() as patch, bucket() as uri:
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        yield uri


@pytest.fixture
def s3_store(uri):
    store = Store(uri(f"bucket/{uuid.uuid4().hex}"))
    store.create()
    return store


@pytest.fixture(params=["disk", "s3"])
def store(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("s3_store")
    store = Store(tmp_path / "out")
    store.create()
    return store
