"""Measure how often each 95% interval holds its target, in a seeded simulation.

Run with `make bench-coverage`.
"""

import itertools
import sys
from collections.abc import Callable
from functools import cache

import numpy as np

from nofluke.stats.intervals import similar_cases, these_cases

CASES = (10, 20, 50)
TRIALS = (1, 2, 3, 5, 10, 20)
RATES = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)

# Each draws the true rates of new cases whose mean is `rate`.
SHAPES: dict[str, Callable[[np.random.Generator, float, tuple[int, int]], np.ndarray]] = {
    "even": lambda rng, rate, size: np.full(size, rate),
    "split": lambda rng, rate, size: (rng.random(size) < rate).astype(float),
    "spread": lambda rng, rate, size: rng.beta(2 * rate, 2 * (1 - rate), size),
    "nearly split": lambda rng, rate, size: np.where(rng.random(size) < (rate - 0.05) / 0.945, 0.995, 0.05),
}


def coverage(shape: str, cases: int, trials: int, rate: float, repetitions: int) -> np.ndarray:
    """Return the coverage of these_cases and similar_cases, then their mean widths."""

    @cache
    def intervals(passes: tuple[int, ...]) -> tuple[float, ...]:
        counts = [(count, trials) for count in passes]
        return *these_cases(counts), *similar_cases(counts)

    rng = np.random.default_rng([list(SHAPES).index(shape), cases, trials, round(rate * 100)])
    rates = SHAPES[shape](rng, rate, (repetitions, cases))
    bounds = np.array([intervals(tuple(row)) for row in np.sort(rng.binomial(trials, rates)).tolist()])
    own = rates.mean(axis=1)  # What these very cases would give, run for ever.
    these = (bounds[:, 0] <= own + 1e-12) & (own - 1e-12 <= bounds[:, 1])
    similar = (bounds[:, 2] <= rate) & (rate <= bounds[:, 3])
    return np.mean([these, similar, bounds[:, 1] - bounds[:, 0], bounds[:, 3] - bounds[:, 2]], axis=1)


def main(repetitions: int = 4000) -> int:
    print("| Cases are | `these_cases`: lowest coverage, mean width | `similar_cases`: the same |")
    print("|---|---|---|")
    lowest = 1.0
    for shape in SHAPES:
        cells = np.array(
            [coverage(shape, *cell, repetitions) for cell in itertools.product(CASES, TRIALS, RATES)]
        )
        (these, similar), (narrow, wide) = cells[:, :2].min(axis=0), cells[:, 2:].mean(axis=0)
        print(f"| {shape} | {these:.1%}, {narrow:.3f} | {similar:.1%}, {wide:.3f} |")
        lowest = min(lowest, these, similar)
    return 0 if lowest >= 0.93 else 1


if __name__ == "__main__":
    sys.exit(main())
