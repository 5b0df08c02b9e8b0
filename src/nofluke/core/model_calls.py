"""Records a trial's model calls, and answers them from an earlier trial's while the requests are the same."""

import asyncio
import json
from collections import defaultdict, deque
from collections.abc import Callable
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
    earlier: LoggedCall | None = None  # The recorded call that answers it. None means that it is live.

    @property
    def stored(self) -> RawReply | None:
        return self.earlier.reply if self.earlier else None


class ModelCalls:
    """The model calls of one trial, its simulated user's included. Use it from one event loop."""

    def __init__(
        self,
        original: CallLog | None = None,
        *,
        in_real_time: bool = False,
        seal: Callable[[str], str] | None = None,
    ) -> None:
        """`original` has the calls of the trial that this one follows, and `seal` hid some of their keys.

        Skipping the waits crowds the agents' own work together, which slows it, and leaves no time to read a
        stream as it comes. So a trial whose time is judged must be replayed `in_real_time`.
        """
        self.in_real_time, self._seal = in_real_time, seal
        self.log, self.totals, self.original = CallLog(), ReplayTotals(), original
        # The first request that differed, and the stored call that was due in its place.
        self.first_miss: tuple[LoggedCall, LoggedCall | None] | None = None
        self._unused: dict[str, deque[LoggedCall]] = defaultdict(deque)
        self._unanswered: dict[str, deque[LoggedCall]] = defaultdict(deque)
        for call in original.calls if original else ():
            if call.reply is not None:
                self._unused[call.key].append(call)
            else:
                self._unanswered[call.key].append(call)
        self._keys = {*self._unused, *self._unanswered}
        self._unanswered_keys = set(self._unanswered)
        self._open: set[ModelCall] = set()
        self._is_live = original is None
        self._held: list[ModelCall] = []
        self._zero = self._taken_off_until = perf_counter()

    async def begin(self, target: str, request: bytes | dict[str, Any], clock: Clock) -> ModelCall:
        """Start a call. If its `stored` is set, give that reply after `wait_for`.

        `target` has all that can change the reply apart from the request's body, and no credentials.
        """
        call = ModelCall(self.log.add(target, _fields_of(request), self._now()), perf_counter())
        key = self._recorded_key(call.logged)
        await self._cut_off_again(call.logged, key, clock)
        call.earlier = self._take(call.logged, key)
        if call.earlier is None:
            self.totals.live += 1
            self._open.add(call)
            call.began = perf_counter()
        else:
            self.totals.replayed += 1
            call.logged.reply, call.logged.seconds = call.earlier.reply, call.earlier.seconds
        return call

    async def wait_for(self, call: ModelCall, clock: Clock) -> None:
        """Put a replayed call's recorded time on `clock`."""
        if self.in_real_time:
            await asyncio.sleep(call.began + call.logged.seconds - perf_counter())
            # The recorded time has the lateness of its own reply, so this one's must not be added to it.
            self._take_off(call.began + call.logged.seconds, clock)
            return
        self._held.append(call)
        try:
            await self._hold(call)
        finally:
            self._held.remove(call)
        self._skip(max(0.0, _end_of(call.logged) - self._now()), clock)

    def end(
        self,
        call: ModelCall,
        reply: RawReply | None,
        *,
        cost: float | None = None,
        tokens: int | None = None,
        waited: float = 0.0,
        abandoned: bool = False,
    ) -> None:
        """Finish a call, live or replayed. `reply` is None if it is incomplete, or the provider is to blame.

        A refusal that counts against the agent is a reply. Were it asked again, only failed trials would get
        a second chance.

        `cost` and `tokens` are what the trace counts for it. `waited` is time that was not the model's.
        """
        if call.stored is None:
            self._open.discard(call)
            call.logged.reply, call.logged.abandoned = reply, abandoned
            call.logged.seconds = max(0.0, perf_counter() - call.began - waited)
            self.totals.live_cost += cost or 0.0
            self.totals.live_unpriced += cost is None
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

    def _take_off(self, since: float, clock: Clock) -> None:
        """Take the real time from `since` until now off the clock, but no stretch of it twice."""
        now = perf_counter()
        clock.waited += max(0.0, now - max(since, self._taken_off_until))
        self._taken_off_until = now

    def _recorded_key(self, call: LoggedCall) -> str:
        """Return the key under which the original would have this request."""
        return self._seal(call.key) if self._seal and call.key not in self._keys else call.key

    async def _cut_off_again(self, call: LoggedCall, key: str, clock: Clock) -> None:
        """If a timeout or the agent cut this call off before, let it do so again. Return if it does not.

        Asking afresh would give only the slow trials a second chance, and so hide most timeouts.
        """
        if self._is_live or self._unused[key] or not self._unanswered[key]:
            return
        earlier = self._unanswered[key].pop()
        if not (earlier.abandoned or (self.original and self.original.timed_out)):
            return
        call.seconds, call.abandoned = earlier.seconds, earlier.abandoned
        # The agent's own timer cannot be made to skip.
        skipped = 0.0 if earlier.abandoned or self.in_real_time else max(0.0, _end_of(call) - self._now())
        self._skip(skipped, clock)
        self.totals.replayed += 1
        began = perf_counter()
        await asyncio.sleep(max(0.0, _end_of(call) - self._now()) + _CUT_OFF_SECONDS)
        self.totals.replayed -= 1
        self._skip(-skipped, clock)
        self._take_off(began, clock)
        call.started, call.seconds, call.abandoned = self._now(), 0.0, False

    def _now(self) -> float:
        """Return the time since the trial began, with each replayed call at its recorded length."""
        return perf_counter() - self._zero

    def _take(self, call: LoggedCall, key: str) -> LoggedCall | None:
        """Return the stored call that answers this one, and use it up."""
        if self._is_live:
            return None
        if self._unused[key]:
            return self._unused[key].popleft()
        self._is_live = True
        if key not in self._unanswered_keys:
            self.first_miss = call, min(self._due(), key=lambda one: one.started, default=None)
        return None

    def _due(self) -> list[LoggedCall]:
        return [calls[0] for calls in self._unused.values() if calls]

    async def _hold(self, call: ModelCall) -> None:
        """Keep a stored reply back for long enough to see which calls the agent makes in parallel with it.

        Their times then overlap, and they end in the recorded order. If the agent now makes them one after
        another, their times add up.
        """
        assert call.earlier is not None
        await asyncio.sleep(0)
        while self._now() < _end_of(call.logged):
            ends_later = any(_end_of(other.logged) < _end_of(call.logged) for other in self._held)
            expects_more = any(other.started < _end_of(call.earlier) for other in self._due())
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
