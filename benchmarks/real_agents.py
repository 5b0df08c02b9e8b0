"""Measure how often each rule raises the alarm on the case rates of real agents.

Run with `make bench-real`.
The rates are from Antoine Zambelli's forge (MIT): tool-calling agents, each run 50 times on 26 scenarios.
Trials are drawn from those rates with a seed, and judged by the code that nofluke ships.
"""

import argparse
import csv
import gzip
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from measuring import report_targets
from regressions import RULES, Rule, auto, draw, exact

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "forge"
LEAST_PASS_RATE = 0.8
BASELINE_TRIALS = 20
DROP = 0.05
UNCHANGED, DROPPED, DEAD = "Nothing changed", "5 points down", "One case from 0.5 to never passing"
# The sizes of a real pair's drop, each with its upper end in points.
SIZES = {"none, or a rise": 0, "up to 2": 2, "2 to 5": 5, "5 to 10": 10, "10 to 20": 20, "over 20": 100}

Rates = np.ndarray  # An agent's pass rate on each case.
Change = tuple[Rates, Rates]  # Before and after.


def require(path: Path) -> None:
    if not path.is_file():
        print(
            f"Nothing was measured: {path} is missing. The data is not in this repository;"
            " docs/concepts/error-rates.md says where it comes from."
            " Put it there, or name its folder with --data.",
            file=sys.stderr,
        )
        sys.exit(2)


def read_agents(folder: Path) -> dict[str, Rates]:
    require(folder / "outcomes.csv.gz")
    rates = defaultdict(dict)
    with gzip.open(folder / "outcomes.csv.gz", "rt", newline="") as file:
        for row in csv.DictReader(file):
            rates[row["agent"]][row["case"]] = int(row["passed"]) / int(row["trials"])
    return {agent: np.array([cases[case] for case in sorted(cases)]) for agent, cases in rates.items()}


def good_agents(agents: dict[str, Rates]) -> dict[str, Rates]:
    return {agent: rates for agent, rates in agents.items() if round(rates.mean(), 9) >= LEAST_PASS_RATE}


def with_rate(rates: Rates, case: int, rate: float) -> Rates:
    changed = rates.copy()
    changed[case] = rate
    return changed


def scenarios(agents: Iterable[Rates], repetitions: int) -> dict[str, list[Change]]:
    """Return so many changes of each kind to each agent. The cases take turns to be the one that dies."""
    runs = [rates for rates in agents for _ in range(repetitions)]
    return {
        UNCHANGED: [(rates, rates) for rates in runs],
        DROPPED: [(rates, rates * (1 - DROP / rates.mean())) for rates in runs],
        DEAD: [
            (with_rate(rates, turn % len(rates), 0.5), with_rate(rates, turn % len(rates), 0))
            for turn, rates in enumerate(runs)
        ],
    }


def replay(rule: Rule, changes: Sequence[Change], seed: int) -> np.ndarray:
    """Return the share of alarms and the mean number of calls, with a fresh baseline for every change."""
    rng = np.random.default_rng(seed)
    return np.mean([rule(draw(rng, was, now, BASELINE_TRIALS)) for was, now in changes], axis=0)


def targets(cells: dict[str, np.ndarray]) -> dict[str, bool]:
    """Say which of its targets `trials: auto` meets, given the result of `replay` for each scenario."""
    return {
        "false alarms at most 2%": cells[UNCHANGED][0] <= 0.02,
        "at most 130 calls when nothing changed": cells[UNCHANGED][1] <= 130,
        "a drop of 5 points caught at least 72% of the time": cells[DROPPED][0] >= 0.72,
        "a dead case caught at least 88% of the time": cells[DEAD][0] >= 0.88,
    }


def print_scenarios(changes: dict[str, list[Change]], seed: int) -> dict[str, np.ndarray]:
    """Print a row for each rule, and return the results of `trials: auto`."""
    print(f"| Rule | {' | '.join(changes)} | Agent calls |\n|---|---|---|---|---|")
    results = {}
    for name, rule in RULES.items():
        cells = results[rule] = {column: replay(rule, runs, seed) for column, runs in changes.items()}
        alarms = " | ".join(f"{share:.1%}" for share, _ in cells.values())
        calls = ", ".join(dict.fromkeys(f"{calls:,.0f}" for _, calls in cells.values()))
        print(f"| {name} | {alarms} | {calls} |", flush=True)
    return results[auto]


def pairs_by_size(folder: Path, agents: dict[str, Rates]) -> dict[str, list[Change]]:
    """Group the pairs of agents that differ in one setting, and whose first is good, by their true drop."""
    good, groups = good_agents(agents), {size: [] for size in SIZES}
    with (folder / "pairs.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            if row["before"] in good:
                was, now = agents[row["before"]], agents[row["after"]]
                drop = round(100 * (was.mean() - now.mean()), 9)
                groups[next(size for size, most in SIZES.items() if drop <= most)].append((was, now))
    return {size: pairs for size, pairs in groups.items() if pairs}


def print_pairs(groups: dict[str, list[Change]], repetitions: int, seed: int) -> None:
    print("| True drop, in points | Pairs | 20 trials | `trials: auto` | Its calls |\n|---|---|---|---|---|")
    for size, pairs in groups.items():
        (fixed, _), (alarms, calls) = (replay(rule, pairs * repetitions, seed) for rule in (exact, auto))
        print(f"| {size} | {len(pairs)} | {fixed:.1%} | {alarms:.1%} | {calls:,.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="the folder of the forge data")
    parser.add_argument("--repetitions", type=int, default=200, help="for each agent or pair")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.repetitions < 1 or options.seed < 0:
        parser.error("--repetitions must be at least 1, and --seed at least 0")
    agents = read_agents(options.data)
    require(options.data / "pairs.csv")
    good = good_agents(agents)
    print(f"{len(good)} agents, {len(good) * options.repetitions:,} runs a cell, seed {options.seed}\n")
    cells = print_scenarios(scenarios(good.values(), options.repetitions), options.seed)
    print()
    print_pairs(pairs_by_size(options.data, agents), options.repetitions, options.seed)
    print()
    report_targets(targets(cells))


if __name__ == "__main__":
    main()
