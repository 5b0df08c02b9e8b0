"""Find the runs in a suite's history at which its pass rate changed, by binary segmentation.

A split before a run gives two comparisons with the runs before it: one of the runs from there on, and one
of that run alone, or a short dip would drown in what follows. Exact tests of them all would take too long.
So all are scored roughly, and only the best are tested, each with the share of alpha that it would have had
among them all. Each side of a comparison is bounded, which keeps the time linear in the number of runs.
"""

from bisect import bisect, insort
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.series import Numbers, Series
from nofluke.analysis.snapshots import RunSnapshot
from nofluke.stats.screening import FallScores

Positions = NDArray[np.int64]

# One side of a comparison reaches over enough runs for this many trials of a case, within these limits.
_REACH_TRIALS, _FEWEST_RUNS, _MOST_RUNS = 1000, 30, 500
_LEAST_SCORE = 3  # No exact test is significant below this.
_MISSES = 20  # The search ends after this many tests in a row have found nothing.


def changepoints(series: Series) -> dict[int, SnapshotComparison]:
    """Return, by the position of each changepoint, the comparison of the runs before it with those after."""
    if len(series) < 2:
        return {}
    search = _Search(series)
    search.run()
    # Describe each change by the runs up to the neighbouring changepoints, and none beyond them.
    return {split: found for split in search.bounds[1:-1] if (found := search.compare(split, False, among=1))}


class _Search:
    """Finds the split that shows the clearest change, and searches again on each side of it."""

    def __init__(self, series: Series) -> None:
        self.series, self.bounds = series, [0, len(series)]
        self.reach = min(_MOST_RUNS, max(_FEWEST_RUNS, round(_REACH_TRIALS / series.trials_a_case)))
        self.scores = np.zeros((len(series), 2))  # For each split: of the runs after it, and of one alone.

    def run(self) -> None:
        tried = 4 * (len(self.series) - 1)  # Two comparisons at each split, each in either direction.
        self._score(1, len(self.series))
        misses = 0
        while misses < _MISSES and self.scores.max() >= _LEAST_SCORE:
            split, alone = divmod(int(self.scores.argmax()), 2)
            if self.compare(split, bool(alone), among=tried):
                start, end = self._around(split)
                insort(self.bounds, split)
                self.scores[split], misses = 0, 0
                self._score(start + 1, split)
                self._score(split + 1, end)
            else:
                self.scores[split, alone] = 0
                misses += 1

    def compare(self, split: int, alone: bool, *, among: int) -> SnapshotComparison | None:
        start, end = self._around(split)
        after = self.series.pooled(split, split + 1 if alone else end)
        return _compare(self.series.pooled(start, split), after, among)

    def _around(self, split: int) -> tuple[int, int]:
        """Return the stretch of runs that a split compares. It ends at other changepoints."""
        before, after = (
            self.bounds[bisect(self.bounds, split - 1) - 1],
            self.bounds[bisect(self.bounds, split)],
        )
        return max(before, split - self.reach), min(after, split + self.reach)

    def _score(self, first: int, last: int) -> None:
        """Score the splits from `first` up to `last`, a stretch at a time."""
        for at in range(first, last, self.reach):
            splits = np.arange(at, min(last, at + self.reach))
            starts, ends = np.array([self._around(int(split)) for split in splits]).T
            for alone, stops in enumerate((ends, splits + 1)):
                self.scores[splits, alone] = _scores(self.series, starts, splits, stops)
            self.scores[splits[ends == splits + 1], 1] = 0  # There, the two comparisons are the same.


def _scores(series: Series, starts: Positions, splits: Positions, ends: Positions) -> Numbers:
    """Score each comparison in both directions, with ungraded trials treated in both ways of `_compare`."""
    first = int(starts[0])
    fell, surely_fell, rose, surely_rose = (FallScores(len(splits)) for _ in range(4))
    for totals in series.running_totals(first, int(ends[-1])):
        before = totals[splits - first] - totals[starts - first]
        after = totals[ends - first] - totals[splits - first]
        for graded, cautious, better, worse in (
            (fell, surely_fell, before, after),
            (rose, surely_rose, after, before),
        ):
            passed, failed, ungraded = np.moveaxis(worse, 2, 0)
            reference = better[..., 0], better[..., 1]
            graded.add(reference, (passed, failed))
            cautious.add(reference, (passed + ungraded, failed))
    falls, rises = (
        np.minimum(fell.scores(), surely_fell.scores()),
        np.minimum(rose.scores(), surely_rose.scores()),
    )
    return np.maximum(falls, rises)


def _compare(before: RunSnapshot, after: RunSnapshot, among: int) -> SnapshotComparison | None:
    """Return the change between two periods, unless luck or ungraded trials could explain it.

    Leaving ungraded trials out is not enough. While a judge is down, only the trials that fail another
    check are graded, so the change must also hold with the worse period's ungraded trials as passes.
    """
    graded = SnapshotComparison(_graded(before), _graded(after), among=among)
    change = _change(graded)
    if change == "worse":
        cautious = SnapshotComparison(graded.before, _graded(after, ungraded_pass=True), among=among)
    elif change == "better":
        cautious = SnapshotComparison(_graded(before, ungraded_pass=True), graded.after, among=among)
    else:
        return None
    return graded if cautious.tables() == graded.tables() or _change(cautious) == change else None


def _change(comparison: SnapshotComparison) -> str | None:
    """Return the verdict of the tests. `verdict` would also work out their power, which takes far longer."""
    return comparison.decision().change if comparison.pairs else None


def _graded(snapshot: RunSnapshot, *, ungraded_pass: bool = False) -> RunSnapshot:
    """Return a snapshot whose ungraded trials are left out, or counted as passes."""
    cases = dict(snapshot.cases)
    for case in snapshot.cases.values():
        if ungraded := case.outcomes.ungraded:
            passed = case.outcomes.passed + (ungraded if ungraded_pass else 0)
            cases[case.id] = replace(case, outcomes=replace(case.outcomes, passed=passed, ungraded=0))
    return replace(snapshot, cases=cases)
