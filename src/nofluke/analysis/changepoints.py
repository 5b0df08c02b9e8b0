"""Where, in a suite's history, the pass rate really moved."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.snapshots import CaseStats, RunSnapshot, difference_between
from nofluke.core.results import STATUSES, StatusCounts
from nofluke.stats.exact import adjusted_fall_ps, swapped


class _Move(NamedTuple):
    graded: SnapshotComparison  # Of the graded trials alone.
    surest: SnapshotComparison  # With the lower side's ungraded trials as passes.


def moves(runs: Sequence[RunSnapshot]) -> dict[int, SnapshotComparison]:
    """Return each run at which the rate moved, by position, with the runs before it against those after."""
    graded = [
        position
        for position, run in enumerate(runs)
        if any(case.outcomes.ungraded < case.outcomes.total for case in run.cases.values())
    ]
    return {graded[split]: move for split, move in _search([runs[at] for at in graded]).items()}


def _search(runs: Sequence[RunSnapshot]) -> dict[int, SnapshotComparison]:
    """Find the split that shows the clearest change, and search again on both sides of it.

    A split is kept if it stands up once corrected for all the splits that were tried.
    """
    splits = []
    tried = 4 * max(1, len(runs) - 1)  # Two ways at each split, and a move counts in either direction.
    stretches = [(0, len(runs))]
    while stretches:
        start, end = stretches.pop()
        candidates = [
            (_strength(move.surest), start + split)
            for split, before, after in _splits(runs[start:end])
            if (move := _move(before, after, tried))
        ]
        if candidates:
            _, split = min(candidates)
            splits.append(split)
            stretches += [(start, split), (split, end)]
    # Tell each move between its own neighbours, not across other moves.
    bounds = [0, *sorted(splits), len(runs)]
    return {
        split: move.graded
        for start, split, end in zip(bounds, bounds[1:], bounds[2:], strict=False)
        if (move := _move(_pooled(runs[start:split]), _pooled(runs[split:end]), 1))
    }


def _move(before: RunSnapshot, after: RunSnapshot, among: int) -> _Move | None:
    """Return the change between two sides, unless luck or ungraded trials could explain it.

    Leaving ungraded trials out is not enough. While a judge is down, only the trials that fail another
    check are graded, so the change must also hold with the lower side's ungraded trials as passes.
    """
    graded = SnapshotComparison(_graded(before), _graded(after), among=among)
    if graded.verdict == "worse":
        surest = SnapshotComparison(graded.before, _graded(after, rest_pass=True), among=among)
    elif graded.verdict == "better":
        surest = SnapshotComparison(_graded(before, rest_pass=True), graded.after, among=among)
    else:
        return None
    if surest.tables() == graded.tables():
        return _Move(graded, graded)
    return _Move(graded, surest) if surest.verdict == graded.verdict else None


def _graded(side: RunSnapshot, *, rest_pass: bool = False) -> RunSnapshot:
    """Return a side whose ungraded trials are left out, or counted as passes."""
    cases = dict(side.cases)
    for case in side.cases.values():
        if (of := case.outcomes).ungraded:
            cases[case.id] = replace(
                case, outcomes=StatusCounts(of.passed + rest_pass * of.ungraded, of.failed, of.error)
            )
    return replace(side, cases=cases)


def _splits(runs: Sequence[RunSnapshot]) -> Iterator[tuple[int, RunSnapshot, RunSnapshot]]:
    """Each split, with what came before and after it. Running totals keep this linear in the runs."""
    befores = accumulate(runs[:-1], lambda so_far, run: _pooled([so_far, run]), initial=_pooled([]))
    afters = list(accumulate(runs[:0:-1], lambda so_far, run: _pooled([run, so_far]), initial=_pooled([])))
    for split, before in enumerate(befores):
        if split:
            yield split, before, afters[-split]
        if 0 < split < len(runs) - 1:  # One run alone too, or a short dip would drown in what follows.
            yield split, before, _pooled([runs[split]])


def _strength(comparison: SnapshotComparison) -> tuple[float, float]:
    """Smaller is clearer. Where p is too small to tell apart, the size of the change decides."""
    tables, (before, after) = comparison.tables(), comparison.rates
    p = min(comparison.decision().p, *adjusted_fall_ps(tables), *adjusted_fall_ps(swapped(tables)))
    return max(p, 1e-140), -abs(after - before)


def _pooled(runs: Sequence[RunSnapshot]) -> RunSnapshot:
    """Each case as the newest run has it, with its trials from every run in which it was the same."""
    cases: dict[str, CaseStats] = {}
    for run in reversed(runs):
        for case in run.cases.values():
            if case.quarantine:
                continue
            blank = CaseStats(
                id=case.id, outcomes=StatusCounts(), fingerprints=case.fingerprints, holdout=case.holdout
            )
            pooled = cases.setdefault(case.id, blank)
            if not difference_between(pooled.fingerprints, case.fingerprints):
                for status in STATUSES:
                    pooled.outcomes.add(status, getattr(case.outcomes, status))
    return RunSnapshot("the runs before", cases)
