"""Gates for the cases and checks that are new or edited since the baseline, and so cannot be compared."""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from nofluke.analysis.check_stats import patterns_of
from nofluke.analysis.gates import GateResult
from nofluke.analysis.gates.thresholds import has_threshold
from nofluke.core.data import count
from nofluke.core.gate import Gate
from nofluke.core.patterns import FAILED, PASSED, UNGRADED, trials_with
from nofluke.core.results import CaseRecord, Tally, Verdict

_LETTERS = PASSED, FAILED, UNGRADED


class _NewItem(NamedTuple):
    case: CaseRecord
    check: str | None  # None if it is the whole case that is new or edited.
    passed: int
    failed: int
    ungraded: int
    has_threshold: bool

    @property
    def name(self) -> str:
        case = "a held-out case" if self.case.holdout else f"case {self.case.id}"
        if self.check is None:
            return case
        return f"a check of {case}" if self.case.holdout else f"check {self.check} of {case}"


def new_case_results(
    gate: Gate, tallies: Sequence[Tally], by_class: Container[str], accept: str
) -> Iterator[GateResult]:
    """Gate the cases that are new or edited. `accept` says how to bring the baseline up to date.

    `by_class` has the ids of the cases whose mistakes `gate.classes` covers.
    """
    cases = []
    for tally in tallies:
        outcomes = tally.without_pairwise or tally.outcomes
        if outcomes.total:
            counts = outcomes.passed, outcomes.failed + outcomes.error, outcomes.ungraded
            covered = tally.case.id in by_class or has_threshold(gate, tally.case)
            cases.append(_NewItem(tally.case, None, *counts, covered))
    return _gate_results(cases, "case", accept)


def new_check_results(
    gate: Gate,
    tallies: Sequence[Tally],
    positions: Mapping[str, list[int]],
    by_class: Container[str],
    accept: str,
) -> Iterator[GateResult]:
    """Gate the new or edited checks at `positions`, by case id. Crashes count against the case instead."""
    checks = []
    for tally in tallies:
        for position in positions.get(tally.case.id, ()):
            name, patterns = tally.case.checks[position], patterns_of(tally)
            passed, failed, ungraded = (trials_with(patterns, position, letter) for letter in _LETTERS)
            if passed or failed or ungraded:
                covered = name in gate.checks or tally.case.id in by_class or has_threshold(gate, tally.case)
                checks.append(_NewItem(tally.case, name, passed, failed, ungraded, covered))
    return _gate_results(checks, "check", accept)


def _gate_results(items: list[_NewItem], noun: str, accept: str) -> Iterator[GateResult]:
    def gate_result(verdict: Verdict, found: list[_NewItem], problem: str, advice: str = "") -> GateResult:
        first = min(found, key=lambda one: one.case.holdout)
        ids = frozenset(one.case.id for one in found)
        trials = f"{first.passed} of {count(first.passed + first.failed + first.ungraded, 'trial')} passed"
        others = f", and the same goes for {count(len(ids) - 1, 'other case')}" if len(ids) > 1 else ""
        reason = f"{first.name} is new or edited and {problem} ({trials}){others}"
        return GateResult(verdict, f"{reason}; {advice}" if advice else reason, blamed=ids, check=first.check)

    broken = [one for one in items if not one.passed and not one.ungraded]
    flaky = [one for one in items if one.passed and one.failed and not one.has_threshold]
    ungraded = [one for one in items if one.ungraded]
    unknown = [one for one in ungraded if not one.passed or not (one.failed or one.has_threshold)]
    if broken:
        yield gate_result("failed", broken, "never passed", f"fix it, or if that is expected, {accept}")
    if flaky:
        yield gate_result("undecided", flaky, "flaky", f"if that rate is good enough, {accept}")
    if unknown:
        yield gate_result("undecided", unknown, "has ungraded trials")
    if items and not any(one.failed or one.ungraded for one in items):
        number = len({one.check or one.case.id for one in items})
        yield GateResult("passed", f"every trial of {count(number, f'new or edited {noun}')} passed")
