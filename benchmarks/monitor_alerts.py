"""Measure how often the monitor alerts, in seeded simulations.

Run with `make bench-monitor`.
The decisions are made by the code that nofluke ships. Each simulated monitor draws one baseline and
keeps it for all its rounds, as a real one does, so a lucky baseline counts in full.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from nofluke.core.gate import Drift
from nofluke.core.suite import DEFAULT_TRIALS
from nofluke.features.monitor.evidence import measures
from nofluke.features.monitor.pooling import PassRate, Pool, still_fallen
from nofluke.stats.decision import ALPHA, CASE_SHARE
from nofluke.stats.exact import Table, adjusted_fall_ps

MONTH = 720  # Hourly rounds.
BASELINE_TRIALS = 50
EVEN = np.full(20, 0.95)
UNEVEN = np.array([0.995] * 14 + [0.9] * 4 + [0.735] * 2)  # 95% too.
MOST_FALSE_ALERTS = 1  # A month.
LEAST_CAUGHT = 0.9  # Of falls to 85%, within 3 rounds.

Draw = Callable[[np.random.Generator, int], np.ndarray]  # A run of so many trials a case.


def passing(rates: np.ndarray) -> Draw:
    def draw(rng: np.random.Generator, trials: int) -> np.ndarray:
        passes = rng.binomial(trials, rates)
        return np.column_stack([np.full(len(rates), trials), passes, passes]).astype(float)

    return draw


def spending(factor: float = 1, spread_of_runs: float = 0) -> Draw:
    """Log-normal values about 2. `spread_of_runs` moves all of a run's trials together."""

    def draw(rng: np.random.Generator, trials: int) -> np.ndarray:
        values = 2 * factor * rng.lognormal(0, spread_of_runs) * rng.lognormal(0, 0.5, (20, trials))
        return np.column_stack([np.full(20, trials), values.sum(axis=1), (values**2).sum(axis=1)])

    return draw


@dataclass
class Watch:
    rng: np.random.Generator
    pool: Pool
    confirmations: int = 0
    fallen: set[int] = field(default_factory=set)

    def rounds(self, draw: Draw, rounds: int) -> Iterator[bool]:
        """Yield, after each round, whether an incident is open."""
        for _ in range(rounds):
            first, counts = self._run(draw)
            regressed = [first]
            if self.pool.is_suspicious() or (first - self.fallen and not self.pool.alarmed):
                self.confirmations += 1
                second, counts = self._run(draw)
                regressed.append(second)
            self.pool.settle()
            self.fallen = still_fallen(self.fallen, regressed, dict(enumerate(counts)))
            yield self.pool.alarmed or bool(self.fallen)

    def _run(self, draw: Draw) -> tuple[set[int], list[Table]]:
        """Pool one run, and return the cases that its own test finds regressed, and each case's counts."""
        self.pool.add(run := draw(self.rng, DEFAULT_TRIALS))
        if not isinstance(self.pool.measure, PassRate):
            return set(), []
        rows = zip(self.pool.baseline.astype(int).tolist(), run.astype(int).tolist(), strict=True)
        tables = [((old[1], old[0]), (new[1], new[0])) for old, new in rows]
        return {row for row, p in enumerate(adjusted_fall_ps(tables)) if p <= ALPHA * CASE_SHARE}, tables


def watch(rng: np.random.Generator, baseline: Draw, measure: str = "pass_rate") -> Watch:
    return Watch(rng, Pool(measures(Drift())[measure], baseline(rng, BASELINE_TRIALS)))


def lucky(failures: int) -> Draw:
    """A baseline of the even agent in which only so many trials happened to fail."""

    def draw(rng: np.random.Generator, trials: int) -> np.ndarray:
        passes = trials - rng.multivariate_hypergeometric([trials] * len(EVEN), failures)
        return np.column_stack([np.full(len(EVEN), trials), passes, passes]).astype(float)

    return draw


