"""Time the viewer from its start to its first page of 100,000 cases. Run with `make bench-report`."""

import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from measuring import NOFLUKE, load, measure, report_targets, write_suite

CASES, MOST_SECONDS = 100_000, 2
AGENT = """
async def answer(question):
    return "the answer is 41" if question.endswith("7") else "the answer is 42"
"""


def cold_start(folder: Path, *args: str, query: str = "") -> tuple[float, float, str]:
    """Start a viewer and fetch one page. Return the seconds until it came, the viewer's CPU, and the page."""
    started = time.perf_counter()
    with subprocess.Popen([*NOFLUKE, "view", *args], cwd=folder, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            address = viewer.stdout.readline().split()[1]
            page = build_opener(ProxyHandler({})).open(address + query).read().decode()
            wall = time.perf_counter() - started
        finally:
            viewer.send_signal(signal.SIGINT)
        _, status, usage = os.wait4(viewer.pid, 0)
        viewer.returncode = os.waitstatus_to_exitcode(status)
    return wall, usage.ru_utime + usage.ru_stime, page


def main() -> None:
    print(load())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "agent.py").write_text(AGENT)
        write_suite(folder, "agent.py:answer", CASES, 1)
        measure([*NOFLUKE, "run", "suite.yaml"], folder, codes=(1,))
        pages = {
            "the list of runs": cold_start(folder),
            "the run's overview": cold_start(folder, "latest"),
            "the run's whole page": cold_start(folder, "latest", query="&page=1"),
        }
    for label, (wall, cpu, page) in pages.items():
        assert "100,000" in page and "90%" in page
        print(f"{label:24}{wall:6.1f} s{cpu:6.1f} s of CPU, to its exit")
    first = max(pages[label][0] for label in ("the list of runs", "the run's overview"))
    report_targets({f"first page: {first:.1f} s, under {MOST_SECONDS}": first < MOST_SECONDS})


if __name__ == "__main__":
    main()
