"""A trace: what the agent did in one trial."""

from dataclasses import dataclass, field, replace
from typing import Any

from nofluke.core.secrets import MARK


@dataclass
class ToolCall:
    """One call of a tool. `error` is set if the tool failed."""

    name: str
    args: Any = field(default_factory=dict)
    result: Any = None
    error: str | None = None
    id: str | None = None
    invalid_args: str | None = None  # The arguments as sent, when they were not valid JSON.
    after: int | None = None  # How many of the trace's messages came before the call.


@dataclass
class Trace:
    """What an agent did. None means unknown: `tool_calls=[]` says that no tool was called."""

    output: Any = None
    tool_calls: list[ToolCall] | None = None
    messages: list[dict[str, Any]] = field(default_factory=list)  # Each has `role` and `content`.
    error: str | None = None
    steps: int | None = None
    seconds: float | None = None
    cost: float | None = None  # USD.
    input_tokens: int | None = None  # Cached tokens included.
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    model: str | None = None
    state: Any = None
    files: dict[str, Any] | None = None  # What changed in the trial's folder, by path.
    meta: dict[str, Any] = field(default_factory=dict)  # Added to the case's `$meta` for this trial's checks.
    user: dict[str, Any] | None = None  # How a simulated user ended the conversation, and what it used up.

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens

    @property
    def is_cut_off(self) -> bool:
        """Whether a token cap ended the reply before it was complete."""
        return self.meta.get("finish_reason") == "length"

    def mark_cut_off(self) -> None:
        self.meta["finish_reason"] = "length"

    @property
    def replies(self) -> list[Any]:
        """Every assistant message, ending with the output."""
        replies = [m["content"] for m in self.messages if m["role"] == "assistant" and m["content"]]
        return replies if replies[-1:] == [self.output] else [*replies, self.output]

    def by_turn(self) -> "list[Trace]":
        """Return a trace for each turn of the conversation, with its messages, tool calls and output."""
        starts, turns = turn_starts(self), []
        for start, end in zip(starts, [*starts[1:], len(self.messages)], strict=True):
            messages = self.messages[start:end]
            replies = [message["content"] for message in messages if message["role"] == "assistant"]
            output = self.output if start == starts[-1] else replies[-1] if replies else ""
            calls = self.tool_calls if len(starts) == 1 else _calls_between(self, start, end)
            turns.append(Trace(output, calls, messages, model=self.model, meta=self.meta, user=self.user))
        return turns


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


def in_order(trace: Trace) -> list[dict[str, Any] | ToolCall]:
    """Return a trace's messages and tool calls in the order in which they happened."""
    calls = zip(call_positions(trace), trace.tool_calls or [], strict=True)
    # The sort is stable, so a call that came after n messages stays ahead of the message at index n.
    placed: list[tuple[int, dict[str, Any] | ToolCall]] = [*calls, *enumerate(trace.messages)]
    return [event for _, event in sorted(placed, key=lambda item: item[0])]


def call_positions(trace: Trace) -> list[int]:
    """Return how many messages came before each call.

    A call that does not say is put as late as it can have been: before the next call and the final reply.
    """
    calls, end = trace.tool_calls or [], len(trace.messages)
    latest = end - 1 if end and trace.messages[-1]["role"] == "assistant" else end
    latest, positions = min(end, max([latest, *(call.after or 0 for call in calls)])), []
    for call in reversed(calls):
        latest = latest if call.after is None else min(call.after, end)
        positions.append(latest)
    return positions[::-1]


def is_blanked(trace: Trace) -> bool:
    """Tell whether a stored trace has lost a secret that a check would have seen."""
    return MARK in str([trace.output, trace.messages, trace.tool_calls, trace.state, trace.files, trace.meta])


def trace_to_data(trace: Trace) -> dict[str, Any]:
    """Return the trace as JSON data, without the fields that are unknown or empty."""
    data = {"output": trace.output}
    for name, value in vars(trace).items():
        if value is not None and (value or name not in ("messages", "meta")):
            data[name] = value
    if trace.tool_calls:
        data["tool_calls"] = [
            {name: value for name, value in vars(call).items() if value is not None or name == "args"}
            for call in trace.tool_calls
        ]
    return data


def trace_from_data(data: dict[str, Any]) -> Trace:
    trace = Trace(**data)
    if "tool_calls" in data:
        trace.tool_calls = [ToolCall(**call) for call in data["tool_calls"]]
    return trace
