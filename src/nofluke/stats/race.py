"""Decide when a race looks at its variants, and which of them are clearly behind.

`make bench-race` measures how often the rule errs, and how many calls it saves.
"""

from collections.abc import Sequence
from math import ceil, sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

_ALPHA = 0.025  # One-sided, over all the looks.
# Looks share trials, so each may have more than an even part of _ALPHA. Found by simulation.
_SHARING = 0.85
_GROWTH = 1.3  # From the trials of one look to those of the next.


class Count(NamedTuple):
    """One variant's trials of one case, so far."""

    passed: int
    ungraded: int
    trials: int


def looks(trials: int, first: int = 1) -> list[int]:
    """Return the trials a case after which the variants are compared. The last is `trials`."""
    found = [min(first, trials)]
    while found[-1] < trials:
        found.append(min(trials, ceil(found[-1] * _GROWTH)))
    return found


def leader_of(variants: Sequence[Sequence[Count]]) -> int:
    """Return the position of the variant with the highest pass rate. A tie goes to the earlier one."""
    rates = [round(fmean(case.passed / case.trials for case in cases), 12) for cases in variants]
    return rates.index(max(rates))


def is_behind(variant: Sequence[Count], leader: Sequence[Count], look_count: int) -> bool:
    """Tell whether a variant's pass rate is clearly under the leader's, at one of `look_count` looks.

    Both must have the same number of trials of a case. Ungraded trials count as passes for the variant and
    as failures for the leader, so an outage drops nobody.

    This is a permutation test within cases, in its normal form with a continuity correction. Each case
    weighs the same, as it does in the pass rate.
    """
    gap = variance = 0.0
    for own, ahead in zip(variant, leader, strict=True):
        passes, trials = own.passed + own.ungraded, own.trials
        both = passes + ahead.passed
        gap += (ahead.passed - passes) / trials
        variance += both * (2 * trials - both) / (2 * trials - 1) / trials**2
    correction = 0.5 / max(case.trials for case in variant)
    return gap - correction > NormalDist().inv_cdf(1 - _ALPHA / look_count**_SHARING) * sqrt(variance)
