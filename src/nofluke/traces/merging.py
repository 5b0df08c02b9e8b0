"""Merging two records of one trial's tool calls, so that a call that is in both counts once."""

from collections.abc import Callable

from nofluke.core.tool_log import TimedCall
from nofluke.core.trace import ToolCall
from nofluke.traces.calls import NOT_RECORDED


def merge_calls(reported: list[TimedCall], observed: list[TimedCall]) -> list[TimedCall]:
    """Return the calls of both lists. Where they differ, `observed` wins, as it is nearer the tools."""
    if not reported or not observed:
        return reported or observed
    calls, unpaired = list(reported), list(reported)
    for matches in (_same_id, _same_arguments, lambda *_: True):
        observed = [timed for timed in observed if not _pair(timed, unpaired, matches)]
    for timed in observed:
        later = (index for index, other in enumerate(calls) if other.start > timed.start)
        calls.insert(next(later, len(calls)), timed)
    return calls


def _pair(observed: TimedCall, unpaired: list[TimedCall], matches: Callable[..., bool]) -> bool:
    """Copy an observed call's details to the first reported call that matches. Tell whether one did."""
    for index, reported in enumerate(unpaired):
        in_time = observed.end is None or reported.start <= observed.end
        if in_time and reported.call.name == observed.call.name and matches(reported.call, observed.call):
            call = unpaired.pop(index).call
            if not _same_arguments(call, observed.call) and observed.call.invalid_args is None:
                call.args, call.invalid_args = observed.call.args, None
            call.result = call.result if observed.call.result is None else observed.call.result
            # A span that records no content says only that the tool failed, and not why.
            lacks_content = observed.call.invalid_args == NOT_RECORDED
            call.error = (lacks_content and call.error) or observed.call.error or call.error
            reported.start = reported.start or observed.start
            return True
    return False


def _same_id(reported: ToolCall, observed: ToolCall) -> bool:
    # Some models give every call the same id, so known arguments must match too.
    arguments_agree = observed.args is None or _same_arguments(reported, observed)
    return bool(reported.id) and reported.id == observed.id and arguments_agree


def _same_arguments(reported: ToolCall, observed: ToolCall) -> bool:
    # The observed call may have more arguments, because a framework fills in defaults.
    if not isinstance(reported.args, dict) or not isinstance(observed.args, dict):
        return False
    return all(key in observed.args and observed.args[key] == value for key, value in reported.args.items())
