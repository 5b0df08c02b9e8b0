"""Rates as text."""

from collections.abc import Iterable
from fractions import Fraction


def percent(rate: float | Fraction, thresholds: Iterable[float] = ()) -> str:
    """With as many decimals as it takes not to be mistaken for a bar, for 0% or for 100%."""
    value = float(rate) * 100
    marks = [round(threshold * 100, 9) for threshold in (*thresholds, 0, 1)]
    for decimals in range(1, 8):
        shown = round(value, decimals)
        if all(_side(shown, mark) == _side(round(value, 9), mark) for mark in marks):
            break
    if decimals > 2 and 99.99 < value < 100 and not any(99.99 < mark < 100 for mark in marks):
        return ">99.99%"
    return f"{shown:.{decimals}f}".removesuffix(".0") + "%"


def _side(value: float, mark: float) -> int:
    return (value > mark) - (value < mark)


def mean_text(mean: float, threshold: float | None = None) -> str:
    """Write a mean value with two decimals, or as many as it takes not to be mistaken for its bar."""
    for decimals in range(2, 10):
        if threshold is None or _side(round(mean, decimals), threshold) == _side(round(mean, 9), threshold):
            break
    return f"{mean:.{decimals}f}"


def points(share: float, *, signed: bool = False) -> str:
    """A difference between two rates."""
    number = f"{share * 100:{'+' if signed else ''}.1f}".removesuffix(".0")
    return f"{number} point{'' if number.lstrip('+-') == '1' else 's'}"


def p_text(p: float) -> str:
    return f"{p:.4g}" if 1e-3 <= p < 0.1 else f"{p:.2g}"


def sentence(clause: str) -> str:
    return f"{clause if clause.startswith(('pass@', 'pass^')) else clause[0].upper() + clause[1:]}."
