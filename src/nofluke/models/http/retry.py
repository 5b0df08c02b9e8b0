"""Retries and the limit on requests per minute, for every request that nofluke sends."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Annotated, TypeVar

from aiolimiter import AsyncLimiter
from pydantic import Field
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

from nofluke.core.config import NUMERIC, Config, Count
from nofluke.core.data import count
from nofluke.core.errors import TryAgain, Ungraded
from nofluke.core.parts import Workspace
from nofluke.core.waiting import NOTICE_AFTER_SECONDS, Clock, off_the_clock, say_waiting
from nofluke.files.descriptors import wait_out_shortage
from nofluke.models.http.stalls import ProviderHealth, StallPolicy, StallTimer

T = TypeVar("T")

LONGEST_WAIT = 60.0
FIRST_CONTACT_SECONDS = 5.0  # A wrong address should not cost every trial all of its retries.
_jitter = random.Random()  # Separate, because the agent may have seeded the global generator.


class Unreachable(TryAgain):
    """No connection could be made."""


class RateLimited(TryAgain):
    """The server is rate limiting. `hint` is a delay that its error body asked for."""

    def __init__(self, reason: str, after: float | None, hint: float = 0.0) -> None:
        super().__init__(reason, after)
        self.hint = hint


class RequestAdjusted(TryAgain):
    """The server refused an API or a field that the next attempt avoids. This uses up no retry."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, 0.0)


@dataclass
class _Host:
    """What the trials of a run share about one server."""

    limiter: AsyncLimiter | None
    reached: bool = False
    first_tried: float = field(default_factory=time.monotonic)
    health: dict[str, ProviderHealth] = field(default_factory=dict)  # By model.

    @property
    def seems_absent(self) -> bool:
        return not self.reached and time.monotonic() - self.first_tried > FIRST_CONTACT_SECONDS


@dataclass(kw_only=True)
class Retrying(Config):
    """The retry settings of anything that sends requests to a server."""

    # If a third of all replies fail, fewer than one request in a million fails 13 times in a row.
    retries: Count = 12
    requests_per_minute: Annotated[float, Field(gt=0, allow_inf_nan=False), NUMERIC] | None = None

    async def with_retries(
        self,
        send: Callable[[], Awaitable[T]],
        server: str,
        workspace: Workspace,
        clock: Clock,
        stalls: StallPolicy | None = None,
    ) -> T:
        """Call `send` until it succeeds, or raise Ungraded. Only the last attempt counts on the clock.

        Without `stalls`, the server is itself under test, so its silences count as the agent's time.
        """
        rate = self.requests_per_minute
        if (host := workspace.hosts.get((server, rate))) is None:
            # Space requests evenly. A bucket of a minute's worth would allow twice the limit at first.
            host = workspace.hosts[server, rate] = _Host(AsyncLimiter(1, 60 / rate) if rate else None)
        attempts, began = 0, time.monotonic()
        timer = StallTimer(server, host.health, clock, stalls) if stalls else None

        async def send_timed() -> T:
            nonlocal attempts
            started = time.perf_counter()
            try:
                async with timer.attempt(is_last=attempts > self.retries) if timer else nullcontext():
                    return await send()
            except (TryAgain, Ungraded) as error:
                host.reached |= not isinstance(error, Unreachable)
                if isinstance(error, RequestAdjusted):
                    attempts -= 1
                agent_may_have_run = isinstance(error, Ungraded) and stalls and stalls.streams
                if not agent_may_have_run:
                    clock.waited += time.perf_counter() - started
                raise

        async def attempt() -> T:
            nonlocal attempts
            attempts += 1
            if host.limiter is not None:
                with off_the_clock(clock):
                    pace = workspace.pace
                    await (pace(server, rate) if pace and rate else host.limiter.acquire())
            reply = await wait_out_shortage(send_timed, clock)
            host.reached = True
            return reply

        def announce(state: RetryCallState) -> None:
            so_far, pause = time.monotonic() - began, state.upcoming_sleep
            if state.outcome and so_far + pause >= NOTICE_AFTER_SECONDS:
                progress = f"{so_far:.0f} s so far, trying again in {math.ceil(pause)} s"
                say_waiting(server, f"{progress} ({state.outcome.exception()})")

        async def sleep(seconds: float) -> None:
            with off_the_clock(clock):
                await asyncio.sleep(seconds)

        try:
            return await AsyncRetrying(
                retry=retry_if_exception_type(TryAgain),
                stop=lambda _: attempts > self.retries or host.seems_absent,
                wait=_wait,
                before_sleep=announce,
                sleep=sleep,
                reraise=True,
            )(attempt)
        except TryAgain as error:
            tried = f" (tried {count(attempts, 'time')})" if host.reached and attempts > 1 else ""
            raise Ungraded(f"{error}{tried}") from None


def _wait(state: RetryCallState) -> float:
    """Return the pause before the next attempt: the server's own delay, or an exponential backoff."""
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, TryAgain) and error.after is not None:
        return min(error.after, LONGEST_WAIT)
    # With the higher cap, the default retries outlast a limit that is counted by the minute.
    cap, hint = (30.0, error.hint) if isinstance(error, RateLimited) else (8.0, 0.0)
    backoff = min(0.1 * 2.0 ** min(state.attempt_number - 1, 10), cap) * _jitter.uniform(0.5, 1)
    # A hint is rounded and takes no account of other trials, so a tiny one must not use up the retries.
    return min(max(hint, backoff), LONGEST_WAIT)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that the server's headers ask to wait, or None."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
