"""Format rates, intervals and p-values for the sentences of a verdict and for reports."""

from collections.abc import Iterable
from fractions import Fraction


def percent(rate: float | Fraction, thresholds: Iterable[float] = ()) -> str:
    """Format a rate with enough decimals that it cannot be mistaken for a threshold, 0% or 100%."""
    value = float(rate) * 100
    limits = [round(threshold * 100, 9) for threshold in (*thresholds, 0, 1)]
    for decimals in range(1, 8):
        shown = round(value, decimals)
        if all(_compare(shown, limit) == _compare(round(value, 9), limit) for limit in limits):
            break
    if decimals > 2 and 99.99 < value < 100 and not any(99.99 < limit < 100 for limit in limits):
        return ">99.99%"
    return f"{shown:.{decimals}f}".removesuffix(".0") + "%"


def _compare(value: float, limit: float) -> int:
    return (value > limit) - (value < limit)


def mean_text(mean: float, limit: float | None = None) -> str:
    """Format a mean with two decimals, or enough that it cannot be mistaken for the threshold `limit`."""
    for decimals in range(2, 10):
        if limit is None or _compare(round(mean, decimals), limit) == _compare(round(mean, 9), limit):
            break
    return f"{mean:.{decimals}f}"


def points(share: float, *, signed: bool = False) -> str:
    """Format a difference between two rates in percentage points."""
    number = f"{share * 100:{'+' if signed else ''}.1f}".removesuffix(".0")
    return f"{number} point{'' if number.lstrip('+-') == '1' else 's'}"


def span(bounds: tuple[float, float], *, signed: bool = False) -> str:
    """Format the interval of a rate, or with `signed` that of a difference in percentage points."""
    return " to ".join(f"{bound * 100:+.1f}" if signed else percent(bound) for bound in bounds)


def p_text(p: float) -> str:
    return f"{p:.4g}" if 1e-3 <= p < 0.1 else f"{p:.2g}"


def sentence(clause: str) -> str:
    """Give a clause a full stop and a capital, unless it opens with the name pass@k or pass^k."""
    return f"{clause if clause.startswith(('pass@', 'pass^')) else clause[0].upper() + clause[1:]}."
