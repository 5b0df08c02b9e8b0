"""Running one trial of a marked test through pytest's set-up, call and teardown, without reporting it."""

import inspect
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass
from functools import wraps
from typing import Any, Literal, NamedTuple
from unittest import SkipTest

import pytest

from nofluke.agents.user_code import can_reach_tools
from nofluke.core import limits
from nofluke.core import tool_log as live
from nofluke.core.trial import Trial, current_trial
from nofluke.pytest_plugin import TIMEOUT
from nofluke.pytest_plugin.loops import OneLoop, as_sync_test
from nofluke.workflows.expect import BodyLog

_NOT_FAILURES = (pytest.skip.Exception, SkipTest)


class Phase(NamedTuple):
    report: pytest.TestReport
    error: BaseException | None


@dataclass
class Attempt:
    """What happened in one trial."""

    trial: Trial
    log: BodyLog
    setup: Phase
    call: Phase | None  # None if the set-up did not pass.
    teardown: Phase
    seconds: float | None

    @property
    def phases(self) -> list[Phase]:
        return [phase for phase in (self.setup, self.call, self.teardown) if phase]


class Attempts:
    """Runs the trials of one test. It is registered as a pytest plugin meanwhile, for its hooks."""

    def __init__(self, item: pytest.Function, loop: OneLoop) -> None:
        self._item, self._loop = item, loop
        self._properties = list(item.user_properties)
        self._reaches_tools = False
        self._debugged = False
        self._in_body = False

    def run(self, trial: Trial, before_body: Callable[[], object]) -> Attempt:
        item, log = self._item, BodyLog(has_tools=self._has_tools)
        call = seconds = None
        self._renew()
        self._loop.enter_trial(trial, log)
        with _inside(trial, log), _timed(item):
            try:
                setup = self._phase("setup", lambda: item.ihook.pytest_runtest_setup(item=item))
                if setup.report.passed:
                    folder: Any = item.funcargs.get("tmp_path")
                    trial.made_folder = folder
                    before_body()
                    call, seconds = self._body(log)
            finally:
                # With a twin as the next test, pytest tears down this test's own fixtures and no others.
                twin = copy(item)
                teardown = self._phase(
                    "teardown", lambda: item.ihook.pytest_runtest_teardown(item=item, nextitem=twin)
                )
        return Attempt(trial, log, setup, call, teardown, seconds)

    def _renew(self) -> None:
        """Reset the parts of the item that a trial uses up. Pytest has no public way to run a test again."""
        item = self._item
        item._initrequest()
        item._report_sections = []
        item.user_properties = list(self._properties)
        if isinstance(item.parent, pytest.Class):
            vars(item).pop("_instance", None)
            vars(item).pop("_obj", None)

    def _body(self, log: BodyLog) -> tuple[Phase, float]:
        item, body, seconds = self._item, self._item.obj, 0.0

        def call() -> None:
            nonlocal seconds
            self._in_body, log.started = True, log.clock()
            live.open_logs.add(log)
            item.obj = _in_this_trial(body) if inspect.iscoroutinefunction(body) else body
            try:
                item.ihook.pytest_runtest_call(item=item)
            finally:
                live.open_logs.discard(log)
                item.obj, self._in_body, seconds = body, False, log.seconds

        return self._phase("call", call), seconds

    def _phase(self, when: Literal["setup", "call", "teardown"], work: Callable[[], object]) -> Phase:
        item, debug = self._item, self._item.config.getoption("usepdb", False)
        stops = (pytest.exit.Exception, *(() if debug else (KeyboardInterrupt,)))
        call: Any = pytest.CallInfo.from_call(work, when, reraise=stops)
        report = item.ihook.pytest_runtest_makereport(item=item, call=call)
        if debug and report.failed and call.excinfo and not self._debugged:  # While its fixtures are alive.
            self._debugged = True
            item.ihook.pytest_exception_interact(node=item, call=call, report=copy(report))
        return Phase(report, call.excinfo.value if call.excinfo else None)

    def _has_tools(self) -> bool:
        sources = [self._item.function, *self._item.funcargs.values()]
        self._reaches_tools = self._reaches_tools or any(map(_reaches_tools, sources))
        return self._reaches_tools

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        """Make a failed subtest fail its trial. Pytest would otherwise count it as a test of its own."""
        __tracebackhide__ = True
        if self._in_body and call.excinfo and not call.excinfo.errisinstance(_NOT_FAILURES):
            raise call.excinfo.value
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: Any
    ) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        if fixturedef.scope == "function":
            if hasattr(request, "param"):
                request.param = _fresh(request.param)
            with self._loop.around_fixture(fixturedef):
                return (yield)
        # A wider-scoped fixture, and any task that it starts, outlives the trial that happens to come first.
        with _inside(None, None):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, Any, Any]:
        """Run an async test on the shared loop. One that pytest-asyncio runs is already sync by now."""
        __tracebackhide__ = True
        body = pyfuncitem.obj
        if inspect.iscoroutinefunction(body) and (backend := pyfuncitem.funcargs.get("anyio_backend")):
            self._loop.hold_anyio(backend)
        elif inspect.iscoroutinefunction(body):
            pyfuncitem.obj = as_sync_test(body, pyfuncitem)
        try:
            with warnings.catch_warnings():  # A Python check may `return False`. In a test, that would pass.
                warnings.simplefilter("error", pytest.PytestReturnNotNoneWarning)
                return (yield)
        finally:
            pyfuncitem.obj = body


@contextmanager
def _inside(trial: Trial | None, log: live.ToolLog | None) -> Iterator[None]:
    trial_token, log_token = current_trial.set(trial), live.current_log.set(log)
    try:
        yield
    finally:
        current_trial.reset(trial_token)
        live.current_log.reset(log_token)


@contextmanager
def _timed(item: pytest.Function) -> Iterator[None]:
    """Apply pytest-timeout's limit to the block, if the test has one."""
    with ExitStack() as stack:
        if TIMEOUT in item.stash:
            item.config.hook.pytest_timeout_set_timer(item=item, settings=item.stash[TIMEOUT])
            stack.callback(item.config.hook.pytest_timeout_cancel_timer, item=item)
        yield


def _in_this_trial(body: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an async test so that it sees the current trial, and fails if it returns a value.

    Anyio may run it in a task that is older than the trial, and async plugins ignore what it returns.
    """
    trial, log = current_trial.get(), live.current_log.get()

    @wraps(body)
    async def run(**fixtures: Any) -> None:
        with _inside(trial, log):
            if await body(**fixtures) is not None:
                raise TypeError(
                    "a test should return None. Did you mean to use `assert` instead of `return`?"
                )

    return run


def _reaches_tools(source: Any) -> bool:
    try:
        return can_reach_tools(source)
    except Exception:  # A fixture's value may be a proxy that raises when it is looked at.
        return False


def _fresh(value: Any, depth: int = 0) -> Any:
    """Copy a parameter's plain containers, so that a list of messages does not grow between trials."""
    if depth < limits.NESTING and type(value) is dict:
        return {key: _fresh(item, depth + 1) for key, item in value.items()}
    if depth < limits.NESTING and type(value) in (list, tuple, set):
        return type(value)(_fresh(item, depth + 1) for item in value)
    return value
