"""Ends the processes and removes the folders that a process leaves behind, even after `kill -9`.

Whatever a process starts inherits an owner id in its environment, and its temporary folders have that id
in their names. A guard is a small shell that waits on a pipe. When the pipe closes unannounced, the guard
runs `sweep.py` on the id.
"""

import atexit
import os
import subprocess
from contextlib import suppress
from weakref import WeakSet

from nofluke.processes.platform import IS_POSIX, python_command

OWNER = "NOFLUKE_OWNER"
# The group is stopped first and killed last, so that the sweep can still see whose children are whose.
_SCRIPT = """
    read group && read dismissed && exit
    test -z "$group" || kill -s STOP -- "-$group" 2>/dev/null
    "$@"
    test -z "$group" || kill -s KILL -- "-$group" 2>/dev/null
"""

_guards: WeakSet["Guard"] = WeakSet()
_own_id: str | None = None


class Guard:
    """Guards one owner id. The id extends this process's, so a sweep for that one covers it too."""

    def __init__(self) -> None:
        self.owner = f"{os.environ.get(OWNER, '')}{os.urandom(4).hex()}"
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _SCRIPT, "sh", *python_command("nofluke.processes.sweep:sweep", self.owner)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            env={name: value for name, value in os.environ.items() if name != OWNER},
            start_new_session=True,  # Out of reach of a signal to our own group.
        )
        assert self._shell.stdin is not None
        self._pipe = self._shell.stdin
        _guards.add(self)

    def watch_group(self, leader: int | None) -> None:
        """Tell the guard which process group to kill, if any. Call this once, before any other method."""
        self._say(f"{leader or ''}\n")

    def dismiss(self) -> None:
        """End the guard without a sweep."""
        self._say("\n")
        self.sweep()

    def sweep(self) -> None:
        """Have the guard do its work now, and wait for it."""
        self._pipe.close()
        self._shell.wait()

    def _say(self, line: str) -> None:
        with suppress(BrokenPipeError, ValueError):  # Someone killed it, or we are a fork.
            self._pipe.write(line.encode())


def owner_id() -> str:
    """Return the id for what this process starts. A process that has no guard yet gets one."""
    global _own_id
    if _own_id is None and not IS_POSIX:
        _own_id = os.urandom(4).hex()
    elif _own_id is None:
        guard = Guard()
        guard.watch_group(None)
        atexit.register(guard.dismiss)
        _own_id = guard.owner
    return _own_id


def folder_prefix(owner: str | None = None) -> str:
    """Return how the name of a temporary folder must start, for the guard to remove it."""
    return f"nofluke-{owner or owner_id()}"


def rely_on_parents_guard() -> None:
    """Use the owner id that the parent gave this process, instead of starting a guard of its own."""
    global _own_id
    _own_id = os.environ[OWNER]


def _let_go_in_fork() -> None:
    """Close the guards' pipes in a fork, or the guards would not notice the parent's death."""
    for guard in _guards:
        guard._pipe.close()


if IS_POSIX:
    os.register_at_fork(after_in_child=_let_go_in_fork)
