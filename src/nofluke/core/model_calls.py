"""Records a trial's model calls, and answers them from an earlier trial's while the requests are the same."""

import asyncio
import json
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from nofluke.core.call_log import CallLog, LoggedCall, RawReply
from nofluke.core.results import ReplayTotals
from nofluke.core.waiting import Clock

_PARALLEL_SECONDS = 0.5  # How long a stored reply waits for the calls that once ran beside it.
_POLL_SECONDS = 0.002
_CUT_OFF_SECONDS = 0.5  # Long enough for a trial that has run out of time to be stopped.


@dataclass(eq=False)
class ModelCall:
    """One request, from when it is made until its reply has ended."""

    logged: LoggedCall
    began: float  # By `perf_counter`.
    stored: RawReply | None = None  # The reply to give. None means that the call is live.


class ModelCalls:
    """The model calls of one trial, its simulated user's included. Use it from one event loop."""

    def __init__(self, original: CallLog | None = None) -> None:
        """`original` has the calls of the trial that this one follows."""
        self.log, self.totals, self.original = CallLog(), ReplayTotals(), original
        # The first request that differed, and the stored call that was due in its place.
        self.first_miss: tuple[LoggedCall, LoggedCall | None] | None = None
        self._unused: dict[str, deque[LoggedCall]] = defaultdict(deque)
        self._unanswered: dict[str, LoggedCall] = {}
        for call in original.calls if original else ():
            if call.reply is not None:
                self._unused[call.key].append(call)
            else:
                self._unanswered[call.key] = call
        self._open: set[ModelCall] = set()
        self._is_live = original is None
        self._held: list[ModelCall] = []
        self._zero = perf_counter()

    async def begin(self, target: str, request: bytes | dict[str, Any], clock: Clock) -> ModelCall:
        """Start a call. If its `stored` is set, give that reply, whose time is now on `clock`.

        `target` has all that can change the reply apart from the request's body, and no credentials.
        """
        call = ModelCall(self.log.add(target, _fields_of(request), self._now()), perf_counter())
        await self._time_out_again(call.logged, clock)
        earlier = self._take(call.logged)
        if earlier is None:
            self.totals.live += 1
            self._open.add(call)
            return call
        self.totals.replayed += 1
        call.stored = call.logged.reply = earlier.reply
        call.logged.seconds = earlier.seconds
        self._held.append(call)
        try:
            await self._hold(call, earlier)
        finally:
            self._held.remove(call)
        self._skip(max(0.0, _end_of(call.logged) - self._now()), clock)
        return call

    def end(
        self,
        call: ModelCall,
        reply: RawReply | None,
        *,
        cost: float | None = None,
        tokens: int | None = None,
        waited: float = 0.0,
    ) -> None:
        """Finish a call, live or replayed. `reply` is None unless it was successful and complete.

        `cost` and `tokens` are what the trace counts for it. `waited` is time that was not the model's.
        """
        if call.stored is None:
            self._open.discard(call)
            call.logged.reply = reply
            call.logged.seconds = max(0.0, perf_counter() - call.began - waited)
            return
        self.totals.cost += cost or 0.0
        self.totals.unpriced += cost is None
        self.totals.tokens += tokens or 0

    def close(self, *, timed_out: bool) -> None:
        """End the trial, and any call that is still waiting for its reply."""
        self.log.timed_out = timed_out
        for call in list(self._open):
            self.end(call, None)

    def _skip(self, seconds: float, clock: Clock) -> None:
        """Put time on the trial's clock without waiting for it."""
        self._zero -= seconds
        clock.waited -= seconds
        self.totals.seconds += seconds

    async def _time_out_again(self, call: LoggedCall, clock: Clock) -> None:
        """If a timeout cut this call off before, let it do so again. Return if there is more time now.

        Asking afresh would give only the slow trials a second chance, and so hide most timeouts.
        """
        if self._is_live or self._unused[call.key] or not (self.original and self.original.timed_out):
            return
        if earlier := self._unanswered.pop(call.key, None):
            call.seconds = earlier.seconds
            skipped = max(0.0, _end_of(call) - self._now())
            self._skip(skipped, clock)
            self.totals.replayed += 1
            await asyncio.sleep(_CUT_OFF_SECONDS)
            self.totals.replayed -= 1
            self._skip(-skipped, clock)

    def _now(self) -> float:
        """Return the time since the trial began, with each replayed call at its recorded length."""
        return perf_counter() - self._zero

    def _take(self, call: LoggedCall) -> LoggedCall | None:
        """Return the stored call that answers this one, and use it up."""
        if self._is_live:
            return None
        if self._unused[call.key]:
            return self._unused[call.key].popleft()
        self._is_live = True
        if call.key not in self._unanswered:
            self.first_miss = call, min(self._due(), key=lambda one: one.started, default=None)
        return None

    def _due(self) -> list[LoggedCall]:
        return [calls[0] for calls in self._unused.values() if calls]

    async def _hold(self, call: ModelCall, earlier: LoggedCall) -> None:
        """Keep a stored reply back for long enough to see which calls the agent makes in parallel with it.

        Their times then overlap, and they end in the recorded order. If the agent now makes them one after
        another, their times add up.
        """
        await asyncio.sleep(0)
        while self._now() < _end_of(call.logged):
            ends_later = any(_end_of(other.logged) < _end_of(call.logged) for other in self._held)
            expects_more = any(other.started < _end_of(earlier) for other in self._due())
            is_patient = perf_counter() - call.began < _PARALLEL_SECONDS
            # Beside a live call, time cannot be skipped without adding it to that call's.
            if not (self._is_live or ends_later or (expects_more and is_patient)):
                return
            await asyncio.sleep(_POLL_SECONDS)


def _end_of(call: LoggedCall) -> float:
    return call.started + call.seconds


def _fields_of(request: bytes | dict[str, Any]) -> dict[str, Any]:
    if isinstance(request, dict):
        return request
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(request), dict):
            return fields
    return {"": request.decode(errors="surrogateescape")}
