"""Send `kill -9` at random moments, and `--resume` after each. Run with `make bench-soak`.

Usage: soak.py [KILLS [SEED]]. It stops at once if the store is damaged or a total is wrong.
"""

import json
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from measuring import NOFLUKE, load, measure, report_targets

CASES, TRIALS = 40, 100
BOT = """
import asyncio, os, time, nofluke

calls = os.open("calls", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

async def answer(text):
    await asyncio.sleep(0.002)
    os.write(calls, f"{text} {nofluke.current().index} {time.time()}\\n".encode())
    return text

async def sometimes_slow(context):
    await asyncio.sleep(0.3 if context.trial.seed % 200 == 0 else 0)
    return context.output == context.case.input
"""
SUITE = {
    "agent": {"python": "bot.py:answer"},
    "trials": TRIALS,
    "checks": [{"python": "bot.py:sometimes_slow"}],
    "cases": [{"input": str(position)} for position in range(CASES)],
}


class Soak:
    """One store. Whenever a run gets to its end, another starts."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.calls = folder, folder / "calls"
        self.run: str | None = None  # The id of the one that is under way.
        self.ended: list[str] = []
        self.kept: set[tuple[int, int]] = set()
        (folder / "bot.py").write_text(BOT)
        (folder / "suite.yaml").write_text(json.dumps(SUITE))

    def command(self) -> list[str]:
        self.calls.write_text("")
        return [*NOFLUKE, "run", "--json", *(["--resume", self.run] if self.run else ["suite.yaml"])]

    def kill(self, seconds: float, *, from_first_call: bool) -> float:
        """Run and kill the command. Return the age of the oldest answer that was lost."""
        with subprocess.Popen(self.command(), cwd=self.folder, stdout=subprocess.DEVNULL) as process:
            while from_first_call and process.poll() is None and not self.calls.stat().st_size:
                time.sleep(0.005)
            time.sleep(seconds)
            process.kill()
            killed = time.time()
        assert process.returncode in (0, -9), f"exit {process.returncode}"
        answered = self.answered()
        self.read_store()
        lost = [killed - at for trial, at in answered.items() if trial not in self.kept]
        if self.run and measure([*NOFLUKE, "show", self.run], self.folder, codes=(0, 3)).out.count("PASSED"):
            self.finish()
        return max(lost, default=0.0)

    def answered(self) -> dict[tuple[int, int], float]:
        lines = [line.split() for line in self.calls.read_text().split("\n")[:-1]]
        answered = {(int(position), int(index)): float(at) for position, index, at in lines}
        assert len(answered) == len(lines) and not answered.keys() & self.kept, "an answer was paid for twice"
        return answered

    def read_store(self) -> None:
        """Check a copy of the store, so that nofluke itself has to recover the real one."""
        with tempfile.TemporaryDirectory() as copy:
            for file in self.folder.glob(".nofluke/runs.db*"):
                (Path(copy) / file.name).write_bytes(file.read_bytes())
            with closing(sqlite3.connect(Path(copy) / "runs.db")) as db:
                assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
                if not db.execute("PRAGMA user_version").fetchone()[0]:
                    return
                for number, run in db.execute("SELECT number, id FROM run").fetchall()[len(self.ended) :]:
                    tables = (f"SELECT position, trial FROM {t} WHERE run = ?1" for t in ("trial", "answer"))
                    kept = set(db.execute(" UNION ".join(tables), [number]))
                    assert kept >= self.kept, "a stored trial was lost"
                    self.run, self.kept = run, kept

    def finish(self) -> None:
        document = json.loads(measure(self.command(), self.folder).out)
        assert len(self.answered()) + len(self.kept) == CASES * TRIALS
        assert [(case["trials"], case["passed"]) for case in document["cases"]] == [(TRIALS, TRIALS)] * CASES
        self.ended.append(document["run"])
        self.run, self.kept = None, set()


def main(kills: int = 50, seed: int = 1) -> None:
    chance = random.Random(seed)
    with tempfile.TemporaryDirectory() as name:
        soak = Soak(Path(name))
        losses = [  # Every fourth may fall in start-up, as the store is being made or recovered.
            soak.kill(chance.uniform(0, 0.6 if turn % 4 else 1), from_first_call=turn % 4 > 0)
            for turn in range(kills)
        ]
        soak.finish()
    print(f"kills: {kills}; runs that ended at the exact total: {len(soak.ended)}; {load()}")
    report_targets({f"the oldest lost answer: {max(losses) * 1000:.0f} ms, at most 250": max(losses) <= 0.25})


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
