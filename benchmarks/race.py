"""Measure how well `run --race` picks a winner, what it saves, and whether picking can turn a gate green.

Run with `make bench-race`.
The rates are from Antoine Zambelli's forge (MIT): tool-calling agents, each run 50 times on 26 scenarios.
Trials are drawn from those rates with a seed, and every drop is decided by the code that nofluke ships.
That code was tuned on seed 1, so the default is another.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import report_targets
from real_agents import DATA, read_agents

from nofluke.stats.race import Count, is_behind, leader_of, looks

VARIANTS, TRIALS = 8, 20
LEAST_PASS_RATE, NEAR = 0.6, 0.02

Rng = np.random.Generator


class Finish(NamedTuple):
    finalists: list[int]  # The winner, or the tied ones with the highest rate first.
    calls: float  # As a share of those of a run with no race.
    rates: np.ndarray  # The pass rate that each variant would show after all its trials.


def race(rng: Rng, rates: np.ndarray) -> Finish:
    """Race variants, given each one's chance of passing each case. Finalists get all their trials."""
    passes = (rng.random((*rates.shape, TRIALS)) < rates[..., None]).cumsum(axis=2)
    left, had, schedule = list(range(len(rates))), np.full(len(rates), TRIALS), looks(TRIALS)
    for trials in schedule:
        counts = {at: [Count(one, 0, trials) for one in passes[at, :, trials - 1].tolist()] for at in left}
        leader = counts[left[leader_of(list(counts.values()))]]
        behind = [at for at in left if is_behind(counts[at], leader, len(schedule))]
        had[behind] = trials
        left = [at for at in left if at not in behind]
        if len(left) == 1:
            break
    shown = passes[..., -1].mean(axis=1) / TRIALS
    return Finish(sorted(left, key=lambda at: -shown[at]), had.mean() / TRIALS, shown)


def real_races(rng: Rng, agents: np.ndarray, repetitions: int) -> tuple[float, float]:
    """Print how races of real agents end. Return how often the winner is near the best, and the calls."""
    rows = []
    for _ in range(repetitions):
        rates = agents[rng.choice(len(agents), VARIANTS, replace=False)]
        finalists, calls, _ = race(rng, rates)
        behind = rates.mean(axis=1).max() - rates.mean(axis=1)[finalists]
        is_near = behind <= NEAR + 1e-9
        rows.append((is_near[0], calls, len(finalists) > 1, is_near.all(), behind.min() < 1e-9))
    near, calls, tied, all_near, best_kept = np.mean(rows, axis=0)
    print(f"{repetitions:,} races of {VARIANTS} of {len(agents)} real agents, {TRIALS} trials a case:")
    print(f"  the winner, or the first of the tied, is within 2 points of the best  {near:.1%}")
    print(f"  calls, as a share of a run with no race                               {calls:.1%}")
    print(f"  the race ends in a tie                                                {tied:.1%}")
    print(f"  every variant named is within 2 points of the best                    {all_near:.1%}")
    print(f"  the very best is named                                                {best_kept:.1%}\n")
    return near, calls


def equal_races(rng: Rng, agents: np.ndarray, variants: int, repetitions: int) -> tuple[float, float]:
    """Race copies of one agent against a threshold 1 point above its true rate, and print a row.

    Return how often one is named the winner, and how much more often the race passes than one copy alone.
    """
    rows = []
    for _ in range(repetitions):
        rates = agents[rng.integers(len(agents))]
        finalists, _, shown = race(rng, np.tile(rates, (variants, 1)))
        meets = shown >= rates.mean() + 0.01
        rows.append((len(finalists) == 1, meets.mean(), meets.any(), meets[finalists].all()))
    named, alone, highest, raced = np.mean(rows, axis=0)
    print(f"| {variants} | {named:.1%} | {alone:.1%} | {highest:.1%} | {raced:.1%} |", flush=True)
    return named, raced - alone


def coin_races(rng: Rng, repetitions: int) -> float:
    """Print how often one of two equal variants wins, in suites of several sizes. Return the most."""
    shares = {
        cases: np.mean([len(race(rng, np.full((2, cases), 0.5)).finalists) == 1 for _ in range(repetitions)])
        for cases in (1, 3, 10, 100)
    }
    listed = ", ".join(f"{share:.1%} with {cases}" for cases, share in shares.items())
    print(f"\nTwo equal variants, on cases that pass half the time. One is named the winner: {listed}\n")
    return max(shares.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="the folder of the forge data")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--repetitions", type=int, default=4000)
    flags = parser.parse_args()
    rng = np.random.default_rng(flags.seed)
    agents = np.array([one for one in read_agents(flags.data).values() if one.mean() >= LEAST_PASS_RATE])
    near, calls = real_races(rng, agents, flags.repetitions)
    print("Copies of one agent, which truly misses its threshold by 1 point:\n")
    print("| Copies | One is named the winner | Passes alone | The highest passes | The race passes |")
    print("|---|---|---|---|---|")
    named, gained = np.max([equal_races(rng, agents, n, flags.repetitions) for n in (2, 4, 8)], axis=0)
    named = max(named, coin_races(rng, flags.repetitions))
    report_targets(
        {
            "the winner is within 2 points of the best at least 98% of the time": near >= 0.98,
            "a race makes at most 35% of the calls": calls <= 0.35,
            "one of several equal variants is named the winner at most 5% of the time": named <= 0.05,
            "a race passes a gate no more often than one of its variants alone": gained <= 0,
        }
    )


if __name__ == "__main__":
    main()
