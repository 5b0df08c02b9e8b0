"""Measure `--dask`: a CPU-bound agent on one worker and on two, and a client's most trials a second.

It starts a real scheduler and workers on loopback. Rates are taken between the first trial's end and the
last's, so they leave out the start-up, which is given apart.
"""

import os
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from nofluke.runner.loop import run_to_end
from nofluke.runner.schedule import Watcher
from nofluke.store.store import Store
from nofluke.workflows.options import Options
from nofluke.workflows.run import execute, prepare

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from clusters import Cluster

REPEATS = 3
AGENTS = """
def busy(question):
    sum(number * number for number in range(1_500_000))
    return question

async def instant(question):
    return question
"""


@dataclass
class Meter(Watcher):
    """Reads the clock and each process's CPU time after the first trial and after the last."""

    processes: dict[str, list[psutil.Process]]
    trials: int
    readings: list[dict[str, float]] = field(default_factory=list)
    finished: int = 0

    def trial_finished(self, case, trial):
        assert trial.status == "passed", trial.reason
        self.finished += 1
        if self.finished in (1, self.trials):
            reading = {name: sum(map(cpu_seconds, group)) for name, group in self.processes.items()}
            self.readings.append(reading | {"clock": time.perf_counter()})


def cpu_seconds(process):
    children = [] if process.pid == os.getpid() else process.children()
    return sum(sum(one.cpu_times()[:2]) for one in (process, *children))


def once(agent, trials, concurrency, cluster):
    Path("suite.yaml").write_text(
        f"agent: agents.py:{agent}\ntrials: {trials}\ncases: [{{input: hi, checks: [{{contains: hi}}]}}]"
    )
    processes = {"client": [psutil.Process()]}
    if cluster:
        processes["scheduler"] = [psutil.Process(cluster.scheduler.pid)]
        processes["workers"] = [psutil.Process(worker.pid) for worker in cluster.workers]
    options, meter = (
        Options(concurrency=concurrency, dask=cluster and cluster.address),
        Meter(processes, trials),
    )
    began = time.perf_counter()
    with Store(options.store, create=True) as store:
        run_to_end(execute(prepare(["suite.yaml"], options), store, options, meter))
    first, last = meter.readings
    cpu = {f"{name} ms": 1000 * (last[name] - first[name]) / (trials - 1) for name in processes}
    return {
        "trials/s": (trials - 1) / (last["clock"] - first["clock"]),
        "first s": first["clock"] - began,
        **cpu,
    }


def measure(label, *how):
    runs = [once(*how) for _ in range(REPEATS)]
    medians = [f"{statistics.median(run[name] for run in runs):.2f} {name}" for name in runs[0]]
    rates = sorted(run["trials/s"] for run in runs)
    spread = f"rates {rates[0]:.1f} to {rates[-1]:.1f}; load {os.getloadavg()[0]:.1f}"
    print(f"{label:<28} {', '.join(medians)} ({spread})", flush=True)


def main():
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}. Medians of {REPEATS}; ms is CPU a trial.")
    with tempfile.TemporaryDirectory() as temporary:
        folders = [Path(temporary, name) for name in ("suite", "busy", "instant")]
        for folder in folders:
            folder.mkdir()
        os.chdir(folders[0])
        Path("agents.py").write_text(AGENTS)
        measure("CPU-bound, no cluster", "busy", 100, 1, None)
        with Cluster(folders[1]) as cluster:
            for label in ("1 worker", "2 workers"):
                cluster.add_workers(1)
                measure(f"CPU-bound, {label}", "busy", 100, 8, cluster)
        with Cluster(folders[2]) as cluster:
            cluster.add_workers(2, threads=100)
            measure("instant, 2 workers", "instant", 5000, 200, cluster)


if __name__ == "__main__":
    main()
