"""Two accounts of one trial's tool calls as one, in which a call that both saw counts once."""

from collections.abc import Callable

from nofluke.core.live import TimedCall
from nofluke.core.trace import ToolCall
from nofluke.traces.calls import NOT_RECORDED


def merge_calls(told: list[TimedCall], seen: list[TimedCall]) -> list[TimedCall]:
    """`seen` is the account from closer to the tools, so it is believed where the two differ."""
    if not told or not seen:
        return told or seen
    calls, free = list(told), list(told)
    for fits in (_same_id, _same_arguments, lambda *_: True):
        seen = [timed for timed in seen if not _pair(timed, free, fits)]
    for timed in seen:
        calls.insert(
            next((i for i, other in enumerate(calls) if other.start > timed.start), len(calls)), timed
        )
    return calls


def _pair(seen: TimedCall, free: list[TimedCall], fits: Callable[[ToolCall, ToolCall], bool]) -> bool:
    for index, told in enumerate(free):
        in_time = seen.end is None or told.start <= seen.end
        if in_time and told.call.name == seen.call.name and fits(told.call, seen.call):
            call = free.pop(index).call
            if not _same_arguments(call, seen.call) and seen.call.invalid_args is None:
                call.args, call.invalid_args = seen.call.args, None
            call.result = call.result if seen.call.result is None else seen.call.result
            # A span that records no content says only that the tool failed, and not why.
            is_bare = seen.call.invalid_args == NOT_RECORDED
            call.error = (is_bare and call.error) or seen.call.error or call.error
            told.start = told.start or seen.start
            return True
    return False


def _same_id(told: ToolCall, seen: ToolCall) -> bool:
    """Some models give every call one id, so arguments that differ outweigh it."""
    return bool(told.id) and told.id == seen.id and (seen.args is None or _same_arguments(told, seen))


def _same_arguments(told: ToolCall, seen: ToolCall) -> bool:
    """A framework fills in defaults on the way to the function."""
    if not isinstance(told.args, dict) or not isinstance(seen.args, dict):
        return False
    return all(key in seen.args and seen.args[key] == value for key, value in told.args.items())
