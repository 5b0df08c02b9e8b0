"""Detecting that a Python agent is only waiting for its provider, inside an SDK.

The SDKs wait ten minutes for a reply, so the trial usually times out first, with no exception to say why. A
background thread therefore samples the stacks of slow trials. Nothing in the SDKs is patched.
"""

import asyncio
import contextvars
import gc
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

from nofluke.agents.sdks.errors import SDKS, runs_in, sdk_request_in
from nofluke.core import tool_log as live
from nofluke.core.protocols import TrialContext
from nofluke.core.waiting import SILENCE_NOTICE_SECONDS, say_waiting

_SAMPLES_PER_TIMEOUT = 16
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
# What `async for` and `anext` await. They have no attribute that leads to the generator inside.
_WRAPPERS = ("async_generator_asend", "anext_awaitable", "coroutine_wrapper")


class Wait(NamedTuple):
    host: str
    seconds: float


@dataclass(slots=True)
class _Call:
    """One call of the agent, and the requests that it was last seen waiting on."""

    timeout: float
    report: Callable[[Wait | None], None]
    first_seen: dict[FrameType, float] = field(default_factory=dict)


_calls: dict[live.ToolLog, _Call] = {}
# Set in a worker process, to pass its waits on to the run's process.
wait_watcher: contextvars.ContextVar[Callable[[Wait | None], None]] = contextvars.ContextVar("nofluke_waits")
_thread: threading.Thread | None = None


def note_wait(context: TrialContext, wait: Wait | None) -> None:
    """Blame the provider for a timeout if one request has gone unanswered for half of it."""
    context.outage = None
    if wait is not None and wait.seconds >= context.timeout / 2:
        context.outage = f"the agent was still waiting for a reply from {wait.host}"
    if wait is not None and wait.seconds >= min(SILENCE_NOTICE_SECONDS, context.timeout / 2):
        say_waiting(wait.host, f"the agent has had no reply for {wait.seconds:.0f} s")


def watch(log: live.ToolLog, timeout: float, report: Callable[[Wait | None], None]) -> None:
    """Report the longest wait of the agent call that owns `log`, from another thread, until `unwatch`."""
    global _thread
    _calls[log] = _Call(timeout, wait_watcher.get(report))
    if _thread is None or not _thread.is_alive():
        _thread = threading.Thread(target=_poll, name="nofluke waits", daemon=True)
        with suppress(RuntimeError):  # No thread can be had just now, so the next call tries again.
            _thread.start()


def unwatch(log: live.ToolLog) -> None:
    del _calls[log]


def _poll() -> None:
    """Sample the stacks while agent calls are in progress. End after a while without any."""
    last_sample = last_busy = time.monotonic()
    while (now := time.monotonic()) - last_busy < _LONGEST_PAUSE or _calls:
        if calls := _calls.copy():
            last_busy = now
            pause = min(_LONGEST_PAUSE, min(call.timeout for call in calls.values()) / _SAMPLES_PER_TIMEOUT)
            if now - last_sample >= pause and any(sdk in sys.modules for sdk in SDKS):
                last_sample = now
                _sample(calls, now)
        time.sleep(_SHORTEST_PAUSE)


def _sample(calls: dict[live.ToolLog, _Call], now: float) -> None:
    """Find the SDK requests that each call is waiting on, and report each call's longest wait."""
    requests: dict[live.ToolLog | None, dict[FrameType, str]] = {}
    for frames, task in _stacks():
        if (index := sdk_request_in(frames)) is not None:
            variables = _context_of_thread(frames) if task is None else _context_of_task(task)
            log = variables.get(live.current_log) if variables else None
            if log is None and len(calls) == 1:  # A thread that the agent started has no context.
                (log,) = calls
            requests.setdefault(log, {})[_request_frame(frames, index)] = _host_of(frames, index)
    for log, call in calls.items():
        hosts, had_any = requests.get(log, {}), bool(call.first_seen)
        call.first_seen = {frame: call.first_seen.get(frame, now) for frame in hosts}
        if log in _calls and (hosts or had_any):
            waits = [Wait(hosts[frame], now - since) for frame, since in call.first_seen.items()]
            call.report(max(waits, key=lambda wait: wait.seconds, default=None))


def _request_frame(frames: list[FrameType], index: int) -> FrameType:
    """Return a frame that identifies this wait, because it lasts until the provider sends more.

    While a reply is arriving, that is the current read. Before, it is the SDK's call with all its retries.
    """
    if any(frame.f_code.co_name in ("iter_raw", "aiter_raw") for frame in frames[index:]):
        return frames[-1]
    while index and runs_in(frames[index - 1], *SDKS) and "client" in frames[index - 1].f_globals["__name__"]:
        index -= 1
    return frames[index]


def _host_of(frames: list[FrameType], index: int) -> str:
    for frame in frames[max(0, index - 1) :]:
        for name in ("request", "response", "self"):
            with suppress(Exception):  # These are the libraries' own variables, and may be anything.
                return str(frame.f_locals[name].url.netloc.decode())
    return str(frames[index].f_globals["__name__"]).partition(".")[0]


def _stacks() -> Iterator[tuple[list[FrameType], asyncio.Task[Any] | None]]:
    """Yield the frames of each thread, and of each task of a running loop, from the outermost inwards."""
    for innermost in sys._current_frames().values():
        frames = [frame for frame, _ in traceback.walk_stack(innermost)][::-1]
        yield frames, None
        for frame in frames:
            is_loop = frame.f_code is asyncio.BaseEventLoop.run_forever.__code__
            if is_loop and (loop := frame.f_locals.get("self")):
                for task in asyncio.all_tasks(loop):
                    yield list(awaited_frames(task.get_coro())), task


def awaited_frames(awaited: Any) -> Iterator[FrameType]:
    while awaited is not None:
        for kind, link in (("cr", "cr_await"), ("ag", "ag_await"), ("gi", "gi_yieldfrom")):
            if frame := getattr(awaited, f"{kind}_frame", None):
                yield frame
                awaited = getattr(awaited, link)
                break
        else:
            is_wrapper = type(awaited).__name__ in _WRAPPERS
            awaited = next(iter(gc.get_referents(awaited)), None) if is_wrapper else None


def _context_of_task(task: asyncio.Task[Any]) -> contextvars.Context | None:
    # Task.get_context came with Python 3.12.
    held = [task.get_context()] if hasattr(task, "get_context") else gc.get_referents(task)
    return next((one for one in held if isinstance(one, contextvars.Context)), None)


def _context_of_thread(frames: list[FrameType]) -> contextvars.Context | None:
    """Find another thread's context variables, which only the frame that entered them still holds."""
    for frame in reversed(frames):
        if runs_in(frame, "concurrent.futures"):  # asyncio.to_thread hands over partial(variables.run, ...).
            work = frame.f_locals.get("self")
            function = getattr(work, "fn", None) or frame.f_locals.get("fn")
            held = [getattr(getattr(function, "func", function), "__self__", None)]
        elif runs_in(frame, "nofluke", "anyio", "langchain_core", "langgraph"):
            held = list(frame.f_locals.values())
        else:
            continue
        for one in held:
            if isinstance(one, contextvars.Context) and live.current_log in one:
                return one
    return None
