"""What the reports say about a simulated user."""

from collections.abc import Iterator
from typing import Any

from nofluke.analysis.summary import Summary
from nofluke.core.data import count
from nofluke.core.results import user_usage
from nofluke.reports.text import Fact, dollars, duration


def user_facts(summary: Summary) -> Iterator[Fact]:
    """Yield how long the conversations were, and what the simulator used up, if the run has one."""
    if usage := user_usage(summary.tallies):
        parts = [
            f"{usage.turns / usage.trials:.1f} turns and {duration(usage.seconds / usage.trials)} a trial"
        ]
        if usage.tokens is not None:
            parts.append(count(usage.tokens, "token"))
        yield Fact("User", f"simulated, {', '.join(parts)}, cost {dollars(usage.cost)}")


def user_document(summary: Summary) -> dict[str, Any] | None:
    if (usage := user_usage(summary.tallies)) is None:
        return None
    totals = {"calls": usage.calls, "cost": usage.cost, "tokens": usage.tokens, "seconds": usage.seconds}
    return {"mean_turns": usage.turns / usage.trials, **totals}
