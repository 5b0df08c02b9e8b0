"""`@nofluke.tool`, and the log in which it records the tool calls of the trial in progress."""

import functools
import inspect
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, TypeVar, overload

from nofluke.core.data import to_data
from nofluke.core.errors import describe
from nofluke.core.trace import ToolCall
from nofluke.core.trial import current_trial

F = TypeVar("F", bound=Callable[..., Any])
# Frameworks hand a tool their own state under these types. It may hold keys, so it is not recorded.
_INJECTED = ("RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime")


@dataclass(slots=True)
class TimedCall:
    """A tool call, timed in nanoseconds since 1970. A `start` of 0 or an `end` of None is unknown."""

    call: ToolCall
    start: int = 0
    end: int | None = None


@dataclass(slots=True, eq=False)
class ToolLog:
    """The calls of `@tool` functions, and the OpenTelemetry spans, during one call of an agent."""

    calls: list[TimedCall] = field(default_factory=list)
    spans: dict[int, Any] = field(default_factory=dict)  # By id.
    unclaimed_spans: list[Any] = field(default_factory=list)  # They may belong to another trial.
    incomplete: bool = False  # A call was made that may have belonged to this log.
    abandoned: bool = False  # The trial is over, and the agent's code may run on.


current_log: ContextVar[ToolLog | None] = ContextVar("nofluke_tools", default=None)
# Called as each `@tool` call starts and ends, in a worker process that may die before it can report.
call_watcher: ContextVar[Callable[[ToolCall], None] | None] = ContextVar("nofluke_watcher", default=None)
open_logs: set[ToolLog] = set()  # Of the agent calls in progress.
# Module objects where possible, because two suites may each have a module named `bot`.
modules_with_tools: set[ModuleType | str] = set()


@overload
def tool(function: F, /, *, name: str | None = None) -> F: ...
@overload
def tool(*, name: str | None = None) -> Callable[[F], F]: ...
def tool(function: Any = None, /, *, name: str | None = None) -> Any:
    """Record each call of this function in the trial's trace. Outside a trial it changes nothing."""
    if function is None:
        return functools.partial(tool, name=name)
    modules_with_tools.add(sys.modules.get(function.__module__) or function.__module__)
    tool_name = name or function.__name__
    signature = inspect.signature(function)

    @functools.wraps(function)
    def sync_tool(*args: Any, **kwargs: Any) -> Any:
        with _recording(tool_name, signature, args, kwargs) as keep:
            return keep(function(*args, **kwargs))

    @functools.wraps(function)
    async def async_tool(*args: Any, **kwargs: Any) -> Any:
        with _recording(tool_name, signature, args, kwargs) as keep:
            return keep(await function(*args, **kwargs))

    return async_tool if inspect.iscoroutinefunction(function) else sync_tool


@contextmanager
def _recording(
    name: str, signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Iterator[Callable[[Any], Any]]:
    log, candidates = find_log()
    if log is None:
        for other in candidates:
            other.incomplete = True
        yield lambda result: result
        return
    call = ToolCall(name, to_data(_by_name(signature, args, kwargs), lenient=True))
    timed, watcher = TimedCall(call, time.time_ns()), call_watcher.get()
    log.calls.append(timed)
    if watcher:
        watcher(call)

    def keep(result: Any) -> Any:
        call.result = to_data(result, lenient=True)
        return result

    try:
        yield keep
    except Exception as error:
        call.error = describe(error)
        raise
    finally:
        timed.end = time.time_ns()
        if watcher:
            watcher(call)


def find_log() -> tuple[ToolLog | None, tuple[ToolLog, ...]]:
    """Return the log that the caller belongs to or, if that is unclear, None and the candidates."""
    if current_trial.get() is None:  # A thread that the agent started does not inherit the context.
        logs = tuple(open_logs)
        return (logs[0], ()) if len(logs) == 1 else (None, logs)
    log = current_log.get()
    if log is None or log.abandoned:  # None in a fixture or a check: their calls are not the agent's.
        return None, ()
    # A task that outlives the trial that started it may be working for any trial now.
    return (log, ()) if log in open_logs else (None, tuple(open_logs))


def _by_name(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return a call's arguments by name, without `self` and what a framework injects."""
    try:
        passed = signature.bind(*args, **kwargs).arguments
    except TypeError:  # The call is about to fail, and the trace should show it.
        return {**dict(zip(signature.parameters, args, strict=False)), **kwargs}
    named: dict[str, Any] = {}
    for position, (name, value) in enumerate(passed.items()):
        if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            named.update(value)
        elif (position or name not in ("self", "cls")) and type(value).__name__ not in _INJECTED:
            named[name] = value
    return named
