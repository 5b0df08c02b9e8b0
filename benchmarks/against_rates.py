"""Measure the false alarms, the power and the cost of `--against` with `trials: auto`, in seeded simulations.

Run with `make bench-against`.
The trials are drawn here. The choice of further trials and the verdict are those that nofluke ships. Fails if
an unchanged agent is called worse over 5% of the time.
"""

import sys
from collections import Counter
from typing import NamedTuple

import numpy as np

from nofluke.analysis.check_stats import CheckStats
from nofluke.analysis.interleaved import InterleavedComparison
from nofluke.analysis.snapshots import CaseStats, RunSnapshot
from nofluke.core.patterns import FAILED, PASSED, outcomes_of
from nofluke.stats.decision import ALPHA, MOST_TRIALS, Method, Rounds, first_rounds

Rng = np.random.Generator


class Setting(NamedTuple):
    name: str
    before: list[float]  # The rate at which each check of each case passes.
    after: list[float]
    checks: int
    runs: int


def unchanged(name: str, rates: list[float], checks: int = 1) -> Setting:
    return Setting(f"unchanged, {name}", rates, rates, checks, 1000 if checks == 1 else 500)


MIXED = [1.0] * 18 + [0.9] * 6 + [0.7] * 3 + [0.4] * 3
SETTINGS = [
    unchanged("1 case at 0.5", [0.5]),
    unchanged("5 cases at 0.8", [0.8] * 5),
    unchanged("12 cases at 0.5", [0.5] * 12),
    unchanged("30 cases at 0.5", [0.5] * 30),
    unchanged("30 mixed cases", MIXED),
    unchanged("12 cases with 3 checks at 0.8", [0.8] * 12, checks=3),
    Setting("30 mixed cases, one falls from 1 to 0", MIXED, [0.0, *MIXED[1:]], 1, 300),
    Setting("30 mixed cases, one falls from 1 to 0.3", MIXED, [0.3, *MIXED[1:]], 1, 300),
    Setting("30 mixed cases, all fall by 15 points", MIXED, [rate - 0.15 for rate in MIXED], 1, 300),
]


def draw(rng: Rng, rates: list[float], checks: int) -> list[list[str]]:
    """Return each case's trials, as the patterns of their checks."""
    passed = rng.random((len(rates), MOST_TRIALS, checks)) < np.array(rates)[:, None, None]
    return [["".join(trial) for trial in case] for case in np.where(passed, PASSED, FAILED).tolist()]


def snapshot(drawn: list[list[str]], trials: list[int], rounds: Rounds) -> RunSnapshot:
    cases = {}
    for number, (patterns, total) in enumerate(zip(drawn, trials, strict=True)):
        fixed, common, whole = (dict(Counter(patterns[:size])) for size in (rounds.first, rounds.now, total))
        cases[str(number)] = CaseStats(
            id=str(number),
            outcomes=outcomes_of(fixed),
            common=outcomes_of(common),
            whole=outcomes_of(whole),
            checks=[CheckStats(str(at), str(at), 1.0, None) for at in range(len(patterns[0]))],
            patterns=fixed,
            common_patterns=common,
            whole_patterns=whole,
        )
    return RunSnapshot("side", cases, rounds=rounds)


def run_once(rng: Rng, setting: Setting) -> tuple[str, int]:
    """Return the verdict, and the trials of one side."""
    sides = [draw(rng, rates, setting.checks) for rates in (setting.before, setting.after)]
    first = first_rounds(len(setting.before))
    rounds, trials = Rounds(first, first, Method.SEQUENTIAL), [first] * len(setting.before)
    while True:
        comparison = InterleavedComparison(*(snapshot(side, trials, rounds) for side in sides))
        if (wanted := comparison.next_trials()) == (rounds, trials):
            return comparison.gate_verdict, sum(trials)
        rounds, trials = wanted


def main() -> int:
    rng, is_sound = np.random.default_rng(0), True
    for setting in SETTINGS:
        verdicts, trials = zip(*(run_once(rng, setting) for _ in range(setting.runs)), strict=True)
        failed, undecided = (verdicts.count(word) / setting.runs for word in ("failed", "undecided"))
        each = np.mean(trials) / len(setting.before)
        print(
            f"{setting.name}: failed {failed:.1%}, undecided {undecided:.1%}, {each:.1f} trials a case a side"
        )
        is_sound &= setting.before != setting.after or failed <= ALPHA
    return 0 if is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
