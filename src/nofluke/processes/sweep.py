"""The cleanup that a guard runs: it kills an owner's processes and removes its temporary folders."""

import os
import shutil
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from nofluke.processes.guard import OWNER, folder_prefix

_PASSES = 50  # A process may start another between our finding it and our killing it.


def sweep(owner: str) -> None:
    for _ in range(_PASSES):
        if not (found := _processes_of(owner)):
            break
        for process in found:
            with suppress(OSError):
                os.killpg(os.getpgid(process.pid), signal.SIGKILL)
        time.sleep(0.01)
    for folder in Path(tempfile.gettempdir()).glob(f"{folder_prefix(owner)}*"):
        _remove(folder)


def _processes_of(owner: str) -> set[psutil.Process]:
    """Return those that have the id, and their descendants, which may have cleared their environment."""
    found: set[psutil.Process] = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process not in found and process.environ().get(OWNER, "").startswith(owner):
                found.update([process, *process.children(recursive=True)])
    return found


def _remove(folder: Path) -> None:
    for parent, names, _ in os.walk(folder):  # Some tools leave folders that cannot be written to.
        for inner in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not inner.is_symlink():
                    inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
