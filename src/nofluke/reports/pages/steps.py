"""Turn a trace into steps, and find the step at which two traces diverge."""

import json
import re
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, NamedTuple

from nofluke.core.data import clip, structured, text_of
from nofluke.core.trace import ToolCall, Trace, in_order, turn_starts
from nofluke.reports.timeline import arguments_of

_ONE_LINE = 72
_DIFF_CHARS = 1500
_LEAST_LIKENESS = 0.5
_WORDS = re.compile(r" ?\w+|\s+|.")


@dataclass
class TraceStep:
    kind: str  # message, call or output.
    name: str  # The message's role, or the tool.
    content: Any  # For a call, its arguments.
    result: Any = None
    error: str | None = None
    turn: int | None = field(default=None, compare=False)  # In a conversation, the turn that it opens.


class Divergence(NamedTuple):
    """Where two lists of steps diverge. A place is past the end if that trace had already stopped."""

    places: tuple[int, int]
    how: str  # A clause.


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
    for event in in_order(trace):
        if isinstance(event, ToolCall):
            result = structured(event.result)
            steps.append(TraceStep("call", event.name, arguments_of(event), result, event.error))
        elif event["content"] not in (None, ""):
            steps.append(TraceStep("message", event["role"], event["content"], turn=opens.get(id(event))))
    if trace.output is None and not answered:
        return steps
    if steps and steps[-1] == TraceStep("message", "assistant", trace.output):
        steps.pop()
    return [*steps, TraceStep("output", "output", trace.output)]


def shared_calls(first: list[TraceStep], second: list[TraceStep]) -> int:
    """Count the tool calls, from the start, that are the same in both."""
    pairs = list(zip(_calls(first), _calls(second), strict=False))
    return next((n for n, (a, b) in enumerate(pairs) if first[a] != second[b]), len(pairs))


def divergence(first: list[TraceStep], second: list[TraceStep]) -> Divergence | None:
    """Find where a failing trial's steps, `first`, diverge from a passing trial's.

    A model seldom words a thing the same way twice, so a tool call that differs outranks a message.
    """
    shared = shared_calls(first, second)
    a, b = (next(iter(_calls(steps)[shared:]), None) for steps in (first, second))
    if a is not None and b is not None:
        how = "one tool gave different results"
        if first[a].name != second[b].name:
            how = "they called different tools"
        elif first[a].content != second[b].content:
            how = "they called one tool with different arguments"
        return Divergence((a, b), f"at tool call {shared + 1}: {how}")
    if a is not None or b is not None:
        places = (_ending(first) if a is None else a), (_ending(second) if b is None else b)
        who = "passing" if a is None else "failing"
        return Divergence(places, f"at tool call {shared + 1}, which only the {who} trial made")
    for number, (a, b) in enumerate(zip(_calls(first), _calls(second), strict=True), 1):
        if _turn_at(first, a) != _turn_at(second, b):
            return Divergence((a, b), f"at tool call {number}: they made it in different turns")
    for at, (one, other) in enumerate(zip_longest(first, second)):
        if one != other:
            kinds = {step.kind if step else None for step in (one, other)}
            what = "the output" if kinds == {"output"} else f"step {at + 1}"
            return Divergence((at, at), f"at {what}" + ("; their tool calls are the same" if shared else ""))
    return None


def _calls(steps: list[TraceStep]) -> list[int]:
    return [at for at, step in enumerate(steps) if step.kind == "call"]


def _turn_at(steps: list[TraceStep], at: int) -> int:
    return max(step.turn or 1 for step in steps[: at + 1])


def _ending(steps: list[TraceStep]) -> int:
    return len(steps) - 1 if steps and steps[-1].kind == "output" else len(steps)


def word_diff(value: Any, other: Any) -> list[tuple[str, bool]]:
    """Split `value` into pieces of text, each with whether `other` lacks it. Unlike values get one piece."""
    indent = any(pretty(one) != text_of(one) for one in (value, other))
    ours, theirs = (_WORDS.findall(clip(pretty(one, indent), _DIFF_CHARS)) for one in (value, other))
    matcher = SequenceMatcher(None, ours, theirs)
    if matcher.ratio() < _LEAST_LIKENESS:
        return [("".join(ours), False)]
    return [("".join(ours[a:b]), change != "equal") for change, a, b, _, _ in matcher.get_opcodes() if b > a]
