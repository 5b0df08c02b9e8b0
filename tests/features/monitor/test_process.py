"""The real monitor, against an agent and a webhook on loopback."""

import json
import signal
import threading
from datetime import UTC, datetime

import pytest
from servers import HANG, Answer
from support import wait_for

import nofluke
from nofluke.features.monitor.schedule import schedule_of
from nofluke.store.store import Store, store_path
from nofluke.workflows.baselines.save_run import save_baseline

pytest_plugins = ["servers"]


def stored_runs():
    with Store(store_path(None)) as store:
        return store.runs()


@pytest.mark.slow
def test_up_down_down_a_webhook_outage_a_restart_and_up(project, serve, monkeypatch):
    state = {"agent": "up", "webhook": "up"}
    heard, refused, between_rounds = [], [], threading.Semaphore(0)

    def webhook(asked):
        (heard if state["webhook"] == "up" else refused).append(asked.body)
        return "ok" if state["webhook"] == "up" else Answer(503)

    def dashboard(_):  # Holds the monitor at the end of each round, while the world is changed.
        between_rounds.acquire()
        return "ok"

    agent = serve(lambda _: "right" if state["agent"] == "up" else Answer(500, "down"))
    board = serve(dashboard)
    monkeypatch.setenv("HOOK", f"{serve(webhook).url}/hush-hush")
    suite = f"""
        agent: {{http: "{agent.url}"}}
        seed: 1
        checks: [{{equals: right}}]
        cases: [{{id: a, input: a}}, {{id: b, input: b}}]
        gate: {{baseline: good.json}}
        alerts: [{{webhook: "${{HOOK}}"}}]
        monitor: {{post: "{board.url}"}}
        """
    project.run(suite, trials=20)
    save_baseline("latest", store_path(None), project.folder / "good.json")

    def after_round(number, **changes):
        wait_for(lambda: len(board.requests) == number)
        state.update(changes)
        return [alert["event"] for alert in heard]

    first = project.start("monitor", "suite.yaml", "--every", "0.1s")
    try:
        assert after_round(1, agent="down") == []
        between_rounds.release()
        assert after_round(2) == ["started"]
        between_rounds.release()
        assert after_round(3, agent="up", webhook="down") == ["started"]
        between_rounds.release()
        assert after_round(4) == ["started"]
    finally:
        first.terminate()
        stopped = project.finish(first)
        between_rounds.release(10)
    state["webhook"] = "up"
    second = project.cli("monitor", "suite.yaml", "--once", "--json", "--baseline", "good.json")

    start, end = heard
    assert (start["severity"], start["pass_rate"], start["failing_cases"]) == ("critical", 0, ["a", "b"])
    assert (end["event"], end["pass_rate"], end["incident"]) == ("ended", 1, start["incident"])
    assert refused == [end]
    assert (stopped.code, second.code, second.json["severity"]) == (128 + signal.SIGTERM, 0, "ok")
    assert [line.split(": ")[1].split()[0] for line in stopped.out.splitlines()] == [
        "ok.",
        "CRITICAL.",
        "still",
    ]
    assert "hush-hush" not in f"{stopped}{second}"
    assert "Traceback" not in stopped.err
    assert len({run.seed for run in stored_runs()}) == 1 + 5 + 1  # The baseline, the rounds, a confirmation.


@pytest.mark.slow
@pytest.mark.parametrize(
    ("on_import", "said"),
    [
        (False, "must pass every trial"),
        (True, "could not be run: the process that runs your code exited with code 0"),
    ],
)
def test_an_agent_that_kills_its_process_is_an_alert_and_the_monitor_goes_on(project, serve, on_import, said):
    hook = serve("ok")
    project.write(
        "bot.py",
        f"""
        import ctypes, os, sys
        def answer(question):
            if not os.path.exists("died"):
                open("died", "w").close()
                ctypes.CDLL(None)._exit(0)
            return "right"
        if {on_import} and "run" in sys.argv:
            answer("")
        """,
    )
    cases = [{"input": "a", "checks": [{"equals": "right"}]}]
    project.write("suite.yaml", json.dumps({"agent": "bot.py:answer", "cases": cases, "alerts": hook.url}))

    monitor = project.start("monitor", "suite.yaml", "--cron", "* * * * * *")
    try:
        wait_for(lambda: len(hook.requests) == 2)
    finally:
        monitor.terminate()
        project.finish(monitor)

    start, end = (request.body for request in hook.requests)
    assert said in start["reason"]
    assert end["event"] == "ended"


@pytest.mark.slow
def test_rounds_never_overlap_and_a_round_that_is_stopped_is_no_alert(project, serve):
    agent, hook = serve("right", HANG), serve("ok")
    cases = [{"input": "a", "checks": [{"equals": "right"}]}]
    suite = {"agent": {"http": agent.url}, "concurrency": 1, "cases": cases, "alerts": hook.url}
    project.write("suite.yaml", json.dumps(suite))

    monitor = project.start("monitor", "suite.yaml", "--every", "1s")
    try:
        wait_for(lambda: len(agent.requests) == 2)
        other = project.cli("monitor", "suite.yaml", "--once")
    finally:
        monitor.terminate()
        stopped = project.finish(monitor)

    assert other.code == 2
    assert "another monitor is running suite.yaml" in other.err
    assert (stopped.code, hook.requests, len(agent.requests)) == (143, [], 2)
    assert [run.finished for run in stored_runs()] == [False]


@pytest.mark.slow
def test_a_run_that_hangs_is_stopped_and_told(project, serve):
    hook = serve("ok")
    project.write("bot.py", "import time\ntime.sleep(600)\n")
    suite = {"agent": "bot.py:answer", "cases": [{"input": "a", "checks": [{"equals": "a"}]}]}
    project.write("suite.yaml", json.dumps(suite | {"alerts": hook.url, "monitor": {"timeout": "1s"}}))

    assert project.cli("monitor", "suite.yaml", "--once").code == 2
    assert "raise `monitor.timeout`" in hook.requests[0].body["text"]


def test_times_that_pass_during_a_round_are_skipped():
    noon = datetime(2026, 1, 5, 12, tzinfo=UTC).timestamp()
    hourly, at_half_past = schedule_of("1h", None, once=False), schedule_of(None, "30 * * * *", once=False)

    assert hourly.due(None, noon) == noon
    assert hourly.due(noon, noon + 60) == noon + 3600
    assert hourly.due(noon, noon + 9000) == noon + 3 * 3600
    assert at_half_past.due(None, noon) == noon + 1800
    assert at_half_past.due(noon + 1800, noon + 1800.2) == noon + 5400
    assert at_half_past.due(noon + 1800, noon + 9001) == noon + 12600


@pytest.mark.parametrize(
    ("every", "cron", "once", "message"),
    [
        (None, None, False, "say when to run"),
        ("1h", None, True, "say when to run"),
        ("60", None, False, "add a unit"),
        ("0s", None, False, "should be a time"),
        (None, "61 * * * *", False, "bad minute"),
        (None, "0 0 30 2 *", False, "bad day-of-month"),
    ],
)
def test_a_bad_schedule_is_refused(every, cron, once, message):
    with pytest.raises(nofluke.NoflukeError, match=message):
        schedule_of(every, cron, once=once)
