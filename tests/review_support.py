"""What the tests of a diagnosis's folder share: a small project, a person at a spreadsheet, and a kill."""

import os
import signal
import sqlite3
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from support import command


def write_animals(path="animals.csv", rows=30, classes=("cat", "dog", "fox")):
    """Write a table with ids r00, r01 and so on, in which every seventh label is wrong. Return it."""
    random = np.random.default_rng(0)
    true = np.arange(rows) % len(classes)
    given = np.where(np.arange(rows) % 7 == 6, (true + 1) % len(classes), true)
    inputs = 3 * random.normal(size=(len(classes), 3))[true] + random.normal(size=(rows, 3))
    table = pd.DataFrame(inputs.round(2), columns=["a", "b", "c"]).assign(label=np.take(classes, given))
    table.insert(0, "id", [f"r{row:02}" for row in range(rows)])
    table.to_csv(path, index=False)
    return table


def diagnose(*arguments):
    """Run `lnray diagnose`, and return all that it printed."""
    code, output, errors = command("diagnose", *(arguments or ["animals.csv"]))
    assert code == 0, errors
    return output + errors


def open_review(out="diagnosis"):
    """Return a review's session, without its server."""
    from lnray.review.folder import reopen
    from lnray.review.server.session import ReviewSession

    return ReviewSession(partial(reopen, Path(out).absolute(), None, lambda line: None))


def files_under(folder):
    """Return the content of each file in a folder, and the time at which it was last written."""
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path(folder).rglob("*") if path.is_file()}


def read_text(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def type_into(path, label_of_id, opened=None):
    """Type labels into a sheet or a corrected table, and save it. `opened` is the file as it was opened earlier."""
    table = read_text(path) if opened is None else opened
    column = "true_label" if "true_label" in table else "corrected_label"
    for row_id, label in label_of_id.items():
        assert (table.id == row_id).sum() == 1
        table.loc[table.id == row_id, column] = label
    table.to_csv(path, index=False)
    os.utime(path, ns=(time.time_ns(),) * 2)  # the file system's own clock is too coarse for a test's pace


def standing(path="diagnosis/corrected.csv"):
    """Return the answers that a corrected table shows, by id."""
    table = read_text(path).set_index("id")
    by_person = table.corrected_label[table.decided_by == "person"].replace("", "none of these")
    return by_person.to_dict() | table.decided_by[table.decided_by == "can't tell"].to_dict()


def killed_at(step, action):
    """Do something in a copy of this process, which is killed at its n-th change to a file or to the record.

    Return whether it got that far.
    """
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child:
        status = os.waitpid(child, 0)[1]
        assert os.WIFSIGNALED(status) or os.WEXITSTATUS(status) == 0
        return os.WIFSIGNALED(status)

    steps = iter(range(1, 10**6))

    def count(is_change):
        if is_change and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    def connect(*arguments, real=sqlite3.connect, **options):
        database = real(*arguments, **options)
        database.set_trace_callback(lambda statement: count(not statement.startswith(("SELECT", "PRAGMA"))))
        return database

    exit_code = 1
    try:
        sqlite3.connect = connect
        sys.addaudithook(lambda event, _: count(event == "os.rename"))
        action()
        exit_code = 0
    finally:
        os._exit(exit_code)
