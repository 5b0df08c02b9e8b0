import asyncio
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace

import pytest
from judges import judge
from support import ROOT, wait_for

import nofluke
from nofluke import Case, Suite, checks
from nofluke.store.locks import is_live
from nofluke.store.store import Store, store_path

BOT = """
    import asyncio, os, pathlib, time, nofluke

    def note(name):
        with open(name, "a") as file:
            file.write(nofluke.current().id + "\\n")

    def held():
        return nofluke.current().index >= 2 and not pathlib.Path("go").exists()

    async def answer(text):
        note("answers")
        return nofluke.Trace(output=text, cost=1.0)

    async def first(context):
        note("firsts")
        return True

    async def judge(prompt):
        while held():
            await asyncio.sleep(0.02)
        return '{"items": [{"item": 1, "reason": "it is", "pass": true}]}'

    async def blocks(text):
        while held():
            note("blocked")
            time.sleep(0.02)
        return text

    def forks(text):
        if held() and os.fork() == 0:
            note("forked")
            while held():
                time.sleep(0.02)
            os._exit(0)
        while held():
            time.sleep(0.02)
        return text
"""
JUDGED = """
    agent: {python: "bot.py:answer"}
    judge: {agent: {python: "bot.py:judge"}}
    trials: 5
    cases: [{input: a, checks: [{python: "bot.py:first"}, {judge: {checklist: [It is polite]}}]}]
"""


def rows(table):
    try:
        with closing(sqlite3.connect("file:.nofluke/runs.db?mode=ro", uri=True)) as db:
            return db.execute(f"SELECT * FROM {table}").fetchall()
    except sqlite3.OperationalError:
        return []


def noted(project, name):
    return (project.folder / name).read_text().split() if (project.folder / name).exists() else []


def started(project, agent, more=""):
    project.write("bot.py", BOT)
    cases = "cases: [{input: a, checks: [{equals: a}]}]"
    project.write("suite.yaml", f'agent: {{python: "bot.py:{agent}"}}\ntrials: 4\n{cases}\n{more}')
    return project.start("run", "suite.yaml", "--concurrency", 1)


@pytest.mark.slow
def test_kills_at_random_moments_leave_a_whole_store_and_an_exact_total(project):
    soak = subprocess.run([sys.executable, ROOT / "benchmarks/soak.py", "3"], capture_output=True, text=True)

    assert "kills: 3; runs that ended at the exact total" in soak.stdout, soak.stderr


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_answer_that_waits_for_its_judge_is_only_judged_on_resume(project, number):
    project.write("bot.py", BOT)
    process = project.start("run", project.write("suite.yaml", JUDGED))
    wait_for(lambda: len(rows("trial")) == 2 and sum("first" in row[3] for row in rows("answer")) == 3)
    process.send_signal(number)
    project.finish(process)
    project.write("go", "")

    run = project.run(JUDGED, resume="latest")

    assert (run.verdict, run.to_dict()["trials"]["total"], run.to_dict()["cost"]) == ("passed", 5, 5.0)
    assert len(noted(project, "answers")) == len(noted(project, "firsts")) == 5
    assert rows("answer") == []


def cancelled_then_resumed(suite_with, calls):
    """The judge of the first sitting never answers, and the run is cancelled as soon as it is asked."""
    sittings = []
    opinion = judge(lambda output, item: output != "bad" and "[secret]" not in output)

    async def slow_judge(prompt):
        if len(sittings) == 1:
            sittings.append(sittings[0].cancel())
            await asyncio.Event().wait()
        return await opinion(prompt)

    async def first_sitting():
        sittings.append(asyncio.create_task(nofluke.arun(suite)))
        await asyncio.wait(sittings[:1])

    polite = Case(input="a", checks=[checks.Judge(checklist=["It is polite"])])
    suite = suite_with(Suite(judge={"agent": slow_judge}, agent=str, trials=1, cases=[polite]))
    asyncio.run(first_sitting())
    assert len(calls) == 1
    return nofluke.run(suite, resume="latest")


def test_a_kept_answer_that_is_bad_still_fails(project):
    calls = []

    def agent(_):
        calls.append(1)
        return "bad" if len(calls) == 1 else "good"

    run = cancelled_then_resumed(lambda suite: replace(suite, agent=agent), calls)

    assert (run.verdict, len(calls)) == ("failed", 1)


@pytest.mark.parametrize("missed", ["secret", "fixture"])
def test_the_agent_is_called_again_if_a_check_would_miss_something(project, monkeypatch, missed):
    monkeypatch.setenv("SHOP_API_KEY", "a-key-that-the-agent-says")
    calls = []

    def agent(_):
        calls.append(1)
        return "a-key-that-the-agent-says" if missed == "secret" and len(calls) == 1 else "good"

    def fixture(_):
        yield "It is polite"

    case = Case(input="a", checks=[checks.Judge(checklist=["$trial.fixture"])])
    more = {"fixture": fixture, "cases": [case]} if missed == "fixture" else {}

    run = cancelled_then_resumed(lambda suite: replace(suite, agent=agent, **more), calls)

    assert (run.verdict, len(calls)) == ("passed", 2)


@pytest.mark.slow
def test_a_stuck_loop_is_named_at_once_and_a_second_ctrl_c_leaves_without_blaming_the_agent(project):
    process = started(project, "blocks", "timeout: 1")
    said = process.stderr.readline()

    def has_left():
        for _ in range(200):  # Often enough that some arrive while the command is on its way out.
            process.send_signal(signal.SIGINT)
            time.sleep(0.001)
        return process.poll() is not None

    wait_for(has_left)

    assert "async code is blocking the event loop at bot.py:" in said
    assert project.finish(process).code == 130
    assert [row[4] for row in rows("trial")] == ["passed", "passed"]


@pytest.mark.slow
def test_a_run_is_not_resumed_while_it_lives_and_its_lock_dies_with_it(project):
    process = started(project, "forks")
    try:
        wait_for(lambda: noted(project, "forked") and len(rows("trial")) == 2)
        with Store(store_path(None)) as store:
            run = store.find_run("latest")
            assert is_live(store, run)
            assert f"run {run.id} is still running" in project.refusal("suite.yaml", resume="latest")
            process.kill()
            process.wait()
            wait_for(lambda: not is_live(store, run))
    finally:
        project.write("go", "")
        project.finish(process)

    assert project.run("suite.yaml", resume="latest").to_dict()["trials"]["passed"] == 4
    assert not list(project.folder.glob(".nofluke/*.lock"))


@pytest.mark.slow
def test_of_two_resumes_that_start_together_only_one_proceeds(project):
    stopped = started(project, "blocks")
    wait_for(lambda: len(rows("trial")) == 2)
    stopped.kill()
    project.finish(stopped)

    resumes = [project.start("run", "--resume", "latest") for _ in range(2)]
    wait_for(lambda: any(process.poll() is not None for process in resumes))
    project.write("go", "")

    assert sorted(project.finish(process).code for process in resumes) == [0, 2]
    assert len(rows("trial")) == 4
