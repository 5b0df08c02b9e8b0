"""Measure how often the 95% intervals of a classifier's metrics hold, in a seeded simulation.

Run with `make bench-coverage`. Each suite draws new cases, and the target is the value for all such cases.
That of a macro average is over the classes that the suite has.
"""

import itertools
import sys
from collections import defaultdict

import numpy as np

from nofluke.stats.classification import CLASS_METRICS, ClassCounts, estimate, macro_average, share

MIXES = ([0.5, 0.5], [0.1, 0.9], [0.05, 0.15, 0.3, 0.5], [0.1] * 10)  # Each class's share of the cases.
CASES = (20, 100, 400)
ACCURACIES = (0.6, 0.9, 0.99)
# Trials per case. A steady agent repeats its answer, which gives the same figures as one trial.
AGENTS = {"steady": 1, "noisy": 5}


def counts_of(matrix: np.ndarray) -> list[ClassCounts]:
    """Return each class's counts, from a confusion matrix whose last column is for unknown labels."""
    hits = matrix.diagonal()
    columns = hits, matrix[:, :-1].sum(axis=0) - hits, matrix.sum(axis=1) - hits
    return [ClassCounts(*row) for row in np.round(columns, 9).T.tolist()]


def estimates(counts: list[ClassCounts], sizes: np.ndarray) -> dict:
    """Return every kind of estimate. That of one class is of the first, which is the rarest."""
    present = [one for one, cases in zip(counts, sizes, strict=True) if cases]
    found = {metric: estimate(metric, counts[0]) for metric in CLASS_METRICS}
    found |= {f"macro {metric}": macro_average(metric, present) for metric in CLASS_METRICS}
    return found | {"accuracy": share(sum(one.hits for one in counts), sum(one.misses for one in counts))}


def coverage(mix: list[float], cases: int, accuracy: float, agent: str, repetitions: int) -> dict[str, float]:
    rng = np.random.default_rng([MIXES.index(mix), cases, round(accuracy * 100), len(agent)])
    size, trials = len(mix), AGENTS[agent]
    answers = np.full((size, size + 1), (1 - accuracy) / size)
    np.fill_diagonal(answers, accuracy)
    true_counts = counts_of(np.array(mix)[:, None] * answers)
    held = defaultdict(list)
    for _ in range(repetitions):
        sizes = rng.multinomial(cases, mix)
        matrix = np.array(
            [rng.multinomial(n * trials, row) / trials for n, row in zip(sizes, answers, strict=True)]
        )
        truth = estimates(true_counts, sizes)
        for name, found in estimates(counts_of(matrix), sizes).items():
            if found:
                held[name].append(found.interval[0] - 1e-9 <= truth[name].value <= found.interval[1] + 1e-9)
    return {name: float(np.mean(results)) for name, results in held.items()}


def main(repetitions: int = 1000) -> int:
    cells = [coverage(*cell, repetitions) for cell in itertools.product(MIXES, CASES, ACCURACIES, AGENTS)]
    print(f"{len(cells)} settings, {repetitions:,} suites each\n")
    print("| Interval | Lowest coverage | Mean |\n|---|---|---|")
    for name in cells[0]:
        own = [cell[name] for cell in cells]
        print(f"| {name} | {min(own):.1%} | {np.mean(own):.1%} |")
    return int(min(min(cell.values()) for cell in cells) < 0.93)


if __name__ == "__main__":
    sys.exit(main())
