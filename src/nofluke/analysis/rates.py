"""Estimate the pass rate of some of a run's cases, with its 95% intervals."""

from collections.abc import Sequence
from typing import NamedTuple

from nofluke.core.results import Tally
from nofluke.stats import intervals, repeats
from nofluke.stats.intervals import Interval


class PassRate(NamedTuple):
    value: float
    these_cases: Interval  # For more trials of the same cases.
    similar_cases: Interval  # For new cases like them.


class HeldOut(NamedTuple):
    cases: int
    trials: int
    rate: PassRate
    gap: float | None = None  # Their rate minus that of the tuning cases, if there are any.
    gap_interval: Interval | None = None


def counts_of(tallies: Sequence[Tally]) -> repeats.Counts:
    return [(tally.outcomes.passed, tally.outcomes.total) for tally in tallies]


def rate_of(tallies: Sequence[Tally]) -> PassRate:
    counts = counts_of(tallies)
    value = float(repeats.pass_rate(counts))
    return PassRate(value, intervals.these_cases(counts), intervals.similar_cases(counts))


def held_out_of(tallies: Sequence[Tally]) -> HeldOut | None:
    if not (held := [tally for tally in tallies if tally.case.holdout]):
        return None
    rate, trials = rate_of(held), sum(tally.outcomes.total for tally in held)
    if len(held) == len(tallies):
        return HeldOut(len(held), trials, rate)
    tuned = rate_of([tally for tally in tallies if not tally.case.holdout])
    # They are different cases, so the gap is only as sure as each rate is for cases like its own.
    interval = intervals.between((tuned.value, tuned.similar_cases), (rate.value, rate.similar_cases))
    return HeldOut(len(held), trials, rate, rate.value - tuned.value, interval)
