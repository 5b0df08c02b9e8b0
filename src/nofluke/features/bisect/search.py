"""Probabilistic bisection: where in a row of commits the pass rates fell, and which commit to try next.

The model is that each signal, such as a case, has one pass rate before the first bad commit and another from
it on. Neither is known, so both are integrated out under a uniform prior. Position 0 is the good end, and the
last position is the bad one.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, entr, softmax

from nofluke.stats.exact import Count

SURE = 0.98  # The search ends once one commit has this probability.
MOST_ROUNDS = 300  # A round is one trial of each case, at one commit.
_LISTED = 0.95  # If no commit is sure, the likeliest are listed up to this probability.
# A search begins only if the ends differ clearly, so their trials overstate a small fall.
_END_WEIGHT = 0.5

Floats = NDArray[np.float64]


class Candidate(NamedTuple):
    position: int
    probability: float  # That it is the first bad commit.


class Search:
    """The evidence so far, and what follows from it."""

    def __init__(self, commits: int, signals: int) -> None:
        """`commits` counts both ends."""
        self._passes, self._failures = np.zeros((2, commits, signals))
        self._rounds: dict[int, int] = {}
        self.skipped: set[int] = set()

    def record(self, position: int, counts: Sequence[Count], rounds: int = 0) -> None:
        """Set all that is known of a commit: each signal's passes and trials, and the rounds that it had."""
        weight = _END_WEIGHT if position in (0, len(self._passes) - 1) else 1
        self._passes[position] = [weight * passes for passes, _ in counts]
        self._failures[position] = [weight * (trials - passes) for passes, trials in counts]
        self._rounds[position] = rounds

    def rounds_at(self, position: int) -> int:
        return self._rounds.get(position, 0)

    def next_position(self) -> int | None:
        """Return the commit at which a trial would tell the most, or None if the search is over."""
        chances = self._chances()
        ends = [0, *self._runnable(), len(chances)]
        # Commits that have only skipped ones between them cannot be told apart.
        likeliest = max(chances[start:end].sum() for start, end in pairwise(ends))
        if likeliest >= SURE or sum(self._rounds.values()) >= MOST_ROUNDS:
            return None
        good, bad = (chances @ ((passes + 1) / (passes + failures + 2)) for passes, failures in self._sides())
        is_bad = np.cumsum(chances)[np.array(self._runnable()) - 1, None]
        expected = is_bad * _entropy(bad) + (1 - is_bad) * _entropy(good)
        information = _entropy(is_bad * bad + (1 - is_bad) * good) - expected
        return self._runnable()[int(information.sum(axis=1).argmax())]

    def candidates(self) -> list[Candidate]:
        """Return the fewest commits that very likely include the first bad one, oldest first."""
        chances = self._chances()
        ranked = np.argsort(-chances, kind="stable")
        enough = int(np.searchsorted(np.cumsum(chances[ranked]), _LISTED)) + 1
        least = chances[ranked[:enough]].min() * (1 - 1e-9)  # One as likely as a listed one is listed too.
        return [Candidate(int(at) + 1, float(chances[at])) for at in np.flatnonzero(chances >= least)]

    def _runnable(self) -> list[int]:
        return [position for position in range(1, len(self._passes) - 1) if position not in self.skipped]

    def _sides(self) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats]]:
        """Return the passes and failures before each commit but the good end, and those from it on."""
        passes, failures = np.cumsum(self._passes, axis=0), np.cumsum(self._failures, axis=0)
        return (passes[:-1], failures[:-1]), (passes[-1] - passes[:-1], failures[-1] - failures[:-1])

    def _chances(self) -> Floats:
        """Return the probability that each commit after the good end is the first bad one."""
        before, after = (betaln(passes + 1, failures + 1).sum(axis=1) for passes, failures in self._sides())
        chances: Floats = softmax(before + after)
        return chances


def _entropy(rate: Floats) -> Floats:
    entropy: Floats = entr(rate) + entr(1 - rate)
    return entropy
