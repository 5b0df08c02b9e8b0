"""Starts and finishes the record of a trial's model calls. Other agents' runs never load this module."""

from collections.abc import Iterator
from contextlib import contextmanager

from nofluke.core.call_log import Original
from nofluke.core.model_calls import ModelCalls
from nofluke.core.protocols import TrialContext
from nofluke.core.results import StoredCalls
from nofluke.core.secrets import redacted_json
from nofluke.core.trace import trace_to_data
from nofluke.runner.differences import difference_of
from nofluke.store.call_logs import packed, unpacked
from nofluke.store.replay_key import is_sealed, sealed


@contextmanager
def recording(context: TrialContext, original: Original | None) -> Iterator[None]:
    """Record the trial's model calls, and offer it the replies and verdicts of the trial that it follows."""
    context.model_calls = calls = _following(original)
    context.earlier_verdicts = original.verdicts if original else None
    try:
        yield
    finally:
        context.model_calls, context.stored_calls = None, _stored(calls, context)


def _following(original: Original | None) -> ModelCalls:
    if original is None or original.log is None or (log := unpacked(original.log)) is None:
        return ModelCalls()
    has_seals = any(is_sealed(call.key) for call in log.calls)
    return ModelCalls(log, in_real_time=original.in_real_time, seal=sealed if has_seals else None)


def _stored(calls: ModelCalls, context: TrialContext) -> StoredCalls:
    trace = context.trace
    calls.close(timed_out=trace.error is not None and (trace.seconds or 0) >= context.timeout)
    redacted_json(trace_to_data(trace))  # It learns the secrets that the trace gives away.
    stored = packed(calls.log)
    if calls.first_miss and calls.original:
        new, old = calls.first_miss
        calls.totals.diverged = 1
        if not context.case.holdout and (blanked := unpacked(stored)) and not blanked.withheld:
            number = next(at for at, call in enumerate(calls.log.calls) if call is new)
            calls.totals.difference = difference_of(calls.original, old, blanked, number)
            calls.totals.difference["case"] = context.case.id
    return StoredCalls(calls.totals, stored)
