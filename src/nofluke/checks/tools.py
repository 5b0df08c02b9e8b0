"""Checks on the tools that the agent called."""

from collections import deque
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from nofluke.checks.base import AssertionResult, Check, Missing
from nofluke.checks.equality import difference
from nofluke.checks.text import FROM_CELL, expected_data
from nofluke.core.cells import cell_data, texts_in
from nofluke.core.config import LISTED, Config, Count, Name
from nofluke.core.data import clip, count, quoted
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.parts import Workspace
from nofluke.core.protocols import TrialContext
from nofluke.core.references import Anything
from nofluke.core.trace import ToolCall
from nofluke.traces.calls import NOT_RECORDED

Names = Annotated[Name | list[Name], Field(min_length=1), LISTED]


def _names(written: Iterable[str], *, may_be_empty: bool = False) -> list[str]:
    """Return the tools' names, with those of a list that came as the text of a table's cell."""
    names = [name for text in written for name in texts_in(text)]
    if not (names or may_be_empty):
        raise NoflukeError("the list of tools is empty, so this would check nothing", "name a tool")
    return names


@dataclass
class ExpectedCall(Config):
    tool: Name
    args: Annotated[Any, FROM_CELL] = None

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"tool": value} if isinstance(value, str) else value

    def __post_init__(self) -> None:
        self.args = None if isinstance(self.args, Anything) else expected_data(cell_data(self.args))
        if not isinstance(self.args, dict | None):
            raise NoflukeError(
                f"args should name the arguments, but is {quoted(self.args)}", "write {name: value}"
            )

    def __str__(self) -> str:
        return self.tool if self.args is None else f"{self.tool} {quoted(self.args)}"


@dataclass(kw_only=True)
class Times(Config):
    min: Count = 0
    max: Count | None = None

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"min": value, "max": value} if isinstance(value, int | str) else value

    def __str__(self) -> str:
        if self.max is None:
            return f"at least {self.min}"
        return str(self.min) if self.min == self.max else f"{self.min} to {self.max}"


@dataclass(kw_only=True)
class ToolCheck(Check):
    ignore_case: bool = False  # In arguments.

    def made(self, context: TrialContext, wanted: Iterable[ExpectedCall] = ()) -> list[ToolCall]:
        calls = context.trace.tool_calls
        if calls is None:
            raise Ungraded(
                "the agent's tool calls are unknown; use @nofluke.tool, tool_calls_at or OpenTelemetry"
            )
        calls = self.counted(calls)
        for expected in wanted:
            for call in calls:
                if call.invalid_args is not None and call.name == expected.tool and expected.args is not None:
                    reason = f"the arguments of {call.name} are not valid JSON: {quoted(call.invalid_args)}"
                    met = any(self.mismatch(expected, other) is None for other in calls)
                    if call.invalid_args == NOT_RECORDED and not (met and self.one_match_settles_it()):
                        raise Ungraded(f"the trace does not record the arguments of {call.name}")
                    # A later good call can meet an expectation, but a bad one might be the forbidden one.
                    if self.negated or not met:
                        raise Missing(reason)
        return calls

    def counted(self, calls: list[ToolCall]) -> list[ToolCall]:
        return calls

    def one_match_settles_it(self) -> bool:
        return False

    def mismatch(self, expected: ExpectedCall, call: ToolCall, *, too_many: bool = False) -> str | None:
        """Say how the call differs. With `too_many`, a match would count towards an upper limit."""
        if call.name != expected.tool:
            return f"{call.name} was called"
        if expected.args is None:
            return None
        if call.invalid_args is not None:
            return f"its arguments are not valid JSON: {quoted(call.invalid_args)}"
        partial = not isinstance(self, Calls)
        return difference(
            expected.args,
            call.args,
            "args",
            ignore_case=self.ignore_case,
            partial=partial,
            forbidden=self.forbids != too_many,
        )

    def why_absent(self, expected: ExpectedCall, calls: list[ToolCall]) -> str:
        for call in calls:
            if call.name == expected.tool and (reason := self.mismatch(expected, call)):
                return f"{expected.tool} was called with other arguments: {reason}"
        return f"{expected.tool} was not called; {_listing(calls)}"


def _listing(calls: list[ToolCall]) -> str:
    return f"the calls were {clip(', '.join(call.name for call in calls), 160)}" if calls else "no tool was"


@dataclass
class Called(ToolCheck):
    """Passes if the tool was called, with at least these `args`, and `times` times if given.

    With a list, every tool must have been called; negated, none of them.
    """

    key = "called"
    main = "tool"
    spreads = True
    tool: Names
    _: KW_ONLY
    args: Any = None
    times: Times | None = None

    def prepare(self, workspace: Workspace) -> None:
        self._wanted = [
            ExpectedCall(name, self.args) for name in _names(self.tool, may_be_empty=self.negated)
        ]
        if self.times and self.times.max is not None and self.times.min > self.times.max:
            raise NoflukeError("`times` has a min above its max", "swap them")

    async def test(self, context: TrialContext) -> AssertionResult:
        calls = self.made(context, self._wanted)
        results = [self._test_one(expected, calls) for expected in self._wanted] or [
            (False, "no tool is forbidden")
        ]
        return next((result for result in results if result[0] == self.negated), results[0])

    def one_match_settles_it(self) -> bool:
        return self.times is None and not self.negated

    def _test_one(self, expected: ExpectedCall, calls: list[ToolCall]) -> AssertionResult:
        times = sum(self.mismatch(expected, call) is None for call in calls)
        holds = times >= (self.times.min if self.times else 1)
        if holds and self.times and self.times.max is not None:
            times = sum(self.mismatch(expected, call, too_many=True) is None for call in calls)
            holds = times <= self.times.max
        fact = f"{expected} was called {count(times, 'time')}"
        if holds:
            return True, fact
        return False, f"{fact}, expected {self.times}" if times else self.why_absent(expected, calls)


