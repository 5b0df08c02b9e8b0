"""User code that ends its process or holds it up, under the command's supervisor."""

import json
import signal

import pytest
from support import wait_for

BOT = """
    import asyncio, atexit, ctypes, multiprocessing, os, pathlib, re, resource, signal, sys, time
    import nofluke

    def act(what):
        with open("calls", "a") as calls:
            calls.write(what + "\\n")
        if what.endswith(" once"):
            if os.path.exists("done"):
                return
            pathlib.Path("done").touch()
            what = what.removesuffix(" once")
        if what == "_exit":
            os._exit(0)
        if what == "native exit":
            ctypes.CDLL(None).exit(0)
        if what == "exec":
            os.execvp("true", ["true"])
        if what == "kill group":
            os.killpg(0, signal.SIGKILL)
        if what == "segfault":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        if what == "regex":
            re.match(r"(a+)+$", "a" * 99 + "!")  # No other thread runs meanwhile.
        if what == "sleep with the lock":
            ctypes.PyDLL(None).sleep(600)
        if what == "sleep":
            time.sleep(600)
        if what == "fork":
            child = multiprocessing.get_context("fork").Process(target=int)
            child.start()
            child.join()
        if what == "exit handler":
            atexit.register(os._exit, 0)

    def answer(what):
        time.sleep(0.1)
        act(what)
        time.sleep(0.3)
        return what

    async def async_answer(what):
        await asyncio.sleep(0.1)
        act(what)
        await asyncio.sleep(0.3)
        return what

    def echo(what):
        return what

    def check(context):
        return bool(answer(context.output))

    def fixture(case):
        yield act(case.input)
"""


def write(project, *inputs, **settings):
    project.write("bot.py", BOT)
    cases = [{"id": f"c{at}", "input": what} for at, what in enumerate(inputs)]
    suite = {"agent": "bot.py:answer", "trials": 1, "timeout": 3, "checks": [{"min_length": 1}]}
    return project.write("suite.yaml", json.dumps({**suite, "cases": cases, **settings}))


def outcomes(project, *args):
    done = project.cli(*args, "--json", "--out", "rows.jsonl")
    rows = map(json.loads, (project.folder / "rows.jsonl").read_text().splitlines())
    ordered = sorted(rows, key=lambda row: row["case"])
    return done, [(row["status"], row["reason"].partition(": one of ")[0]) for row in ordered]


def run(project, *inputs, **settings):
    return outcomes(project, "run", write(project, *inputs, **settings))


def calls(project):
    return (project.folder / "calls").read_text().splitlines()


PASSED = ("passed", "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "what", "how"),
    [
        ("answer", "_exit", "exited with code 0"),
        ("answer", "native exit", "exited with code 0"),
        ("async_answer", "exec", "exited with code 0"),
        ("async_answer", "kill group", "was ended by a signal: Killed"),
        ("answer", "segfault", "was ended by a signal: Segmentation fault"),
    ],
)
def test_a_trial_that_ends_the_process_is_an_error_and_its_neighbours_are_not(project, agent, what, how):
    done, rows = run(project, "a", what, "b", "c", agent=f"bot.py:{agent}")

    assert (done.code, done.json["verdict"]) == (1, "failed")
    assert rows == [PASSED, ("error", f"the agent's process {how}"), PASSED, PASSED]
    assert len(project.cli("history", "--json").json["runs"]) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "what"),
    [
        ("answer", "regex"),
        ("answer", "sleep with the lock"),
        ("async_answer", "regex"),
        ("async_answer", "sleep"),
    ],
)
def test_a_trial_that_holds_up_the_process_times_out_and_the_run_goes_on(project, agent, what):
    done, rows = run(project, "a", what, "b", "c", agent=f"bot.py:{agent}", concurrency=3)

    assert done.code == 1
    assert rows == [PASSED, ("error", "timed out after 3 s"), PASSED, PASSED]


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "what"), [("answer", "regex once"), ("async_answer", "sleep once")])
def test_a_hang_that_would_not_happen_again_is_charged_to_its_own_trial(project, agent, what):
    _, rows = run(project, "a", what, "b", agent=f"bot.py:{agent}")

    assert rows == [PASSED, ("error", "timed out after 3 s"), PASSED]
    assert calls(project).count(what) == 1


