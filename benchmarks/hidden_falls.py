"""Measure false alarms, and how often a fall of one check is caught, in seeded simulations.

Run with `make bench-checks`. Each repetition draws a fresh baseline, and calls the shipped code.
"""

import sys
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from nofluke.analysis.check_stats import CheckStats
from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.snapshots import CaseStats, RunSnapshot
from nofluke.core.patterns import outcomes_of
from nofluke.stats.decision import MOST_TRIALS, Rounds, first_rounds

CASES, FAILING_CASES = 30, 3
MOST_FALSE_ALARMS, FEWEST_CAUGHT = 0.05, 0.95
_LONGEST_STREAK = 200


@dataclass(frozen=True)
class Agent:
    """A simulated agent."""

    rates: np.ndarray  # Of each check, with a row for each case.
    together: float = 0  # The share of trials in which one draw decides every check.

    def trials(self, rng: np.random.Generator, count: int) -> list[list[str]]:
        """Return the patterns of so many trials of each case."""
        cases, checks = self.rates.shape
        luck = rng.random((cases, count, checks))
        luck = np.where(rng.random((cases, count, 1)) < self.together, luck[:, :, :1], luck)
        letters = np.where(luck < self.rates[:, None, :], "p", "f")
        return letters.view(f"U{checks}")[:, :, 0].tolist()


def usual(checks: int) -> Agent:
    """Most checks nearly always pass, some are flaky, and the first cases always fail the first check."""
    rng = np.random.default_rng(checks)
    rates = rng.choice([0.995, 0.94, 0.85], (CASES, checks), p=[0.7, 0.2, 0.1])
    rates[:FAILING_CASES, -1] = 1
    rates[:FAILING_CASES, 0] = 0
    return Agent(rates, together=0.3)


def with_hidden_fall(agent: Agent, cases: int = FAILING_CASES) -> Agent:
    """The last check goes from 100% to 50% in cases that fail the first, so no case's pass rate moves."""
    rates = agent.rates.copy()
    rates[:cases, -1] = 0.5
    return replace(agent, rates=rates)


def noisy(checks: int) -> Agent:
    """Every check is flaky in every case, on its own, which gives the tests the most to go wrong on."""
    return Agent(np.random.default_rng(checks).uniform(0.5 ** (1 / checks), 0.97, (CASES, checks)))


def case_stats(row: int, checks: list[CheckStats], *views: list[str]) -> CaseStats:
    """`views` are the trials that were fixed in advance, those of the common rounds, and all of them."""
    fixed, common, whole = (Counter(view) for view in views)
    return CaseStats(
        id=str(row),
        checks=checks,
        outcomes=outcomes_of(fixed),
        common=outcomes_of(common),
        whole=outcomes_of(whole),
        patterns=fixed,
        common_patterns=common,
        whole_patterns=whole,
    )


def one_run(rng: np.random.Generator, was: Agent, now: Agent, *, auto: bool) -> tuple[bool, int]:
    """Return whether the run is called worse, and how often it called the agent."""
    checks = [CheckStats(name=str(at), fingerprint=str(at)) for at in range(was.rates.shape[1])]
    saved = [
        case_stats(row, checks, patterns, patterns, patterns)
        for row, patterns in enumerate(was.trials(rng, MOST_TRIALS))
    ]
    baseline = RunSnapshot("baseline", {case.id: case for case in saved})
    drawn = now.trials(rng, _LONGEST_STREAK if auto else MOST_TRIALS)
    first = first_rounds(len(saved)) if auto else MOST_TRIALS
    rounds, trials = Rounds(first, first), [first] * len(saved)
    while True:
        cases = (
            case_stats(row, checks, patterns[:first], patterns[: rounds.now], patterns[:count])
            for row, (patterns, count) in enumerate(zip(drawn, trials, strict=True))
        )
        run = RunSnapshot("run", {case.id: case for case in cases}, rounds=rounds if auto else None)
        comparison = SnapshotComparison(baseline, run)
        if not auto or (following := comparison.next_trials()) == (rounds, trials):
            is_worse = comparison.decision().change == "worse" or bool(comparison.check_regressions())
            return is_worse, sum(trials)
        rounds, trials = following


def simulate(was: Agent, now: Agent, repetitions: int, *, auto: bool) -> tuple[float, float]:
    """Return the share of runs that raise the alarm, and their mean number of agent calls."""
    rng = np.random.default_rng([*was.rates.shape, round(1000 * now.rates.sum()), auto])
    alarms, calls = np.mean([one_run(rng, was, now, auto=auto) for _ in range(repetitions)], axis=0)
    return float(alarms), float(calls)


def table(counts: list[int], repetitions: int, *, auto: bool) -> bool:
    columns = "Nothing changed | Nothing changed, all flaky | Hidden fall | In one case | Agent calls"
    print(f"| Checks a case | {columns} |\n|---|---|---|---|---|---|")
    met = True
    for checks in counts:
        agent = usual(checks)
        same = [simulate(one, one, repetitions, auto=auto) for one in (agent, noisy(checks))]
        fallen = []
        if checks > 1:
            agents = (with_hidden_fall(agent, cases) for cases in (FAILING_CASES, 1))
            fallen = [simulate(agent, changed, repetitions, auto=auto) for changed in agents]
        cells = [f"{alarms:.1%}" for alarms, _ in same + fallen] + [""] * (2 - len(fallen))
        calls = ", ".join(dict.fromkeys(f"{calls:,.0f}" for _, calls in same + fallen))
        print(f"| {checks} | {' | '.join(cells)} | {calls} |", flush=True)
        met &= all(alarms <= MOST_FALSE_ALARMS for alarms, _ in same)
        met &= not fallen or fallen[0][0] >= FEWEST_CAUGHT
    return met


def main(repetitions: int = 500) -> int:
    print("20 trials a case\n")
    met = table([1, 2, 3, 5, 10], repetitions, auto=False)
    print("\n`trials: auto`\n")
    met &= table([1, 2, 5, 10], repetitions * 2 // 5, auto=True)
    print("\nEvery target is met." if met else "\nA target is missed.")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
