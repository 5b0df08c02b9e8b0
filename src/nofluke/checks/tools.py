"""Checks on the tools that the agent called."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from nofluke.checks.base import Check, negated
from nofluke.checks.context import CheckContext, Missing
from nofluke.checks.equality import Equality
from nofluke.checks.text import FROM_CELL, expected_data
from nofluke.core.cells import cell_data, texts_in
from nofluke.core.config import LISTED, Config, Count, Name
from nofluke.core.data import clip, count, quoted
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.hints import Accepts, OrReference, default, typed_dataclass
from nofluke.core.parts import Workspace
from nofluke.core.references import Anything
from nofluke.core.score import Score
from nofluke.core.trace import ToolCall
from nofluke.traces.calls import NOT_RECORDED

__all__ = ["Called", "CalledBefore", "CalledInOrder", "Calls", "NoToolErrors"]
__all__ += ["NotCalled", "NotCalledBefore", "NotCalledInOrder", "NotCalls", "NotNoToolErrors"]

Names = Annotated[Name | list[Name], Field(min_length=1), LISTED]
WrittenCalls = Sequence[str | Mapping[str, Any]]


def _names(written: Iterable[str], *, may_be_empty: bool = False) -> list[str]:
    """Return the tools' names, with those of a list that came as the text of a table's cell."""
    names = [name for text in written for name in texts_in(text)]
    if not (names or may_be_empty):
        raise NoflukeError("the list of tools is empty, so this would check nothing", "name a tool")
    return names


@dataclass
class ExpectedCall(Config):
    """A call that a check looks for. With no `args`, any arguments match."""

    tool: Name
    args: Annotated[Any, FROM_CELL] = None

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"tool": value} if isinstance(value, str) else value

    def __post_init__(self) -> None:
        self.args = None if isinstance(self.args, Anything) else expected_data(cell_data(self.args))
        if not isinstance(self.args, dict | None):
            fix = "write {name: value}"
            raise NoflukeError(f"args should name the arguments, but is {quoted(self.args)}", fix)

    def __str__(self) -> str:
        return self.tool if self.args is None else f"{self.tool} {quoted(self.args)}"


@dataclass(kw_only=True)
class Times(Config):
    """How often a tool is to be called. A single number stands for both limits."""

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
    """The base class of the checks on tool calls."""

    allows_extra_args: ClassVar[bool] = True
    ignore_case: OrReference[bool] = default(False)  # In arguments.
    _one_match_settles_it = False

    def made(self, context: CheckContext, wanted: Iterable[ExpectedCall] = ()) -> list[ToolCall]:
        """Return the calls that count. Raise if unreadable arguments keep `wanted` from being checked."""
        if context.trace.tool_calls is None:
            fix = "set `capture: true`, or use @nofluke.tool, tool_calls_at or OpenTelemetry"
            if self.turn is not None:
                fix += ", and in a recording put the calls in `messages`"
                raise Ungraded(f"the agent's tool calls in turn {self.turn} are unknown; {fix}")
            raise Ungraded(f"the agent's tool calls are unknown; {fix}")
        calls = self.counted(context.trace.tool_calls)
        for expected in wanted:
            for call in calls:
                if call.invalid_args is None or call.name != expected.tool or expected.args is None:
                    continue
                is_met = any(self.mismatch(expected, other) is None for other in calls)
                if call.invalid_args == NOT_RECORDED and not (is_met and self._one_match_settles_it):
                    raise Ungraded(f"the trace does not record the arguments of {call.name}")
                # A later good call can meet an expectation, but a bad one might be the forbidden one.
                if self.negated or not is_met:
                    raise Missing(_invalid_arguments(call))
        return calls

    def counted(self, calls: list[ToolCall]) -> list[ToolCall]:
        return calls

    def mismatch(self, expected: ExpectedCall, call: ToolCall, *, too_many: bool = False) -> str | None:
        """Say how a call differs, or return None. With `too_many`, a match counts towards an upper limit."""
        if call.name != expected.tool:
            return f"{call.name} was called"
        if expected.args is None:
            return None
        if call.invalid_args is not None:
            return f"its arguments are not valid JSON: {quoted(call.invalid_args)}"
        equality = Equality(self.ignore_case, self.forbids != too_many, self.allows_extra_args)
        return equality.difference(expected.args, call.args, "args")

    def why_absent(
        self, expected: ExpectedCall, calls: list[ToolCall], closest: Sequence[ToolCall] = ()
    ) -> str:
        """Say why none of `calls` is the expected one. A near miss is looked for in `closest` first."""
        for call in (*closest, *calls):
            if call.name == expected.tool and (reason := self.mismatch(expected, call)):
                return f"{expected.tool} was called with other arguments: {reason}"
        return f"{expected.tool} was not called; {_listing(calls)}"


def _invalid_arguments(call: ToolCall) -> str:
    return f"the arguments of {call.name} are not valid JSON: {quoted(call.invalid_args)}"


def _listing(calls: list[ToolCall]) -> str:
    return f"the calls were {clip(', '.join(call.name for call in calls), 160)}" if calls else "no tool was"


@dataclass
class Called(ToolCheck):
    """Passes if the tool was called, with at least these `args`, and `times` times if given.

    With a list, every tool must have been called. With `not_`, none may have been.
    """

    spreads = True
    tool: Names
    _: KW_ONLY
    args: Any = None
    times: Accepts[Times | None, int | Mapping[str, int | str] | str | None] = default(None)

    def prepare(self, workspace: Workspace) -> None:
        names = _names(self.tool, may_be_empty=self.negated)
        self._wanted = [ExpectedCall(name, self.args) for name in names]
        self._one_match_settles_it = self.times is None and not self.negated
        if self.times and self.times.max is not None and self.times.min > self.times.max:
            raise NoflukeError("`times` has a min above its max", "swap them")

    def grade(self, context: CheckContext) -> Score:
        calls = self.made(context, self._wanted)
        scores = [self._grade_one(expected, calls) for expected in self._wanted]
        if not scores:
            return Score(passed=False, reason="no tool is forbidden")
        # Report the first tool that makes the check fail.
        return next((score for score in scores if score.passed == self.negated), scores[0])

    def _grade_one(self, expected: ExpectedCall, calls: list[ToolCall]) -> Score:
        times = sum(self.mismatch(expected, call) is None for call in calls)
        holds = times >= (self.times.min if self.times else 1)
        if holds and self.times and self.times.max is not None:
            times = sum(self.mismatch(expected, call, too_many=True) is None for call in calls)
            holds = times <= self.times.max
        fact = f"{expected} was called {count(times, 'time')}"
        if holds:
            return Score(passed=True, reason=fact)
        reason = f"{fact}, expected {self.times}" if times else self.why_absent(expected, calls)
        return Score(passed=False, reason=reason)


@typed_dataclass()
class CalledInOrder(ToolCheck):
    """Passes if these calls were made in this order. Others may come between them."""

    calls: Accepts[Annotated[list[ExpectedCall], Field(min_length=1), FROM_CELL], WrittenCalls]

    def grade(self, context: CheckContext) -> Score:
        calls = self.made(context, self.calls)
        remaining = iter(calls)
        for position, expected in enumerate(self.calls):
            if any(self.mismatch(expected, call) is None for call in remaining):
                continue
            if position and any(self.mismatch(expected, call) is None for call in calls):
                reason = f"{expected} was not called after {self.calls[position - 1]}; {_listing(calls)}"
                return Score(passed=False, reason=reason)
            return Score(passed=False, reason=self.why_absent(expected, calls))
        tools = ", ".join(call.tool for call in self.calls)
        return Score(passed=True, reason=f"{tools} were called in that order")


@dataclass
class CalledBefore(ToolCheck):
    """Passes if `first` was called before any call of `then`. It also passes if `then` is never called."""

    spreads = True
    first: Names
    then: Names

    def prepare(self, workspace: Workspace) -> None:
        self._first, self._then = _names(self.first), _names(self.then)

    def grade(self, context: CheckContext) -> Score:
        first, then = " or ".join(self._first), " or ".join(self._then)
        for call in self.made(context):
            if call.name in self._then:
                return Score(passed=False, reason=f"{call.name} was called with no earlier {first}")
            if call.name in self._first:
                return Score(passed=True, reason=f"{call.name} was called before any {then}")
        return Score(passed=True, reason=f"{then} was never called")


@typed_dataclass()
class Calls(ToolCheck):
    """Passes if the calls are the expected ones, with equal arguments where those are given.

    `match` is `exact` (the same order), `unordered`, or `includes` (other calls are fine).
    `only` ignores other tools, expected or called, and `skip_errors` ignores calls that returned an error.
    """

    spreads = True
    allows_extra_args = False
    expected: Accepts[Annotated[list[ExpectedCall], FROM_CELL], WrittenCalls]
    _: KW_ONLY
    match: OrReference[Literal["exact", "unordered", "includes"]] = default("exact")
    only: OrReference[Annotated[list[Name] | None, Field(min_length=1), LISTED]] = default(None)
    skip_errors: OrReference[bool] = default(False)

    def prepare(self, workspace: Workspace) -> None:
        self._only = None if self.only is None else _names(self.only)

    def counted(self, calls: list[ToolCall]) -> list[ToolCall]:
        return [
            call
            for call in calls
            if (self._only is None or call.name in self._only)
            and not (self.skip_errors and call.error is not None)
        ]

    def grade(self, context: CheckContext) -> Score:
        wanted = [call for call in self.expected if self._only is None or call.tool in self._only]
        calls = self.made(context, wanted)
        problem = self._first_problem(wanted, calls, context.trace.tool_calls or [])
        reason = problem or f"the {count(len(wanted), 'expected call')} matched"
        return Score(passed=not problem, reason=reason)

    def _first_problem(
        self, wanted: list[ExpectedCall], calls: list[ToolCall], every_call: list[ToolCall]
    ) -> str | None:
        """`calls` are those that count. A reason lists `every_call`, as the trace does."""
        fits = [[i for i, call in enumerate(calls) if self.mismatch(one, call) is None] for one in wanted]
        taken_by = pair_up(fits)
        spare = [call for index, call in enumerate(calls) if index not in taken_by]
        if unmet := set(range(len(wanted))) - set(taken_by.values()):
            missing = wanted[min(unmet)]
            failed = [call for call in every_call if self.skip_errors and call.error is not None]
            for call in failed:
                if self.mismatch(missing, call) is None:
                    return f"{missing.tool} was called, but failed: {clip(str(call.error), 160)}"
            if fits[min(unmet)]:
                return f"{missing} was called fewer times than expected; {_listing(every_call)}"
            tools, spare_tools = ({call.name for call in some} for some in (calls, spare))
            if (
                missing.tool in tools - spare_tools
            ):  # Each of its calls was expected too, so none is a near miss.
                return f"{missing} was not called, though {missing.tool} was with other arguments"
            return self.why_absent(missing, every_call, spare)
        if spare and self.match != "includes":
            return f"{spare[0].name} {quoted(spare[0].args)} was called, but not expected"
        if self.match == "exact" and not all(index in fit for index, fit in enumerate(fits)):
            return f"the expected calls came in another order; {_listing(every_call)}"
        return None


def pair_up(fits: list[list[int]]) -> dict[int, int]:
    """Give as many expected calls as possible an actual call of their own, by augmenting paths.

    `fits` lists the actual calls that each expected call matches. The result maps actual to expected.
    """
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

    wanted: OrReference[bool] = default(True)

    def prepare(self, workspace: Workspace) -> None:
        if not self.wanted:
            raise NoflukeError(f"`{self.key}: false` would check nothing", "remove it, or set it to true")

    def grade(self, context: CheckContext) -> Score:
        for call in self.made(context):
            if call.invalid_args not in (None, NOT_RECORDED):
                return Score(passed=False, reason=_invalid_arguments(call))
            if call.error is not None:
                return Score(passed=False, reason=f"{call.name} failed: {clip(call.error, 160)}")
        return Score(passed=True, reason="no tool call failed")


NotCalled = negated(Called)
NotCalledBefore = negated(CalledBefore)
NotCalledInOrder = negated(CalledInOrder)
NotCalls = negated(Calls)
NotNoToolErrors = negated(NoToolErrors)
