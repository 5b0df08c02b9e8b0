"""Measure the false alarms and the power of a replayed run, beside live runs that pay as much.

Run with `make bench-replay`.
The case rates are those of real_agents.py. A change sends some trials live from a random call on, and such a
trial's outcome is drawn afresh, which is the noisiest that replay can be. The verdicts come from the code
that nofluke ships.
"""

import argparse
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from functools import cache
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import report_targets
from real_agents import BASELINE_TRIALS, DATA, Rates, good_agents, read_agents
from regressions import auto, draw

from nofluke.analysis.check_stats import CheckStats
from nofluke.analysis.gated import GatedComparison
from nofluke.analysis.snapshots import CaseStats, Followed, RunSnapshot
from nofluke.core.patterns import outcomes_of
from nofluke.core.results import FollowingTrial
from nofluke.stats.decision import Rounds, decide, first_rounds

CALLS = 12  # In one trial. tau-bench's recorded runs average 12.3.
LONGEST = 200  # More trials than `trials: auto` gives one case of these suites.
CHECKS = [CheckStats("right", "right")]


class Change(NamedTuple):
    """A change that sends a share of the trials live, and makes those lose a share of their passes."""

    reach: float
    harm: float = 0.0
    replayed_calls: int | None = None  # Before a trial goes live. By default, from 1 to all but one.

    def rates_after(self, rates: Rates) -> Rates:
        return rates * (1 - self.reach * self.harm)


HARMLESS = {
    "0%": Change(0),
    "10%": Change(0.1),
    "50%": Change(0.5),
    "All": Change(1),
    "All, from the first call": Change(1, replayed_calls=0),
}
HARMFUL = {
    "10% of trials, 20% of which fail": Change(0.1, 0.2),
    "10% of trials, 50% of which fail": Change(0.1, 0.5),
    "50% of trials, 8% of which fail": Change(0.5, 0.08),
    "80% of trials from their second call, 5% of which fail": Change(0.8, 0.05, 1),
    "All trials, 4% of which fail": Change(1, 0.04),
    "All trials from their second call, 4% of which fail": Change(1, 0.04, 1),
}


class Result(NamedTuple):
    alarms: float  # The share of runs called worse.
    calls: float  # The mean number of live calls.

    def __str__(self) -> str:
        return f"{self.alarms:.1%} ({self.calls:,.0f})"


class ReplayedRun:
    """A fresh baseline, and the trials that a run which replays it would get."""

    def __init__(self, rng: np.random.Generator, rates: Rates, change: Change) -> None:
        shape, chances = (len(rates), LONGEST), rates[:, None]
        originals, is_reached = rng.random(shape) < chances, rng.random(shape) < change.reach
        afresh = rng.random(shape) < chances * (1 - change.harm * is_reached)
        passed = np.where(is_reached, afresh, originals)
        self.passes_if_live = afresh.cumsum(axis=1).tolist()
        replayed = rng.integers(1, CALLS, shape) if change.replayed_calls is None else change.replayed_calls
        live_calls = is_reached * (CALLS - replayed)
        live_calls[:, BASELINE_TRIALS:] = CALLS
        self.live_calls = live_calls.tolist()
        self.originals = np.where(originals[:, :BASELINE_TRIALS], "p", "f").tolist()
        self.patterns = np.where(passed, "p", "f").tolist()
        cases = {str(at): _stats(at, own) for at, own in enumerate(self.originals)}
        self.baseline = RunSnapshot("baseline", cases, run="baseline")

    def compare(self, trials: list[int], rounds: Rounds | None) -> GatedComparison:
        cases = {}
        for at, (patterns, whole) in enumerate(zip(self.patterns, trials, strict=True)):
            fixed, common = (rounds.first, rounds.now) if rounds else (whole, whole)
            case = cases[str(at)] = _stats(at, patterns[:fixed])
            case.common, case.whole = (outcomes_of(Counter(patterns[:end])) for end in (common, whole))
            following = [FollowingTrial(i, patterns[i], not self.live_calls[at][i]) for i in range(common)]
            case.followed = Followed("baseline", {"right": 0}, self.originals[at], {"right": 0}, following)
        return GatedComparison(self.baseline, RunSnapshot("new", cases, rounds=rounds, run="new"))

    def paid(self, trials: list[int]) -> int:
        return sum(sum(calls[:end]) for calls, end in zip(self.live_calls, trials, strict=True))

    def fixed(self, each: int = BASELINE_TRIALS) -> tuple[bool, int]:
        """Return whether a run of so many trials a case is called worse, and its live calls."""
        trials = [each] * len(self.patterns)
        return self.compare(trials, None).decision().change == "worse", self.paid(trials)

    def live(self, each: int) -> tuple[bool, int]:
        """Return the same for a run with no replay. It has the same luck, so that the two compare closely."""
        cases = zip(self.originals, self.passes_if_live, strict=True)
        tables = [((before.count("p"), len(before)), (passes[each - 1], each)) for before, passes in cases]
        return decide(tables).change == "worse", CALLS * each * len(tables)

    def auto(self) -> tuple[bool, int]:
        first = first_rounds(len(self.patterns))
        rounds, trials = Rounds(first, first), [first] * len(self.patterns)
        while True:
            comparison, paid = self.compare(trials, rounds), self.paid(trials)
            following = comparison.next_trials_with_replay(paid / (CALLS * sum(trials)))
            if following == (rounds, trials):
                return comparison.decision().change == "worse", paid
            rounds, trials = following


