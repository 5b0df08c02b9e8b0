"""The checks behind a Prompt Spec's points, where no check of a suite file scores the same way."""

from copy import copy
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from nofluke.checks.base import AssertionResult, Check, negated
from nofluke.checks.judge.check import Judge
from nofluke.checks.tools import ExpectedCall, ToolCheck, pair_up
from nofluke.core.errors import Ungraded
from nofluke.core.protocols import TrialContext
from nofluke.core.score import Score

USUAL_SECONDS = 5.0


@dataclass
class DistinctCall(ToolCheck):
    """Passes if the last of these expected calls can have an actual call that the others do not need."""

    key = "expectedToolCalls"
    main = "calls"
    calls: Annotated[list[ExpectedCall], Field(min_length=1)]

    async def test(self, context: TrialContext) -> AssertionResult:
        wanted, last = self.calls[-1], len(self.calls) - 1
        made = self.made(context, [wanted])
        fits = [[i for i, call in enumerate(made) if self.mismatch(one, call) is None] for one in self.calls]
        if last in pair_up(fits).values():
            return True, f"{wanted} was called"
        if fits[last]:
            return False, f"{wanted} was called fewer times than expected"
        return False, self.why_absent(wanted, made)


@dataclass
class Judged(Judge):
    """The judge sees the tool calls of any agent that reports them.

    On a scale, the value is the points over the most there are: the foot of 1 to 5 earns a fifth.
    """

    always: bool = True  # A trial that has failed still earns its other points.

    async def evaluate(self, context: TrialContext) -> Score:
        seeing = copy(self)
        seeing.tool_calls = context.trace.tool_calls is not None
        score = await Judge.evaluate(seeing, context)
        if self.scale is not None and score.value is not None:
            low, high = self.scale
            score.value = (low + score.value * (high - low)) / high
        return score


NotJudged = negated(Judged)


@dataclass
class TimeEvaluator(Check):
    """Earns the whole point in time, and half in twice the time. Only a limit that is given can fail."""

    key = "timeEvaluator"
    main = "limit"
    limit: float | None = None

    async def test(self, context: TrialContext) -> AssertionResult:
        seconds = context.trace.seconds
        if seconds is None:
            raise Ungraded("the trial's time is unknown")
        fact = (
            f"the trial took {seconds:.3g} s, against {self.limit or USUAL_SECONDS:g} s for the whole point"
        )
        return self.limit is None or seconds <= self.limit, fact

    async def score(self, context: TrialContext) -> Score:
        score, limit = await super().score(context), self.limit or USUAL_SECONDS
        score.value = limit / max(limit, context.trace.seconds or 0)
        return score
