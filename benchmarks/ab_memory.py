"""Measure the time and memory of `nofluke ab --final` on a million events. Run with `make bench-ab`."""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

FLAGS = ["--unit", "user", "--metric", "resolved", "--lower-is-better", "cost", "--final", "--json"]


def write_events(path: Path, events: int, users: int) -> None:
    rng = random.Random(0)
    with path.open("w") as file:
        if path.suffix == ".csv":
            file.write("user,arm,resolved,cost\n")
        for index in range(events):
            user = index % users
            event = {
                "user": f"{user * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}",  # In no order.
                "arm": "new" if user % 2 else "control",
                "resolved": rng.random() < 0.6,
                "cost": round(rng.lognormvariate(-4, 1), 6),
            }
            line = ",".join(map(str, event.values())) if path.suffix == ".csv" else json.dumps(event)
            print(line, file=file)


def measure(path: Path, events: int) -> tuple[float, float]:
    """Return the CPU seconds and the peak megabytes of one analysis."""
    command = [sys.executable, "-m", "nofluke", "ab", str(path), *FLAGS]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        printed = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    if printed.get("events") != events:
        sys.exit(f"nofluke ab did not read every event: {printed}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10)


def main() -> None:
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        for name, events, users in [
            ("events.csv", 100_000, 100_000),
            ("events.csv", 1_000_000, 1_000_000),
            ("events.csv", 1_000_000, 50_000),
            ("events.jsonl", 1_000_000, 1_000_000),
        ]:
            write_events(Path(folder, name), events, users)
            cpu, peak = measure(Path(folder, name), events)
            peaks.append(peak)
            print(f"{name}, {events:,} events of {users:,} users: {cpu:.1f} s of CPU, {peak:.0f} MB at most")
    if max(peaks) > 1.25 * peaks[0]:
        sys.exit("memory grew with the file")


if __name__ == "__main__":
    main()
