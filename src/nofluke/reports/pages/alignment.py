"""Align the steps of two traces, find the row to look at, and fold the rows that matter less."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from nofluke.core.data import count, digest, quoted
from nofluke.reports.pages.steps import TraceStep

_SHORT = 6  # Rows. So few are never folded.
_MOST_NAMED = 12  # Rows that are unfolded for calling a tool that a reason names.
_MOST_COMPARISONS = 250_000  # Past this, difflib skips the commonest steps, to stay quick.
_QUOTED = re.compile(r"""(?<!\w)'[^']*'|"[^"]*\"""")

Key = Callable[[TraceStep], Hashable]  # Steps with equal keys may share a row. None matches nothing.

# From the surest match to the loosest. Each is tried in the gaps that the ones before it leave.
_KEYS: tuple[Key, ...] = (
    lambda step: (step.name, digest(step.content)) if step.is_action else None,
    lambda step: step.name if step.is_action else None,
    lambda step: step.kind == "output" or None,
    lambda step: (step.kind, step.name, digest(step.content)),
    lambda step: (step.kind, step.name),
)


@dataclass
class Row:
    """A step of each trace, or of only one."""

    left: TraceStep | None
    right: TraceStep | None
    note: str = ""  # Why the row is highlighted, if it is.

    @property
    def steps(self) -> list[TraceStep]:
        return [step for step in (self.left, self.right) if step]

    @property
    def is_same(self) -> bool:
        return self.left == self.right

    @property
    def is_action(self) -> bool:
        return any(step.is_action for step in self.steps)

    @property
    def is_output(self) -> bool:
        return any(step.kind == "output" for step in self.steps)

    @property
    def is_same_request(self) -> bool:
        """Tell whether both made this call with the same arguments, whatever came back."""
        left, right = self.left, self.right
        return bool(left and right and (left.name, left.content) == (right.name, right.content))

    @property
    def marks_words(self) -> bool:
        """Tell whether to mark what differs. A model seldom words a message the same way twice."""
        return bool(self.note) or self.is_action or self.is_output


class Section(NamedTuple):
    rows: list[Row]
    folded: bool

    @property
    def summary(self) -> str:
        """Say what a folded section holds."""
        differing = [row for row in self.rows if row.is_action and not row.is_same]
        tools = list(dict.fromkeys(step.name for row in differing for step in row.steps if step.is_action))
        size = count(len(self.rows), "step")
        if tools:
            return f"{size}, with differences in {', '.join(tools[:3])}{' and others' if tools[3:] else ''}"
        if all(row.is_same for row in self.rows):
            return f"{size}, the same in both"
        return f"{size} that differ only in what was said"


