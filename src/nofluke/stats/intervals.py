"""Confidence intervals for a pass rate. `make bench-coverage` measures how often they hold."""

from collections.abc import Sequence
from math import hypot

from nofluke.stats.beta import beta_quantile
from nofluke.stats.repeats import Counts

Interval = tuple[float, float]
RateEstimate = tuple[float, Interval]

# Pseudo-trials with a design effect of 1. They keep a few consistent cases from giving a zero-width interval.
_PRIOR_TRIALS = 2.0


def binomial(rate: float, trials: float, confidence: float = 0.95) -> Interval:
    """Return the Clopper-Pearson interval, for a number of trials that need not be whole."""
    tail = (1 - confidence) / 2
    passes, failures = rate * trials, (1 - rate) * trials
    return beta_quantile(passes, failures + 1, tail), beta_quantile(passes + 1, failures, 1 - tail)


def these_cases(cases: Counts, confidence: float = 0.95) -> Interval:
    """Return the interval for the long-run pass rate of these same cases.

    Only the variation within a case is chance here. Cases that always pass or always fail add
    none, so the trials count for more than their number: Clopper-Pearson on the effective sample
    size, after Korn and Graubard (1998).
    """
    rate = sum(passes / trials for passes, trials in cases) / len(cases)
    pooled = rate * (1 - rate)
    weight = sum(1 / trials for _, trials in cases)
    # Each case's variance, weighted as in the mean. A single trial shows none, so assume the worst.
    within = sum(
        (passes * (trials - passes) / (trials * (trials - 1)) if trials > 1 else pooled) / trials
        for passes, trials in cases
    )
    freedom = sum(trials - 1 for _, trials in cases)
    design_effect = (freedom * within / weight + _PRIOR_TRIALS) / (freedom * pooled + _PRIOR_TRIALS)
    return binomial(rate, len(cases) ** 2 / weight / min(1.0, design_effect), confidence)


def at_k(cases: Counts, k: int, value: float, confidence: float = 0.95) -> Interval:
    """Return the interval for `value`, which is pass@k or pass^k of these same cases."""
    if k == 1:
        return these_cases(cases, confidence)
    # The estimate varies no more than one made from separate groups of k trials would.
    return binomial(value, len(cases) ** 2 / sum(1 / (trials // k) for _, trials in cases), confidence)


def similar_cases(cases: Counts) -> Interval:
    """Return the 95% interval for the pass rate of new cases drawn like these. It contains `these_cases`."""
    low, high = bounded_mean([passes / trials for passes, trials in cases])
    inner_low, inner_high = these_cases(cases)
    return min(low, inner_low), max(high, inner_high)


def between(first: RateEstimate, second: RateEstimate) -> Interval:
    """Return the interval for the second of two independent rates minus the first (Newcombe, 1998)."""
    (a, (a_low, a_high)), (b, (b_low, b_high)) = first, second
    return b - a - hypot(b - b_low, a_high - a), b - a + hypot(b_high - b, a - a_low)


def bounded_mean(values: Sequence[float], confidence: float = 0.95) -> Interval:
    """Return the interval for the mean of independent values in 0..1.

    The next value may be unlike any seen, so each bound adds one at its own extreme and takes a
    quantile of the Dirichlet-weighted mean (Gaffke, 2005), here as the Beta with the same two
    moments. On values of 0 and 1 alone, this is Clopper-Pearson exactly.
    """
    tail = (1 - confidence) / 2

    def bound(extreme: float, quantile: float) -> float:
        sample = [*values, extreme]
        mean = sum(sample) / len(sample)
        variance = sum((value - mean) ** 2 for value in sample) / len(sample)
        if variance < 1e-15:
            return extreme
        size = mean * (1 - mean) / variance * (len(sample) + 1) - 1
        return beta_quantile(mean * size, (1 - mean) * size, quantile)

    return bound(0.0, tail), bound(1.0, 1 - tail)
