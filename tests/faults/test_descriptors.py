"""A machine that runs short of file descriptors."""

import json
import subprocess
import sys
import time
from collections import Counter

import pytest
from servers import claude, completion

pytest_plugins = ["servers"]

PASSED = ("passed", "")
SHORT = ("ungraded", "this machine ran short: Too many open files; lower `concurrency`, or raise the limit")
# Holds every free descriptor for as long as `seconds`, from just before the agent starts.
HOARD = """
import asyncio, os, resource
from nofluke.files import descriptors

descriptors.LEAST_PATIENCE_SECONDS = 0
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
held = []

def take_all():
    while True:
        held.append(os.open(os.devnull, os.O_RDONLY))

def release():
    while held:
        os.close(held.pop())

def hoard(seconds):
    try:
        take_all()
    except OSError:
        asyncio.get_running_loop().call_later(seconds, release)

async def briefly(case):
    hoard(1)
    yield

async def for_long(case):
    hoard(60)
    yield
    release()

def opens_too_many(_):
    try:
        take_all()
    finally:
        release()
"""


def run_under(project, limit, suite):
    suite = {"cases": [{"input": "hi", "checks": [{"contains": "hi"}]}]} | suite
    project.write("suite.json", json.dumps(suite))
    command = [
        "sh",
        "-c",
        f'ulimit -n {limit}; exec "$0" -m nofluke run suite.json --out rows.jsonl',
        sys.executable,
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode in (0, 1, 3), done.stderr
    rows = (project.folder / "rows.jsonl").read_text().splitlines()
    return Counter((row["status"], row["reason"]) for row in map(json.loads, rows))


def late(reply):
    return lambda asked: time.sleep(1) or (reply(asked) if callable(reply) else reply)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["http", "openai", "anthropic", "command", "check"])
def test_more_trials_at_once_than_the_hard_limit_allows_all_pass(project, serve, kind):
    sleeps = ["sh", "-c", "sleep 0.3; echo hi"]
    suite = {
        "http": lambda: {"agent": {"http": serve(late("hi")).url}},
        "openai": lambda: {"agent": serve(late(completion("hi"))).agent(retries=0)},
        "anthropic": lambda: {"agent": serve(late(claude("hi"))).agent("anthropic:claude-sonnet-5-5")},
        "command": lambda: {"agent": {"command": sleeps}},
        "check": lambda: {"agent": {"command": ["cat"]}, "checks": [{"command": sleeps}]},
    }[kind]()

    run = run_under(project, 128, suite | {"trials": 140, "concurrency": 140})

    assert run == {PASSED: 140}


@pytest.mark.slow
def test_a_shortage_that_passes_is_waited_out(project, serve):
    project.write("hoard.py", HOARD)
    suite = {"agent": {"http": serve("hi").url}, "fixture": "hoard.py:briefly", "trials": 1}

    assert run_under(project, 256, suite) == {PASSED: 1}


@pytest.mark.slow
def test_a_shortage_that_lasts_is_ungraded(project, serve):
    project.write("hoard.py", HOARD)
    suite = {"agent": {"http": serve("hi").url}, "fixture": "hoard.py:for_long", "trials": 1, "timeout": 2}

    run = run_under(project, 256, suite)

    assert run == {SHORT: 1}


@pytest.mark.slow
def test_a_python_agent_that_finds_no_descriptor_is_ungraded(project):
    project.write("hoard.py", HOARD)

    run = run_under(project, 256, {"agent": {"python": "hoard.py:opens_too_many"}, "trials": 1})

    assert run == {SHORT: 1}


@pytest.mark.parametrize(
    ("soft", "hard", "concurrency", "after"),
    [(64, 1000, 8, "8 560"), (64, 1000, 100, "100 1000"), (64, 128, 100, "10 128"), (900, 1000, 2, "2 900")],
)
def test_the_soft_limit_is_raised_and_the_concurrency_fitted_to_it(soft, hard, concurrency, after):
    script = f"""
from resource import *
from nofluke.files.descriptors import make_room_for
setrlimit(RLIMIT_NOFILE, ({soft}, {hard}))
print(make_room_for({concurrency}), getrlimit(RLIMIT_NOFILE)[0])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == after
