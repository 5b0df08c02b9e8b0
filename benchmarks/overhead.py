"""Measure nofluke's own cost, beside two other tools' and a bare loop's. Run with `make bench`.

Each contender is installed by pip in an environment of its own. The other tools reach out to the
network, so the measuring is done in a network namespace that has loopback alone, or not at all.
Name some contenders, such as `nofluke floor`, to measure only those.
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from measuring import Cost, TooSlow, load, measure, report_targets, write_suite

ROOT = Path(__file__).resolve().parents[1]
SCRIPTS = ROOT / "benchmarks" / "contenders"
INSIDE = "--inside-namespace"
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
LIMIT = 240  # Seconds for one process.


@dataclass
class Contender:
    name: str
    environment: str
    packages: list[str]
    script: str | None
    trials: int  # Of each of 100 cases, to find the CPU a trial: enough to dwarf the noise in start-up.
    repeats: int = 5

    @property
    def bin(self) -> Path:
        return ROOT / f".venv-bench-{self.environment}" / "bin"

    def install(self) -> None:
        if not (self.bin / "pip").exists():
            subprocess.run([sys.executable, "-m", "venv", self.bin.parent], check=True)
        pip = [self.bin / "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, *self.packages], check=True, cwd=ROOT)

    def run(self, agent: str, cases: int, trials: int, concurrency: int = 8, url: str = "-") -> Cost:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            if self.script:
                command = [self.bin / "python", SCRIPTS / self.script, agent, cases, trials, concurrency, url]
            else:
                function = {"python": f"{SCRIPTS / 'work.py'}:answer_{agent}"}
                model = {"model": "openai:gpt-4o", "base_url": url}
                write_suite(folder, json.dumps(model if agent == "model" else function), cases, trials)
                command = [self.bin / "nofluke", "run", "suite.yaml", "--json", "--concurrency", concurrency]
            cost = measure(command, folder, limit=LIMIT)
        if json.loads(cost.out)["trials"]["passed"] != cases * trials:
            sys.exit(f"{self.name} did not pass every trial: {cost.out}")
        return cost


CONTENDERS = [
    Contender("nofluke", "nofluke", ["-c", "constraints.txt", "."], None, 200),
    Contender("floor", "nofluke", ["-c", "constraints.txt", "aiohttp"], "floor.py", 200),
    Contender(
        "pydantic-evals",
        "pydantic-evals",
        ["pydantic-evals==2.82.0", "pydantic-ai-slim[openai]==2.82.0", "aiohttp"],
        "with_pydantic_evals.py",
        50,
        repeats=3,
    ),
    Contender("inspect", "inspect", ["inspect-ai==0.3.298", "openai"], "with_inspect.py", 5, repeats=1),
]


def median_of(repeats: int, run: Callable[[], Cost]) -> tuple[float, float, float]:
    """Return the medians of wall seconds, CPU seconds, and the latency that the contender reported."""
    costs = [run() for _ in range(repeats)]
    rows = [(cost.wall, cost.cpu, json.loads(cost.out)["seconds"]["median"]) for cost in costs]
    wall, cpu, latency = (statistics.median(column) for column in zip(*rows, strict=True))
    return wall, cpu, latency


def metrics_of(one: Contender, url: str) -> dict[str, float]:
    one.run("async", 1, 1)  # Warms the disk's cache.
    start, start_cpu, _ = median_of(max(3, 2 * one.repeats - 1), lambda: one.run("async", 1, 1))
    metrics = {"start to exit, s": start}
    for agent in ("async", "sync"):
        _, cpu, _ = median_of(one.repeats, lambda agent=agent: one.run(agent, 100, one.trials))
        metrics[f"CPU a trial, {agent}, ms"] = (cpu - start_cpu) / (100 * one.trials) * 1000
    for agent in ("model", "aiohttp") if one.name == "pydantic-evals" else ("model",):
        repeats = 1 if agent == "model" and one.environment != "nofluke" else one.repeats
        wall, _, latency = median_of(repeats, lambda agent=agent: one.run(agent, 100, 20, 200, url))
        how = " through aiohttp" if agent == "aiohttp" else ""
        metrics |= {f"2,000 calls{how}, s": wall, f"median latency{how}, ms": latency * 1000}
    try:
        metrics["memory at 10,000 trials, MB"] = one.run("async", 100, 100).peak
    except TooSlow:
        print(f"{one.name} did not finish 10,000 trials in {LIMIT} s")
    return metrics


def targets(results: dict[str, dict[str, float]]) -> dict[str, bool]:
    met = {}
    for metric, other, least, most in (
        ("CPU a trial, async, ms", "pydantic-evals", 0, 0.2),
        ("CPU a trial, sync, ms", "pydantic-evals", 0, 1),
        ("start to exit, s", "pydantic-evals", 0, 0.6),
        ("2,000 calls, s", "floor", 0, 1.5),
        ("median latency, ms", "floor", 0.9, 1.1),
    ):
        if {"nofluke", other} <= results.keys():
            ratio = results["nofluke"][metric] / results[other][metric]
            met[f"{metric}: {ratio:.2f} times that of {other}, at most {most}"] = least <= ratio <= most
    return met


def measure_all(chosen: list[Contender]) -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("refusing to run: this process has a network interface other than loopback")
    results = {}
    command = [CONTENDERS[0].bin / "python", SCRIPTS / "server.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            for one in chosen:
                print(f"{one.name} ({load()})", flush=True)
                results[one.name] = metrics_of(one, url)
                for metric, value in results[one.name].items():
                    print(f"  {metric:38}{value:10.3f}", flush=True)
        finally:
            server.terminate()
    print(load())
    report_targets(targets(results))


def can_isolate() -> bool:
    try:
        return subprocess.run([*ISOLATED, "true"]).returncode == 0
    except FileNotFoundError:
        return False


def main(arguments: list[str]) -> None:
    names = set(arguments) - {INSIDE}
    if unknown := names - {one.name for one in CONTENDERS}:
        sys.exit(f"no contender is named {unknown.pop()}; use {', '.join(one.name for one in CONTENDERS)}")
    chosen = [one for one in CONTENDERS if one.name in names or not names]
    if INSIDE in arguments:
        measure_all(chosen)
    if not can_isolate():
        sys.exit("refusing to run without a network namespace: it needs Linux, `unshare` and `ip`")
    for one in CONTENDERS:
        if one in chosen or one.name == "floor":  # The server runs in the floor's environment.
            one.install()
    with tempfile.TemporaryDirectory() as home:  # No keys, proxies or settings of the user's get in.
        environment = {"PATH": os.environ["PATH"], "HOME": home, "LANG": "C.UTF-8"}
        command = [*ISOLATED, sys.executable, "-B", __file__, INSIDE, *names]
        sys.exit(subprocess.run(command, env=environment).returncode)


if __name__ == "__main__":
    main(sys.argv[1:])
