"""Compute each check's pass rate and mean value from the patterns of a run's trials."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from nofluke.core.patterns import NOT_COUNTED, PASSED, SKIPPED, UNGRADED, Patterns, trials_with
from nofluke.core.results import Tally


class CheckSums(NamedTuple):
    """The checks of one name in one case, over the trials in which they ran."""

    trials: int
    passed: int
    mean: float  # Errors and ungraded results count as 0.
    ungraded_share: float  # The most that the ungraded results could add to the mean.


class CheckRate(NamedTuple):
    """A check's pass rate and mean value, averaged over its cases. Both are None if it never ran."""

    pass_rate: float | None
    mean: float | None


def check_rates(tallies: Sequence[Tally]) -> dict[str, CheckRate]:
    by_name: dict[str, list[CheckSums]] = {name: [] for tally in tallies for name in tally.case.checks}
    known: dict[object, dict[str, CheckSums]] = {}  # In a large run, most cases end as many others do.
    for tally in tallies:
        ending = tuple(tally.case.checks), tuple(tally.patterns.items()), tuple(tally.case.skipped_checks)
        if tally.check_values:
            own = sums_of_tally(tally)
        elif ending in known:
            own = known[ending]
        else:
            own = known[ending] = sums_of_tally(tally)
        for name, sums in own.items():
            by_name[name].append(sums)
    return {name: rate_of_check(cases) for name, cases in by_name.items()}


def rate_of_check(cases: Sequence[CheckSums]) -> CheckRate:
    if not cases:
        return CheckRate(None, None)
    return CheckRate(fmean(sums.passed / sums.trials for sums in cases), fmean(sums.mean for sums in cases))


def sums_of_tally(tally: Tally) -> dict[str, CheckSums]:
    """Return a case's sums by check name, without the checks that had no output to compare with."""
    totals = {position: sums.total for position, sums in tally.check_values.items()}
    by_name = sums_by_name(tally.case.checks, tally.patterns, totals)
    return {name: sums for name, sums in by_name.items() if name not in tally.case.skipped_checks}


def sums_by_name(names: Sequence[str], patterns: Patterns, totals: dict[int, float]) -> dict[str, CheckSums]:
    """Add up a case's checks by name. `totals` holds the summed values of each graded check, by position."""
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(name, []).append(position)
    sums = {}
    for name, own in positions.items():
        trials = passed = results = ungraded = 0
        for pattern, count in patterns.items():
            if letters := [pattern[at] for at in own if pattern[at] not in SKIPPED + NOT_COUNTED]:
                trials += count
                results += count * len(letters)
                ungraded += count * letters.count(UNGRADED)
                if letters.count(PASSED) == len(letters):
                    passed += count
        if trials:
            total = sum(totals[at] if at in totals else trials_with(patterns, at, PASSED) for at in own)
            sums[name] = CheckSums(trials, passed, total / results, ungraded / results)
    return sums
