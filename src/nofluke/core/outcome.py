"""Combining the results of a trial's checks into the trial's status and score."""

from collections.abc import Iterable
from typing import NamedTuple

from nofluke.core.results import Status
from nofluke.core.score import CheckResult


class TrialResult(NamedTuple):
    """How a whole trial turned out."""

    status: Status
    score: float | None  # The weighted mean of the checks' values. None if any check is ungraded.
    reason: str  # Why it did not pass.
    grades: list[CheckResult]  # One for each check, or none if no check ran.


def outcome_of(grades: list[CheckResult], weights: Iterable[float]) -> TrialResult:
    """Return the trial's result. A failed check fails the trial, even if another is ungraded."""
    failed = ungraded = None
    earned = possible = 0.0
    for grade, weight in zip(grades, weights, strict=True):
        if grade.value is None:
            ungraded = ungraded or grade
            continue
        if grade.passed is False:
            failed = failed or grade
        earned += weight * grade.value
        possible += weight
    score = earned / possible if possible else float(not failed)
    if failed:
        return TrialResult("failed", None if ungraded else score, f"{failed.check}: {failed.reason}", grades)
    if ungraded:
        return TrialResult("ungraded", None, f"{ungraded.check}: {ungraded.reason}", grades)
    return TrialResult("passed", score, "", grades)
