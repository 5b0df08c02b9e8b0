"""Reading and validating the tool calls, or the whole Trace, that an agent reports about itself."""

from collections.abc import Sequence
from typing import Any

from nofluke.core.data import quoted, structured, to_data
from nofluke.core.paths import find, may_match_several
from nofluke.core.trace import ToolCall, Trace
from nofluke.traces.calls import BadTranscript, read_call
from nofluke.traces.messages import is_message, read_messages, transcript_of
from nofluke.traces.metrics import TOKEN_COUNTS, read_metric


def read_calls(written: Any, *, asked: Sequence[str] = ()) -> list[ToolCall]:
    """Read a list of tool calls, or the calls in a list of messages."""
    written = structured(written)
    if not isinstance(written, list):
        raise BadTranscript(f"the tool calls should be a list, but are {quoted(written, 60)}")
    if not any(map(is_message, written)):
        return [_read_whole_call(item) for item in written]
    calls = transcript_of(written, asked).known_calls()
    if calls is None:
        raise BadTranscript("the messages hold the result of a tool call, but not the call")
    for call in calls:
        call.after = None  # The position is in these messages, which the trace does not keep.
    return calls


def _read_whole_call(written: Any) -> ToolCall:
    call = read_call(written)
    if isinstance(written, dict) and isinstance(written.get("invalid_args"), str):
        call.args, call.invalid_args = None, written["invalid_args"]
    return call


def calls_at(path: str, output: Any, *, asked: Sequence[str] = ()) -> list[ToolCall] | None:
    """Return the calls listed at a path in the output, or None if it has no such path."""
    found = find(path, output)
    if not found or found == [None]:
        return None
    if may_match_several(path) and not isinstance(found[0], list):
        return read_calls(found, asked=asked)
    return [call for listed in found for call in read_calls(listed, asked=asked)]


def read_returned(returned: Trace, asked: Sequence[str] = ()) -> Trace:
    """Return a validated copy, made of plain data, of a Trace that the user's code built."""
    data = to_data({**vars(returned), "output": None}, lenient=True)
    trace = read_messages(data["messages"], asked) if data["messages"] else Trace()
    trace.tool_calls = trace.tool_calls or None  # Messages without calls do not prove that none were made.
    if returned.output is not None or not data["messages"]:
        trace.output = to_data(returned.output)
    if data["tool_calls"] is not None:
        trace.tool_calls = read_calls(data["tool_calls"], asked=asked)
    for name in ("steps", "seconds", "cost", *TOKEN_COUNTS):
        if data[name] is not None:
            setattr(trace, name, read_metric(name, data[name]))
    trace.error = str(returned.error) if returned.error else trace.error
    trace.model = str(data["model"]) if data["model"] else trace.model
    if not isinstance(data["meta"], dict):
        raise BadTranscript(f"meta should be a dict, but is {quoted(data['meta'], 60)}")
    trace.state, trace.meta = data["state"], data["meta"]
    return trace