class Alignment:
    """Two traces in rows, with the worse trial on the left."""

    def __init__(
        self, left: list[TraceStep], right: list[TraceStep], reasons: Sequence[str], sides: tuple[str, str]
    ) -> None:
        """`reasons` say why the left trial failed. `sides` are words for the two, such as "failing"."""
        # A tool that only one trial uses may stand in for one that only the other does.
        own_tools = {step.name for step in left if step.is_action} ^ {
            step.name for step in right if step.is_action
        }
        keys = (*_KEYS, lambda step: (step.is_action and step.name in own_tools) or None)
        self.rows, self._sides = list(_aligned(left, right, keys)), sides
        self._named = self._named_rows(reasons)
        self.focus, self.how = self._find_focus()  # A row's index or None, and a clause.
        for at in self._named:
            if not self.rows[at].is_same_request:
                self.rows[at].note = "The reason names this tool"
        if self.focus is not None:
            is_named = self.focus in self._named
            self.rows[self.focus].note = "The reason names this call" if is_named else "They diverge here"

    @property
    def sections(self) -> list[Section]:
        shown = {at for at, row in enumerate(self.rows) if row.is_output} | set(self._named)
        if self.focus is not None:
            shown |= {self.focus - 1, self.focus}
        sections = []
        for is_shown, places in groupby(range(len(self.rows)), shown.__contains__):
            rows = [self.rows[at] for at in places]
            sections.append(Section(rows, not is_shown and len(rows) > 1 and len(self.rows) > _SHORT))
        return sections

    def _named_rows(self, reasons: Sequence[str]) -> list[int]:
        """Return the rows that call a tool which a reason names, with the likeliest cause first."""
        tools = {step.name for row in self.rows for step in row.steps if step.kind == "call"}
        named = [tool for reason in reasons for tool in _tools_in(reason, tools)]
        ranks = {}
        for at, row in enumerate(self.rows):
            if calls := [step for step in row.steps if step.kind == "call" and step.name in named]:
                is_quoted = any(quoted(call.content) in reason for call in calls for reason in reasons)
                first = min(named.index(call.name) for call in calls)
                ranks[at] = first, row.is_same, row.is_same_request, not is_quoted, row.left is None
        return sorted(ranks, key=ranks.__getitem__)[:_MOST_NAMED]

    def _find_focus(self) -> tuple[int | None, str]:
        """Prefer a call that a reason names, then any other call, then the output, and last a message."""
        actions = [at for at, row in enumerate(self.rows) if row.is_action]
        for at in (*self._named, *actions):
            if not self.rows[at].is_same:
                return at, self._how_calls_differ(at)
        turns = _turns([row.left for row in self.rows]), _turns([row.right for row in self.rows])
        for at in actions:
            if turns[0][at] != turns[1][at]:
                return at, f"at tool call {self._call_number(at)}: they made it in different turns"
        differing = [at for at, row in enumerate(self.rows) if not row.is_same]
        if not differing:
            return None, ""
        at = next((at for at in differing if self.rows[at].is_output), differing[0])
        place = "the output" if self.rows[at].is_output else f"step {at + 1}"
        return at, f"at {place}" + ("; their tool calls are the same" if actions else "")

    def _how_calls_differ(self, at: int) -> str:
        row, place = self.rows[at], f"at tool call {self._call_number(at)}"
        if row.left is None or row.right is None:
            return f"{place}, which only the {self._sides[row.left is None]} trial made"
        if row.left.name != row.right.name:
            return f"{place}: they called different tools"
        if row.is_same_request:
            return f"{place}: one tool gave different results"
        return f"{place}: they called one tool with different arguments"

    def _call_number(self, at: int) -> int:
        """Return the number of a row's call in the left trace, or in the right if only that made it."""
        steps = [row.left if self.rows[at].left else row.right for row in self.rows[: at + 1]]
        return sum(step.kind == "call" for step in steps if step)


def _aligned(left: list[TraceStep], right: list[TraceStep], keys: Sequence[Key]) -> Iterator[Row]:
    if not (keys and left and right):
        yield from (Row(step, None) for step in left)
        yield from (Row(None, step) for step in right)
        return
    next_left = next_right = 0
    for a, b in _matches(left, right, keys[0]):
        yield from _aligned(left[next_left:a], right[next_right:b], keys[1:])
        yield Row(left[a], right[b])
        next_left, next_right = a + 1, b + 1
    yield from _aligned(left[next_left:], right[next_right:], keys[1:])


def _matches(left: list[TraceStep], right: list[TraceStep], key: Key) -> Iterator[tuple[int, int]]:
    """Yield the places of steps that have the same key in both, in order."""
    ours, theirs = (
        [(at, found) for at, found in enumerate(map(key, steps)) if found] for steps in (left, right)
    )
    is_long = len(ours) * len(theirs) > _MOST_COMPARISONS
    matcher = SequenceMatcher(None, [one[1] for one in ours], [one[1] for one in theirs], autojunk=is_long)
    for a, b, size in matcher.get_matching_blocks():
        yield from ((ours[a + n][0], theirs[b + n][0]) for n in range(size))


def _turns(steps: list[TraceStep | None]) -> list[int]:
    """Return the turn that a trace has reached at each row."""
    turns = [1]
    for step in steps:
        turns.append(step.turn if step and step.turn else turns[-1])
    return turns[1:]


def _tools_in(reason: str, tools: set[str]) -> list[str]:
    """Return the tools that a reason is about, in the order in which it names them.

    A reason is free text from any check or judge. What it quotes is the agent's, and what follows a
    semicolon is often a list of all the other calls.
    """
    text = _QUOTED.sub(lambda quote: quote[0] if quote[0][1:-1] in tools else "", reason)
    for part in (text.partition(";")[0], text):
        places = {tool: re.search(rf"(?<![\w-]){re.escape(tool)}(?![\w-])", part) for tool in tools if tool}
        if found := sorted((match.start(), tool) for tool, match in places.items() if match):
            return [tool for _, tool in found]
    return []
