"""Comparing the arms of an experiment, where each unit gives one value. `make bench-ab` tests these."""

from collections.abc import Sequence
from math import ceil, exp, expm1, inf, lgamma, log, log1p, sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

from nofluke.stats.beta import t_bound, t_tails
from nofluke.stats.intervals import Interval
from nofluke.stats.means import Sample

# The size of effect, in standard deviations, that the test for any number of looks is tuned to.
# Any value keeps it valid. This one keeps it near its best from 100 to 100,000 units an arm.
_TUNED_TO = 0.2
_POWER = 0.8
_ROUNDING = 1e-10  # The mean of three 0.1s is not quite 0.1, and that is no difference between arms.
_SPLIT_PRIORS = (4, 64, 1024, 16384)  # From a gross fault in the split to a slight one.

_normal = NormalDist()


class Difference(NamedTuple):
    value: float  # The arm less the control.
    interval: Interval | None  # None if the data cannot bound it.
    p: float | None
    clear: bool


def at_any_look(control: Sample, arm: Sample, alpha: float) -> Difference:
    """An interval that holds at every look at once, with probability 1 - alpha.

    The t statistic's mixture martingale, from Lindon, Ham, Tingley and Bojinov (2022), "Anytime-valid
    linear models". It is exact for normal values and holds for others as the arms grow.
    """
    gap, spread = _gap(control, arm), _spread(control, arm)
    if spread is None:
        return Difference(gap, None, None, False)
    margin = _boundary(_information(control, arm), spread.freedom, alpha) * spread.cautious
    return Difference(gap, (gap - margin, gap + margin) if margin < inf else None, None, abs(gap) > margin)


def final_means(control: Sample, arm: Sample, alpha: float) -> Difference:
    """Welch's t-test. For a clear difference, it must also hold with the cautious standard error."""
    gap, spread = _gap(control, arm), _spread(control, arm)
    if spread is None:
        return Difference(gap, None, None, False)
    t = t_bound(spread.freedom, 1 - alpha)
    p = t_tails(spread.freedom, gap / spread.welch)
    return Difference(
        gap, (gap - t * spread.welch, gap + t * spread.welch), p, abs(gap) > t * spread.cautious
    )


def final_rates(control: Sample, arm: Sample, alpha: float) -> Difference:
    """For values of 0 and 1: the chi-square test, or Fisher's where a cell expects fewer than 5.

    The interval is Newcombe's (1998), made of the two Wilson intervals.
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
    """How many times their size the arms must be to show a true difference of `effect`, 4 times in 5."""
    spread = _spread(control, arm)
    if spread is None or not effect:
        return None

    def is_enough(growth: float) -> bool:
        information, freedom = _information(control, arm) * growth, spread.freedom * growth
        threshold = _normal.inv_cdf(1 - alpha / 2) if final else _boundary(information, freedom, alpha)
        return abs(effect) * sqrt(growth) / spread.cautious >= threshold + _normal.inv_cdf(_POWER)

    low, high = 1.0, 1e9
    if is_enough(low) or not is_enough(high):
        return low if is_enough(low) else None
    while high / low > 1.0001:
        middle = sqrt(low * high)
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


def rounded_up(units: float) -> int:
    """To two digits, which is all that an estimate of sample size is good for."""
    step: int = 10 ** max(0, len(str(ceil(units))) - 2)
    return ceil(units / step) * step


def split_p(counts: Sequence[int], shares: Sequence[float], *, final: bool) -> float:
    """How well the arms' sizes fit their shares.

    The chi-square test if final. Otherwise one over a Dirichlet-multinomial Bayes factor, which may be
    looked at any number of times: Lindon and Malek (2022), "Anytime-valid inference for multinomial
    count data".
    """
    total, arms = sum(counts), list(zip(counts, shares, strict=True))
    if final and total * min(shares) >= 5:
        from scipy.special import chdtrc

        return float(chdtrc(len(arms) - 1, sum((n - total * s) ** 2 / (total * s) for n, s in arms)))
    evidence = [
        lgamma(prior)
        - lgamma(prior + total)
        + sum(lgamma(prior * s + n) - lgamma(prior * s) - n * log(s) for n, s in arms)
        for prior in _SPLIT_PRIORS
    ]
    most = max(evidence)
    return exp(min(0.0, -most - log(fmean(exp(one - most) for one in evidence))))


class _Spread(NamedTuple):
    """Standard errors of the difference.

    A small arm that has not yet met a rare or a very large value looks steadier than it is, which fools
    Welch's. One that has just met it fools the pooled one. `cautious` is the larger of the two.
    """

    welch: float
    cautious: float
    freedom: float


def _spread(control: Sample, arm: Sample) -> _Spread | None:
    if min(control.size, arm.size) < 2:
        return None
    freedom, information = control.size + arm.size - 2, _information(control, arm)
    deviation = sqrt((control.squares + arm.squares) / freedom)
    if deviation <= _ROUNDING * max(abs(control.mean), abs(arm.mean)):
        # Neither arm varies, which is not infinite evidence. Take the spread of the two together.
        error = abs(_gap(control, arm)) / sqrt(freedom + 1)
        return _Spread(error, error, freedom) if error else None
    parts = [(one.squares / (one.size - 1) / one.size, one.size - 1) for one in (control, arm)]
    total = sum(part for part, _ in parts)
    satterthwaite = 1 / sum((part / total) ** 2 / spare for part, spare in parts)
    return _Spread(sqrt(total), max(sqrt(total), deviation / sqrt(information)), satterthwaite)


def _gap(control: Sample, arm: Sample) -> float:
    gap = arm.mean - control.mean
    return gap if abs(gap) > _ROUNDING * max(abs(control.mean), abs(arm.mean)) else 0.0


def _information(control: Sample, arm: Sample) -> float:
    return control.size * arm.size / (control.size + arm.size)


def _boundary(information: float, freedom: float, alpha: float) -> float:
    """The t at which the martingale reaches 1 / alpha. With very few units, none does."""
    log_shrinkage = -log1p(information * _TUNED_TO**2)
    log_level = (2 * log(alpha) + log_shrinkage) / (freedom + 1)
    room = exp(log_level) - exp(log_shrinkage)
    return sqrt(-freedom * expm1(log_level) / room) if room > 0 else inf


def _wilson_margins(sample: Sample, z: float) -> tuple[float, float]:
    """How far the interval reaches below the rate, and above it."""
    size, rate = sample.size, sample.mean
    centre = (size * rate + z**2 / 2) / (size + z**2)
    half = z * sqrt(size * rate * (1 - rate) + z**2 / 4) / (size + z**2)
    return rate - centre + half, centre + half - rate
