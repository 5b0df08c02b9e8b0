"""Keeps the store's files readable only by their owner."""

import glob
import os
import stat
from contextlib import suppress
from pathlib import Path


def create_private(path: Path) -> None:
    """Make an empty file, unless there is one. SQLite gives its log and journal the mode of this file."""
    # Only if it is new: closing any descriptor of a database would drop this process's locks on it.
    # If it cannot be made, SQLite is about to say why.
    with suppress(OSError):
        os.close(os.open(path.resolve(), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))


def make_private(store: Path) -> None:
    """Remove group and other permissions from the store and the files beside it, if we own them."""
    if not hasattr(os, "geteuid"):
        return
    store = store.resolve()
    locks = store.parent.glob(f"{glob.escape(store.name)}-{'[0-9a-f]' * 10}.lock")
    for path in (*(Path(f"{store}{ending}") for ending in ("", "-wal", "-shm", "-journal")), *locks):
        with suppress(OSError):  # It is not there, or its file system has no modes.
            status = path.lstat()
            if stat.S_ISREG(status.st_mode) and status.st_uid == os.geteuid() and status.st_mode & 0o077:
                path.chmod(status.st_mode & 0o700)
