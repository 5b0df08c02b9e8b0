"""Tests that compare two arms. Each unit gives one value, and units are assumed to be independent.

Every test estimates the arm's mean minus the control's. `make bench-ab` measures their error rates.
"""

from collections.abc import Sequence
from math import ceil, exp, expm1, inf, lgamma, log, log1p, sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

from nofluke.stats.beta import t_bound, t_tails
from nofluke.stats.intervals import Interval
from nofluke.stats.means import Sample

# The size of effect, in standard deviations, that the test for any number of looks is tuned to.
# Any value keeps it valid. This one keeps it near its best from 100 to 100,000 units an arm.
_TUNED_EFFECT = 0.2
_POWER = 0.8
_ROUNDING = 1e-10  # The mean of three 0.1s is not quite 0.1, and that is no difference between arms.
_SPLIT_PRIORS = (4, 64, 1024, 16384)  # From a gross fault in the split to a slight one.

_normal = NormalDist()


class Difference(NamedTuple):
    value: float  # The arm's mean minus the control's.
    interval: Interval | None  # None if the data cannot bound it.
    p: float | None
    clear: bool  # Whether it is significant.


def at_any_look(control: Sample, arm: Sample, alpha: float) -> Difference:
    """Return a confidence sequence: an interval that holds at every look at once, with chance 1 - alpha.

    It is exact for normal values, and holds for others as the arms grow. Source: the t statistic's
    mixture martingale in Lindon, Ham, Tingley and Bojinov (2022), "Anytime-valid linear models".
    """
    gap, errors = _gap(control, arm), _standard_errors(control, arm)
    if errors is None:
        return Difference(gap, None, None, False)
    margin = _boundary(_information(control, arm), errors.freedom, alpha) * errors.conservative
    return Difference(gap, (gap - margin, gap + margin) if margin < inf else None, None, abs(gap) > margin)


def final_means(control: Sample, arm: Sample, alpha: float) -> Difference:
    """Run Welch's t-test. A clear difference must also hold with the conservative standard error."""
    gap, errors = _gap(control, arm), _standard_errors(control, arm)
    if errors is None:
        return Difference(gap, None, None, False)
    t = t_bound(errors.freedom, 1 - alpha)
    p = t_tails(errors.freedom, gap / errors.welch)
    margin = t * errors.welch
    return Difference(gap, (gap - margin, gap + margin), p, abs(gap) > t * errors.conservative)


def final_rates(control: Sample, arm: Sample, alpha: float) -> Difference:
    """Compare values of 0 and 1 by the chi-square test, or Fisher's where a cell expects fewer than 5.

    The interval is Newcombe's (1998), made from the two Wilson intervals.
    """
    gap, both = _gap(control, arm), control.joined(arm)
    if min(control.size, arm.size) * min(both.mean, 1 - both.mean) < 5:
        from numpy import array
        from scipy.stats import fisher_exact

        table = [[yes := round(one.size * one.mean), one.size - yes] for one in (control, arm)]
        p = float(fisher_exact(array(table)).pvalue)
    else:
        p = 2 * _normal.cdf(-abs(gap) * sqrt(_information(control, arm) / (both.mean * (1 - both.mean))))
    z = _normal.inv_cdf(1 - alpha / 2)
    (control_down, control_up), (arm_down, arm_up) = _wilson_margins(control, z), _wilson_margins(arm, z)
    low, high = gap - sqrt(arm_down**2 + control_up**2), gap + sqrt(arm_up**2 + control_down**2)
    return Difference(gap, (low, high), p, p < alpha and not low <= 0 <= high)


def growth_needed(control: Sample, arm: Sample, effect: float, alpha: float, *, final: bool) -> float | None:
    """Return the factor by which the arms must grow to detect `effect` with 80% power, if any does."""
    errors = _standard_errors(control, arm)
    if errors is None or not effect:
        return None

    def is_enough(growth: float) -> bool:
        information, freedom = _information(control, arm) * growth, errors.freedom * growth
        threshold = _normal.inv_cdf(1 - alpha / 2) if final else _boundary(information, freedom, alpha)
        return abs(effect) * sqrt(growth) / errors.conservative >= threshold + _normal.inv_cdf(_POWER)

    low, high = 1.0, 1e9
    if is_enough(low) or not is_enough(high):
        return low if is_enough(low) else None
    while high / low > 1.0001:
        middle = sqrt(low * high)
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


