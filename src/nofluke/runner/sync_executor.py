"""Runs the user's sync code on a thread, so that it does not block the event loop."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from nofluke.core.errors import Ungraded
from nofluke.processes.activity import current_activity
from nofluke.runner.thread_safety import note_error
from nofluke.runner.threads import TrialThread, give_back, take_thread

_Result = tuple[Any, BaseException | None]


class SyncExecutor:
    """Runs a trial's fixture, agent and checks on one thread, so that they can share a SQLite connection.

    A thread cannot be killed. After a timeout it is abandoned and a new one takes its place, so a function
    that never returns holds up no other trial.
    """

    def __init__(self, *, alone: bool = False) -> None:
        self.alone = alone  # No other trial is running.
        self.on_loop_thread = False  # For code that is bound to the thread that imported it.
        self._thread: TrialThread | None = None
        self._last_async: object = None

    async def __call__(self, function: Callable[..., Any], /, *args: Any) -> Any:
        """Call a sync or async function, and return its result."""
        if function is self._last_async or inspect.iscoroutinefunction(function):
            self._last_async = function  # Remembered, since the test is slower than a quick agent.
            result = function(*args)
        else:
            context = copy_context()
            result = await self.run(lambda: context.run(function, *args))
            if not inspect.isawaitable(result):
                return result
        try:
            return await result
        except Exception as error:
            note_error(error, on_one_of_many_threads=False)
            raise

    async def run(self, work: Callable[[], Any]) -> Any:
        """Run sync code, and return its result."""
        result, error = await (self._run_here(work) if self.on_loop_thread else self._run_on_thread(work))
        if error is not None:
            note_error(error, on_one_of_many_threads=not self.alone)
            raise error
        return result

    def close(self) -> None:
        if self._thread is not None:
            give_back(self._thread)
            self._thread = None

    async def _run_on_thread(self, work: Callable[[], Any]) -> _Result:
        try:
            self._thread = thread = self._thread or take_thread()
        except RuntimeError as error:
            raise Ungraded(f"nofluke {error}; lower `concurrency`") from None
        loop, activity = asyncio.get_running_loop(), current_activity.get()
        done: asyncio.Future[_Result] = loop.create_future()

        def job() -> None:
            result = _attempt(work)
            with suppress(RuntimeError):  # The run is over, and the caller has closed its loop.
                loop.call_soon_threadsafe(_settle, done, result)

        if activity:
            activity.on_thread(thread.id)
        thread.submit(job)
        try:
            return await done
        except asyncio.CancelledError:
            if self._thread is thread:
                self._thread = None
                if activity:
                    thread.submit(activity.abandon_thread())
                thread.retire()
            raise
        finally:
            if activity:
                activity.on_thread(0)

    def _run_here(self, work: Callable[[], Any]) -> asyncio.Future[_Result]:
        """Run `work` on the loop's own thread, with the loop hidden so that `work` can start one itself."""
        loop = asyncio.get_running_loop()
        done: asyncio.Future[_Result] = loop.create_future()

        def job() -> None:
            asyncio._set_running_loop(None)
            result = _attempt(work)
            asyncio._set_running_loop(loop)
            _settle(done, result)

        loop.call_soon(job)  # Outside any task, since tasks cannot nest.
        return done


def _attempt(work: Callable[[], Any]) -> _Result:
    try:
        return work(), None
    except BaseException as error:
        return None, error


def _settle(done: asyncio.Future[_Result], result: _Result) -> None:
    if not done.done():
        done.set_result(result)