@pytest.mark.slow
def test_an_exit_that_does_not_happen_again_costs_exactly_one_trial(project):
    done, rows = run(project, "a", "_exit once", "b")

    assert done.code == 1
    assert sorted(status for status, _ in rows) == ["error", "passed", "passed"]


@pytest.mark.slow
def test_an_agent_that_always_exits_fails_every_trial(project):
    done, rows = run(project, "_exit", trials=3)

    assert (done.code, [status for status, _ in rows]) == (1, ["error"] * 3)


@pytest.mark.slow
def test_trials_that_had_finished_are_not_paid_for_again(project):
    run(project, "a", "b", "_exit", "c", concurrency=1)

    assert calls(project) == ["a", "b", "_exit", "c"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("what", "reason"),
    [
        ("regex", "check: the check gave no answer in 3 s"),
        ("_exit", "check: the check's process exited with code 0"),
    ],
)
def test_a_check_that_sticks_or_exits_leaves_its_trial_ungraded(project, what, reason):
    done, rows = run(project, "a", what, agent="bot.py:echo", checks=[{"python": "bot.py:check"}])

    assert (done.code, rows) == (3, [PASSED, ("ungraded", reason)])


@pytest.mark.slow
def test_a_check_that_exits_does_not_excuse_a_wrong_answer(project):
    checks = [{"python": "bot.py:check"}, {"equals": "right"}]

    done, rows = run(project, "_exit", agent="bot.py:echo", checks=checks)

    assert (done.code, rows[0][0]) == (1, "failed")


@pytest.mark.slow
def test_a_fixture_that_exits_leaves_its_trial_ungraded(project):
    done, rows = run(project, "a", "_exit", agent="bot.py:echo", fixture="bot.py:fixture")

    assert (done.code, rows) == (3, [PASSED, ("ungraded", "the fixture's process exited with code 0")])


@pytest.mark.slow
def test_a_regrade_of_the_latest_run_goes_on_after_a_check_exits(project):
    run(project, "a", "_exit", agent="bot.py:echo")
    write(project, "a", "_exit", agent="bot.py:echo", checks=[{"python": "bot.py:check"}])

    done, rows = outcomes(project, "regrade", "latest")

    assert (done.code, [status for status, _ in rows]) == (3, ["passed", "ungraded"])
    assert len(project.cli("history", "--json").json["runs"]) == 2


@pytest.mark.slow
def test_a_new_process_keeps_the_baseline_and_the_cases_that_the_command_began_with(project):
    first, _ = run(project, "a", "b", agent="bot.py:echo", checks=[{"equals": "a"}])
    write(project, "a", "_exit")

    done, rows = outcomes(project, "run", "suite.yaml", "--failed", "--baseline", "latest")

    assert [status for status, _ in rows] == ["error"], done.err
    assert first.json["run"] in json.dumps(done.json["comparison"])


@pytest.mark.slow
def test_an_exit_in_the_second_suite_does_not_run_the_first_again(project):
    write(project, "a").rename("first.yaml")
    write(project, "_exit", "b", concurrency=1)

    done = project.cli("run", "first.yaml", "suite.yaml", "--json")

    assert [one["verdict"] for one in done.json["runs"]] == ["passed", "failed"]
    assert calls(project) == ["a", "_exit", "b"]


@pytest.mark.slow
def test_a_thread_that_spins_on_after_its_timeout_is_ended_and_no_trial_runs_twice(project):
    project.write(
        "spin.py",
        """
        import os, time, nofluke
        FIRST = not os.path.exists("calls")

        def answer(_):
            with open("calls", "a") as calls:
                calls.write(f"{nofluke.current().index}\\n")
            while nofluke.current().index == 0:
                pass
            time.sleep(FIRST * 0.5)
            return "first" if FIRST else "second"
        """,
    )

    done, rows = run(project, "a", agent="spin.py:answer", trials=100, concurrency=1)

    assert "still using the CPU" in done.err
    assert sorted(rows) == [("error", "timed out after 3 s")] + [PASSED] * 99
    assert calls(project) == [str(index) for index in range(100)]


