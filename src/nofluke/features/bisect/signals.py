"""What fell between the two ends, and so is watched at the commits between them."""

from collections.abc import Iterable
from dataclasses import dataclass

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.core.results import StatusCounts, TrialRecord
from nofluke.stats.exact import Count, fall_p, has_fallen

_MOST_SIGNALS = 10  # More would cost more at each commit, and tell little more.
_CRASH_SHARE = 1 / 3  # Of the bad end's failures. With fewer errors than this, the fall is no crash.


@dataclass(frozen=True)
class Signal:
    """A case that fell: its pass rate, the rate of one of its checks, or how often it reaches a score."""

    case: str
    check: tuple[str, int] | None = None  # Its name, and how many earlier checks have that name.
    score: float | None = None
    errors_fail: bool = False  # Otherwise a trial that ends in an error says nothing about the fall.

    def passed(self, trial: TrialRecord) -> bool | None:
        """Tell whether a trial looks like the good end's. Return None if it shows neither."""
        if trial.status == "error":
            return False if self.errors_fail else None
        if self.check is not None:
            grades = [grade for grade in trial.grades if grade.check == self.check[0]]
            return grades[self.check[1]].passed if grades else None
        if trial.status == "ungraded":
            return None
        return trial.status == "passed" if self.score is None else (trial.score or 0) >= self.score

    def count(self, trials: Iterable[TrialRecord]) -> Count:
        outcomes = [outcome for outcome in map(self.passed, trials) if outcome is not None]
        return sum(outcomes), len(outcomes)


def clear_falls(comparison: SnapshotComparison) -> list[Signal]:
    """Return the cases, and the checks of other cases, that regressed beyond luck."""
    regressed = {new.id for _, new in comparison.regressed}
    ranked = [signal for signal in _fallen_cases(comparison) if signal.case in regressed]
    for regression in comparison.check_regressions():
        for cell, table in zip(regression.cells, regression.tables, strict=True):
            new = comparison.pairs[cell.case][1]
            if has_fallen(table) and new.id not in {signal.case for signal in ranked}:
                ranked.append(Signal(new.id, cell.check, errors_fail=_crashes(new.all_outcomes)))
    return ranked[:_MOST_SIGNALS]


def signals_of(comparison: SnapshotComparison) -> list[Signal]:
    """Return what to watch. If only the whole suite clearly fell, that is the cases that fell the most."""
    if signals := clear_falls(comparison):
        return signals
    if comparison.decision("best_case").fell:
        return _fallen_cases(comparison)[:_MOST_SIGNALS]
    return _fallen_scores(comparison)[:_MOST_SIGNALS]


def _fallen_cases(comparison: SnapshotComparison) -> list[Signal]:
    cases = zip(comparison.pairs, comparison.counts("best_case"), strict=True)
    tables = [((counts.before, counts.whole), new) for (_, new), counts in cases]
    fallen = sorted((one for one in tables if has_fallen(one[0])), key=lambda one: fall_p(one[0]))
    return [Signal(new.id, errors_fail=_crashes(new.all_outcomes)) for _, new in fallen]


def _fallen_scores(comparison: SnapshotComparison) -> list[Signal]:
    falls = []
    for old, new in comparison.pairs:
        before, after = old.samples.get("score"), new.samples.get("score")
        if before and after and after.mean < before.mean:
            falls.append((after.mean - before.mean, Signal(new.id, score=(before.mean + after.mean) / 2)))
    return [signal for _, signal in sorted(falls, key=lambda fall: fall[0])]


def _crashes(outcomes: StatusCounts) -> bool:
    return outcomes.error > _CRASH_SHARE * (outcomes.failed + outcomes.error)
