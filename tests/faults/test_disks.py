import json
import os
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support import Finished

BOT = """
    async def answer(text):
        with open("calls", "a") as calls:
            calls.write(".")
        return nofluke.Trace(output=text * 20_000, cost=1.0)

    import nofluke
"""
SUITE = 'agent: {python: "bot.py:answer"}\ntrials: 2\ncases: [{input: a, checks: [{contains: a}]}]\n'
# Root may write anywhere, until it gives that up.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def command(*args, room=resource.RLIM_INFINITY):
    """No file may grow past `room` bytes: a write fails there as it does on a full disk."""
    done = subprocess.run(
        [*AS_A_USER, sys.executable, "-B", "-m", "nofluke", *args],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    return Finished(done.returncode, done.stdout, done.stderr)


@pytest.fixture
def earlier(project):
    project.write("bot.py", BOT)
    return json.loads(json.dumps(project.run(SUITE, name="earlier").to_dict()))


def calls(project):
    return len((project.folder / "calls").read_text())


@pytest.mark.slow
def test_a_full_disk_stops_the_calls_and_leaves_runs_whole_and_this_one_resumable(project, earlier):
    full = command("run", "suite.yaml", "--trials", "1000", room=2_000_000)

    assert full.code == 2
    assert ".nofluke/runs.db: cannot use the store" in full.err
    assert "its disk has room" in full.err
    assert "nofluke run --resume" in full.err
    assert calls(project) < 300
    assert command("show", "earlier", "--json", room=0).json == earlier
    with closing(sqlite3.connect(".nofluke/runs.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert project.run("suite.yaml", resume="latest").to_dict()["trials"]["passed"] == 1000


@pytest.mark.slow
@pytest.mark.parametrize("locked", [[".nofluke/runs.db"], [".nofluke/runs.db", ".nofluke"]])
def test_a_read_only_store_can_be_read_and_refuses_a_run_before_any_call(project, earlier, locked):
    project.run("suite.yaml", trials=5, max_cost=1)
    before = calls(project)
    for name in locked:
        (project.folder / name).chmod(0o555)

    refused = [command("run", "suite.yaml"), command("run", "--resume", "latest")]
    shown = command("show", "earlier", "--json")
    for name in locked:
        (project.folder / name).chmod(0o755)

    for run in refused:
        assert run.code == 2
        assert "cannot use the store" in run.err
        assert "writable" in run.err
    assert (shown.json, calls(project)) == (earlier, before)
    assert command("run", "--resume", "latest").code == 0
