"""Telling from a trial's requests whether its provider, and not the agent, is to blame for how it ended."""

from collections import Counter
from collections.abc import Sequence
from time import perf_counter

from nofluke.agents.capture.relay import Progress
from nofluke.agents.sdks.waits import Wait
from nofluke.core.errors import NoflukeError, TryAgain, Ungraded
from nofluke.models.http.failures import AccessDenied

_OUTAGES = (TryAgain, Ungraded)


def excuse(requests: Sequence[Progress], *, agent_failed: bool) -> Exception | None:
    """Return what to raise in place of the agent's own result, or None if that stands.

    An agent that answers after its last model call failed has made do without its model, so the answer says
    nothing about it. A failure on another path counts only if the agent failed too.
    """
    failure = last_failure([one for one in requests if one.is_model_call])
    if agent_failed:
        failure = failure or last_failure(requests) or _given_up(requests)
    if isinstance(failure, AccessDenied):
        return NoflukeError(failure.problem, (failure.fix or "").removesuffix(", or `api_key`"))
    return Ungraded(f"the agent's provider failed: {failure}") if failure else None


def last_failure(requests: Sequence[Progress]) -> Exception | None:
    """Return the latest outage or refusal of access, unless the provider has answered a later request."""
    failed = [one for one in requests if blames_provider(one)]
    if not failed:
        return None
    latest = max(failed, key=lambda one: one.heard)
    answered = [one for one in requests if one.status is not None and not blames_provider(one)]
    return None if any(one.started > latest.heard for one in answered) else latest.failure


def blames_provider(request: Progress) -> bool:
    """Tell whether a request failed in a way that does not count against the agent."""
    if isinstance(request.failure, AccessDenied):
        # A 403, or a 401 on another path, may be about this one request.
        return request.status is None or (request.is_model_call and request.status != 403)
    return isinstance(request.failure, _OUTAGES)


def _given_up(requests: Sequence[Progress]) -> Exception | None:
    """Return an outage if the agent's client timed out on its last call, and again on retrying it.

    One abandoned attempt proves nothing, because an agent that crashes abandons whatever is in flight.
    """
    abandoned = Counter(one.body_hash for one in requests if one.hung_up and one.status is None)
    last = requests[-1] if requests else None
    if last and last.body_hash is not None and last.status is None and abandoned[last.body_hash] > 1:
        return Ungraded(f"{last.host} had not replied when the agent's client gave up")
    return None


def longest_wait(requests: Sequence[Progress]) -> Wait | None:
    """Return the longest silence of a provider on a request that is in flight. A WebSocket may be idle."""
    waiting = [one for one in requests if one.ended is None and one.status != 101]
    oldest = min(waiting, key=lambda one: one.heard, default=None)
    return None if oldest is None else Wait(oldest.host, perf_counter() - oldest.heard)


def first_attempt(requests: Sequence[Progress], retry: Progress) -> Progress:
    """Return the first of the failed attempts that led up to `retry`, or else `retry` itself."""
    first = retry
    for one in reversed(requests):
        if one.body_hash == retry.body_hash and one.ended is not None and one.started < first.started:
            if not isinstance(one.failure, _OUTAGES):
                break
            first = one
    return first
