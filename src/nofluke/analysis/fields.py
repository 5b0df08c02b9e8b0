"""Compute the accuracy of each field of a run's `matches` checks."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from nofluke.core.patterns import PASSED, trials_with
from nofluke.core.results import Tally
from nofluke.stats.classification import Estimate, share


class FieldAccuracy(NamedTuple):
    cases: int  # Those that expect the field.
    accuracy: Estimate


def field_accuracies(tallies: Sequence[Tally]) -> dict[str, dict[str, FieldAccuracy]]:
    """Return each field's accuracy, by check and field. One that only held-out cases have is left out."""
    by_field: dict[tuple[str, str], list[float]] = {}
    shown: set[tuple[str, str]] = set()
    for tally in tallies:
        own: dict[tuple[str, str], list[float]] = {}  # Two checks of a case may share a name and a field.
        for position, fields in tally.case.fields:
            for field in fields:
                own.setdefault((tally.case.checks[position], field), []).append(
                    _right(tally, position, field, fields)
                )
        for key, shares in own.items():
            by_field.setdefault(key, []).append(fmean(shares))
        if not tally.case.holdout:
            shown.update(own)
    checks: dict[str, dict[str, FieldAccuracy]] = {}
    for (check, field), shares in by_field.items():
        if (check, field) in shown and (accuracy := share(sum(shares), sum(1 - one for one in shares))):
            checks.setdefault(check, {})[field] = FieldAccuracy(len(shares), accuracy)
    return checks


def _right(tally: Tally, position: int, field: str, fields: Sequence[str]) -> float:
    """Return the share of a case's trials that had a field right. A trial that was not compared has none."""
    right = trials_with(tally.patterns, position, PASSED)
    for wrong, trials in (tally.details or {}).get(position, {}).items():
        # A value from a fixture may turn out to have fields of its own.
        has_wrong_part = any(name.startswith(f"{field}.") and name not in fields for name in wrong)
        if field not in wrong and not has_wrong_part:
            right += trials
    return right / tally.outcomes.total
