"""A comparison, as its page shows it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.reports.comparisons import comparison_document
from nofluke.reports.pages.runs import RunView
from nofluke.stats import differences, intervals
from nofluke.stats.intervals import Interval

_CHANGES = 200


@dataclass
class Change:
    """A case whose rate moved, or one check of it."""

    facts: dict[str, Any]  # As in the JSON.
    value: float
    interval: Interval
    href: str | None  # Its page in the run where it did worse, since that is where the failures are.


class ComparisonView:
    def __init__(self, comparison: SnapshotComparison, before: RunView | None, after: RunView) -> None:
        """A baseline that a run was held to has no pages, so then `before` is None."""
        self.comparison, self.before, self.after = comparison, before, after
        self.document = comparison_document(comparison)

    @cached_property
    def changes(self) -> list[Change]:
        return self._changes("changes")

    @cached_property
    def fallen_checks(self) -> list[Change]:
        return self._changes("check_changes")

    def _changes(self, key: str) -> list[Change]:
        changes = []
        for facts in self.document[key][:_CHANGES]:
            was, now = (_rate(**facts[side]) for side in ("before", "after"))
            view = self.before if self.before and now[0] > was[0] else self.after
            position = view.positions.get(facts["id"])
            href = None if position is None else view.case_link(position)
            changes.append(Change(facts, now[0] - was[0], differences.between(was, now), href))
        return changes


def comparison_in(view: RunView) -> ComparisonView | None:
    """The one that a run's own page shows."""
    summary = view.summary
    compared = summary.against_first or summary.against_baseline
    if compared is None or not summary.finished:
        return None
    return ComparisonView(compared, view.rival if summary.against_first else None, view)


def _rate(passed: int, trials: int) -> tuple[float, Interval]:
    return passed / trials, intervals.binomial(passed / trials, trials)
