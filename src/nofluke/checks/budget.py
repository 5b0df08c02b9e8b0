"""Checks on what a trial used up. An unknown amount leaves the trial ungraded, and never counts as 0."""

from typing import ClassVar

from nofluke.checks.base import Check, CheckContext, negated
from nofluke.core.config import Amount
from nofluke.core.errors import Ungraded
from nofluke.core.hints import OrReference, typed_dataclass
from nofluke.core.protocols import Needs
from nofluke.core.score import Score

__all__ = ["MaxCost", "MaxSeconds", "MaxSteps", "MaxTokens"]
__all__ += ["NotMaxCost", "NotMaxSeconds", "NotMaxSteps", "NotMaxTokens"]


@typed_dataclass()
class _Budget(Check):
    metric: ClassVar[str]  # An attribute of Trace.
    unit: ClassVar[str]
    limit: OrReference[Amount]

    def grade(self, context: CheckContext) -> Score:
        used = getattr(context.trace, self.metric)
        if used is None:
            raise Ungraded(f"the trial's `{self.metric}` is unknown, so {self.key} cannot be judged")
        reason = f"the trial took {used:,.6g} {self.unit}; the limit is {self.limit:,.10g}"
        return Score(passed=used <= self.limit, reason=reason)


class MaxSteps(_Budget):
    """Passes if the agent made at most this many model calls, or reported at most this many steps."""

    metric, unit = "steps", "steps"


class MaxSeconds(_Budget):
    """Passes if the agent's own time was at most this many seconds."""

    metric, unit = "seconds", "seconds"

    def needs(self) -> Needs:
        return super().needs() | Needs.TIME

    def grade(self, context: CheckContext) -> Score:
        score, held_up = super().grade(context), context.runner.held_up
        if not score.passed and (context.trace.seconds or 0) - held_up <= self.limit:
            blocked = f"other trials blocked the event loop for {held_up:.3g} of them"
            raise Ungraded(f"{score.reason}, but {blocked}; set `concurrency: 1` or `isolate: true`")
        return score


class MaxCost(_Budget):
    """Passes if the trial cost at most this many US dollars."""

    metric, unit = "cost", "USD"


class MaxTokens(_Budget):
    """Passes if the trial used at most this many tokens, counting input and output."""

    metric, unit = "tokens", "tokens"


NotMaxCost = negated(MaxCost)
NotMaxSeconds = negated(MaxSeconds)
NotMaxSteps = negated(MaxSteps)
NotMaxTokens = negated(MaxTokens)
