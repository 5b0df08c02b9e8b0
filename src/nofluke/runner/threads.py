"""The threads that run sync code. They are reused between runs, as a script's own thread would be."""

import asyncio
import atexit
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from nofluke.runner.loop import EventLoop
from nofluke.runner.thread_safety import refuse_other_loop

_MOST_IDLE = 64


class TrialThread:
    """Runs one job after another. A daemon, so that a job that never returns holds up no exit."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._loop: _ThreadLoop | None = None
        thread = threading.Thread(target=self._serve, name="nofluke trial", daemon=True)
        thread.start()
        self.id = thread.native_id or 0

    def submit(self, job: Callable[[], None]) -> None:
        self._jobs.put(job)

    def retire(self) -> None:
        """End the thread once its jobs are done."""
        self._jobs.put(None)

    def close_loop(self) -> None:
        if self._loop is not None and self._loop.is_made and not self._loop.is_running():
            self._loop.close()

    def _serve(self) -> None:
        while job := self._jobs.get():
            if not _has_open_loop():  # `asyncio.run` takes the thread's loop away, and a job may close it.
                self.close_loop()
                self._loop = _ThreadLoop()
                asyncio.set_event_loop(self._loop)
            job()
        self.close_loop()


def _has_open_loop() -> bool:
    try:
        return not asyncio.get_event_loop().is_closed()
    except RuntimeError:
        return False


class _ThreadLoop(EventLoop):
    """The loop that `asyncio.get_event_loop()` gives sync code. It notices use from another loop.

    It is set up on first use, since a loop takes three file descriptors and few agents need one.
    """

    is_made = False

    def __init__(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if self.is_made:
            raise AttributeError(name)
        self.is_made = True
        super().__init__()
        return getattr(self, name)

    def is_closed(self) -> bool:
        return self.is_made and super().is_closed()

    def __del__(self) -> None:
        if self.is_made and not self.is_closed() and not self.is_running():
            self.close()

    def call_soon(self, *args: Any, **keywords: Any) -> asyncio.Handle:  # type: ignore[override]
        refuse_other_loop(self)
        return super().call_soon(*args, **keywords)

    def _add_reader(self, *args: Any, **keywords: Any) -> Any:
        """Reading from a connection of this loop on another would wait for ever, with no error."""
        refuse_other_loop(self)
        return super()._add_reader(*args, **keywords)  # type: ignore[misc]


_idle: list[TrialThread] = []


def take_thread() -> TrialThread:
    """Return the thread that was given back last, so that at `concurrency: 1` it is always the same."""
    try:
        return _idle.pop()
    except IndexError:
        return TrialThread()


def give_back(thread: TrialThread) -> None:
    if len(_idle) < _MOST_IDLE:
        _idle.append(thread)
    else:
        thread.retire()


@atexit.register
def _close_loops() -> None:
    for thread in _idle:
        thread.close_loop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # A fork has none of its parent's threads.
