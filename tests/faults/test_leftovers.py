"""However a run ends, no process of the agent's and no trial folder is left."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
from support import wait_for

# Three processes: itself, a child in a session of its own, and a child with an empty environment.
SCRIPT = """
    mkdir locked && touch locked/file && chmod 500 locked
    setsid sleep 600 & first=$!
    env -i /bin/sleep 600 & second=$!
    echo $$ $first $second >> "$PIDS"
    wait
"""
BOT = """
    import os, re, subprocess, time, nofluke

    def answer(_):
        subprocess.Popen(["sh", os.path.abspath("agent.sh")], cwd=nofluke.current().folder)
        while len(open(os.environ["PIDS"]).read().split()) < 6:
            time.sleep(0.02)
        re.match(r"(a+)+$", "a" * 99 + "!")
"""
COMMAND = {"command": ["sh", "agent.sh"]}
THE_COMMAND = ["-m", "nofluke", "run", "suite.yaml"]
FROM_PYTHON = ["-c", "import nofluke; nofluke.run('suite.yaml')"]


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "how", "send", "number"),
    [
        (COMMAND, THE_COMMAND, os.kill, signal.SIGKILL),
        (COMMAND, THE_COMMAND, os.killpg, signal.SIGKILL),
        (COMMAND, THE_COMMAND, os.kill, signal.SIGHUP),
        (COMMAND, FROM_PYTHON, os.killpg, signal.SIGKILL),
        ("bot.py:answer", THE_COMMAND, os.kill, signal.SIGKILL),
        ("bot.py:answer", THE_COMMAND, os.kill, signal.SIGTERM),
    ],
)
def test_nothing_outlives_a_run_that_is_killed(project, agent, how, send, number):
    project.write("agent.sh", SCRIPT)
    project.write("bot.py", BOT)
    pids, temporary = project.write("pids", ""), project.folder / "tmp"
    temporary.mkdir()
    case = {"input": "a", "files": ["bot.py"], "checks": [{"equals": "a"}]}
    project.write("suite.yaml", json.dumps({"agent": agent, "trials": 2, "timeout": 600, "cases": [case]}))
    environment = {**os.environ, "PIDS": str(pids), "TMPDIR": str(temporary)}
    with subprocess.Popen([sys.executable, *how], env=environment, start_new_session=True) as process:
        wait_for(lambda: len(pids.read_text().split()) == 6)
        started = psutil.Process(process.pid).children(recursive=True)
        assert {int(pid) for pid in pids.read_text().split()} <= {one.pid for one in started}
        assert len(list(temporary.iterdir())) == 2

        send(process.pid, number)

    wait_for(lambda: not any(map(is_running, started)))
    assert list(temporary.iterdir()) == []
