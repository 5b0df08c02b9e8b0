"""Workers, schedulers and clients that die."""

import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import wait_for

import nofluke

pytestmark = pytest.mark.slow

# Each call leaves a file in `marks`. While `hold` exists, the later trials do not answer.
AGENT = """
    import os, random, time, nofluke
    from pathlib import Path

    def lease(case):
        (mark := Path({folder!r}, "leases", nofluke.current().id)).touch()
        yield
        mark.unlink(missing_ok=True)

    async def answer(question):
        import asyncio
        trial = nofluke.current()
        Path({folder!r}, "marks", f"{{trial.index}} {{os.getppid()}} {{os.getpid()}}").touch()
        while trial.index >= 10 and os.path.exists(os.path.join({folder!r}, "hold")):
            await asyncio.sleep(0.02)
        return "yes" if random.Random(trial.seed).random() < 0.7 else "no"
"""
SUITE = """
    agent: agent.py:answer
    fixture: agent.py:lease
    seed: 5
    trials: 30
    concurrency: 4
    cases: [{input: a, checks: [{equals: "yes"}]}]
"""


@pytest.fixture
def held(project):
    """Waits until ten trials have finished and four are in flight. Returns each call's index and pids."""
    project.write("agent.py", AGENT.format(folder=str(project.folder)))
    project.write("suite.yaml", SUITE)
    project.write("hold", "")
    for name in ("marks", "leases"):
        (project.folder / name).mkdir()

    def wait():
        wait_for(lambda: len(list(project.folder.glob("marks/*"))) >= 14)
        return [tuple(map(int, mark.name.split())) for mark in project.folder.glob("marks/*")]

    yield wait
    (project.folder / "hold").unlink(missing_ok=True)


def outcomes(run):
    return sorted((row["trial"], row["status"], row["output"]) for row in run.rows)


def is_running(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "zombie" not in status.read_text()


def test_killing_a_worker_loses_no_trial_and_counts_none_twice(project, cluster, held):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(project.run, "suite.yaml", dask=cluster.address)
        try:
            _, victim, child = max(held())
            cluster.kill_worker(victim)
            cluster.add_workers(1, threads=3)
        finally:
            (project.folder / "hold").unlink()
        there = running.result()

    assert len(list(project.folder.glob("marks/*"))) > 30
    assert outcomes(there) == outcomes(project.run("suite.yaml"))
    assert len(there.rows) == 30
    assert "a Dask worker left during the run" in str(there.to_dict()["warnings"])
    wait_for(lambda: not is_running(child))


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_client_that_is_stopped_leaves_nothing_running_and_resumes(project, cluster, held, sent, code):
    before = set(cluster.scratch.glob("*/*/nofluke-*"))
    process = project.start("run", "suite.yaml", "--dask", cluster.address)
    try:
        calls = held()
        assert set(cluster.scratch.glob("*/*/nofluke-*")) > before
    finally:
        process.send_signal(sent)

    assert project.finish(process).code == code
    wait_for(lambda: not any(is_running(child) for _, _, child in calls))
    wait_for(lambda: set(cluster.scratch.glob("*/*/nofluke-*")) <= before)
    assert not list(project.folder.glob("leases/*"))
    (project.folder / "hold").unlink()
    resumed = project.run("suite.yaml", resume="latest", dask=cluster.address)
    assert sent == signal.SIGKILL or len(list(project.folder.glob("marks/*"))) == 34
    assert outcomes(resumed) == outcomes(project.run("suite.yaml"))


def connect_timeout(duration):
    import dask
    import distributed  # noqa: F401  Its defaults must be there before a test changes one.

    return dask.config.set({"distributed.comm.timeouts.connect": duration})


def crashing(once):
    def agent(question):
        import os
        import time

        if question == "bad" and not os.path.exists(once):
            while len(list(Path(once).parent.glob("begun*"))) < 5:
                time.sleep(0.02)
            if once.endswith("once"):
                Path(once).touch()
            Path(f"{once}.over").touch()
            os._exit(7)
        Path(once).with_name(f"begun{question}").touch()
        while not os.path.exists(f"{once}.over"):
            time.sleep(0.02)
        time.sleep(0.1)
        return "fine"

    cases = [nofluke.Case(id=name, input=name) for name in ("bad", *"abcde")]
    return nofluke.Suite(agent=agent, trials=1, checks=[{"equals": "fine"}], cases=cases)


def test_an_agent_that_ends_its_process_is_an_error_and_its_neighbours_are_not(project, cluster):
    run = project.run(crashing(str(project.folder / "always")), dask=cluster.address)

    wrong = [(row["case"], row["status"], row["reason"]) for row in run.rows if row["status"] != "passed"]
    assert [(case, status) for case, status, _ in wrong] == [("bad", "error")]
    assert wrong[0][2].startswith("the agent's process exited with code 7")


def test_a_crash_that_does_not_happen_again_still_counts(project, cluster):
    run = project.run(crashing(str(project.folder / "once")), dask=cluster.address)

    assert run.verdict == "failed"
    (reason,) = [row["reason"] for row in run.rows if row["status"] != "passed"]
    assert "trials in flight did it" in reason


def test_an_agent_that_holds_up_a_workers_process_times_out_alone(project, cluster):
    def agent(question):
        import re
        import time

        time.sleep(0.2)
        return re.match(r"(a+)+$", "a" * 99 + "!") if question == "bad" else time.sleep(0.5) or "fine"

    cases = [nofluke.Case(id=name, input=name) for name in ("bad", *"abcde")]
    suite = nofluke.Suite(agent=agent, trials=1, timeout=3, checks=[{"equals": "fine"}], cases=cases)

    run = project.run(suite, dask=cluster.address)

    wrong = [(row["case"], row["reason"]) for row in run.rows if row["status"] != "passed"]
    assert wrong == [("bad", "timed out after 3 s")]


def test_an_agent_that_kills_the_last_worker_is_an_error_and_the_run_says_what_it_lacks(project, own_cluster):
    def agent(question):
        import os

        os.kill(os.getppid(), signal.SIGKILL)
        os._exit(0)

    own_cluster.add_workers(1)
    suite = nofluke.Suite(agent=agent, trials=2, cases=[nofluke.Case(input="a", checks=[{"equals": "a"}])])
    keywords = {"dask": own_cluster.address, "concurrency": 1}
    with connect_timeout("5s"):
        refusal = project.refusal(suite, **keywords)
    own_cluster.add_workers(1)
    run = project.run(suite, resume="latest", **keywords)

    assert (
        f"has had no workers for 5 s\n  fix: start some with `dask worker {own_cluster.address}`" in refusal
    )
    assert [(row["status"], row["reason"][:20]) for row in run.rows] == [
        ("error", "its Dask worker died")
    ] * 2


def test_a_scheduler_that_dies_or_is_absent_is_named(project, own_cluster, held):
    own_cluster.add_workers(1, threads=4)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(project.refusal, "suite.yaml", dask=own_cluster.address)
        try:
            held()
        finally:
            own_cluster.scheduler.kill()
        assert f"the Dask scheduler at {own_cluster.address} stopped answering" in running.result()

    (project.folder / "hold").unlink()
    assert len(project.run("suite.yaml", resume="latest").rows) == 30


def test_an_address_that_leads_nowhere_is_named(project, held, closed_url):
    address = closed_url.replace("http", "tcp")
    with connect_timeout("1s"):
        assert f"no Dask scheduler answered at {address}" in project.refusal("suite.yaml", dask=address)
        assert "write its address like" in project.refusal("suite.yaml", dask=closed_url)
    assert "there is no run" in project.refusal("suite.yaml", resume="latest")
