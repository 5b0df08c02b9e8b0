"""A trial's pattern: one letter for the result of each of its checks, such as `ppf`."""

from collections.abc import Mapping, Sequence

from nofluke.core.results import Status, Sums, Tally
from nofluke.core.score import CheckResult

PASSED, FAILED, UNGRADED, ERROR = "p", "f", "u", "e"
SKIPPED = "s"  # A judge was not asked, because the trial had already failed.
NO_SAY = "-"  # The check had no output to compare with, or it only ranks the answer against a rival's.
LETTERS = PASSED + FAILED + UNGRADED + ERROR + SKIPPED + NO_SAY

Patterns = Mapping[str, int]  # Trials, counted by their pattern.


def marks_of(grades: Sequence[CheckResult]) -> str:
    """Return the pattern as the store keeps it, with a capital where the value is not a plain 1 or 0."""
    marks = ""
    for _, passed, value, _, _ in grades:
        if passed is None:
            marks += UNGRADED if value is None else SKIPPED
        else:
            marks += ("p" if value == 1 else "P") if passed else "f" if value == 0 else "F"
    return marks


def pattern_of(marks: str, status: Status, checks: int) -> str:
    """Return the pattern for stored marks. If no check ran, each one takes the trial's status."""
    return marks.lower() or status[0] * checks


def count_grades(tally: Tally, status: Status, grades: Sequence[CheckResult]) -> None:
    """Add one trial to a tally's patterns and to its checks' values."""
    marks = marks_of(grades)
    for position, (mark, grade) in enumerate(zip(marks, grades, strict=True)):
        if mark.isupper() and position not in tally.check_values:
            # The check's values so far were each a plain 1 or 0, so the patterns have them.
            passed, failed = (trials_with(tally.patterns, position, letter) for letter in (PASSED, FAILED))
            tally.check_values[position] = Sums(passed + failed, passed, passed)
        if position in tally.check_values and grade.passed is not None:
            tally.check_values[position].add(grade.value or 0.0)
    if pattern := pattern_of(marks, status, len(tally.case.checks)):
        tally.patterns[pattern] = tally.patterns.get(pattern, 0) + 1


def trials_with(patterns: Patterns, position: int, letters: str) -> int:
    """Return the number of trials in which one check had any of these results."""
    return sum(trials for pattern, trials in patterns.items() if pattern[position] in letters)


def status_of(pattern: str) -> Status:
    """Return how a trial would have ended with only these checks."""
    if ERROR in pattern:
        return "error"
    if FAILED in pattern:
        return "failed"
    return "ungraded" if UNGRADED in pattern or SKIPPED in pattern else "passed"
