"""The results of each of a case's checks in a snapshot, and the case's score on some of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

from nofluke.core.patterns import ERROR, FAILED, NOT_COUNTED, PASSED, SKIPPED, UNGRADED, Patterns, trials_with
from nofluke.core.results import Tally
from nofluke.stats.means import Sample


@dataclass(frozen=True, slots=True)
class CheckStats:
    name: str  # Empty for a held-out case that was read from a baseline file.
    fingerprint: str
    weight: float = 1.0
    values: Sample | None = None  # Of the trials that it graded. None if every value was a plain 1 or 0.
    judged: bool = False  # It asks the judge. A baseline file does not record this.


def checks_of(tally: Tally) -> list[CheckStats]:
    """Return the results of a case's checks, in the order of the letters of its patterns."""
    case, uncounted, checks = tally.case, uncounted_checks(tally), []
    weights = case.weights or [1.0] * len(case.checks)
    judged = {question.position for question in case.questions if question.by == "judge"}
    for at, check in enumerate(zip(case.checks, case.check_fingerprints, weights, strict=False)):
        sums = None if at in uncounted else tally.check_values.get(at)
        values = Sample.of_sums(sums.known, sums.total, sums.squares) if sums else None
        checks.append(CheckStats(*check, values, judged=at in judged))
    return checks


def patterns_of(tally: Tally) -> Patterns:
    """Return a case's patterns, with NOT_COUNTED for the checks that cannot be compared across runs."""
    if not (uncounted := uncounted_checks(tally)):
        return tally.patterns
    patterns: Counter[str] = Counter()
    for pattern, trials in tally.patterns.items():
        letters = list(pattern)
        for at in uncounted:
            if letters[at] in (PASSED, FAILED):
                letters[at] = NOT_COUNTED
        patterns["".join(letters)] += trials
    return patterns


def uncounted_checks(tally: Tally) -> set[int]:
    """Return the positions of the pairwise checks, and of those that had no output to compare with."""
    case = tally.case
    if not case.questions and not case.skipped_checks:
        return set()
    # Checks may share a name, but only one against the baseline or a variant can lack an output.
    lacking = (position for position in case.baseline_checks if case.checks[position] in case.skipped_checks)
    return {*case.pairwise_checks, *lacking}


def narrowed(patterns: Patterns, positions: Sequence[int]) -> Patterns:
    """Return the patterns that a case would have with only the checks at these positions, in this order."""
    kept: Counter[str] = Counter()
    for pattern, trials in patterns.items():
        kept["".join([pattern[position] for position in positions])] += trials
    return kept


def score_of(checks: Sequence[CheckStats], patterns: Patterns) -> Sample | None:
    """Return the scores that these checks alone would have given, or None if no trial would have one.

    Patterns do not say how graded values vary together, so the spread is the widest that they allow.
    """
    possible = sum(check.weight for check in checks)
    if not possible or any(NOT_COUNTED in pattern for pattern in patterns):
        return None
    plain = Sample(0, 0, 0)
    for pattern, trials in patterns.items():
        if UNGRADED not in pattern:
            passed = (check for check, letter in zip(checks, pattern, strict=True) if letter == PASSED)
            earned = sum(check.weight for check in passed if not check.values)
            plain = plain.joined(Sample(trials, earned / possible, 0))
    if not plain.size:
        return None
    mean, spread = plain.mean, sqrt(plain.squares / plain.size)
    for position, check in enumerate(checks):
        if check.values:
            zeros = Sample(trials_with(patterns, position, ERROR + SKIPPED), 0, 0)
            part = check.values.joined(zeros).scaled(check.weight / possible)
            mean, spread = mean + part.mean, spread + sqrt(part.squares / max(1, part.size))
    return Sample(plain.size, mean, spread**2 * plain.size)
