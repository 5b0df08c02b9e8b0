"""The data behind a comparison's page, and behind the same section of a run's page."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.reports.changes import ChangeRow, ComparisonContent
from nofluke.reports.pages.leads import leads_in
from nofluke.reports.pages.runs import RunView
from nofluke.stats import intervals, means

MOST_CHANGES = 1000  # Cases that got worse, and as many that got better.
_SMALLEST_SCORE_CHANGE = 0.005  # A smaller one would not show in two decimals.
_CLEAR_P = 0.05


class ChangeView(NamedTuple):
    id: str
    direction: str
    figures: tuple[str, str]  # Before and after.
    value: float
    interval: intervals.Interval
    why: str
    href: str | None  # The case's page in the run where it did worse, since that is where the failures are.


class ComparisonView:
    def __init__(
        self, comparison: SnapshotComparison, before: RunView | None, after: RunView, most: int = MOST_CHANGES
    ) -> None:
        """`before` is None for a run's baseline, which has no pages. `most` rows are listed each way."""
        self.comparison, self.before, self.after = comparison, before, after
        self.content = ComparisonContent(comparison)
        self.fallen_checks = [self._view(row) for row in self.content.check_changes[:most]]
        rows: list[ChangeRow | ChangeView] = [*self.content.shown_changes, *self._score_changes()]
        self.moved = len(rows)
        self.changes: list[ChangeView] = []
        listed: Counter[bool] = Counter()
        for change in rows:
            is_worse = change.direction in ("regressed", "fell")
            listed[is_worse] += 1
            if listed[is_worse] <= most:
                self.changes.append(self._view(change) if isinstance(change, ChangeRow) else change)

    @cached_property
    def culprit(self) -> int | None:
        """Return the position, in the later run, of the case to look at first."""
        leads = leads_in(self.content, self.after.content.cases)
        return self.after.first_of(case_id for case_id, _ in leads)

    def _view(self, row: ChangeRow) -> ChangeView:
        was, now = ((k / n, intervals.binomial(k / n, n)) for k, n in (row.before, row.after))
        value, why = now[0] - was[0], row.reason
        if row.check:
            why = f"check {row.check}"
        elif why and value > 0:
            why = f"before: {why}"
        interval = intervals.between(was, now)
        return ChangeView(row.id, row.direction, row.passes, value, interval, why, self._link(row.id, value))

    def _score_changes(self) -> Iterator[ChangeView]:
        """Yield the other cases whose score moved clearly, or the same way as the whole run's."""
        if not self.comparison.has_graded_scores:
            return
        listed, shifts = {row.id for row in self.content.shown_changes}, {}
        for old, new in self.comparison.pairs:
            if not new.holdout and new.id not in listed and "score" in old.samples and "score" in new.samples:
                was, now = old.samples["score"], new.samples["score"]
                if abs(now.mean - was.mean) >= _SMALLEST_SCORE_CHANGE:
                    shifts[new.id] = means.shift([(was, now)])
        overall = {"worse": "fell", "better": "rose"}.get(self.comparison.score_change("best_case"))
        for case_id, shift in sorted(shifts.items(), key=lambda item: item[1].after - item[1].before):
            value = shift.after - shift.before
            direction = "fell" if value < 0 else "rose"
            if direction == overall or shift.p <= _CLEAR_P:
                low, high = shift.interval or (-1, 1)
                figures, interval = (
                    (f"{shift.before:.2f}", f"{shift.after:.2f}"),
                    (max(low, -1), min(high, 1)),
                )
                href = self._link(case_id, value)
                yield ChangeView(case_id, direction, figures, value, interval, "mean score", href)

    def _link(self, case_id: str, change: float) -> str | None:
        run = self.before if self.before and change > 0 else self.after
        position = run.positions.get(case_id)
        return None if position is None else run.case_link(position)


def comparison_in(view: RunView, most: int | None = None) -> ComparisonView | None:
    """Return the comparison that a run's own page shows."""
    if (content := view.content.comparison) is None:
        return None
    before = view.reference if view.summary.against_first else None
    return ComparisonView(content.comparison, before, view, most or MOST_CHANGES)
