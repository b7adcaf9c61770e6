import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_data_folder(tmp_path_factory):
    """No test reads or fills the developer's own cache, or joins their cluster. Few need a pretrained text encoder."""
    os.environ["LNRAY_TEXT_ENCODER"] = "tfidf"
    os.environ["LNRAY_DATA"] = str(tmp_path_factory.mktemp("data"))
    os.environ.pop("RAY_ADDRESS", None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """These fixtures start Ray."""
    for item in items:
        if {"lnray", "cluster", "own_ray", "lab"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
