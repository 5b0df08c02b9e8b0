"""Measure the CPU time that the pytest plugin adds to a trial, with a test that calls no agent."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

TRIALS = 5000
TESTS = """
import pytest, nofluke
pytestmark = pytest.mark.nofluke(pass_rate=0)
def test_empty(): pass
def test_failing(): assert 1 == 2
def test_expect(): nofluke.expect("hello", {"contains": "hello"})
"""


def cpu_seconds(folder: str, test: str, trials: int) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "pytest", "-p", "nofluke", "-k", test, f"--nofluke-trials={trials}"]
    env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_it.py").write_text(TESTS)
        start = min(cpu_seconds(folder, "test_empty", 1) for _ in range(3))
        print(f"a session of one trial: {start:.1f} s of CPU")
        for test in ("test_empty", "test_failing", "test_expect"):
            print(f"{test}: {(cpu_seconds(folder, test, TRIALS) - start) / TRIALS * 1000:.1f} ms a trial")


if __name__ == "__main__":
    main()