def rounded_up(units: float) -> int:
    """Round up to two significant digits, which is all that an estimate of sample size is good for."""
    step: int = 10 ** max(0, len(str(ceil(units))) - 2)
    return ceil(units / step) * step


def split_p(counts: Sequence[int], shares: Sequence[float], *, final: bool) -> float:
    """Return the p-value of a sample ratio mismatch: the arms' sizes against their intended shares.

    A final look uses the chi-square test. Any other uses one over a Dirichlet-multinomial Bayes factor,
    which is valid at every look: Lindon and Malek (2022), "Anytime-valid inference for multinomial
    count data".
    """
    total, arms = sum(counts), list(zip(counts, shares, strict=True))
    if final and total * min(shares) >= 5:
        from scipy.special import chdtrc

        return float(chdtrc(len(arms) - 1, sum((n - total * s) ** 2 / (total * s) for n, s in arms)))
    log_factors = [
        lgamma(prior)
        - lgamma(prior + total)
        + sum(lgamma(prior * s + n) - lgamma(prior * s) - n * log(s) for n, s in arms)
        for prior in _SPLIT_PRIORS
    ]
    most = max(log_factors)
    return exp(min(0.0, -most - log(fmean(exp(one - most) for one in log_factors))))


class _StandardErrors(NamedTuple):
    """Two standard errors of the difference, and the degrees of freedom.

    Welch's is too small when a small arm has not yet had a rare or very large value, and the pooled one
    when it has just had one. `conservative` is the larger of the two.
    """

    welch: float
    conservative: float
    freedom: float


def _standard_errors(control: Sample, arm: Sample) -> _StandardErrors | None:
    if min(control.size, arm.size) < 2:
        return None
    freedom, information = control.size + arm.size - 2, _information(control, arm)
    deviation = sqrt((control.squares + arm.squares) / freedom)
    if deviation <= _ROUNDING * max(abs(control.mean), abs(arm.mean)):
        # Neither arm varies, which is not infinite evidence. Take the spread of the two together.
        error = abs(_gap(control, arm)) / sqrt(freedom + 1)
        return _StandardErrors(error, error, freedom) if error else None
    parts = [(one.squares / (one.size - 1) / one.size, one.size - 1) for one in (control, arm)]
    total = sum(part for part, _ in parts)
    satterthwaite = 1 / sum((part / total) ** 2 / part_freedom for part, part_freedom in parts)
    return _StandardErrors(sqrt(total), max(sqrt(total), deviation / sqrt(information)), satterthwaite)


def _gap(control: Sample, arm: Sample) -> float:
    gap = arm.mean - control.mean
    return gap if abs(gap) > _ROUNDING * max(abs(control.mean), abs(arm.mean)) else 0.0


def _information(control: Sample, arm: Sample) -> float:
    return control.size * arm.size / (control.size + arm.size)


def _boundary(information: float, freedom: float, alpha: float) -> float:
    """Return the t at which the martingale reaches 1 / alpha. It is infinite with very few units."""
    log_shrinkage = -log1p(information * _TUNED_EFFECT**2)
    log_level = (2 * log(alpha) + log_shrinkage) / (freedom + 1)
    room = exp(log_level) - exp(log_shrinkage)
    return sqrt(-freedom * expm1(log_level) / room) if room > 0 else inf


def _wilson_margins(sample: Sample, z: float) -> tuple[float, float]:
    """Return how far the Wilson interval reaches below the rate, and above it."""
    size, rate = sample.size, sample.mean
    centre = (size * rate + z**2 / 2) / (size + z**2)
    half = z * sqrt(size * rate * (1 - rate) + z**2 / 4) / (size + z**2)
    return rate - centre + half, centre + half - rate
