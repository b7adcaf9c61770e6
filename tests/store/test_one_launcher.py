import pytest

from lnray.errors import InputError
from lnray.store import lock
from lnray.store.lock import LEASE, exclusive
from lnray.store.staging import Publisher, bundle, stage


def test_a_second_launcher_is_refused_until_the_first_has_left(store, monkeypatch):
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0.1)
    with exclusive(store, print) as confirm:
        with pytest.raises(InputError, match="another launcher is running"), exclusive(store, print):
            pass
        confirm()
    said = []
    with exclusive(store, said.append):
        assert not said


def test_the_lease_of_a_dead_launcher_expires(s3_store, monkeypatch):
    monkeypatch.setattr(lock, "EXPIRY_SECONDS", 1)
    s3_store.files.write(LEASE, b'{"owner": "dead", "renewed": 1e99}')
    said = []
    with exclusive(s3_store, said.append):
        assert "is leased" in said[0]
    assert not s3_store.files.exists(LEASE)


def test_a_launcher_that_lost_its_lease_publishes_nothing_and_leaves_the_new_one(s3_store, monkeypatch):
    monkeypatch.setattr(lock, "RENEW_SECONDS", 3600)  # it is silent, as a suspended process is
    with exclusive(s3_store, print) as confirm:
        launcher = Publisher(s3_store, "clean_accuracy", print, confirm)
        s3_store.files.write(LEASE, b"another")
        stage(s3_store, bundle({"results": [{"trial_id": "a"}]}))
        with pytest.raises(InputError, match="took over"):
            launcher.publish()
    assert s3_store.files.read(LEASE) == b"another"
    assert (len(s3_store.read("results")), len(s3_store.files.names("staging"))) == (0, 1)
