import asyncio
import contextlib
import contextvars
import sqlite3
import threading
import time

import pytest

import nofluke
from nofluke import Case, Suite, checks

ONE = [Case(input="a", checks=[checks.Equals("a")])]


def test_no_more_trials_run_at_once_than_asked(project):
    running, most, full = set(), [], asyncio.Event()

    async def agent(text):
        running.add(nofluke.current().id)
        if len(running) >= 3:
            full.set()
        await full.wait()
        await asyncio.sleep(0.01)  # Room for a fourth trial to start, if nothing prevented it.
        most.append(len(running))
        running.remove(nofluke.current().id)
        return text

    project.run(Suite(agent=agent, trials=30, concurrency=20, cases=ONE), concurrency=3)

    assert max(most) == 3


@pytest.mark.slow
def test_sync_agents_that_hang_starve_no_other_trial(project):
    release = threading.Event()

    def agent(text):
        if nofluke.current().index < 2:
            release.wait()
        return text

    run = project.run(Suite(agent=agent, trials=6, concurrency=2, timeout=3, cases=ONE))
    release.set()

    assert [row["reason"] for row in run.rows] == ["timed out after 3 s"] * 2 + [""] * 4


async def swallows_cancellation(text):
    with contextlib.suppress(asyncio.CancelledError):
        await asyncio.sleep(60)
    return text


async def blocks_the_loop(text):
    time.sleep(1.5)
    return text


@pytest.mark.slow
@pytest.mark.parametrize("agent", [swallows_cancellation, blocks_the_loop])
def test_a_late_answer_is_a_timeout(project, agent):
    assert project.run(Suite(agent=agent, trials=1, timeout=1, cases=ONE)).rows[0]["status"] == "error"


def test_the_api_works_inside_a_running_loop_and_prints_nothing(project, capfd):
    async def notebook():
        suite = Suite(agent=str, cases=ONE)
        return nofluke.run(suite), await nofluke.arun(suite)

    assert [(run.verdict, run.pass_rate) for run in asyncio.run(notebook())] == [("passed", 1.0)] * 2
    assert capfd.readouterr() == ("", "")


DATABASE = contextvars.ContextVar("database")


def test_a_sync_fixture_agent_and_state_share_a_database_for_each_trial(project):
    closed = []

    def fresh(case):
        db = sqlite3.connect(":memory:")
        db.execute("CREATE TABLE refund (id)")
        token = DATABASE.set(db)
        yield {"db": db, "order": case.meta["order"]}
        DATABASE.reset(token)
        db.close()
        closed.append(1)

    def agent(text, order):
        DATABASE.get().execute("INSERT INTO refund VALUES (?)", [order])

    suite = Suite(
        agent={"python": agent, "params": {"order": "$trial.order"}},
        fixture=fresh,
        state=lambda yielded: {"refunds": yielded["db"].execute("SELECT * FROM refund").fetchall()},
        cases=[Case(input="a", meta={"order": 7}, checks=[checks.Equals([[7]], of="state", at="refunds")])],
    )

    run = project.run(suite)

    assert (run.verdict, len(closed)) == ("passed", 10)
    assert run.rows[0]["trace"]["state"] == {"refunds": [[7]]}


@pytest.mark.slow
def test_an_async_fixture_is_not_timed_and_tears_down_after_a_crash_or_a_timeout(project):
    events = []

    @contextlib.asynccontextmanager
    async def slow(case):
        await asyncio.sleep(2.5)
        yield
        events.append("down")

    async def agent(text):
        index = nofluke.current().index
        await asyncio.sleep(60 * (index == 2))
        return text if index == 0 else 1 / 0

    run = project.run(Suite(agent=agent, fixture=slow, trials=3, timeout=2, cases=ONE))

    assert [row["status"] for row in run.rows] == ["passed", "error", "error"]
    assert events == ["down"] * 3


def fails_to_set_up(case):
    raise OSError("no database")
    yield


def fails_to_tear_down(case):
    yield
    raise OSError("no database")


@pytest.mark.parametrize(
    ("hooks", "reason"),
    [
        ({"fixture": fails_to_set_up}, "the fixture failed: OSError: no database"),
        ({"fixture": fails_to_tear_down}, "the fixture's teardown failed: OSError: no database"),
        ({"fixture": lambda case: 5}, "make it a context manager"),
        ({"state": lambda _: {}["rows"]}, "the state function failed: KeyError: 'rows'"),
    ],
)
def test_a_failing_fixture_or_state_leaves_the_trial_ungraded(project, hooks, reason):
    run = project.run(Suite(agent=str, trials=1, cases=ONE, **hooks))

    assert (run.verdict, run.rows[0]["status"]) == ("undecided", "ungraded")
    assert reason in run.rows[0]["reason"]
