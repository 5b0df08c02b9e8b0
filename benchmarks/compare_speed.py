"""Measure how long `nofluke compare` takes on 10,000 cases of 20 trials.

Run with `make bench-compare`.
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import report_targets

CASES, TRIALS = 10_000, 20
MOST_RATIO = 2  # Of the CPU for two CSV files to that for the same two baselines.


def write_outcomes(path: Path, rates: np.ndarray, rng: np.random.Generator) -> None:
    outcomes = (rng.random((CASES, TRIALS)) < rates[:, None]).tolist()
    rows = (f"case-{case},{passed}\n" for case, trials in enumerate(outcomes) for passed in trials)
    path.write_text("case,passed\n" + "".join(rows))


def measure(folder: Path, *args: str) -> tuple[dict, float]:
    """Return a command's JSON and its CPU seconds, which other load changes less than wall time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "nofluke", *args, "--json"]
    finished = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE)
    if finished.returncode not in (0, 1):
        sys.exit(f"nofluke {args[0]} exited with {finished.returncode}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return json.loads(finished.stdout), after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    rng = np.random.default_rng(0)
    rates = np.linspace(0.1, 1, CASES)  # Nearly every case is flaky, so the exact test can skip few.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for run, lost in (("before", 0), ("after", 0.01)):
            write_outcomes(folder / f"{run}.csv", rates - lost, rng)
            measure(folder, "baseline", f"{run}.csv", "--out", f"{run}.json")
        seconds = {}
        for kind, suffix in (("baseline files", "json"), ("CSV files of outcomes", "csv")):
            compared, cpu = measure(folder, "compare", f"before.{suffix}", f"after.{suffix}")
            seconds[suffix] = cpu
            print(
                f"two {kind}, {compared['cases_compared']:,} cases of {TRIALS} trials: {cpu:.1f} s of CPU, "
                f"{compared['verdict']} (p = {compared['p']:.2g})"
            )
    ratio = seconds["csv"] / seconds["json"]
    report_targets(
        {f"CSV files: {ratio:.1f} times the CPU of baselines, at most {MOST_RATIO}": ratio <= MOST_RATIO}
    )


if __name__ == "__main__":
    main()
