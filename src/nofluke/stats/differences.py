"""Estimate the change in pass rate between two runs, and the smallest drop that they could detect."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import sqrt
from statistics import NormalDist

from nofluke.stats import intervals, repeats
from nofluke.stats.exact import Table
from nofluke.stats.intervals import Interval

_POWER = 0.8


def difference(tables: Sequence[Table]) -> tuple[float, Interval, Interval]:
    """Return the second run's rate minus the first's, with intervals for these cases and for similar ones."""
    before, after = [table[0] for table in tables], [table[1] for table in tables]
    value = float(repeats.pass_rate(after) - repeats.pass_rate(before))
    low, high = intervals.bounded_mean([(1 + now / n - was / m) / 2 for (was, m), (now, n) in tables])
    similar = 2 * low - 1, 2 * high - 1
    # Single trials cannot separate luck within a case from differences between cases.
    if all(m == n == 1 for (_, m), (_, n) in tables):
        return value, similar, similar
    rates = ((float(repeats.pass_rate(run)), intervals.these_cases(run)) for run in (before, after))
    these = intervals.between(*rates)
    return value, these, (min(these[0], similar[0]), max(these[1], similar[1]))


def detectable_drop(tables: Sequence[Table], thresholds: Mapping[int, float]) -> float | None:
    """Return the smallest drop in the rate that the overall test catches 4 times in 5.

    `thresholds` gives the one-sided p that the test must reach at each look, by the look's trials per case.
    The key 0 tests the tables as they are. The chances of missing each threshold are added up, which errs
    towards a larger drop.

    This is a normal approximation, in which every case loses the same share of its passes. It returns None
    if even total failure would not be caught.
    """
    alike = Counter(tables).items()

    def chance_of_missing(lost: float, look: int, threshold: float) -> float:
        shift = null_variance = variance = 0.0
        for ((was, m), (now, n)), cases in alike:
            passes, trials = (was, m) if m > 1 else (was + now, m + n)  # One trial shows no variance.
            rate, square = passes / trials, passes * (passes - 1) / (trials * (trials - 1))
            n = max(n, look)
            kept, weight = 1 - lost, m * n / (m + n)
            spread_before, spread_after = rate - square, kept * rate - kept**2 * square
            unlike_pairs = m * (m - 1) * spread_before + n * (n - 1) * spread_after
            unlike_pairs += m * n * (rate + kept * rate - 2 * kept * square)
            shift += cases * weight * rate * lost
            null_variance += cases * weight * unlike_pairs / ((m + n) * (m + n - 1))
            variance += cases * weight**2 * (spread_before / m + spread_after / n)
        margin = shift - 0.5 - NormalDist().inv_cdf(1 - threshold) * sqrt(max(0.0, null_variance))
        return NormalDist().cdf(-margin / sqrt(variance)) if variance > 0 else float(margin < 0)

    def is_caught(lost: float) -> bool:
        return sum(chance_of_missing(lost, look, p) for look, p in thresholds.items()) <= 1 - _POWER

    if not is_caught(1.0):
        return None
    low, high = 0.0, 1.0
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (low, middle) if is_caught(middle) else (middle, high)
    starting = [(was, m) if m > 1 else (was + now, m + n) for (was, m), (now, n) in tables]
    return high * float(repeats.pass_rate(starting))
