"""Estimate the pass rate, pass@k and pass^k from repeated trials of each case."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from math import comb

Counts = Sequence[tuple[int, int]]  # Each case's passes and trials.


def pass_rate(cases: Counts) -> Fraction:
    """Return the mean of the cases' rates. It is exact, so that 19 of 20 meets a threshold of 0.95."""
    return pass_all_k(cases, 1)


def pass_all_k(cases: Counts, k: int) -> Fraction:
    """Estimate pass^k, the chance that k fresh trials of a case all pass, averaged over cases.

    Unbiased for independent trials, unlike the observed rate raised to the k.
    Source: Yao et al. (2024), arXiv:2406.12045.
    """
    if not cases or not 1 <= k <= min(trials for _, trials in cases):
        raise ValueError(f"k={k} needs at least one case, and at least k trials of each")
    alike = Counter(cases).items()
    total = sum(Fraction(times * comb(passes, k), comb(trials, k)) for (passes, trials), times in alike)
    return Fraction(total) / len(cases)


def pass_at_k(cases: Counts, k: int) -> Fraction:
    """Estimate pass@k, the chance that at least one of k fresh trials passes, averaged over cases.

    Source: Chen et al. (2021), arXiv:2107.03374.
    """
    return 1 - pass_all_k([(trials - passes, trials) for passes, trials in cases], k)


def pass_all_curve(cases: Counts) -> list[float]:
    """Return pass^k for k from 1 to the fewest trials of a case, in time linear in the trials."""
    curve = [0.0] * min(trials for _, trials in cases)
    for (passes, trials), times in Counter(cases).items():
        chance = 1.0
        for drawn in range(min(passes, len(curve))):
            chance *= (passes - drawn) / (trials - drawn)
            curve[drawn] += times * chance
    return [total / len(cases) for total in curve]


def pass_at_curve(cases: Counts) -> list[float]:
    return [1 - chance for chance in pass_all_curve([(trials - passes, trials) for passes, trials in cases])]


def failure_bound(clean_trials: int) -> float:
    """Return the one-sided 95% upper bound on the failure rate, after this many passes and no failure."""
    return float(1 - 0.05 ** (1 / clean_trials))
