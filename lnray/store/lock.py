"""One launcher at a time: a file lock on disk, and a lease behind a URI."""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import filelock

from lnray.errors import InputError
from lnray.store.folder import Store

LEASE = "lease.json"
RENEW_SECONDS = 3
EXPIRY_SECONDS = 30

Confirm = Callable[[], None]
"""Raises InputError if the folder has passed to another launcher."""


def exclusive(store: Store, say: Callable[[str], None]) -> AbstractContextManager[Confirm]:
    return _locked(store) if store.files.on_disk else _leased(store, say)


def _busy(store: Store) -> InputError:
    return InputError(f"another launcher is running in {store}. Wait for it or stop it; `lnray status` shows how far")


@contextmanager
def _locked(store: Store) -> Iterator[Confirm]:
    """The operating system releases the lock when its holder dies."""
    lock = filelock.FileLock(store.files.path("launcher.lock"))
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise _busy(store) from None
    try:
        yield lambda: None
    finally:
        lock.release()


def _read(store: Store) -> bytes:
    with suppress(FileNotFoundError):
        return store.files.read(LEASE)
    return b""


@contextmanager
def _leased(store: Store, say: Callable[[str], None]) -> Iterator[Confirm]:
    """A lease is alive while its content keeps changing, so no two clocks are compared. Best effort only."""
    if held := _read(store):
        say(f"{store} is leased. Waiting up to {EXPIRY_SECONDS} s to see whether that launcher is alive.")
        deadline = time.monotonic() + EXPIRY_SECONDS
        while time.monotonic() < deadline and (now := _read(store)):
            if now != held:
                raise _busy(store)
            time.sleep(0.5)
    owner, over = uuid.uuid4().hex, threading.Event()

    def renew() -> None:
        lease = {"owner": owner, "host": socket.gethostname(), "pid": os.getpid(), "renewed": time.time()}
        store.files.write(LEASE, json.dumps(lease).encode())

    def is_mine() -> bool:
        return owner.encode() in _read(store)

    def confirm() -> None:
        if not is_mine():
            raise InputError(f"another launcher took over {store} while this one was silent, so this one stops")

    def keep() -> None:
        while not over.wait(RENEW_SECONDS):
            with suppress(OSError):
                if is_mine():
                    renew()

    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        renew()
        time.sleep(0.5)  # of two launchers that started together, the later write wins
        if not is_mine():
            raise _busy(store)
        yield confirm
    finally:
        over.set()
        keeper.join()
        with suppress(OSError):
            if is_mine():
                store.files.remove(LEASE)
