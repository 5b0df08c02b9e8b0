"""Group a run's failures by check or kind of error, and then by similar reasons."""

import re
from dataclasses import dataclass, field

from nofluke.core.data import clip
from nofluke.core.results import Status
from nofluke.reports.result import Result
from nofluke.store.trials import troubles_of

REASONS = 5  # Shown for each check.
_REASON_CHARS = 300
# Reasons are free text from any check or agent, so similar ones are found by ignoring quotes and numbers.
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
class FailureGroup:
    """The trials that went wrong at one check, or with one kind of error."""

    status: Status
    cause: str
    is_check: bool  # The cause is a check's name, and not the start of an error.
    positions: set[int] = field(default_factory=set)
    reasons: list[Reason] = field(default_factory=list)  # Commonest first.

    @property
    def trials(self) -> int:
        return sum(reason.trials for reason in self.reasons)


def failures_of(result: Result) -> list[FailureGroup]:
    """Return the groups, commonest first. A trial that failed two checks counts under both."""
    found: dict[tuple[Status, str, bool], tuple[FailureGroup, dict[str, Reason]]] = {}
    for position, index, status, cause, whole, grades in troubles_of(result.store, result.summary.run):
        if result.summary.tallies[position].case.holdout:
            continue
        by_check = {grade.check: grade.reason for grade in reversed(grades) if grade.status == status}
        for name, text in (by_check or {cause: whole}).items():
            if (key := (status, name, bool(by_check))) not in found:
                found[key] = FailureGroup(*key), {}
            group, reasons = found[key]
            group.positions.add(position)
            text = clip(text, _REASON_CHARS)
            reasons.setdefault(text, Reason(text, position, index)).trials += 1
    for group, reasons in found.values():
        group.reasons = sorted(reasons.values(), key=lambda reason: -reason.trials)
        if len(group.reasons) > REASONS:
            group.reasons = _merged(group.reasons, _PARTICULARS)
        if sum(reason.trials for reason in group.reasons[REASONS:]) > group.trials / 4:
            group.reasons = _merged(group.reasons, _DETAIL)
    groups = [group for group, _ in found.values()]
    return sorted(groups, key=lambda group: (group.status == "ungraded", -group.trials))


def _merged(reasons: list[Reason], ignored: re.Pattern[str]) -> list[Reason]:
    """Merge the reasons that differ only in what `ignored` matches, such as the output that they quote."""
    by_shape: dict[str, Reason] = {}
    for reason in reasons:
        first = by_shape.setdefault(ignored.sub("", reason.text), reason)
        if first is not reason:
            first.trials += reason.trials
            first.varies = True
    return sorted(by_shape.values(), key=lambda reason: -reason.trials)
