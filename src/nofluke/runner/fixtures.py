"""Runs a suite's `fixture` and `state` functions around a trial. An error in either leaves it ungraded."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, contextmanager
from contextvars import copy_context
from copy import deepcopy
from typing import Any

from nofluke.core import limits
from nofluke.core.case import Case
from nofluke.core.data import to_data
from nofluke.core.errors import Ungraded, describe
from nofluke.core.protocols import TrialContext
from nofluke.runner.sync_executor import SyncExecutor


@asynccontextmanager
async def fixture_around(
    fixture: Callable[..., Any], case: Case, context: TrialContext, executor: SyncExecutor
) -> AsyncIterator[None]:
    """Set the fixture up, and tear it down afterwards.

    The trial's exception is not thrown into the fixture, so its teardown runs even without a `finally`.
    """
    case = deepcopy(case, {id(case.checks): case.checks})
    async with _ungraded_on_error("the fixture failed"):
        manager = _as_manager(await executor(fixture, case), executor)
        context.trial.fixture = await manager.__aenter__()
    try:
        yield
    finally:
        async with _ungraded_on_error("the fixture's teardown failed"):
            await manager.__aexit__(None, None, None)


async def save_state(state: Callable[..., Any], context: TrialContext) -> None:
    """Put what the suite's `state` function returns into the trace."""
    async with _ungraded_on_error("the state function failed"):
        context.trace.state = to_data(await context.call(state, context.trial.fixture))


@asynccontextmanager
async def _ungraded_on_error(what: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(limits.FIXTURE_SECONDS):
            yield
    except (Exception, SystemExit) as error:
        raise Ungraded(f"{what}: {describe(error)}") from None


def _as_manager(made: Any, executor: SyncExecutor) -> Any:
    """Return an async context manager for whatever the fixture function returned."""
    if inspect.isasyncgen(made):  # A bare `yield`, as in a pytest fixture.
        return asynccontextmanager(lambda: made)()
    if inspect.isgenerator(made):
        made = contextmanager(lambda generator: generator)(made)
    if hasattr(made, "__aenter__"):
        return made
    if not hasattr(made, "__enter__"):
        raise TypeError(f"it returned a {type(made).__name__}; make it a context manager, or have it yield")
    return _OnExecutor(made, executor)


class _OnExecutor:
    """Runs a sync context manager on the trial's thread, and passes on the context variables it sets."""

    def __init__(self, manager: Any, executor: SyncExecutor) -> None:
        self._manager, self._executor, self._variables = manager, executor, copy_context()
        self._tokens: list[Any] = []

    async def __aenter__(self) -> Any:
        entering = asyncio.ensure_future(self._attempt(self._manager.__enter__))
        try:
            value, error = await asyncio.shield(entering)
        except asyncio.CancelledError:
            # Interrupted, but the thread goes on to finish the set-up, and that must be undone.
            done, _ = await asyncio.wait([entering], timeout=10)
            if done and entering.result()[1] is None:
                await self.__aexit__()
            raise
        if error is not None:
            raise error
        self._tokens = [variable.set(value) for variable, value in self._variables.items()]
        return value

    async def __aexit__(self, *_: object) -> None:
        for token in self._tokens:
            token.var.reset(token)
        leaving = asyncio.ensure_future(self._attempt(self._manager.__exit__, None, None, None))
        try:
            _, error = await asyncio.shield(leaving)
        except asyncio.CancelledError:
            await asyncio.wait([leaving], timeout=10)
            raise
        if error is not None:
            raise error

    async def _attempt(self, method: Callable[..., Any], *args: Any) -> tuple[Any, BaseException | None]:
        try:
            return await self._executor.run(lambda: self._variables.run(method, *args)), None
        except (Exception, SystemExit) as error:  # Raised from a task, SystemExit would stop the loop.
            return None, error
