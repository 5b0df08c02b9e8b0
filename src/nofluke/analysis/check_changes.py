"""Compare two runs check by check, and count each check's passes for the tests in stats/checks.py."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nofluke.analysis.check_rates import CheckRate, CheckSums, rate_of_check, sums_by_name
from nofluke.analysis.check_stats import CheckStats
from nofluke.analysis.matching import Pair
from nofluke.core.patterns import ERROR, FAILED, PASSED, UNGRADED, Patterns
from nofluke.stats.checks import Cell, CheckCounts, CheckRegression


@dataclass(frozen=True)
class CheckChange:
    """A check in both runs, on the cases where it can be compared."""

    before: CheckRate
    after: CheckRate
    regressed: bool

    @property
    def pass_rate(self) -> float:
        return (self.after.pass_rate or 0) - (self.before.pass_rate or 0)

    @property
    def mean(self) -> float:
        return (self.after.mean or 0) - (self.before.mean or 0)


def check_changes(pairs: Sequence[Pair], regressions: list[CheckRegression]) -> dict[str, CheckChange]:
    """Return the changes by check name. A name that only held-out cases have is left out."""
    olds: defaultdict[str, list[CheckSums]] = defaultdict(list)
    news: defaultdict[str, list[CheckSums]] = defaultdict(list)
    shown: set[str] = set()
    for old, new in pairs:
        if not (old.checks and new.checks):
            continue
        names = [check.name for check in new.checks]
        before, after = (sums_by_name(names, case.patterns, _totals(case.checks)) for case in (old, new))
        if not new.holdout:
            shown.update(names)
        for name in after:
            if name in before:
                olds[name].append(before[name])
                news[name].append(after[name])
    regressed = {regression.name for regression in regressions}
    return {
        name: CheckChange(rate_of_check(olds[name]), rate_of_check(news[name]), name in regressed)
        for name in news
        if name in shown
    }


def _totals(checks: Sequence[CheckStats]) -> dict[int, float]:
    return {at: check.values.size * check.values.mean for at, check in enumerate(checks) if check.values}


def cells_of(pairs: Sequence[Pair], *, ungraded_pass: bool) -> list[Cell]:
    """Count the passes of each check. A case with one check is left out, as its own test covers that."""
    cells = []
    for row, (old, new) in enumerate(pairs):
        if len(old.checks) < 2 or not new.checks or new.skipped_trials:
            continue
        before = _results(old.patterns, len(old.checks))
        common, whole = new.common_patterns or new.patterns, new.whole_patterns or new.patterns
        in_common = in_whole = _counts(before, _results(common, len(new.checks)), ungraded_pass)
        if whole != common:
            in_whole = _counts(before, _results(whole, len(new.checks)), ungraded_pass)
        trials = sum(whole.values())
        cells += [
            Cell(row, check, counts, with_top_ups, trials, new.outcomes.total)
            for check, counts, with_top_ups in zip(check_keys(new.checks), in_common, in_whole, strict=True)
        ]
    return cells


def check_keys(checks: Sequence[CheckStats]) -> Iterator[tuple[str, int]]:
    """Yield a key for each of a case's checks: its name, and how many before it have that name."""
    seen: Counter[str] = Counter()
    for check in checks:
        yield check.name, seen[check.name]
        seen[check.name] += 1


@dataclass(slots=True)
class _Results:
    """The trials of one case in one run, counted for one check."""

    trials: int = 0
    ran: int = 0  # Trials in which the check ran. An error counts as a failure of every check.
    passed: int = 0
    ungraded: int = 0
    others_failed: int = 0
    is_distinct: bool = False


def _results(patterns: Patterns, checks: int) -> list[_Results]:
    results = [_Results() for _ in range(checks)]
    for pattern, trials in patterns.items():
        failures = pattern.count(FAILED)
        for letter, result in zip(pattern, results, strict=True):
            result.trials += trials
            if failures > letter.count(FAILED):
                result.others_failed += trials
            if letter in (PASSED, FAILED, ERROR, UNGRADED):
                result.ran += trials
            if letter == PASSED:
                result.passed += trials
                result.is_distinct |= failures > 0
            elif letter == UNGRADED:
                result.ungraded += trials
    return results


def _counts(before: list[_Results], after: list[_Results], ungraded_pass: bool) -> list[CheckCounts]:
    counts = []
    for old, new in zip(before, after, strict=True):
        # If a judge is now skipped less often, assume that it would have failed the answers it skipped.
        ran = max(old.ran, old.trials * new.ran // max(1, new.trials))
        table = (old.passed, ran), (new.passed + (new.ungraded if ungraded_pass else 0), new.ran)
        is_masked = 2 * (old.others_failed + new.others_failed) >= old.trials + new.trials
        counts.append(CheckCounts(table, old.is_distinct or new.is_distinct, is_masked))
    return counts
