"""What each check of a case made of its trials, and how a baseline file writes that down."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import sqrt
from typing import Any

from nofluke.core.patterns import (
    ERROR,
    FAILED,
    LETTERS,
    NO_SAY,
    PASSED,
    SKIPPED,
    UNGRADED,
    Patterns,
    status_of,
    trials_with,
)
from nofluke.core.results import StatusCounts, Tally
from nofluke.stats.means import Sample


@dataclass(frozen=True, kw_only=True, slots=True)
class CheckStats:
    name: str  # Empty for a held-out case that was read from a baseline file.
    fingerprint: str
    weight: float = 1.0
    values: Sample | None = None  # Where it passed or failed. None if every value was a plain 1 or 0.
    judged: bool = False  # It asks the judge. Only a run knows this, and no baseline file.


def checks_of(tally: Tally) -> list[CheckStats]:
    """Return the figures of a case's checks, in the order of the letters of its patterns."""
    case, silent = tally.case, _without_say(tally)
    weights = case.weights or [1.0] * len(case.checks)
    return [
        CheckStats(
            name=name,
            fingerprint=fingerprint,
            weight=weight,
            judged=any(one.position == position and one.by == "judge" for one in case.questions),
            values=Sample.of_sums(sums.known, sums.total, sums.squares)
            if (sums := tally.check_values.get(position)) and position not in silent
            else None,
        )
        for position, (name, fingerprint, weight) in enumerate(
            zip(case.checks, case.check_fingerprints, weights, strict=False)
        )
    ]


def patterns_of(tally: Tally) -> Patterns:
    """Return a case's patterns, in which a check that says nothing about the answer alone has no say."""
    if not (silent := _without_say(tally)):
        return tally.patterns
    patterns: Counter[str] = Counter()
    for pattern, trials in tally.patterns.items():
        letters = (NO_SAY if at in silent and of in (PASSED, FAILED) else of for at, of in enumerate(pattern))
        patterns["".join(letters)] += trials
    return patterns


def _without_say(tally: Tally) -> set[int]:
    case = tally.case
    if not case.questions and not case.skipped_checks:
        return set()
    # Checks may share a name, but only one against the baseline or a rival can lack an output.
    lacking = (position for position in case.baseline_checks if case.checks[position] in case.skipped_checks)
    return {*case.pairwise_checks, *lacking}


def narrowed(patterns: Patterns, positions: Sequence[int]) -> Patterns:
    """Return the patterns that a case would have with only the checks at these positions, in this order."""
    kept: Counter[str] = Counter()
    for pattern, trials in patterns.items():
        kept["".join([pattern[position] for position in positions])] += trials
    return kept


def outcomes_of(patterns: Patterns) -> StatusCounts:
    outcomes = StatusCounts()
    for pattern, trials in patterns.items():
        outcomes.add(status_of(pattern), trials)
    return outcomes


def score_of(checks: Sequence[CheckStats], patterns: Patterns) -> Sample | None:
    """Return the scores that these checks alone would have given, or None if no trial would have one.

    Patterns do not say how graded values vary together, so the spread is the widest that they allow.
    """
    possible = sum(check.weight for check in checks)
    if not possible or any(NO_SAY in pattern for pattern in patterns):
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


def spread_to_data(sample: Sample) -> dict[str, Any]:
    deviation = sqrt(sample.squares / max(1, sample.size - 1))
    return {
        "mean": float(f"{sample.mean:.6g}"),
        "sd": float(f"{deviation * (deviation > 1e-6 * sample.mean):.3g}"),
    }


def spread_from_data(data: Mapping[str, Any], size: int) -> Sample:
    return Sample(size, data["mean"], data["sd"] ** 2 * max(0, size - 1))


def checks_to_data(checks: Iterable[CheckStats], patterns: Patterns, *, named: bool) -> list[dict[str, Any]]:
    """Return the checks as a baseline file lists them. `passed` is for people, and is never read back."""
    return [
        ({"name": check.name} if named else {})
        | {"passed": trials_with(patterns, position, PASSED)}
        | (spread_to_data(check.values) if check.values else {})
        | ({} if check.weight == 1 else {"weight": check.weight})
        | {"fingerprint": check.fingerprint}
        for position, check in enumerate(checks)
    ]


def checks_from_data(checks: Iterable[Mapping[str, Any]], patterns: Patterns) -> list[CheckStats]:
    return [
        CheckStats(
            name=check.get("name") or "",
            fingerprint=check["fingerprint"],
            weight=check.get("weight", 1.0),
            values=None
            if check.get("mean") is None
            else spread_from_data(check, trials_with(patterns, position, PASSED + FAILED)),
        )
        for position, check in enumerate(checks)
    ]


def patterns_fit(patterns: Patterns, checks: int, outcomes: StatusCounts) -> bool:
    """Tell whether patterns that were read from a file agree with the rest of their entry."""
    if not checks:
        return not patterns
    well_formed = all(len(pattern) == checks and set(pattern) <= set(LETTERS) for pattern in patterns)
    return well_formed and outcomes_of(patterns) == outcomes
