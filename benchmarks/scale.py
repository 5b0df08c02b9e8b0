"""Measure a million trials, and a case file of 100,000 rows. Run with `make bench-scale`."""

import json
import tempfile
from pathlib import Path

from measuring import NOFLUKE, Cost, load, measure, report_targets, write_suite

MOST_MB = 250
MOST_GROWTH = 1.25  # Of the CPU a trial, when there are ten times the trials.
MOST_LOADING_SECONDS = 10
AGENT = """
import itertools, os, signal

calls = itertools.count(1)

async def answer(question):
    if next(calls) == {interrupt_at}:
        os.kill(os.getpid(), signal.SIGINT)
    return "the answer is 42"
"""


def set_up(folder: Path, cases: int, trials: int, interrupt_at: int | None = None) -> Path:
    folder.mkdir()
    (folder / "agent.py").write_text(AGENT.format(interrupt_at=interrupt_at))
    write_suite(folder, "agent.py:answer", cases, trials, "$expected")
    return folder


def step(label: str, folder: Path, *args: str, total: int | None = None, code: int = 0) -> Cost:
    cost = measure([*NOFLUKE, *args, "--json"], folder, codes=(code,))
    assert total is None or json.loads(cost.out)["trials"]["passed"] == total
    print(f"{label:42}{cost.wall:7.1f} s{cost.cpu:7.1f} s of CPU{cost.peak:6.0f} MB", flush=True)
    return cost


def main() -> None:
    print(load())
    with tempfile.TemporaryDirectory() as name:
        root, run = Path(name), ("run", "suite.yaml")
        tenth = step("run 100,000 trials", set_up(root / "tenth", 1000, 100), *run, total=10**5)
        folder = set_up(root / "whole", 10_000, 100)
        whole = step("run 1,000,000 trials", folder, *run, total=10**6)
        costs = [whole, step("show them", folder, "show", total=10**6)]
        print(f"the store: {(folder / '.nofluke/runs.db').stat().st_size / 2**20:.0f} MB")
        folder = set_up(root / "halves", 10_000, 100, interrupt_at=500_001)
        costs.append(step("run half of them, then Ctrl-C", folder, *run, code=130))
        costs.append(step("resume", folder, "run", "--resume", "latest", total=10**6))
        rows = step("load 100,000 rows (--dry-run)", set_up(root / "rows", 10**5, 2), *run, "--dry-run")
    peak, growth = max(cost.peak for cost in costs), whole.cpu / tenth.cpu / 10
    report_targets(
        {
            f"peak memory: {peak:.0f} MB, under {MOST_MB}": peak < MOST_MB,
            f"CPU a trial: {growth:.2f} times that at a tenth, at most {MOST_GROWTH}": growth <= MOST_GROWTH,
            f"loading: {rows.wall:.1f} s, under {MOST_LOADING_SECONDS}": rows.wall < MOST_LOADING_SECONDS,
        }
    )


if __name__ == "__main__":
    main()
