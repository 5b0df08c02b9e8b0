"""Times an agent's answer, and enforces its timeout."""

import asyncio
from collections.abc import Awaitable, Callable
from time import perf_counter

from nofluke.core.errors import AgentError, Ungraded
from nofluke.core.protocols import TrialContext

_GRACE_SECONDS = 2.0  # For a cancelled agent to clean up.
_RECHECK_SECONDS = 0.05  # How often to look again while the clock is stopped for a provider.


async def answer_in_time(answer: Callable[[TrialContext], Awaitable[None]], context: TrialContext) -> None:
    """Await `answer`, and record in the trace how long it took.

    Raise AgentError if it times out, or Ungraded if it times out during a provider's outage.
    """
    started = ended = 0.0
    is_replaying = context.model_calls is not None and context.model_calls.original is not None

    async def timed() -> None:
        nonlocal started, ended
        started = perf_counter()
        try:
            await answer(context)
        finally:
            ended = perf_counter()

    def spent(until: float | None = None) -> float:
        return max(0.0, (ended or until or perf_counter()) - started - context.waited)

    def allowed() -> float:
        return context.timeout + context.held_up

    # In a task of its own, so that we can walk away from an agent that ignores cancellation.
    task = asyncio.create_task(timed())
    try:
        await asyncio.sleep(0)
        while not task.done() and spent(context.waiting_since) < allowed():
            left = 0.0 if is_replaying else allowed() - spent()  # A replayed call makes the clock jump.
            await asyncio.wait([task], timeout=max(left, _RECHECK_SECONDS))
    finally:
        seconds, in_time, outage = spent(), task.done(), context.outage
        if in_time and not task.cancelled():
            task.exception()  # Marks it as seen, in case we are being cancelled.
        if not in_time:
            task.cancel()
            task.add_done_callback(lambda _: task.cancelled() or task.exception())
            await asyncio.wait([task], timeout=_GRACE_SECONDS)
    context.trace.seconds = seconds
    if in_time and task.cancelled():
        raise AgentError("CancelledError: the agent cancelled itself")
    if in_time:
        task.result()
    elif outage is not None:
        raise Ungraded(f"{outage} when its {context.timeout:g} s were up")
    if not in_time or seconds > allowed():  # An agent that blocks the loop can finish, but late.
        raise AgentError(f"timed out after {context.timeout:g} s")
