"""The trial in progress, as the agent's own code can reach it."""

import functools
import inspect
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, overload

from nofluke.core.data import to_data
from nofluke.core.errors import describe
from nofluke.core.trace import ToolCall

F = TypeVar("F", bound=Callable[..., Any])
# Frameworks hand a tool their own state under these types. It is no argument, and may hold keys.
_INJECTED = ("RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime")


@dataclass(slots=True, weakref_slot=True)  # Its secrets are remembered for as long as it lives.
class Trial:
    """`id` is unique to the trial. `seed` follows from the run's seed, the case and `index`."""

    id: str
    index: int
    seed: int
    folder: Path | None = None
    fixture: Any = None


@dataclass(slots=True)
class TimedCall:
    """In nanoseconds since 1970, as spans are. A `start` of 0 and an `end` of None are unknown."""

    call: ToolCall
    start: int = 0
    end: int | None = None


@dataclass(slots=True, eq=False)
class ToolLog:
    """The calls of `@tool` functions, and the OpenTelemetry spans, during one call of an agent."""

    calls: list[TimedCall] = field(default_factory=list)
    spans: dict[int, Any] = field(default_factory=dict)  # By id.
    unclaimed_spans: list[Any] = field(default_factory=list)  # This trial's, or another's.
    incomplete: bool = False
    abandoned: bool = False  # The trial is over, and the agent's code may run on.


current_trial: ContextVar[Trial | None] = ContextVar("nofluke_trial", default=None)
current_log: ContextVar[ToolLog | None] = ContextVar("nofluke_tools", default=None)
# Told as each call of a `@tool` function starts and ends, in a process that may not live to report it.
call_watcher: ContextVar[Callable[[ToolCall], None] | None] = ContextVar("nofluke_watcher", default=None)
open_logs: set[ToolLog] = set()
# Not by name, unless it was never imported: two suites may each have a bot.py.
modules_with_tools: set[ModuleType | str] = set()


def current() -> Trial:
    """The trial that is running: its `id`, `index`, `seed`, `folder` and `fixture`."""
    trial = current_trial.get()
    if trial is None:
        raise LookupError(
            "nofluke.current() was called outside a trial. In a thread of your own, "
            "run the code through contextvars.copy_context().run"
        )
    return trial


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
    log, unsure = claim()
    if log is None:
        for other in unsure:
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


def claim() -> tuple[ToolLog | None, tuple[ToolLog, ...]]:
    """The log for what is happening now or, where there is no telling, the logs that it might be for."""
    if current_trial.get() is None:  # A thread that the agent started does not inherit the context.
        logs = tuple(open_logs)
        return (logs[0], ()) if len(logs) == 1 else (None, logs)
    log = current_log.get()
    if log is None or log.abandoned:  # None in a fixture or a check: their calls are not the agent's.
        return None, ()
    # A task that outlives the trial that started it may be working for any trial now.
    return (log, ()) if log in open_logs else (None, tuple(open_logs))


def _by_name(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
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
