"""The checks that award a Prompt Spec's points, where no built-in check scores in the same way."""

from copy import copy
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from nofluke.checks.base import Check, CheckContext, negated
from nofluke.checks.judge.check import Judge
from nofluke.checks.tools import ExpectedCall, ToolCheck, pair_up
from nofluke.core.errors import Ungraded
from nofluke.core.hints import OrReference, default
from nofluke.core.score import Score

_DEFAULT_SECONDS = 5.0


@dataclass
class DistinctCall(ToolCheck):
    """Passes if the last expected call matches an actual call that none of the earlier ones needs."""

    key = "expectedToolCalls"
    calls: Annotated[list[ExpectedCall], Field(min_length=1)]

    def grade(self, context: CheckContext) -> Score:
        wanted, last = self.calls[-1], len(self.calls) - 1
        made = self.made(context, [wanted])
        fits = [[i for i, call in enumerate(made) if self.mismatch(one, call) is None] for one in self.calls]
        if last in pair_up(fits).values():
            return Score(passed=True, reason=f"{wanted} was called")
        if fits[last]:
            return Score(passed=False, reason=f"{wanted} was called fewer times than expected")
        return Score(passed=False, reason=self.why_absent(wanted, made))


@dataclass
class Judged(Judge):
    """A judge's check that also shows the tool calls, if the agent reports them.

    On a scale, the value is the points divided by the maximum, so a 1 on a scale of 1 to 5 is 0.2.
    """

    key = "judge"
    always: OrReference[bool] = default(True)  # A trial that has failed still earns its other points.

    async def grade(self, context: CheckContext) -> Score:
        judge = copy(self)
        judge.tool_calls = context.trace.tool_calls is not None
        score = await Judge.grade(judge, context)
        if self.scale is not None and score.value is not None:
            low, high = self.scale
            score.value = (low + score.value * (high - low)) / high
        return score


NotJudged = negated(Judged)


@dataclass
class TimeEvaluator(Check):
    """Gives the whole point within the limit, and half at twice that. It can fail only if `limit` is set."""

    key = "timeEvaluator"
    limit: float | None = None

    def grade(self, context: CheckContext) -> Score:
        seconds = context.trace.seconds
        if seconds is None:
            raise Ungraded("the trial's time is unknown")
        limit = self.limit or _DEFAULT_SECONDS
        reason = f"the trial took {seconds:.3g} s, against {limit:g} s for the whole point"
        passed = self.limit is None or seconds <= self.limit
        return Score(passed=passed, value=limit / max(limit, seconds), reason=reason)
