"""Locks that show which runs a process is working on. Each run has a lock file beside the store."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from nofluke.core.errors import NoflukeError
from nofluke.core.results import RunRecord
from nofluke.store.store import Store

_WAIT_SECONDS = 0.5  # `is_live` also holds the lock, for an instant.


@contextmanager
def claimed(store: Store, run: RunRecord) -> Iterator[None]:
    """Hold the run's lock, so that no other process works on it. The lock ends with this process."""
    lock = FileLock(_lock_file(store, run), _WAIT_SECONDS, mode=0o600, thread_local=False)
    with store.explained():
        try:
            lock.acquire()
        except Timeout:
            raise NoflukeError(f"run {run.id} is still running", "wait for it to end, or stop it") from None
    try:
        yield
    finally:
        lock.release()
    # If the file were removed any sooner, one process could hold the old file and another a new one.
    if run.is_over:
        forget_lock(store, run)


def is_live(store: Store, run: RunRecord) -> bool:
    """Tell whether a process is working on the run now."""
    if store.path is None or run.is_over or not _lock_file(store, run).exists():
        return False
    try:
        with FileLock(_lock_file(store, run), timeout=0, mode=0o600):
            return False
    except OSError as error:  # The store may also be read-only.
        return isinstance(error, Timeout)


def forget_lock(store: Store, run: RunRecord) -> None:
    """Delete the lock file of a run that has finished or been removed."""
    with suppress(OSError):
        _lock_file(store, run).unlink()


def _lock_file(store: Store, run: RunRecord) -> Path:
    assert store.path is not None
    return Path(f"{store.path.resolve()}-{run.id}.lock")
