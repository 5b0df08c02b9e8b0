"""Measure a million trials, and a case file of 100,000 rows. Run with `make bench-scale`."""

import json
import sys
import tempfile
from pathlib import Path

from measuring import NOFLUKE, Cost, load, measure, report_targets, write_suite

MOST_MB = 250
MOST_GROWTH = 1.25  # Of the CPU a trial, when there are ten times the trials.
MOST_CHECKING = 3  # Times the CPU of only reading the cases.
READ = """
from pathlib import Path
from nofluke.core.parts import Workspace
from nofluke.loading.case_files import CaseFile, read_cases

print(sum(1 for _ in read_cases(CaseFile(file="cases.csv"), Workspace(Path()))))
"""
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
    print_cost(label, cost)
    return cost


def print_cost(label: str, cost: Cost) -> None:
    print(f"{label:42}{cost.wall:7.1f} s{cost.cpu:7.1f} s of CPU{cost.peak:6.0f} MB", flush=True)


def checking(root: Path) -> dict[str, bool]:
    """Check a suite of 100,000 cases, and compare that with reading them. Return the targets."""
    folder, dry_run = set_up(root / "rows", 10**5, 2), ("run", "suite.yaml", "--dry-run")
    read = measure([sys.executable, "-c", READ], folder)
    print_cost("read 100,000 cases", read)
    checked = step("check them (--dry-run)", folder, *dry_run)
    rows = "".join(f"question {n},{n}\n" for n in range(10**5))
    (folder / "cases.csv").write_text(f"input,expected\n{rows}")
    distinct = step("the same, if no two expect the same", folder, *dry_run)
    met = {}
    for name, cost in (("one expected value", checked), ("distinct expected values", distinct)):
        ratio = cost.cpu / read.cpu
        met[f"{name}: {ratio:.1f} times the CPU of reading, at most {MOST_CHECKING}"] = ratio <= MOST_CHECKING
        met[f"{name}: {cost.peak:.0f} MB, under {MOST_MB}"] = cost.peak < MOST_MB
    return met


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
        checked = checking(root)
    peak, growth = max(cost.peak for cost in costs), whole.cpu / tenth.cpu / 10
    report_targets(
        {
            f"peak memory: {peak:.0f} MB, under {MOST_MB}": peak < MOST_MB,
            f"CPU a trial: {growth:.2f} times that at a tenth, at most {MOST_GROWTH}": growth <= MOST_GROWTH,
            **checked,
        }
    )


if __name__ == "__main__":
    main()