def monthly(
    months: int, baseline: Draw, agent: Draw, measure: str = "pass_rate"
) -> tuple[float, float, float]:
    """Return incidents a month, the share of rounds spent in one, and the share of rounds that ran twice."""
    rng, starts, alarmed, confirmations = np.random.default_rng(1), 0, 0, 0
    for _ in range(months):
        one = watch(rng, baseline, measure)
        states = np.array([False, *one.rounds(agent, MONTH)])
        starts += int((states[1:] & ~states[:-1]).sum())
        alarmed += int(states.sum())
        confirmations += one.confirmations
    return starts / months, alarmed / months / MONTH, confirmations / months / MONTH


def delays(
    repetitions: int, before: Draw, after: Draw, rounds: int, measure: str = "pass_rate"
) -> np.ndarray:
    """Return the round in which each change was reported, or infinity. 8 sound rounds come first."""
    rng, found = np.random.default_rng(2), []
    for _ in range(repetitions):
        one = watch(rng, before, measure)
        *_, already = one.rounds(before, 8)
        reported = (number for number, alarmed in enumerate(one.rounds(after, rounds), 1) if alarmed)
        found.append(np.inf if already else next(reported, np.inf))  # An open incident raises no new alert.
    return np.array(found)


def recoveries(repetitions: int, sound: Draw, broken: Draw) -> np.ndarray:
    """Return how many rounds after each repair the incident ended."""
    rng, found = np.random.default_rng(3), []
    for _ in range(repetitions):
        one = watch(rng, sound)
        if list(one.rounds(broken, 4))[-1]:
            ended = (number for number, alarmed in enumerate(one.rounds(sound, 48), 1) if not alarmed)
            found.append(next(ended, np.inf))
    return np.array(found)


def main() -> int:
    even, uneven = passing(EVEN), passing(UNEVEN)
    print("| Agent | Months | Incidents a month | Rounds in one | Rounds run twice |\n|---|---|---|---|---|")
    false_alerts = []
    for name, months, *arguments in [
        ("every case at 95%", 100, even, even),
        ("cases from 73.5% to 99.5%, 95% overall", 30, uneven, uneven),
        ("95%, with a lucky baseline of 96.4% (1 in 50)", 20, lucky(36), even),
        ("95%, with a baseline of 97.1% (1 in 1,400)", 10, lucky(29), even),
        ("steady cost", 20, spending(), spending(), "cost"),
        ("steady time, whole runs 15% faster or slower", 20, *[spending(1, 0.15)] * 2, "seconds"),
        ("fallen to 90% for good", 5, even, passing(EVEN - 0.05)),
    ]:
        incidents, alarmed, twice = monthly(months, *arguments)
        false_alerts.append(incidents)
        print(f"| {name} | {months} | {incidents:.2f} | {alarmed:.1%} | {twice:.1%} |", flush=True)

    print("\n| Change | Repetitions | Reported in 1 round | in 3 | in 24 |\n|---|---|---|---|---|")
    caught = []
    for name, repetitions, before, after, measure in [
        ("95% to 85%", 1000, even, passing(EVEN - 0.1), "pass_rate"),
        ("95% to 85%, uneven cases", 300, uneven, passing(UNEVEN - 0.1), "pass_rate"),
        ("95% to 90%", 300, even, passing(EVEN - 0.05), "pass_rate"),
        ("95% to 92%", 200, even, passing(EVEN - 0.03), "pass_rate"),
        ("one case to 30%", 300, even, passing(np.array([0.3, *EVEN[1:]])), "pass_rate"),
        ("cost up 35%", 200, spending(), spending(1.35), "cost"),
        ("time doubles", 200, spending(1, 0.15), spending(2, 0.15), "seconds"),
    ]:
        found = delays(repetitions, before, after, 24, measure)
        caught.append((found <= 3).mean())
        shares = " | ".join(f"{(found <= rounds).mean():.1%}" for rounds in (1, 3, 24))
        print(f"| {name} | {repetitions:,} | {shares} |", flush=True)

    ended = recoveries(300, even, passing(EVEN - 0.1))
    shares = ", ".join(f"{(ended <= rounds).mean():.1%} in {rounds}" for rounds in (1, 3, 24))
    print(f"\nBack from 85% to 95%, the incident ends: {shares} rounds ({len(ended)} repetitions).")
    return int(max(false_alerts[:2]) > MOST_FALSE_ALERTS or min(caught[:2]) < LEAST_CAUGHT)


if __name__ == "__main__":
    sys.exit(main())
