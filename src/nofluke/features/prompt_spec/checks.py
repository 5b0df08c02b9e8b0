"""The checks behind a Prompt Spec's points, where no check of a suite file scores the same way."""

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

USUAL_SECONDS = 5.0


@dataclass
class DistinctCall(ToolCheck):
    """Passes if the last of these expected calls can have an actual call that the others do not need."""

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
    """The judge sees the tool calls of any agent that reports them.

    On a scale, the value is the points over the most there are: the foot of 1 to 5 earns a fifth.
    """

    key = "judge"
    always: OrReference[bool] = default(True)  # A trial that has failed still earns its other points.

    async def grade(self, context: CheckContext) -> Score:
        seeing = copy(self)
        seeing.tool_calls = context.trace.tool_calls is not None
        score = await Judge.grade(seeing, context)
        if self.scale is not None and score.value is not None:
            low, high = self.scale
            score.value = (low + score.value * (high - low)) / high
        return score


NotJudged = negated(Judged)


@dataclass
class TimeEvaluator(Check):
    """Earns the whole point in time, and half in twice the time. Only a limit that is given can fail."""

    key = "timeEvaluator"
    limit: float | None = None

    def grade(self, context: CheckContext) -> Score:
        seconds = context.trace.seconds
        if seconds is None:
            raise Ungraded("the trial's time is unknown")
        limit = self.limit or USUAL_SECONDS
        reason = f"the trial took {seconds:.3g} s, against {limit:g} s for the whole point"
        passed = self.limit is None or seconds <= self.limit
        return Score(passed=passed, value=limit / max(limit, seconds), reason=reason)