@dataclass
class CalledInOrder(ToolCheck):
    """Passes if these calls were made in this order. Others may come between them."""

    key = "called_in_order"
    main = "calls"
    calls: Annotated[list[ExpectedCall], Field(min_length=1), FROM_CELL]

    async def test(self, context: TrialContext) -> AssertionResult:
        calls = self.made(context, self.calls)
        remaining = iter(calls)
        for position, expected in enumerate(self.calls):
            if any(self.mismatch(expected, call) is None for call in remaining):
                continue
            if position and any(self.mismatch(expected, call) is None for call in calls):
                return False, f"{expected} was not called after {self.calls[position - 1]}; {_listing(calls)}"
            return False, self.why_absent(expected, calls)
        return True, f"{', '.join(call.tool for call in self.calls)} were called in that order"


@dataclass
class CalledBefore(ToolCheck):
    """Passes if every call of `then` has an earlier call of `first`, so also if `then` is never called."""

    key = "called_before"
    main = "first"
    spreads = True
    first: Names
    then: Names

    def prepare(self, workspace: Workspace) -> None:
        self._first, self._then = _names(self.first), _names(self.then)

    async def test(self, context: TrialContext) -> AssertionResult:
        first, then = " or ".join(self._first), " or ".join(self._then)
        for call in self.made(context):
            if call.name in self._then:
                return False, f"{call.name} was called with no earlier {first}"
            if call.name in self._first:
                return True, f"{call.name} was called before any {then}"
        return True, f"{then} was never called"


@dataclass
class Calls(ToolCheck):
    """Passes if the calls are the expected ones, with equal arguments where those are given.

    `match` is `exact` (the same order), `unordered`, or `includes` (other calls are fine).
    `only` drops other tools from both sides, and `skip_errors` drops calls that returned an error.
    """

    key = "calls"
    main = "expected"
    spreads = True
    expected: Annotated[list[ExpectedCall], FROM_CELL]
    _: KW_ONLY
    match: Literal["exact", "unordered", "includes"] = "exact"
    only: Annotated[list[Name] | None, Field(min_length=1), LISTED] = None
    skip_errors: bool = False

    def prepare(self, workspace: Workspace) -> None:
        self._only = None if self.only is None else _names(self.only)

    def counted(self, calls: list[ToolCall]) -> list[ToolCall]:
        return [
            call
            for call in calls
            if (self._only is None or call.name in self._only)
            and not (self.skip_errors and call.error is not None)
        ]

    async def test(self, context: TrialContext) -> AssertionResult:
        wanted = [call for call in self.expected if self._only is None or call.tool in self._only]
        calls = self.made(context, wanted)
        fits = [[i for i, call in enumerate(calls) if self.mismatch(one, call) is None] for one in wanted]
        taken_by = pair_up(fits)
        spare = [call for index, call in enumerate(calls) if index not in taken_by]
        for position in sorted(set(range(len(wanted))) - set(taken_by.values())):
            if fits[position]:
                return False, f"{wanted[position]} was called fewer times than expected; {_listing(calls)}"
            return False, self.why_absent(wanted[position], [*spare, *calls] if spare else calls)
        if spare and self.match != "includes":
            return False, f"{spare[0].name} {quoted(spare[0].args)} was called, but not expected"
        if self.match == "exact" and not all(index in fit for index, fit in enumerate(fits)):
            return False, f"the expected calls came in another order; {_listing(calls)}"
        return True, f"the {count(len(wanted), 'expected call')} matched"


def pair_up(fits: list[list[int]]) -> dict[int, int]:
    """Give as many expected calls as possible an actual call of their own (augmenting paths)."""
    taken_by: dict[int, int] = {}
    holds: dict[int, int] = {}
    for start in range(len(fits)):
        reached_from: dict[int, int] = {}
        queue, free = deque([start]), None
        while queue and free is None:
            expected = queue.popleft()
            for actual in fits[expected]:
                if actual not in reached_from:
                    reached_from[actual] = expected
                    if actual not in taken_by:
                        free = actual
                        break
                    queue.append(taken_by[actual])
        while free is not None:
            expected = taken_by[free] = reached_from[free]
            holds[expected], free = free, holds.get(expected)
    return taken_by


@dataclass
class NoToolErrors(ToolCheck):
    """Passes if no tool call failed or had unreadable arguments."""

    key = "no_tool_errors"
    main = "wanted"
    wanted: bool = True

    def prepare(self, workspace: Workspace) -> None:
        if not self.wanted:
            raise NoflukeError(f"`{self.key}: false` would check nothing", "remove it, or set it to true")

    async def test(self, context: TrialContext) -> AssertionResult:
        for call in self.made(context):
            if call.invalid_args not in (None, NOT_RECORDED):
                return False, f"the arguments of {call.name} are not valid JSON: {quoted(call.invalid_args)}"
            if call.error is not None:
                return False, f"{call.name} failed: {clip(call.error, 160)}"
        return True, "no tool call failed"
