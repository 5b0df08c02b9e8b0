"""What went wrong in a run: its cases, worst first, and its failures, by check and then by reason."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.summary import Summary, state_of
from nofluke.core.data import clip
from nofluke.core.results import Status
from nofluke.reports.result import Result
from nofluke.reports.terminal import URGENCY
from nofluke.store.trials import troubles_of

REASONS = 5  # Shown for each check.
_REASON_CHARS = 300
_PARTICULARS = re.compile(r"""(?<!\w)'[^']*'?|"[^"]*"?|\d[\d.,]*""")
_DETAIL = re.compile(rf"[:;{{].*|{_PARTICULARS.pattern}", re.DOTALL)  # All but the first clause.


@dataclass(slots=True)
class Reason:
    text: str
    position: int  # Of the example's case.
    index: int
    trials: int = 0
    varies: bool = False  # The other trials' reasons differ from this one in their details.


@dataclass
class Failure:
    """The trials that went wrong at one check, or with one kind of error."""

    status: Status
    cause: str
    is_check: bool
    positions: set[int] = field(default_factory=set)
    reasons: list[Reason] = field(default_factory=list)  # Commonest first.

    @property
    def trials(self) -> int:
        return sum(reason.trials for reason in self.reasons)


def worst_first(summary: Summary) -> list[int]:
    """The positions of the cases that may be shown."""

    def rank(position: int) -> tuple[int, float]:
        tally = summary.tallies[position]
        return URGENCY.index(state_of(tally)), tally.outcomes.passed / (tally.outcomes.total or 1)

    return sorted((at for at, tally in enumerate(summary.tallies) if not tally.case.holdout), key=rank)


def failures_of(result: Result) -> list[Failure]:
    """Commonest first. A trial that failed two checks counts under both."""
    found: dict[tuple[Status, str, bool], tuple[Failure, dict[str, Reason]]] = {}
    for position, index, status, cause, whole, grades in troubles_of(result.store, result.summary.run):
        if result.summary.tallies[position].case.holdout:
            continue
        by_check = {grade.check: grade.reason for grade in reversed(grades) if grade.status == status}
        for name, text in (by_check or {cause: whole}).items():
            if (key := (status, name, bool(by_check))) not in found:
                found[key] = Failure(*key), {}
            failure, reasons = found[key]
            failure.positions.add(position)
            text = clip(text, _REASON_CHARS)
            reasons.setdefault(text, Reason(text, position, index)).trials += 1
    for failure, reasons in found.values():
        failure.reasons = _commonest(reasons.values())
        if len(failure.reasons) > REASONS:
            failure.reasons = _commonest(_merged(failure.reasons, _PARTICULARS))
        if sum(reason.trials for reason in failure.reasons[REASONS:]) > failure.trials / 4:
            failure.reasons = _commonest(_merged(failure.reasons, _DETAIL))
    failures = [failure for failure, _ in found.values()]
    return sorted(failures, key=lambda failure: (failure.status == "ungraded", -failure.trials))


def _commonest(reasons: Iterable[Reason]) -> list[Reason]:
    return sorted(reasons, key=lambda reason: -reason.trials)


def _merged(reasons: list[Reason], ignored: re.Pattern[str]) -> Iterable[Reason]:
    """A reason quotes the output, so a thousand wrong answers may give a thousand reasons of one shape."""
    by_shape: dict[str, Reason] = {}
    for reason in reasons:
        first = by_shape.setdefault(ignored.sub("", reason.text), reason)
        if first is not reason:
            first.trials += reason.trials
            first.varies = True
    return by_shape.values()


def blamed_cases(summary: Summary) -> set[str]:
    """The ids of the cases that a gate was missed or left undecided for."""
    blamed = {
        case
        for gate_result in summary.gate_results
        if gate_result.verdict != "passed"
        for case in gate_result.short
    }
    for comparison in filter(None, (summary.against_baseline, summary.against_first)):
        blamed |= blamed_in(comparison)
    return blamed


def blamed_in(comparison: SnapshotComparison) -> set[str]:
    """The cases that regressed; or, if the rate fell as a whole, every case that fell."""
    if comparison.gate_verdict == "undecided":
        return {new.id for _, new in comparison.pairs if (new.whole or new.outcomes).ungraded}
    if comparison.gate_verdict == "passed":
        return set()
    blamed = {new.id for _, new in comparison.regressed}
    blamed.update(comparison.pairs[cell.case][1].id for cell, _, _ in comparison.fallen_cells)
    blamed.update(comparison.pairwise.regressed if comparison.pairwise else ())
    if comparison.decision("kind").fell:
        for (_, new), ((was, of), (now, trials)) in zip(
            comparison.pairs, comparison.tables("kind"), strict=True
        ):
            if now * of < was * trials:
                blamed.add(new.id)
    return blamed
