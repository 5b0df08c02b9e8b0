"""Telling a stalled provider, which takes a request and sends nothing, from a model that is slow."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import perf_counter
from typing import NamedTuple

from nofluke.core.errors import TryAgain, Ungraded
from nofluke.core.waiting import SILENCE_NOTICE_SECONDS, Clock, say_waiting

_SILENT_CASES = 3  # One case may hang a healthy provider. If this many do, the provider is down.


class StallPolicy(NamedTuple):
    """Marks a request as one to a provider, whose silences are not the agent's fault."""

    service: str  # What the provider runs, such as a model. Stalls are tracked for each separately.
    case_id: str | None  # A case that stalled is not sent again until the provider answers another.
    streams: bool = False  # Whether a healthy reply begins at once.


@dataclass
class ProviderHealth:
    """What the trials of a run know about one model at one provider."""

    last_heard: float = -math.inf
    last_given_up: float = -math.inf
    silent_cases: set[str | None] = field(default_factory=set)  # Stalled since the last reply.

    def is_down_for(self, case_id: str | None, timeout: float) -> bool:
        """Tell whether sending is pointless. This expires, so that a long run notices a recovery."""
        is_recent = perf_counter() - self.last_given_up < 2 * timeout
        return is_recent and (case_id in self.silent_cases or len(self.silent_cases) >= _SILENT_CASES)


class StallTimer:
    """Times the provider's silences during the attempts at one request.

    The trial's clock stops during a silence, and catches up when data arrives. A reply that is not streamed
    may be late because the model is slow, so it gets twice the timeout. The first late reply is blamed on the
    provider, and a second on the model.
    """

    def __init__(self, host: str, health: dict[str, ProviderHealth], clock: Clock, policy: StallPolicy):
        self._host, self._clock, self._policy = host, clock, policy
        self._health = health.setdefault(policy.service, ProviderHealth())
        self._began = perf_counter()
        self._silences = 0
        self._was_late = self._is_late = self._may_have_acted = False

    @asynccontextmanager
    async def attempt(self, *, is_last: bool) -> AsyncIterator[None]:
        """Raise TryAgain if the request should be sent again, and Ungraded if it is given up."""
        clock, health = self._clock, self._health
        if not self._silences and health.is_down_for(self._policy.case_id, clock.timeout):
            raise Ungraded(f"not sent, because {self._host} has stopped answering")
        is_suspect = bool(health.silent_cases)
        self._limit_seconds = clock.timeout * (1 if self._policy.streams or is_suspect else 2)
        self._retries_if_late = not (is_last or self._was_late or self._policy.streams)
        self._is_late = False
        clock.waiting_since = perf_counter()
        token = _timer.set(self)
        self._notice_in(min(SILENCE_NOTICE_SECONDS, clock.timeout))
        try:
            async with asyncio.timeout(self._limit_seconds) as self._limit:
                yield
                self.heard()
        except TimeoutError:
            if not self._is_late:
                raise self._stall_error(is_last or is_suspect) from None
        except TryAgain:
            if self._silence() <= clock.timeout:
                raise
            raise self._stall_error(is_last or is_suspect) from None  # Another timeout came first.
        finally:
            self._notice.cancel()
            _timer.reset(token)
            clock.waiting_since = None
        if self._is_late:
            self._was_late = True
            raise TryAgain(f"{self._host} took over {clock.timeout:g} s to answer")

    def heard(self) -> None:
        """Note that a piece of the reply has come."""
        clock, now = self._clock, perf_counter()
        self._health.last_heard = now
        self._health.silent_cases.clear()
        if clock.waiting_since is None or self._is_late or self._limit.expired():
            return
        self._is_late = self._retries_if_late and self._silence() > clock.timeout
        if not self._is_late:
            clock.waiting_since = now
        self._limit.reschedule(
            asyncio.get_running_loop().time() + (0 if self._is_late else self._limit_seconds)
        )

    def forbid_retry(self) -> None:
        """Note that the provider may have acted on the request."""
        self._may_have_acted = True

    def hand_over(self) -> None:
        """Note that a hosted agent has started, so that later silences count as its own time."""
        self.heard()
        self._clock.waiting_since = None
        self._notice.cancel()
        if not self._limit.expired():
            self._limit.reschedule(None)

    def _silence(self) -> float:
        since = self._clock.waiting_since
        return 0.0 if since is None else perf_counter() - since

    def _stall_error(self, is_last: bool) -> Exception:
        self._silences += 1
        problem = f"no reply from {self._host} in {self._silence():.0f} s"
        if not (is_last or self._may_have_acted or self._silences > 1):
            return TryAgain(problem)
        if self._health.last_heard < self._began:
            self._health.last_given_up = perf_counter()
            self._health.silent_cases.add(self._policy.case_id)
        return Ungraded(f"{problem}{', twice' if self._silences > 1 else ''}")

    def _notice_in(self, seconds: float) -> None:
        def notice() -> None:
            silent = perf_counter() - max(self._began, self._health.last_heard)
            if silent >= 0.9 * seconds:
                say_waiting(self._host, f"no reply for {silent:.0f} s")
            self._notice_in(seconds)

        self._notice = asyncio.get_running_loop().call_later(seconds, notice)


_timer: ContextVar[StallTimer] = ContextVar("nofluke_stall_timer")


def stall_timer() -> StallTimer:
    """Return the timer of the request that is being sent."""
    return _timer.get()
