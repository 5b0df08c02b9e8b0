"""Runs a coroutine from sync code, on one event loop that lasts as long as the process.

An async client is bound to the loop that first used it. So a module-level client works in a second run only
if that run has the same loop.
"""

import asyncio
import atexit
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from time import perf_counter
from typing import Any, TypeVar

from nofluke.core import limits
from nofluke.processes.activity import current_activity, hold_up_trials
from nofluke.processes.board import LOOP_BEAT, RUNNING, board
from nofluke.processes.link import BEAT_SECONDS
from nofluke.processes.signals import signals_deferred

if sys.platform == "win32":
    from asyncio import ProactorEventLoop as EventLoop
else:
    from asyncio import SelectorEventLoop as EventLoop

__all__ = ["EventLoop", "run_to_end", "shared_loop"]

T = TypeVar("T")

_BLOCKING_SECONDS = 0.05


class _TrialLoop(EventLoop):
    """An event loop that notes which trial each callback belongs to, to know which one blocks it."""

    _closed: bool
    _debug: bool
    _ready: deque[asyncio.Handle]

    def call_soon(self, callback: Callable[..., Any], *args: Any, context: Any = None) -> asyncio.Handle:  # type: ignore[override]
        if self._closed or self._debug:
            return super().call_soon(_run_callback, callback, args, context=context)
        # What the base class does, without its three calls. Every step of every trial comes through here.
        handle = asyncio.Handle(_run_callback, (callback, args), self, context)
        self._ready.append(handle)
        return handle


def _run_callback(callback: Callable[..., Any], args: tuple[Any, ...]) -> None:
    activity, began, cells = current_activity.get(), perf_counter(), board.cells
    if activity is not None:
        cells[RUNNING] = activity.row
    try:
        callback(*args)
    finally:
        if (seconds := perf_counter() - began) > _BLOCKING_SECONDS and cells[RUNNING]:
            hold_up_trials(seconds, but=current_activity.get())
        cells[RUNNING] = 0


# More than one only if runs overlap: in several threads, or when an agent starts a run of its own.
_loops: dict[_TrialLoop, threading.Lock] = {}


@contextmanager
def shared_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """Lend the process's event loop, which is not running. Tasks left on it continue the next time."""
    for loop, lent in list(_loops.items()):
        if not loop.is_closed() and lent.acquire(blocking=False):
            break
    else:
        loop, lent = _TrialLoop(), threading.Lock()
        # The default pool has a handful of threads, and queueing for one would be timed as the agent's.
        loop.set_default_executor(ThreadPoolExecutor(limits.CONCURRENCY, "nofluke agent"))
        lent.acquire()
        _loops[loop] = lent
    try:
        yield loop
    finally:
        lent.release()


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` and return its result, even inside a running loop. A signal first cancels it cleanly."""
    with shared_loop() as loop:
        task = loop.create_task(work)
        with signals_deferred(lambda: loop.call_soon_threadsafe(task.cancel)):
            if asyncio._get_running_loop():
                thread = threading.Thread(target=_drive, args=(loop, task), name="nofluke run", daemon=True)
                thread.start()
                while thread.is_alive():
                    thread.join(0.1)
            else:
                _drive(loop, task)
    if task.cancelled():
        raise KeyboardInterrupt
    return task.result()


def _drive(loop: asyncio.AbstractEventLoop, task: asyncio.Future[Any]) -> None:
    """Run the loop until `task` is done, with a heartbeat that shows the watchdog that it is not blocked."""
    next_beat: asyncio.TimerHandle

    def beat() -> None:
        nonlocal next_beat
        board.cells[LOOP_BEAT] += 1
        next_beat = loop.call_later(BEAT_SECONDS, beat)

    def stop(_: object) -> None:
        loop.stop()

    next_beat = loop.call_later(0, beat)
    task.add_done_callback(stop)
    try:
        while not task.done():  # An agent may stop the loop too.
            # asyncio lets SystemExit out of the loop from any task, also one that the agent started.
            with suppress(SystemExit):
                loop.run_forever()
    except BaseException:
        task.cancel()  # Or it would go on in the next run.
        raise
    finally:
        task.remove_done_callback(stop)
        next_beat.cancel()


@atexit.register
def _close_loops() -> None:
    for loop, lent in _loops.items():
        if not loop.is_closed() and lent.acquire(blocking=False):
            strays = asyncio.all_tasks(loop)
            for stray in strays:
                stray.cancel()
            closing = {*strays, loop.create_task(loop.shutdown_asyncgens())}
            _drive(loop, loop.create_task(asyncio.wait(closing, timeout=1)))
            loop.close()


def _keep_loops_from_fork() -> None:
    """A fork shares its parent's selector, so it must neither run those loops nor close them."""
    for lent in _loops.values():
        lent.acquire(blocking=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_loops_from_fork)
