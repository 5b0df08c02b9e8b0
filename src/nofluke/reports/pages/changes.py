"""The data behind a comparison's page, and behind the same section of a run's page."""

from typing import NamedTuple

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.reports.changes import ChangeRow, ComparisonContent
from nofluke.reports.pages.runs import RunView
from nofluke.stats import intervals

_CHANGES = 200


class ChangeView(NamedTuple):
    row: ChangeRow
    value: float
    interval: intervals.Interval
    href: str | None  # The case's page in the run where it did worse, since that is where the failures are.


class ComparisonView:
    def __init__(self, comparison: SnapshotComparison, before: RunView | None, after: RunView) -> None:
        """`before` is None for a run's baseline, which has no pages."""
        self.comparison, self.before, self.after = comparison, before, after
        self.content = ComparisonContent(comparison)
        self.changes = [self._view(row) for row in self.content.case_changes[:_CHANGES]]
        self.fallen_checks = [self._view(row) for row in self.content.check_changes[:_CHANGES]]

    def _view(self, row: ChangeRow) -> ChangeView:
        was, now = ((k / n, intervals.binomial(k / n, n)) for k, n in (row.before, row.after))
        run = self.before if self.before and now[0] > was[0] else self.after
        position = run.positions.get(row.id)
        href = None if position is None else run.case_link(position)
        return ChangeView(row, now[0] - was[0], intervals.between(was, now), href)


def comparison_in(view: RunView) -> ComparisonView | None:
    """Return the comparison that a run's own page shows."""
    if (content := view.content.comparison) is None:
        return None
    return ComparisonView(content.comparison, view.reference if view.summary.against_first else None, view)
