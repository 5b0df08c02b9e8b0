"""Measure how often each rule raises the alarm, in seeded simulations.

Run with `make bench-stats`.
The rules called exact and auto are the code that nofluke ships.
"""

import itertools
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np

from nofluke.stats import allocation, decision
from nofluke.stats.decision import CaseCounts, Rounds

REFERENCE = np.array([0.995] * 35 + [0.94] * 10 + [0.85] * 5)
COLUMNS = {
    "Nothing changed": REFERENCE,
    "8 points down": REFERENCE - 0.08,
    "One case broken": np.array([0, *REFERENCE[1:]]),
    "One case falls to 0.3": np.array([0.3, *REFERENCE[1:]]),
}
# For each column: the least and the most alarms, and the most calls.
TARGETS = [(0, 0.02, 200), (0.95, 1, 312), (0.99, 1, 312), (0.8, 1, 312)]
MOST_FALSE_ALARMS = 0.05  # For any shape of suite.
SECOND_MEASURE = 20_000  # Repetitions.


@dataclass
class Draw:
    """A fresh baseline, and the trials that a new run would get if it asked for them."""

    before: list[tuple[int, int]]
    passes: list[list[int]]  # Each case's, after 0, 1, 2... trials.
    rates: np.ndarray
    rng: np.random.Generator

    def after(self, trials: int) -> list[tuple[int, int]]:
        return [(passes[trials], trials) for passes in self.passes]

    def of_case(self, case: int, trials: int) -> tuple[int, int]:
        """Return a case's passes and trials, and draw more of them if it is followed past the last look."""
        passes = self.passes[case]
        if (missing := trials + 1 - len(passes)) > 0:
            # A generator of its own keeps the later draws the same for every rule.
            outcomes = self.rng.spawn(1)[0].random(missing) < self.rates[case]
            passes.extend((passes[-1] + outcomes.cumsum()).tolist())
        return passes[trials], trials


def draw(rng: np.random.Generator, was: np.ndarray, now: np.ndarray, baseline_trials: int) -> Draw:
    before = [(passes, baseline_trials) for passes in rng.binomial(baseline_trials, was).tolist()]
    outcomes = rng.random((len(now), decision.MOST_TRIALS)) < now[:, None]
    return Draw(before, np.pad(outcomes.cumsum(axis=1), ((0, 0), (1, 0))).tolist(), now, rng)


def any_failure(drawn: Draw) -> tuple[bool, int]:
    return any(not passes for passes, _ in drawn.after(1)), len(drawn.before)


def lower_rate(drawn: Draw) -> tuple[bool, int]:
    is_lower = sum(passes for passes, _ in drawn.after(20)) < sum(passes for passes, _ in drawn.before)
    return is_lower, 20 * len(drawn.before)


def exact(drawn: Draw, trials: int = 20) -> tuple[bool, int]:
    tables = list(zip(drawn.before, drawn.after(trials), strict=True))
    return decision.decide(tables).change == "worse", trials * len(tables)


def auto(drawn: Draw) -> tuple[bool, int]:
    first = decision.first_rounds(len(drawn.before))
    rounds, trials = Rounds(first, first), [first] * len(drawn.before)
    while True:
        cases = [
            CaseCounts(before, drawn.of_case(case, rounds.now), drawn.of_case(case, trials[case]), first)
            for case, before in enumerate(drawn.before)
        ]
        if (following := allocation.next_trials(cases, rounds)) == (rounds, trials):
            return decision.decide_sequential(cases, rounds).change == "worse", sum(trials)
        rounds, trials = following


def exact_on_3(drawn: Draw) -> tuple[bool, int]:
    return exact(drawn, 3)


Rule = Callable[[Draw], tuple[bool, int]]
RULES = {
    "any failure, 1 trial": any_failure,
    "rate below the baseline's, 20 trials": lower_rate,
    "exact tests, 20 trials": exact,
    "`trials: auto`": auto,
}


def simulate(
    rule: Rule, was: np.ndarray, now: np.ndarray, repetitions: int, baseline_trials: int = 20
) -> np.ndarray:
    """Return the share of alarms, and the mean number of agent calls."""
    rng = np.random.default_rng([len(was), baseline_trials, round(1000 * now.sum())])
    return np.mean([rule(draw(rng, was, now, baseline_trials)) for _ in range(repetitions)], axis=0)


def shapes(cases: int) -> dict[str, np.ndarray]:
    even = {f"all at {rate}": np.full(cases, rate) for rate in (0.1, 0.5, 0.8, 0.95, 0.99, 1.0)}
    return even | {"from 0.1 to 1": np.linspace(0.1, 1, cases)}


def reference_table(repetitions: int) -> bool:
    print(f"| Rule | {' | '.join(COLUMNS)} | Agent calls |\n|---|---|---|---|---|---|")
    for name, rule in RULES.items():
        cells = [simulate(rule, REFERENCE, now, repetitions) for now in COLUMNS.values()]
        calls = ", ".join(dict.fromkeys(f"{calls:,.0f}" for _, calls in cells))
        print(f"| {name} | {' | '.join(f'{alarms:.1%}' for alarms, _ in cells)} | {calls} |", flush=True)
    return all(
        low <= alarms <= high and calls <= most
        for (alarms, calls), (low, high, most) in zip(cells, TARGETS, strict=True)
    )


def false_alarms_again(rule: Rule, rates: np.ndarray, baseline_trials: int) -> float:
    """Measure a false-alarm rate on fresh draws, since the highest of many noisy rates reads too high."""
    rng = np.random.default_rng(1)
    return float(np.mean([rule(draw(rng, rates, rates, baseline_trials))[0] for _ in range(SECOND_MEASURE)]))


def false_alarm_grid(repetitions: int) -> bool:
    grid = [
        (cases, baseline, name, rates)
        for cases, baseline in itertools.product((1, 3, 10, 50, 500), (1, 5, 20, 50))
        for name, rates in shapes(cases).items()
    ]
    places = [f"{cases} cases {name}, baseline of {baseline}" for cases, baseline, name, _ in grid]
    met = True
    for rule in (exact_on_3, exact, auto):
        with ProcessPoolExecutor() as pool:
            jobs = [
                pool.submit(simulate, rule, rates, rates, repetitions, baseline)
                for _, baseline, _, rates in grid
            ]
            alarms = [job.result()[0] for job in jobs]
        where = places[int(np.argmax(alarms))]
        print(
            f"{rule.__name__}: mean false alarms {np.mean(alarms):.1%}, most {max(alarms):.1%} ({where})",
            flush=True,
        )
        for (_, baseline, _, rates), place, share in zip(grid, places, alarms, strict=True):
            if share > MOST_FALSE_ALARMS:
                again = false_alarms_again(rule, rates, baseline)
                print(f"  {place}: {share:.1%}, and {again:.1%} in {SECOND_MEASURE:,} fresh repetitions")
                met = met and again <= MOST_FALSE_ALARMS
    return met


if __name__ == "__main__":
    met = reference_table(4000)
    print()
    sys.exit(0 if false_alarm_grid(1000) and met else 1)
