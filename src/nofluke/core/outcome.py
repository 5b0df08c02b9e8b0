"""A trial's grades to its status and score."""

from collections.abc import Iterable

from nofluke.core.results import Status
from nofluke.core.score import CheckResult

TrialResult = tuple[
    Status, float | None, str, list[CheckResult]
]  # With the score, the reason and each check's grade.


def outcome_of(grades: list[CheckResult], weights: Iterable[float]) -> TrialResult:
    failed = ungraded = None
    earned = possible = 0.0
    for one, weight in zip(grades, weights, strict=True):
        if one.value is None:
            ungraded = ungraded or one
            continue
        if one.passed is False:
            failed = failed or one
        earned += weight * one.value
        possible += weight
    score = None if ungraded else earned / possible if possible else float(not failed)
    if blamed := failed or ungraded:
        return "failed" if failed else "ungraded", score, f"{blamed.check}: {blamed.reason}", grades
    return "passed", score, "", grades
