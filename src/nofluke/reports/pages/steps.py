"""Turn a trace into steps."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from nofluke.core.data import structured, text_of
from nofluke.core.trace import ToolCall, Trace, in_order, turn_starts
from nofluke.reports.replies import reply_that_is_output
from nofluke.reports.timeline import arguments_of

_ONE_LINE = 72
_THINKING = re.compile(r"(?:^|_|sequential)(?:think|thinking|thought|reflect|scratchpad)(?:_tool)?$", re.I)


@dataclass
class TraceStep:
    kind: str  # message, call or output.
    name: str  # The message's role, or the tool.
    content: Any  # For a call, its arguments.
    result: Any = None
    error: str | None = None
    turn: int | None = field(default=None, compare=False)  # In a conversation, the turn that it opens.

    @property
    def is_action(self) -> bool:
        """Tell whether this is a call of a tool that does something, unlike one such as `think`."""
        return self.kind == "call" and not _THINKING.search(self.name)


def pretty(value: Any, indent: bool = False) -> str:
    """Return text as it is, and data as JSON: on one line if that is short, and otherwise indented."""
    text = text_of(value)
    if isinstance(value, dict | list) and (indent or len(text) > _ONE_LINE):
        return json.dumps(value, indent=2, ensure_ascii=False)
    return text


def steps_of(trace: Trace, *, answered: bool = True) -> list[TraceStep]:
    """Return a trace's steps. An output of None is one only if the agent is known to have `answered`."""
    steps, starts = [], turn_starts(trace)
    opens = {id(trace.messages[at]): turn for turn, at in enumerate(starts, 1)} if starts[1:] else {}
    reply, output = reply_that_is_output(trace), TraceStep("output", "output", trace.output)
    for event in in_order(trace):
        if isinstance(event, ToolCall):
            result = structured(event.result)
            steps.append(TraceStep("call", event.name, arguments_of(event), result, event.error))
        elif event is reply:
            steps.append(output)
        elif event["content"] not in (None, ""):
            steps.append(TraceStep("message", event["role"], event["content"], turn=opens.get(id(event))))
    if reply is None and (answered or trace.output is not None):
        steps.append(output)
    return steps


def shared_actions(first: list[TraceStep], second: list[TraceStep]) -> int:
    """Count the tool calls, from the start, that are the same in both."""
    ours, theirs = ([step for step in steps if step.is_action] for steps in (first, second))
    pairs = list(zip(ours, theirs, strict=False))
    return next((n for n, (a, b) in enumerate(pairs) if a != b), len(pairs))
