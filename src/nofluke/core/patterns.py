"""Patterns: a trial's check results as one letter per check, such as `ppf` for pass, pass, fail."""

from collections.abc import Mapping, Sequence

from nofluke.core.results import Status, StatusCounts, Sums, Tally
from nofluke.core.score import CheckResult

PASSED, FAILED, UNGRADED, ERROR = "p", "f", "u", "e"
SKIPPED = "s"  # A judge was not asked, because the trial had already failed.
NOT_COUNTED = "-"  # The check had no output to compare with, or it is a pairwise check.
LETTERS = PASSED + FAILED + UNGRADED + ERROR + SKIPPED + NOT_COUNTED

Patterns = Mapping[str, int]  # Trials, counted by their pattern.


def stored_pattern(grades: Sequence[CheckResult]) -> str:
    """Return the pattern as the store keeps it, with a capital where the value is not a plain 1 or 0."""
    letters = ""
    for _, passed, value, _, _, _, _ in grades:
        if passed is None:
            letters += UNGRADED if value is None else SKIPPED
        elif passed:
            letters += "p" if value == 1 else "P"
        else:
            letters += "f" if value == 0 else "F"
    return letters


def pattern_of(stored: str, status: Status, checks: int) -> str:
    """Read a stored pattern. If no check ran, each one takes the trial's status."""
    return stored.lower() or status[0] * checks


def count_grades(tally: Tally, status: Status, grades: Sequence[CheckResult]) -> None:
    """Add one trial to a tally's patterns and to its checks' values."""
    letters = stored_pattern(grades)
    for position, (letter, grade) in enumerate(zip(letters, grades, strict=True)):
        if letter.isupper() and position not in tally.check_values:
            # The check's values so far were each a plain 1 or 0, so the patterns have them.
            passed, failed = (trials_with(tally.patterns, position, one) for one in (PASSED, FAILED))
            tally.check_values[position] = Sums(passed + failed, passed, passed)
        if position in tally.check_values and grade.passed is not None:
            tally.check_values[position].add(grade.value or 0.0)
    if pattern := pattern_of(letters, status, len(tally.case.checks)):
        tally.patterns[pattern] = tally.patterns.get(pattern, 0) + 1


def trials_with(patterns: Patterns, position: int, letters: str) -> int:
    """Return the number of trials in which one check had any of these results."""
    return sum(trials for pattern, trials in patterns.items() if pattern[position] in letters)


def outcomes_of(patterns: Patterns) -> StatusCounts:
    """Count trials by how they would have ended with only the checks in their patterns."""
    outcomes = StatusCounts()
    for pattern, trials in patterns.items():
        outcomes.add(status_of(pattern), trials)
    return outcomes


def status_of(pattern: str) -> Status:
    if ERROR in pattern:
        return "error"
    if FAILED in pattern:
        return "failed"
    return "ungraded" if UNGRADED in pattern or SKIPPED in pattern else "passed"
