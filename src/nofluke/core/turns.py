"""Splits the trace of a conversation into its turns."""

from dataclasses import replace

from nofluke.core.trace import ToolCall, Trace


def turn_starts(trace: Trace) -> list[int]:
    """Return the index of each turn's first message.

    A turn is what the user said and all that the agent did about it. So a greeting belongs to the first
    turn, and a goodbye that got no reply to the last. A trace with no messages is one turn.
    """
    acted = {call.after for call in trace.tool_calls or []}
    starts, is_waiting, reply = [], False, None
    for index, message in enumerate(trace.messages):
        is_waiting = is_waiting and index not in acted
        if message["role"] == "assistant":
            is_waiting, reply = False, message["content"]
        elif message["role"] == "user" and not is_waiting:
            starts.append(index)
            is_waiting = True
    # A recording may have the last reply only as its output.
    if is_waiting and len(trace.messages) not in acted and reply == trace.output:
        starts.pop()
    return [0, *starts[1:]]


def turns_of(trace: Trace) -> list[Trace]:
    """Return a trace for each turn, with its messages, its tool calls and its last reply as the output."""
    starts, turns = turn_starts(trace), []
    for start, end in zip(starts, [*starts[1:], len(trace.messages)], strict=True):
        messages = trace.messages[start:end]
        replies = [message["content"] for message in messages if message["role"] == "assistant"]
        output = trace.output if start == starts[-1] else replies[-1] if replies else ""
        calls = trace.tool_calls if len(starts) == 1 else _calls_between(trace, start, end)
        turns.append(Trace(output, calls, messages, model=trace.model, meta=trace.meta, user=trace.user))
    return turns


def _calls_between(trace: Trace, start: int, end: int) -> list[ToolCall] | None:
    """Return the calls of one turn, or None if any call might belong to it."""
    if trace.tool_calls is None:
        return None
    calls = []
    for call in trace.tool_calls:
        if call.after is None:
            return None
        if start < max(call.after, 1) <= end:
            calls.append(replace(call, after=call.after - start))
    return calls
