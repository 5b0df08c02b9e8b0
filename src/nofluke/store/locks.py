"""Which runs a process is working on now.

Each has an empty database beside the store, which that process keeps locked. SQLite's locks work on
every system, end with their process however it ends, and are not handed down to its children.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from nofluke.core.errors import NoflukeError
from nofluke.core.results import RunRecord
from nofluke.store.privacy import create_private
from nofluke.store.store import Store

_PATIENCE = 0.5  # Seconds. `is_live` holds the lock for an instant too.


@contextmanager
def claimed(store: Store, run: RunRecord) -> Iterator[None]:
    """Nothing else may work on `run` meanwhile."""
    with store.explained():
        create_private(_lock_file(store, run))
        lock = sqlite3.connect(_lock_file(store, run), timeout=_PATIENCE, check_same_thread=False)
    with closing(lock):
        with store.explained():
            if _is_busy(lock, "PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE"):
                raise NoflukeError(f"run {run.id} is still running", "wait for it to end, or stop it")
        yield
    # Were it removed any sooner, one process could hold the old file and another a new one.
    if run.finished:
        forget_lock(store, run)


def is_live(store: Store, run: RunRecord) -> bool:
    if store.path is None or run.finished:
        return False
    try:
        with closing(
            sqlite3.connect(f"{_lock_file(store, run).as_uri()}?mode=ro", timeout=0, uri=True)
        ) as lock:
            return _is_busy(lock, "PRAGMA schema_version")
    except sqlite3.OperationalError:  # There is no such file.
        return False


def forget_lock(store: Store, run: RunRecord) -> None:
    """For a run that has finished or been removed."""
    with suppress(OSError):
        _lock_file(store, run).unlink()


def _lock_file(store: Store, run: RunRecord) -> Path:
    assert store.path is not None
    return Path(f"{store.path.resolve()}-{run.id}.lock")


def _is_busy(lock: sqlite3.Connection, statements: str) -> bool:
    try:
        lock.executescript(statements)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return True
    return False
