"""Recognises errors that arise only because trials run on several threads. They are not the agent's fault."""

import asyncio
import re

from nofluke.core.errors import NoflukeError, causes, describe
from nofluke.core.trace import Trace
from nofluke.processes.activity import current_activity

# These libraries have no exception types of their own for it.
_WRONG_THREAD = re.compile(
    "objects created in a thread can only be used in that same thread"  # sqlite3 and Django
    "|only works in main thread"  # signal
    "|main thread is not in main loop"  # tkinter
    "|annot switch to a different thread"  # greenlet, under Playwright's sync API
    "|is unsendable, but sent to another thread"  # PyO3
    "|(?:bound|attached|belongs) to a different (?:event )?loop"  # asyncio
    "|Timeout context manager should be used inside a task"  # aiohttp, on a loop that is not its session's
)
# Async code that meets these would meet them in a script too.
_SHARED_LOOP = re.compile("This event loop is already running|Event loop is closed")
_OTHER_LOOP = "a client that is bound to one thread's event loop was used on another's"


def note_error(error: BaseException, *, on_one_of_many_threads: bool) -> None:
    """Mark the current trial if `error`, or one that led to it, comes from being on the wrong thread."""
    activity = current_activity.get()
    if activity is None:
        return
    for message in map(describe, causes(error)):
        if _WRONG_THREAD.search(message) or (on_one_of_many_threads and _SHARED_LOOP.search(message)):
            activity.thread_error = message


def thread_error_in_tools(trace: Trace) -> str | None:
    """Return a wrong-thread error from a tool call. Frameworks pass these to the model instead of raising."""
    errors = (str(call.error) for call in trace.tool_calls or () if call.error)
    return next(filter(_WRONG_THREAD.search, errors), None)


def refuse_other_loop(loop: asyncio.AbstractEventLoop) -> None:
    """Raise, as asyncio does in debug mode, if code on another running loop is using `loop`."""
    activity = current_activity.get()
    if activity is not None and asyncio._get_running_loop() not in (None, loop):
        activity.thread_error = _OTHER_LOOP
        raise RuntimeError(_OTHER_LOOP)


def refusal(fault: str, case_id: str, *, ran_alone: bool) -> NoflukeError:
    """Return the error that stops a run whose code is not thread-safe."""
    problem = f"case {case_id!r} ran code that is not safe for threads, which says nothing about the agent"
    if ran_alone:
        fix = "set `isolate: true` on the agent, or make the client or connection inside the function"
    else:
        fix = "set `concurrency: 1`, or `isolate: true` on the agent, which gives each trial a process"
    return NoflukeError(f"{problem}: {fault}", fix)
