"""What the reports say about a run's replayed model calls."""

from collections.abc import Iterator
from typing import Any

from nofluke.analysis.summary import Summary
from nofluke.core.data import count
from nofluke.core.results import ReplayTotals, user_usage
from nofluke.reports.text import Fact, dollars, duration


def replay_facts(summary: Summary) -> Iterator[Fact]:
    """Yield how many calls were replayed, what that saved, and why the others were live."""
    totals, source = summary.replay, summary.run.replay
    if totals is None or source is None:
        return
    calls = count(totals.replayed + totals.live, "model call")
    yield Fact(
        "Replay", f"{totals.replayed:,} of {calls} replayed from {source['label']}, {totals.live:,} live"
    )
    if totals.replayed:
        yield Fact("", f"Saved {_savings(totals)}; really spent {dollars(_spent(summary, totals))}")
    if not totals.diverged:
        return
    differed = f"{count(totals.diverged, 'trial')} went live at a request that differs"
    if (first := totals.difference) is None:
        yield Fact("", differed)
        return
    yield Fact("", f"{differed}, such as call {first['call']} of {first['case']}: {first['place']}")
    if first["recorded"] is not None:
        yield Fact("", f"  recorded: {first['recorded']}")
        yield Fact("", f"  now:      {first['new']}")
    if not totals.replayed:
        yield Fact("", "No request matched. If that part changes in every run, as a time does, hold it fixed")


def _savings(totals: ReplayTotals) -> str:
    parts = []
    if totals.unpriced < totals.replayed:
        parts.append(f"at least {dollars(totals.cost)}" if totals.unpriced else dollars(totals.cost))
    if totals.tokens:
        parts.append(count(totals.tokens, "token"))
    return ", ".join([*parts, f"{duration(totals.seconds)} of waiting"])


def _spent(summary: Summary, totals: ReplayTotals) -> float | None:
    """Return what the agent and the simulated user cost without their replayed calls."""
    user = user_usage(summary.tallies)
    user_cost = user.cost if user else 0.0
    if summary.cost is not None and user_cost is not None:
        return max(0.0, round(summary.cost + user_cost - totals.cost, 9))
    # Beside a simulated user, there may be an agent whose calls were not seen.
    return None if totals.live_unpriced or user else round(totals.live_cost, 9)


def replay_document(summary: Summary) -> dict[str, Any] | None:
    totals, source = summary.replay, summary.run.replay
    if totals is None or source is None:
        return None
    return {
        "replayed": totals.replayed,
        "live": totals.live,
        "source": source["label"],
        "saved_cost": None if totals.unpriced else round(totals.cost, 12),
        "saved_tokens": totals.tokens,
        "saved_seconds": totals.seconds,
        "spent": _spent(summary, totals),
        "diverged_trials": totals.diverged,
        "first_difference": totals.difference,
    }
