"""A provider that takes a request and says nothing, as against a model that is slow."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import perf_counter

from nofluke.core.errors import TryAgain, Ungraded
from nofluke.core.protocols import TrialContext
from nofluke.core.waiting import SILENCE_NOTICE_SECONDS, say_waiting

_SILENT_CASES = 3  # One case may hang a provider that is otherwise well. This many mean that it is down.


@dataclass
class ProviderHealth:
    """What the trials of a run know about one model at one provider."""

    last_heard: float = -math.inf
    last_given_up: float = -math.inf
    silent_cases: set[object] = field(default_factory=set)  # Given up on since the provider was last heard.

    def is_down_for(self, context: TrialContext) -> bool:
        """The finding lapses, so that a long run notices when the provider is back."""
        is_recent = perf_counter() - self.last_given_up < 2 * context.timeout
        return is_recent and (context.case.id in self.silent_cases or len(self.silent_cases) >= _SILENT_CASES)


class StallTimer:
    """Times the provider's silences during the attempts at one request.

    The trial's clock stands still during a silence, and catches up when the provider speaks. A reply that
    is not streamed may be late because the model is slow, so it is awaited for twice the timeout. The first
    late reply is put down to the provider, and the second to the model.
    """

    def __init__(self, host: str, health: ProviderHealth, context: TrialContext, *, streams: bool) -> None:
        self._host, self._health, self._context, self._streams = host, health, context, streams
        self._began = perf_counter()
        self._silences = 0
        self._was_late = self._is_late = self._has_begun = False

    @asynccontextmanager
    async def attempt(self, *, is_last: bool) -> AsyncIterator[None]:
        """Raise TryAgain if the request should be sent again, and Ungraded if it is given up."""
        context, health = self._context, self._health
        if not self._silences and health.is_down_for(context):
            raise Ungraded(f"not sent, because {self._host} has stopped answering")
        is_suspect = bool(health.silent_cases)
        self._patience = context.timeout * (1 if self._streams or is_suspect else 2)
        self._forgives_lateness, self._is_late = not (is_last or self._was_late or self._streams), False
        context.waiting_since = perf_counter()
        token = _listener.set(self)
        self._notice_in(min(SILENCE_NOTICE_SECONDS, context.timeout))
        try:
            async with asyncio.timeout(self._patience) as self._limit:
                yield
                self.heard()
        except TimeoutError:
            if not self._is_late:
                raise self._silent(is_last or is_suspect) from None
        except TryAgain:
            if self._silence() <= context.timeout:
                raise
            raise self._silent(is_last or is_suspect) from None  # Something else gave up before we did.
        finally:
            self._notice.cancel()
            _listener.reset(token)
            context.waiting_since = None
        if self._is_late:
            self._was_late = True
            raise TryAgain(f"{self._host} took over {context.timeout:g} s to answer")

    def heard(self) -> None:
        """Note that a piece of the reply has come."""
        context, now = self._context, perf_counter()
        self._health.last_heard = now
        self._health.silent_cases.clear()
        if context.waiting_since is None or self._is_late or self._limit.expired():
            return
        self._is_late = self._forgives_lateness and self._silence() > context.timeout
        if not self._is_late:
            context.waiting_since = now
        self._limit.reschedule(asyncio.get_running_loop().time() + (0 if self._is_late else self._patience))

    def forbid_retry(self) -> None:
        """Note that the provider may have acted on the request."""
        self._has_begun = True

    def hand_over(self) -> None:
        """Note that a hosted agent is at work, so that its silences from here on are its own."""
        self.heard()
        self._context.waiting_since = None
        self._notice.cancel()
        if not self._limit.expired():
            self._limit.reschedule(None)

    def _silence(self) -> float:
        since = self._context.waiting_since
        return 0.0 if since is None else perf_counter() - since

    def _silent(self, is_last: bool) -> Exception:
        self._silences += 1
        said = f"no reply from {self._host} in {self._silence():.0f} s"
        if not (is_last or self._has_begun or self._silences > 1):
            return TryAgain(said)
        if self._health.last_heard < self._began:
            self._health.last_given_up = perf_counter()
            self._health.silent_cases.add(self._context.case.id)
        return Ungraded(f"{said}{', twice' if self._silences > 1 else ''}")

    def _notice_in(self, seconds: float) -> None:
        def notice() -> None:
            silent = perf_counter() - max(self._began, self._health.last_heard)
            if silent >= 0.9 * seconds:
                say_waiting(self._host, f"no reply for {silent:.0f} s")
            self._notice_in(seconds)

        self._notice = asyncio.get_running_loop().call_later(seconds, notice)


_listener: ContextVar[StallTimer] = ContextVar("nofluke_listener")


def listener() -> StallTimer:
    """Return the listener of the request that is being sent."""
    return _listener.get()
