"""Code that works in a plain script works in a run, or the run stops and names the remedy."""

import asyncio
import json
import subprocess
import sys
import time

import pytest
from servers import completion

import nofluke
from nofluke import Case, Suite, checks

pytest_plugins = ["servers"]

ONE = [Case(input="hi", checks=[checks.Equals("hi")])]


def write(project, bot, **settings):
    project.write("bot.py", bot)
    suite = {"agent": "bot.py:answer", "trials": 12, "cases": [{"input": "hi", "checks": [{"equals": "hi"}]}]}
    return project.write("suite.yaml", json.dumps(suite | settings))


@pytest.fixture
def provider(serve, monkeypatch):
    def slowly(_):
        time.sleep(0.05)
        return completion("hi")

    server = serve(slowly)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "simulated")
    return server


ASYNC_CLIENT = """
    import openai
    client = openai.AsyncOpenAI(max_retries=0)

    async def answer(text):
        reply = await client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}])
        return reply.choices[0].message.content
"""
RUN_SYNC = """
    from pydantic_ai import Agent
    agent = Agent("openai-chat:m")

    def answer(text):
        return agent.run_sync(text).output
"""
SQLITE = """
    import sqlite3
    db = sqlite3.connect(":memory:")

    def answer(text):
        return db.execute("SELECT ?", [text]).fetchone()[0]
"""
SQLITE_IN_A_TOOL = """
    import contextlib, sqlite3, nofluke
    db = sqlite3.connect(":memory:")

    @nofluke.tool
    def look_up(text):
        return db.execute("SELECT ?", [text]).fetchone()[0]

    def answer(text):
        with contextlib.suppress(Exception):  # As a framework does, to tell the model.
            return look_up(text)
        return "sorry"
"""
ONE_LOOP = """
    import asyncio
    loop = asyncio.new_event_loop()

    def answer(text):
        return loop.run_until_complete(asyncio.sleep(0.2, text))
"""
ALARM = """
    import signal

    def answer(text):
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        return text
"""
UNSAFE = {"run_sync": RUN_SYNC, "sqlite": SQLITE, "tool": SQLITE_IN_A_TOOL, "loop": ONE_LOOP, "alarm": ALARM}


@pytest.mark.slow
@pytest.mark.parametrize("bot", UNSAFE)
def test_an_agent_that_is_not_safe_for_threads_stops_the_run_and_both_remedies_work(project, provider, bot):
    done = project.cli("run", write(project, UNSAFE[bot], trials=60))

    assert done.code == 2
    assert "set `concurrency: 1`, or `isolate: true`" in done.err
    stored = project.cli("show", "--json").json["trials"]
    assert stored["passed"] == stored["total"]
    assert project.cli("run", write(project, UNSAFE[bot], concurrency=1)).code == 0
    isolated = {"python": "bot.py:answer", "isolate": True}
    assert project.cli("run", write(project, UNSAFE[bot], agent=isolated, concurrency=2)).code == 0


@pytest.mark.slow
@pytest.mark.parametrize(("bot", "concurrency"), [(ASYNC_CLIENT, 8), (RUN_SYNC, 1)])
def test_a_module_level_client_serves_every_run_of_a_process(project, provider, bot, concurrency):
    write(project, bot, concurrency=concurrency)
    script = """
        import asyncio, nofluke

        async def notebook():
            return nofluke.run("suite.yaml")

        runs = nofluke.run("suite.yaml"), nofluke.run("suite.yaml"), asyncio.run(notebook())
        print(*(run.pass_rate for run in runs))
    """

    done = subprocess.run([sys.executable, project.write("twice.py", script)], capture_output=True, text=True)

    assert done.stdout == "1.0 1.0 1.0\n", done.stderr
    assert len(provider.requests) == 36


def uses_the_threads_loop(text):
    return asyncio.get_event_loop().run_until_complete(asyncio.sleep(0, text))


def then_takes_it_away(text):
    return asyncio.run(asyncio.sleep(0, uses_the_threads_loop(text)))


def then_closes_it(text):
    answer = uses_the_threads_loop(text)
    asyncio.get_event_loop().close()
    return answer


@pytest.mark.parametrize("agent", [uses_the_threads_loop, then_takes_it_away, then_closes_it])
def test_each_sync_trial_has_an_event_loop(project, agent):
    assert project.run(Suite(agent=agent, trials=6, concurrency=2, cases=ONE)).pass_rate == 1


def test_a_task_that_the_agent_started_goes_on_in_the_next_run(project):
    queue, workers = asyncio.Queue(), []

    async def work():
        while job := await queue.get():
            job.set_result("hi")

    async def agent(_):
        workers.extend([] if workers else [asyncio.create_task(work())])
        await queue.put(job := asyncio.get_running_loop().create_future())
        return await job

    suite = Suite(agent=agent, trials=2, timeout=10, cases=ONE)

    assert [project.run(suite).pass_rate for _ in range(2)] == [1, 1]


async def runs_a_loop_inside_a_loop(text):
    work = asyncio.get_running_loop().create_future()
    return asyncio.get_running_loop().run_until_complete(work)


def test_a_loop_error_that_a_script_would_have_too_is_the_agents(project):
    run = project.run(Suite(agent=runs_a_loop_inside_a_loop, trials=2, cases=ONE))

    assert [row["status"] for row in run.rows] == ["error"] * 2


async def blocks_then_waits(text):
    await asyncio.sleep(0)
    time.sleep(1)
    await asyncio.sleep(0.01)
    return text


@pytest.mark.slow
def test_trials_that_wait_for_a_blocked_loop_neither_time_out_nor_fail_a_limit_on_time(project):
    suite = Suite(agent=blocks_then_waits, trials=5, timeout=4, cases=ONE, checks=[checks.MaxSeconds(3)])

    run = project.run(suite)

    assert {row["status"] for row in run.rows} == {"ungraded"}
    assert "max_seconds" in run.rows[0]["reason"] and "`concurrency: 1`" in run.rows[0]["reason"]
    assert run.verdict == "undecided"


def test_an_agent_may_start_a_run_of_its_own(project):
    def agent(text):
        return text if nofluke.run(Suite(agent=str, trials=2, cases=ONE), store="inner.db") else "no"

    assert project.run(Suite(agent=agent, trials=2, cases=ONE)).pass_rate == 1
