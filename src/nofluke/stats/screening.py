"""Rank many comparisons at once by roughly how clear a change each shows, to choose which to test exactly."""

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

_TINY = 1e-12


class FallScores:
    """Scores the evidence that the pass rate fell, on the scale of twice a log likelihood ratio.

    Like the exact tests, it looks both for a fall across the cases and for one in a single case.
    """

    def __init__(self, comparisons: int) -> None:
        self._missing, self._variance, self._worst_case, self._cases = np.zeros((4, comparisons))

    def add(self, before: tuple[Numbers, Numbers], after: tuple[Numbers, Numbers]) -> None:
        """Add some cases' passes and failures. Each array has a row for each comparison."""
        old, new = before[0] + before[1], after[0] + after[1]
        passes, failures = before[0] + after[0], before[1] + after[1]
        total = np.maximum(old + new, 2)
        variance = old * new * passes * failures / (total * total * (total - 1))  # Hypergeometric.
        missing = np.where(variance > 0, passes * new / total - after[0], 0)
        g = 2 * (_log_likelihood(*before) + _log_likelihood(*after) - _log_likelihood(passes, failures))
        self._missing += missing.sum(axis=1)
        self._variance += variance.sum(axis=1)
        self._worst_case = np.maximum(self._worst_case, np.where(missing > 0, g, 0).max(axis=1))
        self._cases += (variance > 0).sum(axis=1)

    def scores(self) -> Numbers:
        # Bennett's bound. A normal approximation would make much of one failure where failures are rare.
        missing, variance = np.maximum(self._missing, 0), np.maximum(self._variance, _TINY)
        overall = 2 * ((variance + missing) * np.log1p(missing / variance) - missing)
        scores: Numbers = np.maximum(overall, self._worst_case - 2 * np.log(np.maximum(self._cases, 1)))
        return scores


def _log_likelihood(passes: Numbers, failures: Numbers) -> Numbers:
    total = np.maximum(passes + failures, 1)
    terms: Numbers = passes * np.log(passes / total + _TINY) + failures * np.log(failures / total + _TINY)
    return terms
