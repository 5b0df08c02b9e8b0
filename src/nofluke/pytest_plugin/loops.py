"""One event loop for all the trials of a marked test, whichever plugin runs its async code.

A module-level async client is bound to the loop that first used it, and would fail in every later trial.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import wraps
from typing import Any

import pytest

from nofluke.core import tool_log as live
from nofluke.core.trial import Trial, current_trial
from nofluke.runner.loop import shared_loop

_SCOPES = ("function", "class", "module", "package", "session")


class OneLoop(ExitStack):
    """Keeps pytest-asyncio's or anyio's loop open from one trial to the next, until it is closed."""

    _asyncio_runner: Any = None
    _anyio_runner: Any = None

    @contextmanager
    def around_fixture(self, fixturedef: Any) -> Iterator[None]:
        """Wrap a fixture's set-up. If it is pytest-asyncio's loop, reuse the loop of the first trial."""
        make = fixturedef.func

        def runner(**arguments: Any) -> Any:
            if self._asyncio_runner is None:
                self._asyncio_runner = self.enter_context(contextmanager(make)(**arguments))
            return self._asyncio_runner

        with pytest.MonkeyPatch.context() as patch:
            if fixturedef.argname == "_function_scoped_runner":
                patch.setattr(fixturedef, "func", runner)
            yield

    def hold_anyio(self, backend: object) -> None:
        from anyio.pytest_plugin import extract_backend_and_options, get_runner

        if self._anyio_runner is None:
            self._anyio_runner = self.enter_context(get_runner(*extract_backend_and_options(backend)))
            self.callback(self.enter_trial, None, None)

    def enter_trial(self, trial: Trial | None, log: live.ToolLog | None) -> None:
        """Tell anyio's task which trial it is in. It runs every fixture, and is older than the trial."""

        async def enter() -> None:
            current_trial.set(trial)
            live.current_log.set(log)

        if self._anyio_runner is not None:
            self._anyio_runner.run_fixture(enter, {})


def as_sync_test(body: Callable[..., Any], item: pytest.Function) -> Callable[..., Any]:
    """Return a sync function that runs an async test which no plugin has claimed."""

    @wraps(body)
    def run(**fixtures: Any) -> Any:
        # What a pytest-asyncio fixture made works only on the loop that made it.
        for scope in _SCOPES:
            if (name := f"_{scope}_scoped_runner") in item._request.fixturenames:
                return item._request.getfixturevalue(name).run(body(**fixtures), context=copy_context())
        with shared_loop() as loop:
            task = loop.create_task(body(**fixtures))
            try:
                return loop.run_until_complete(task)
            finally:
                task.cancel()  # After a time limit or Ctrl-C, it would go on in the next trial.

    return run
