"""Find the runs in a suite's history at which its pass rate changed, by binary segmentation."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.snapshots import CaseStats, RunSnapshot, difference_between
from nofluke.stats.exact import adjusted_fall_ps, swapped


class _Changepoint(NamedTuple):
    graded: SnapshotComparison  # Of the graded trials alone.
    cautious: SnapshotComparison  # With the worse period's ungraded trials as passes.


def changepoints(runs: Sequence[RunSnapshot]) -> dict[int, SnapshotComparison]:
    """Return, by the position of each changepoint, the comparison of the runs before it with those after."""
    graded = [
        position
        for position, run in enumerate(runs)
        if any(case.outcomes.ungraded < case.outcomes.total for case in run.cases.values())
    ]
    return {graded[split]: found for split, found in _search([runs[at] for at in graded]).items()}


def _search(runs: Sequence[RunSnapshot]) -> dict[int, SnapshotComparison]:
    """Find the split that shows the clearest change, and search again before and after it.

    A split is kept if it is still significant once corrected for all the splits that were tried.
    """
    splits = []
    tried = 4 * max(1, len(runs) - 1)  # Two comparisons at each split, each in either direction.
    stretches = [(0, len(runs))]
    while stretches:
        start, end = stretches.pop()
        candidates = [
            (_clarity(found.cautious), start + split)
            for split, before, after in _splits(runs[start:end])
            if (found := _compare(before, after, tried))
        ]
        if candidates:
            _, split = min(candidates)
            splits.append(split)
            stretches += [(start, split), (split, end)]
    # Describe each change by the runs up to the neighbouring changepoints, and none beyond them.
    bounds = [0, *sorted(splits), len(runs)]
    return {
        split: found.graded
        for start, split, end in zip(bounds, bounds[1:], bounds[2:], strict=False)
        if (found := _compare(_pooled(runs[start:split]), _pooled(runs[split:end]), 1))
    }


def _compare(before: RunSnapshot, after: RunSnapshot, among: int) -> _Changepoint | None:
    """Return the change between two periods, unless luck or ungraded trials could explain it.

    Leaving ungraded trials out is not enough. While a judge is down, only the trials that fail another
    check are graded, so the change must also hold with the worse period's ungraded trials as passes.
    """
    graded = SnapshotComparison(_graded(before), _graded(after), among=among)
    if graded.verdict == "worse":
        cautious = SnapshotComparison(graded.before, _graded(after, ungraded_pass=True), among=among)
    elif graded.verdict == "better":
        cautious = SnapshotComparison(_graded(before, ungraded_pass=True), graded.after, among=among)
    else:
        return None
    if cautious.tables() == graded.tables():
        return _Changepoint(graded, graded)
    return _Changepoint(graded, cautious) if cautious.verdict == graded.verdict else None


def _graded(snapshot: RunSnapshot, *, ungraded_pass: bool = False) -> RunSnapshot:
    """Return a snapshot whose ungraded trials are left out, or counted as passes."""
    cases = dict(snapshot.cases)
    for case in snapshot.cases.values():
        if ungraded := case.outcomes.ungraded:
            passed = case.outcomes.passed + (ungraded if ungraded_pass else 0)
            cases[case.id] = replace(case, outcomes=replace(case.outcomes, passed=passed, ungraded=0))
    return replace(snapshot, cases=cases)


def _splits(runs: Sequence[RunSnapshot]) -> Iterator[tuple[int, RunSnapshot, RunSnapshot]]:
    """Yield each split, with the runs before and after it pooled. Running totals keep this linear."""
    befores = accumulate(runs[:-1], lambda so_far, run: _pooled([so_far, run]), initial=_pooled([]))
    afters = list(accumulate(runs[:0:-1], lambda so_far, run: _pooled([run, so_far]), initial=_pooled([])))
    for split, before in enumerate(befores):
        if split:
            yield split, before, afters[-split]
        if 0 < split < len(runs) - 1:  # One run alone too, or a short dip would drown in what follows.
            yield split, before, _pooled([runs[split]])


def _clarity(comparison: SnapshotComparison) -> tuple[float, float]:
    """Return a key that sorts the clearest change first: by p, and among tiny ps by size."""
    tables, (before, after) = comparison.tables(), comparison.rates
    p = min(comparison.decision().p, *adjusted_fall_ps(tables), *adjusted_fall_ps(swapped(tables)))
    return max(p, 1e-140), -abs(after - before)


def _pooled(runs: Sequence[RunSnapshot]) -> RunSnapshot:
    """Pool the trials of each case, from the runs in which it was the same as in the newest."""
    cases: dict[str, CaseStats] = {}
    for run in reversed(runs):
        for case in run.cases.values():
            if case.quarantine:
                continue
            blank = CaseStats(id=case.id, fingerprints=case.fingerprints, holdout=case.holdout)
            pooled = cases.setdefault(case.id, blank)
            if not difference_between(pooled.fingerprints, case.fingerprints):
                pooled.outcomes += case.outcomes
    return RunSnapshot("the runs before", cases)
