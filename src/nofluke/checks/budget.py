"""Checks on what a trial used up. An unknown figure leaves the trial ungraded; it is never taken for 0."""

from dataclasses import dataclass
from typing import ClassVar

from nofluke.checks.base import AssertionResult, Check
from nofluke.core.config import Amount
from nofluke.core.errors import Ungraded
from nofluke.core.protocols import TrialContext


@dataclass
class Budget(Check):
    main = "limit"
    figure: ClassVar[str]  # Of the trace.
    unit: ClassVar[str]
    limit: Amount

    async def test(self, context: TrialContext) -> AssertionResult:
        used = getattr(context.trace, self.figure)
        if used is None:
            raise Ungraded(f"the trial's {self.figure} figure is unknown, so {self.key} cannot be judged")
        return used <= self.limit, f"the trial took {used:,.6g} {self.unit}; the limit is {self.limit:,.10g}"


@dataclass
class MaxSteps(Budget):
    """Passes within this many model calls, or steps as the agent reports them."""

    key, figure, unit = "max_steps", "steps", "steps"


@dataclass
class MaxSeconds(Budget):
    """Passes within this many seconds of the agent's own time."""

    key, figure, unit = "max_seconds", "seconds", "seconds"

    async def test(self, context: TrialContext) -> AssertionResult:
        in_time, reason = await super().test(context)
        if not in_time and (context.trace.seconds or 0) - context.held_up <= self.limit:
            blocked = f"other trials blocked the event loop for {context.held_up:.3g} of them"
            raise Ungraded(f"{reason}, but {blocked}; set `concurrency: 1` or `isolate: true`")
        return in_time, reason


@dataclass
class MaxCost(Budget):
    """Passes within this many US dollars."""

    key, figure, unit = "max_cost", "cost", "USD"


@dataclass
class MaxTokens(Budget):
    """Passes within this many tokens, in and out together."""

    key, figure, unit = "max_tokens", "tokens", "tokens"
