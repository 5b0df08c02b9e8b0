"""The Beta and Student's t distributions.

Every run needs these for its intervals, and importing `scipy.special` would nearly double the time of a
small run. The tests check them against scipy.
"""

from functools import lru_cache
from math import exp, lgamma, log, log1p, sqrt, tau


def beta_cdf(a: float, b: float, x: float) -> float:
    """Return the chance that a Beta(a, b) variable is at most `x`."""
    if not 0 < x < 1:
        return float(x >= 1)
    if x < (a + 1) / (a + b + 2):
        return _kernel(a, b, x) / a / _continued_fraction(a, b, x)
    return 1 - _kernel(a, b, x) / b / _continued_fraction(b, a, 1 - x)


@lru_cache(maxsize=4096)
def beta_quantile(a: float, b: float, probability: float) -> float:
    """Invert `beta_cdf` by Newton's method, bisecting where a step would leave the bracket."""
    if a <= 1e-12 or b <= 1e-12:  # All of the mass is at one end.
        return 0.0 if a <= 1e-12 else 1.0
    low, high, x = 0.0, 1.0, a / (a + b)
    while low < x < high:
        excess = beta_cdf(a, b, x) - probability
        low, high = (low, x) if excess > 0 else (x, high)
        step = excess * x * (1 - x) / max(_kernel(a, b, x), 1e-300)
        if abs(step) <= 1e-9 * min(x, 1 - x) or x - step == x:
            return x - step
        x = x - step if low < x - step < high else (low + high) / 2
    return x


def t_tails(freedom: float, t: float) -> float:
    """Return the two-sided p of a t statistic with `freedom` degrees of freedom."""
    return beta_cdf(freedom / 2, 0.5, freedom / (freedom + t * t))


def t_bound(freedom: float, confidence: float) -> float:
    """Return the critical value of t for a two-sided interval."""
    x = beta_quantile(0.5, freedom / 2, confidence)
    return sqrt(freedom * x / (1 - x))


def _kernel(a: float, b: float, x: float) -> float:
    """Return the Beta density times x(1 - x).

    Stirling's formula is taken out of each gamma function, so that large shapes lose no digits.
    """
    n = a + b
    gap = x * b - (1 - x) * a  # The same as x * n - a, with less rounding.
    log_a = log1p(gap / a) if abs(gap) < a / 2 else log(x) + log(n / a)
    log_b = log1p(-gap / b) if abs(gap) < b / 2 else log1p(-x) + log(n / b)
    errors = _stirling_error(n) - _stirling_error(a) - _stirling_error(b)
    return sqrt(a * b / n / tau) * exp(a * log_a + b * log_b + errors)


def _stirling_error(z: float) -> float:
    """Return ln Γ(z) minus Stirling's approximation to it (Abramowitz and Stegun, 6.1.41)."""
    if z < 50:
        return lgamma(z) - (z - 0.5) * log(z) + z - log(tau) / 2
    return 1 / (12 * z) - 1 / (360 * z**3) + 1 / (1260 * z**5)


def _continued_fraction(a: float, b: float, x: float) -> float:
    """Evaluate the continued fraction 26.5.8 of Abramowitz and Stegun by Lentz's method."""
    value, above, below = 1.0, 1.0, 0.0
    for m in range(10_000):
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        before = value
        for term in (odd, even):
            above, below = 1 + term / above or 1e-300, 1 / (1 + term * below or 1e-300)
            value *= above * below
        if abs(value - before) <= 1e-15 * abs(value):
            break
    return value
