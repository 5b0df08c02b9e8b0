"""Exact tests of whether two runs differ, conditional on each case's total passes."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import accumulate

Count = tuple[int, int]  # Passes and trials.
Table = tuple[Count, Count]  # One case, before and after.
WinLossCount = tuple[int, int]  # Wins and losses against one reference output.

_NEGLIGIBLE = 1e-150  # Chances below this are dropped, which keeps long convolutions short.
_TIE = 1 + 1e-9  # Two ps within this ratio count as equal.


@lru_cache(maxsize=4096)
def _null(passes: int, before: int, after: int) -> tuple[int, list[float]]:
    """Return the null distribution of the second run's passes: its least value, and each value's chance."""
    fewest, most = max(0, passes - before), min(passes, after)
    mode = min(most, max(fewest, (passes + 1) * (after + 1) // (before + after + 2)))
    up, down = [1.0], [1.0]  # Relative to the mode, by the hypergeometric recurrence.
    for k in range(mode, most):
        up.append(up[-1] * (passes - k) * (after - k) / ((k + 1) * (before - passes + k + 1)))
    for k in range(mode, fewest, -1):
        down.append(down[-1] * k * (before - passes + k) / ((passes - k + 1) * (after - k + 1)))
    weights = down[:0:-1] + up
    total = sum(weights)
    return fewest, [weight / total for weight in weights]


@lru_cache(maxsize=4096)
def _tails(passes: int, before: int, after: int) -> tuple[int, list[float]]:
    fewest, chances = _null(passes, before, after)
    return fewest, list(accumulate(chances))


def fall_p(table: Table) -> float:
    """Return Fisher's one-sided p: the chance of so few passes in the second run, if nothing changed."""
    (was, before), (now, after) = table
    fewest, tails = _tails(was + now, before, after)
    return min(1.0, tails[now - fewest])


def adjusted_fall_ps(tables: Sequence[Table]) -> list[float]:
    """Return each case's `fall_p`, adjusted for the number of cases."""
    margins = Counter((was + now, before, after) for (was, before), (now, after) in tables)
    reachable = [(_tails(*margin)[1], cases) for margin, cases in margins.items()]
    return adjusted_ps(map(fall_p, tables), reachable)


def adjusted_ps(ps: Iterable[float], reachable: Sequence[tuple[list[float], int]]) -> list[float]:
    """Adjust each case's p for the number of cases.

    This is Bonferroni's bound, except that each case adds only its real chance of reaching that p. A case
    that passed every trial of both runs adds nothing (Tarone, 1990). `reachable` has the ps that a case
    could have had, in rising order, and the number of such cases.
    """

    @cache
    def adjusted(p: float) -> float:
        total = 0.0
        for tails, cases in reachable:
            if index := bisect_right(tails, p * _TIE):
                total += cases * tails[index - 1]
                if total >= 1:
                    return 1.0
        return total

    return [adjusted(p) for p in ps]


def overall_ps(tables: Sequence[Table]) -> tuple[float, float]:
    """Return the chances of so few, and of so many, passes in the second run, if no case changed.

    The total is a sum of each case's hypergeometric. With single trials, this is the exact McNemar test.
    """
    import numpy as np

    start, chances = 0, np.ones(1)
    for (was, before), (now, after) in tables:
        fewest, own = _null(was + now, before, after)
        start += fewest - now  # So that the observed total sits at 0.
        if len(own) > 1:
            chances = np.convolve(chances, own)
            if chances[0] < _NEGLIGIBLE or chances[-1] < _NEGLIGIBLE:
                kept = np.flatnonzero(chances >= _NEGLIGIBLE)
                start, chances = start + int(kept[0]), chances[kept[0] : kept[-1] + 1]
    fewer, more = chances[: max(0, 1 - start)].sum(), chances[max(0, -start) :].sum()
    return min(1.0, max(float(fewer), _NEGLIGIBLE)), min(1.0, max(float(more), _NEGLIGIBLE))


def losing_p(counts: Sequence[WinLossCount]) -> float:
    """Return the chance of so many pairwise losses, if the outputs and their references come from one agent.

    Trials that meet the same reference are not independent. The reference's rank among them is uniform, and
    so is the number that lose to it. With one trial per reference, this is the sign test.
    """
    import numpy as np

    chances = np.ones(1)
    for wins, losses in counts:
        if wins + losses:
            chances = np.convolve(chances, np.full(wins + losses + 1, 1 / (wins + losses + 1)))
    return min(1.0, max(float(chances[sum(losses for _, losses in counts) :].sum()), _NEGLIGIBLE))


def has_fallen(table: Table) -> bool:
    """Tell whether the second run's observed rate is the lower, whether or not by luck."""
    (was, before), (now, after) = table
    return now * before < was * after


def swapped(tables: Sequence[Table]) -> list[Table]:
    return [(after, before) for before, after in tables]
