"""Helpers for the benchmarks that time whole commands."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

NOFLUKE = [sys.executable, "-m", "nofluke"]


class Cost(NamedTuple):
    wall: float  # Seconds.
    cpu: float
    peak: float  # MB.
    out: str


class TooSlow(Exception):
    pass


def measure(command: list, folder: Path, *, codes: tuple[int, ...] = (0,), limit: float = 1800) -> Cost:
    """Run a command, and return what it cost from start to exit."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=out, stderr=err)
        timer = threading.Timer(limit, process.kill)
        timer.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        finally:
            timer.cancel()
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if wall > limit:
            raise TooSlow
        if process.returncode not in codes:
            sys.exit(f"{process.args} exited with {process.returncode}:\n{err.read()[-3000:]}")
        return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, out.read())


def write_suite(folder: Path, agent: str, cases: int, trials: int, check: str = "'42'") -> None:
    (folder / "cases.csv").write_text(
        "input,expected\n" + "".join(f"question {n},42\n" for n in range(cases))
    )
    (folder / "suite.yaml").write_text(
        f"agent: {agent}\ntrials: {trials}\nchecks: [{{contains: {check}}}]\ncases: [{{file: cases.csv}}]\n"
    )


def load() -> str:
    return f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"


def report_targets(targets: dict[str, bool]) -> None:
    for target, met in targets.items():
        print(f"{'met   ' if met else 'MISSED'}  {target}")
    sys.exit(not all(targets.values()))