def _stats(position: int, patterns: list[str]) -> CaseStats:
    counted = Counter(patterns)
    return CaseStats(id=str(position), outcomes=outcomes_of(counted), checks=CHECKS, patterns=counted)


def simulate(agents: list[Rates], change: Change, seed: int) -> list[ReplayedRun]:
    rng = np.random.default_rng(seed)
    return [ReplayedRun(rng, rates, change) for rates in agents]


def mean(results: Iterable[tuple[bool, int]]) -> Result:
    return Result(*np.mean(list(results), axis=0))


def live_auto(agents: list[Rates], change: Change, seed: int) -> Result:
    rng = np.random.default_rng(seed)
    alarms, trials = mean(
        auto(draw(rng, rates, change.rates_after(rates), BASELINE_TRIALS)) for rates in agents
    )
    return Result(alarms, trials * CALLS)


def shortest_with_power(runs: list[ReplayedRun], power: float) -> Result | None:
    """Return the result of the fewest replayed trials a case that have this power, if any do."""
    result = cache(lambda each: mean(run.fixed(each) for run in runs))
    each = bisect_left(range(BASELINE_TRIALS + 1), True, lo=1, key=lambda each: result(each).alarms >= power)
    return result(each) if each <= BASELINE_TRIALS else None


def print_harmless(agents: list[Rates], seed: int) -> bool:
    print("| Trials sent live | 20 trials | `auto` | 20 trials, rates of 0.5 | `auto`, rates of 0.5 |")
    print("|---|---|---|---|---|")
    coins, worst = [np.full(10, 0.5)] * len(agents), 0.0
    for name, change in HARMLESS.items():
        cells = []
        for runs in simulate(agents, change, seed), simulate(coins, change, seed):
            cells += [mean(run.fixed() for run in runs), mean(run.auto() for run in runs)]
        print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)
        worst = max(worst, *(cell.alarms for cell in cells))
    return worst <= 0.05


def print_harmful(agents: list[Rates], seed: int) -> bool:
    print(
        "| The changed tool is used in | Replay, 20 trials | Live, as many calls | Live, 20 trials"
        " | Replay, to match that | Replay, `auto` | Live, `auto` |\n|---|---|---|---|---|---|---|"
    )
    is_as_strong = True
    for name, change in HARMFUL.items():
        runs = simulate(agents, change, seed)
        fixed, adaptive = mean(run.fixed() for run in runs), mean(run.auto() for run in runs)
        affordable = ceil(fixed.calls / CALLS / len(agents[0]))
        as_dear, whole = (mean(run.live(each) for run in runs) for each in (affordable, BASELINE_TRIALS))
        matching = shortest_with_power(runs, whole.alarms) or "not matched"
        cells = [fixed, as_dear, whole, matching, adaptive, live_auto(agents, change, seed)]
        print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)
        is_as_strong &= fixed.alarms >= as_dear.alarms
    return is_as_strong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="the folder of the forge data")
    parser.add_argument("--repetitions", type=int, default=20, help="for each agent")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    agents = list(good_agents(read_agents(options.data)).values()) * options.repetitions
    print(f"{len(agents):,} runs a cell, seed {options.seed}\n")
    is_safe = print_harmless(agents, options.seed)
    print()
    is_as_strong = print_harmful(agents, options.seed)
    print()
    report_targets(
        {
            "false alarms at most 5%": is_safe,
            "a harmful change caught at least as often as by a live run of as many paid calls": is_as_strong,
        }
    )


if __name__ == "__main__":
    main()
