"""The one retry layer, and the limit on requests a minute."""

import asyncio
import math
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Annotated, TypeVar

from aiolimiter import AsyncLimiter
from pydantic import Field
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

from nofluke.core.config import NUMERIC, Config, Count
from nofluke.core.data import count
from nofluke.core.errors import TryAgain, Ungraded
from nofluke.core.protocols import TrialContext
from nofluke.core.waiting import NOTICE_AFTER_SECONDS, off_the_clock, say_waiting
from nofluke.files.descriptors import wait_out_shortage
from nofluke.models.http.stalls import ProviderHealth, StallTimer

T = TypeVar("T")

LONGEST_WAIT = 60.0
FIRST_CONTACT_SECONDS = 5.0  # A wrong address should not cost every trial all of its retries.
_jitter = random.Random()  # Our own: the agent may have seeded the shared one.


class Unreachable(TryAgain):
    """No connection could be made."""


class RateLimited(TryAgain):
    """A limit that will pass, such as one on requests a minute. `hint` is a delay found in the body."""

    def __init__(self, reason: str, after: float | None, hint: float = 0.0) -> None:
        super().__init__(reason, after)
        self.hint = hint


class RequestAdjusted(TryAgain):
    """The server has said how it wants to be asked. Asking it that way uses up no retry."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, 0.0)


@dataclass
class _Host:
    """What the trials of a run share about one server."""

    limiter: AsyncLimiter | None
    reached: bool = False
    first_tried: float = field(default_factory=time.monotonic)
    health: dict[str, ProviderHealth] = field(
        default_factory=lambda: defaultdict(ProviderHealth)
    )  # By model.

    @property
    def seems_absent(self) -> bool:
        return not self.reached and time.monotonic() - self.first_tried > FIRST_CONTACT_SECONDS


@dataclass(kw_only=True)
class Retrying(Config):
    """The settings of whatever sends requests to a server."""

    # If a third of all replies fail, fewer than one request in a million fails 13 times running.
    retries: Count = 12
    requests_per_minute: Annotated[float, Field(gt=0, allow_inf_nan=False), NUMERIC] | None = None

    async def with_retries(
        self,
        send: Callable[[], Awaitable[T]],
        server: str,
        context: TrialContext,
        provides: str | None = None,
        *,
        streams: bool = False,
    ) -> T:
        """Only the attempt that answers counts as the agent's time. If none does, the trial is ungraded.

        `provides` names what a provider runs, such as a model. Without it the server is itself under test,
        and its silence is on the agent's clock. `streams` says that a healthy reply begins at once.
        """
        rate = self.requests_per_minute
        if (host := context.workspace.hosts.get((server, rate))) is None:
            # Evenly spaced: a bucket of a minute's requests would let twice the limit into the first minute.
            host = context.workspace.hosts[server, rate] = _Host(AsyncLimiter(1, 60 / rate) if rate else None)
        attempts, began = 0, time.monotonic()
        listener = StallTimer(server, host.health[provides], context, streams=streams) if provides else None

        async def send_timed() -> T:
            nonlocal attempts
            started = time.perf_counter()
            try:
                async with listener.attempt(is_last=attempts > self.retries) if listener else nullcontext():
                    return await send()
            except (TryAgain, Ungraded) as error:
                host.reached |= not isinstance(error, Unreachable)
                attempts -= isinstance(error, RequestAdjusted)
                if not isinstance(error, Ungraded) or not streams:  # A hosted agent may have been at work.
                    context.waited += time.perf_counter() - started
                raise

        async def attempt() -> T:
            nonlocal attempts
            attempts += 1
            if host.limiter is not None:
                with off_the_clock(context):
                    pace = context.workspace.pace
                    await (pace(server, rate) if pace and rate else host.limiter.acquire())
            reply = await wait_out_shortage(send_timed, context)
            host.reached = True
            return reply

        def announce(state: RetryCallState) -> None:
            so_far, pause = time.monotonic() - began, state.upcoming_sleep
            if state.outcome and so_far + pause >= NOTICE_AFTER_SECONDS:
                cause = str(state.outcome.exception()).removeprefix(f"{server} ")
                say_waiting(server, f"{cause}; {so_far:.0f} s so far, trying again in {math.ceil(pause)} s")

        async def sleep(seconds: float) -> None:
            with off_the_clock(context):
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
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, TryAgain) and error.after is not None:
        return min(error.after, LONGEST_WAIT)
    # With the higher cap, the default retries outlast a limit that is counted by the minute.
    cap, hint = (30.0, error.hint) if isinstance(error, RateLimited) else (8.0, 0.0)
    backoff = min(0.1 * 2.0 ** min(state.attempt_number - 1, 10), cap) * _jitter.uniform(0.5, 1)
    # A hint is rounded and takes no account of other trials, so a tiny one must not use up the retries.
    return min(max(hint, backoff), LONGEST_WAIT)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """How long the server asks us to wait: in milliseconds, in seconds, or until a date."""
    readers: list[Callable[[], float]] = [
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    ]
    for read in readers:
        try:
            return max(0.0, read())
        except (KeyError, ValueError, OverflowError):
            continue
    return None
