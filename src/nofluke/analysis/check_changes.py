"""Each check's pass rate and mean value in a run, and the evidence that one of them changed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from nofluke.analysis.check_stats import CheckStats
from nofluke.analysis.matching import Pair
from nofluke.core.patterns import ERROR, FAILED, NO_SAY, PASSED, SKIPPED, UNGRADED, Patterns, trials_with
from nofluke.core.results import Tally
from nofluke.stats.checks import Cell, Counts, Fall


class CheckSums(NamedTuple):
    """The checks of one name in one case, over the trials in which they were made."""

    trials: int
    passed: int
    mean: float  # An error counts as 0, and so does an ungraded result,
    unknown: float  # which could add up to this much.


@dataclass(frozen=True)
class CheckRate:
    """The means, over the cases that have a check, of their own figures. None if it was never made."""

    pass_rate: float | None
    mean: float | None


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


def sums_of_tally(tally: Tally) -> dict[str, CheckSums]:
    """Return a case's figures by check name, without those that had no output to compare with."""
    totals = {position: sums.total for position, sums in tally.check_values.items()}
    sums = _sums(tally.case.checks, tally.patterns, totals)
    return {name: of for name, of in sums.items() if name not in tally.case.skipped_checks}


def rate_of_check(cases: Sequence[CheckSums]) -> CheckRate:
    if not cases:
        return CheckRate(None, None)
    return CheckRate(fmean(of.passed / of.trials for of in cases), fmean(of.mean for of in cases))


def check_rates(tallies: Iterable[Tally]) -> dict[str, CheckRate]:
    by_name: dict[str, list[CheckSums]] = {}
    for tally in tallies:
        sums = sums_of_tally(tally)
        for name in dict.fromkeys(tally.case.checks):
            by_name.setdefault(name, []).extend([sums[name]] if name in sums else [])
    return {name: rate_of_check(cases) for name, cases in by_name.items()}


def check_changes(pairs: Sequence[Pair], falls: Sequence[Fall]) -> dict[str, CheckChange]:
    """Return the changes by check name. A name that only held-out cases have is left out."""
    both: defaultdict[str, list[tuple[CheckSums, CheckSums]]] = defaultdict(list)
    shown: set[str] = set()
    for old, new in pairs:
        if not (old.checks and new.checks):
            continue
        names = [check.name for check in new.checks]
        before, after = (_sums(names, case.patterns, _totals(case.checks)) for case in (old, new))
        shown.update(() if new.holdout else names)
        for name in filter(before.__contains__, after):
            both[name].append((before[name], after[name]))
    regressed = {fall.cells[0].check[0] for fall in falls}
    return {
        name: CheckChange(
            rate_of_check([old for old, _ in cases]),
            rate_of_check([new for _, new in cases]),
            name in regressed,
        )
        for name, cases in both.items()
        if name in shown
    }


def _totals(checks: Sequence[CheckStats]) -> dict[int, float]:
    return {at: check.values.size * check.values.mean for at, check in enumerate(checks) if check.values}


def _sums(names: Sequence[str], patterns: Patterns, totals: dict[int, float]) -> dict[str, CheckSums]:
    """`totals` has the sum of the values of each graded check. Checks that share a name count as one."""
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(name, []).append(position)
    sums = {}
    for name, own in positions.items():
        trials = passed = results = ungraded = 0
        for pattern, count in patterns.items():
            if letters := [pattern[at] for at in own if pattern[at] not in SKIPPED + NO_SAY]:
                trials, results = trials + count, results + count * len(letters)
                passed += count * (letters.count(PASSED) == len(letters))
                ungraded += count * letters.count(UNGRADED)
        if trials:
            total = sum(totals[at] if at in totals else trials_with(patterns, at, PASSED) for at in own)
            sums[name] = CheckSums(trials, passed, total / results, ungraded / results)
    return sums


def cells_of(pairs: Sequence[Pair], *, ungraded_pass: bool) -> list[Cell]:
    """Return the evidence on each check of each case that has several. A case's only check is the case."""
    cells = []
    for row, (old, new) in enumerate(pairs):
        if len(old.checks) < 2 or not new.checks or new.skipped_trials:
            continue
        before = _results(old.patterns, len(old.checks))
        common, whole = (of or new.patterns for of in (new.common_patterns, new.whole_patterns))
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
    """Tell a case's checks apart by name, and those of one name by their order."""
    seen: Counter[str] = Counter()
    for check in checks:
        yield check.name, seen[check.name]
        seen[check.name] += 1


@dataclass(slots=True)
class _Results:
    """One check in one case and run."""

    trials: int = 0
    made: int = 0  # An error counts as a failure of every check.
    passed: int = 0
    ungraded: int = 0
    others_failed: int = 0
    is_distinct: bool = False


def _results(patterns: Patterns, checks: int) -> list[_Results]:
    results = [_Results() for _ in range(checks)]
    for pattern, trials in patterns.items():
        failures = pattern.count(FAILED)
        for letter, of in zip(pattern, results, strict=True):
            of.trials += trials
            of.others_failed += trials * (failures > (letter == FAILED))
            if letter == PASSED:
                of.made, of.passed = of.made + trials, of.passed + trials
                of.is_distinct |= failures > 0
            elif letter in (FAILED, ERROR, UNGRADED):
                of.made, of.ungraded = of.made + trials, of.ungraded + trials * (letter == UNGRADED)
    return results


def _counts(before: list[_Results], after: list[_Results], ungraded_pass: bool) -> list[Counts]:
    counts = []
    for old, new in zip(before, after, strict=True):
        # A judge that is now asked more often meets answers that it was spared, and might have failed.
        made = max(old.made, old.trials * new.made // max(1, new.trials))
        table = (old.passed, made), (new.passed + ungraded_pass * new.ungraded, new.made)
        is_masked = 2 * (old.others_failed + new.others_failed) >= old.trials + new.trials
        counts.append(Counts(table, old.is_distinct or new.is_distinct, is_masked))
    return counts
