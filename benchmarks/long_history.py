"""Measure `nofluke history` on 2,000 runs, and how often it marks a change. Run with `make bench-scale`."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import NOFLUKE, load, measure, report_targets

import nofluke
from nofluke import Case, Suite
from nofluke.analysis.changepoints import changepoints
from nofluke.analysis.series import Series
from nofluke.core.results import CaseRecord, StatusCounts, Tally
from nofluke.store.store import Store
from nofluke.store.writer import OUTCOME_COLUMNS

CASES, TRIALS, RUNS = 20, 10, 2000
CHANGES = list(range(250, RUNS, 250))  # The simulated pass rate moves between 90% and 75% at each.
MOST_GROWTH, MOST_MB, MOST_FALSE = 1.25, 150, 0.05
SHAPES = ((20, 20, 10), (20, 3, 20), (30, 50, 1), (200, 5, 5))  # Runs, cases and trials.
HISTORIES = 200


def fill(path: Path) -> None:
    """Store one real run, and then copies of it whose trials pass or fail at random."""
    cases = [Case(id=f"case-{n}", input=n) for n in range(CASES)]
    suite = Suite(agent=lambda n: str(n % 2), trials=TRIALS, checks=[{"equals": "0"}], cases=cases)
    nofluke.run(suite, store=path)
    dice = np.random.default_rng(1)
    with Store(path, create=True) as store:
        (first,) = store.runs()
        records = store.cases(first)
        sql = f"SELECT trace, {OUTCOME_COLUMNS} FROM trial WHERE trial = 0 AND position < 2 ORDER BY position"
        passed, failed = store.query(sql)
        insert = (
            f"INSERT INTO trial (run, trial, position, wording, seconds, trace, {OUTCOME_COLUMNS})"
            " VALUES (?, ?, ?, 0, 0.1, ?, ?, ?, ?, ?, ?, ?)"
        )
        for at in range(RUNS):
            store.add_run(run := replace(first, id=f"{at:010x}"), records)
            number, passes = store.number_of(run), dice.random((TRIALS, CASES)) < (0.9, 0.75)[at // 250 % 2]
            rows = ((number, *key, *(passed if passes[key] else failed)) for key in np.ndindex(passes.shape))
            with store.writing() as db:
                db.executemany(insert, rows)


def marked(dice: np.random.Generator, shape: tuple[int, int, int], drop: float) -> set[int]:
    """Return the changepoints of one simulated history, whose cases fall by `drop` halfway through."""
    (runs, cases, trials), series = shape, Series()
    rates, records = dice.beta(4, 1, cases), [CaseRecord(id=str(n), trials=trials) for n in range(cases)]
    for at in range(runs):
        passes = dice.binomial(trials, rates * (1 - drop * (at >= runs // 2))).tolist()
        series.add(
            [Tally(case, StatusCounts(n, trials - n)) for case, n in zip(records, passes, strict=True)]
        )
    return set(changepoints(series))


def error_rates() -> float:
    """Print how often a change is marked, with none and with one. Return the highest rate of false alarms."""
    dice, worst = np.random.default_rng(2), 0.0
    for shape in SHAPES:
        false = sum(bool(marked(dice, shape, 0)) for _ in range(HISTORIES)) / HISTORIES
        found = sum(bool(marked(dice, shape, 0.1)) for _ in range(HISTORIES)) / HISTORIES
        size = "{} runs of {} cases x {} trials".format(*shape)
        print(f"{size:36} marked {false:.1%} unchanged, {found:.1%} after a fall of a tenth", flush=True)
        worst = max(worst, false)
    return worst


def main() -> None:
    print(load())
    with tempfile.TemporaryDirectory() as name:
        fill(Path(name, ".nofluke/runs.db"))
        costs = {}
        for limit in (RUNS // 4, RUNS):
            cost = costs[limit] = measure([*NOFLUKE, "history", "--limit", limit], Path(name))
            print(f"history --limit {limit:<6}{cost.wall:7.1f} s{cost.cpu:7.1f} s of CPU{cost.peak:6.0f} MB")
        listed = json.loads(measure([*NOFLUKE, "history", "--limit", RUNS, "--json"], Path(name)).out)
    found = [at for at, run in enumerate(listed["runs"]) if run["moved"]]
    is_right = len(found) == len(CHANGES) and np.abs(np.subtract(found, CHANGES)).max() <= 1
    growth, peak, false = costs[RUNS].cpu / costs[RUNS // 4].cpu / 4, costs[RUNS].peak, error_rates()
    report_targets(
        {
            f"CPU a run: {growth:.2f} times that at a quarter, at most {MOST_GROWTH}": growth <= MOST_GROWTH,
            f"peak memory: {peak:.0f} MB, under {MOST_MB}": peak < MOST_MB,
            f"changepoints at {found}, each within a run of the true one": is_right,
            f"false changepoints: in at most {false:.1%} of histories, under {MOST_FALSE:.0%}": false
            < MOST_FALSE,
        }
    )


if __name__ == "__main__":
    main()