@pytest.mark.slow
def test_a_slow_import_costs_one_trial_and_not_the_process(project):
    project.write("heavy.py", "import time\ntime.sleep(7)")
    project.write("lazy.py", "async def answer(text):\n    import heavy\n    return text")

    _, rows = run(project, "a", "b", "c", agent="lazy.py:answer")

    assert rows == [("error", "timed out after 3 s"), PASSED, PASSED]


@pytest.mark.slow
def test_a_wait_for_the_store_is_charged_to_no_trial(project):
    project.write(
        "locks.py",
        """
        import asyncio, sqlite3, threading

        async def answer(text):
            await asyncio.sleep(0.2 if text == "a" else 0.5)
            if text == "a":  # As another process might.
                store = sqlite3.connect(".nofluke/runs.db", check_same_thread=False)
                store.execute("BEGIN IMMEDIATE")
                threading.Timer(7, store.close).start()
            return await asyncio.sleep(0.01, text)
        """,
    )

    assert run(project, "a", "b", agent="locks.py:answer")[1] == [PASSED, PASSED]


@pytest.mark.slow
@pytest.mark.parametrize("act", ["os._exit(0)", "os.execvp('true', ['true'])"])
def test_an_exit_on_import_is_no_verdict(project, act):
    project.write("exits.py", f"import os\n{act}")

    done = project.cli("run", write(project, "a", agent="exits.py:answer"), "--json")

    assert done.code == 3
    assert "exited with code 0 outside any trial" in done.json["error"]


@pytest.mark.slow
@pytest.mark.parametrize(("expected", "code"), [("exit handler", 0), ("something else", 1)])
def test_an_exit_handler_cannot_change_the_verdicts_code(project, expected, code):
    assert run(project, "exit handler", checks=[{"equals": expected}])[0].code == code


@pytest.mark.slow
def test_a_forked_child_may_end_as_it_likes(project):
    assert run(project, "fork")[1] == [PASSED]


@pytest.mark.slow
def test_a_judge_that_exits_stops_its_calibration(project):
    project.write("judge.py", "import os\ndef judge(prompt): os._exit(0)")
    write(project, "a", judge={"agent": "judge.py:judge"}, checks=[{"judge": {"checklist": ["Polite"]}}])
    project.write("labels.csv", "input,output,human\na,b,pass\nc,d,fail\n")

    done = project.cli("calibrate", "labels.csv", "--suite", "suite.yaml")

    assert done.code == 2
    assert "the judge's own code ended or blocked the process" in done.err


HANDLERS = {
    "exits with 0": "signal.signal(number, lambda *_: sys.exit(0))",
    "ignores it": "signal.signal(number, signal.SIG_IGN)",
}


def started_with_handler(project, handler, what, agent="answer"):
    suite = write(project, what, agent=f"handled.py:{agent}", timeout=600, trials=1000)
    lines = ["from bot import *", "for number in (signal.SIGINT, signal.SIGTERM):", f"    {handler}"]
    project.write("handled.py", "\n".join(lines))
    process = project.start("run", suite)
    wait_for((project.folder / "calls").exists)
    return process


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("handler", HANDLERS)
def test_a_signal_stops_the_run_in_good_order_whatever_handler_the_agent_set(project, handler, number):
    process = started_with_handler(project, HANDLERS[handler], "a")

    process.send_signal(number)

    done = project.finish(process)
    assert done.code == 128 + number
    assert "UNDECIDED" in done.out and "To finish: nofluke run --resume" in done.err


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "what"), [("answer", "regex"), ("async_answer", "sleep")])
def test_one_signal_stops_a_run_that_is_stuck(project, agent, what):
    process = started_with_handler(project, "pass", what, agent)

    process.terminate()

    assert project.finish(process).code == 143
    assert project.cli("show", "--json").json["trials"]["total"] == 0


@pytest.mark.slow
def test_a_handler_that_exits_with_0_is_not_green_when_the_agent_signals_itself(project):
    project.write(
        "signals.py",
        """
        import os, signal, sys, time
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

        def answer(_):
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(600)
        """,
    )

    done = project.cli("run", write(project, "a", agent="signals.py:answer", timeout=600))

    assert done.code == 3
    assert "signals.py:2 called sys.exit" in done.err
