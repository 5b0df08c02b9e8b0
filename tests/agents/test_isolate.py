import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support import wait_for

import nofluke
from nofluke import Case, Suite, checks

BOT = """
    import asyncio, ctypes, os, pathlib, re, resource, subprocess, sys, time
    import nofluke

    HOME = pathlib.Path(__file__).parent

    class Outage(nofluke.Ungraded): ...

    @nofluke.tool
    def act(what):
        if what == "exit":
            os._exit(0)
        if what == "exit behind a fork":
            time.sleep(600) if os.fork() == 0 else os._exit(7)
        if what == "segfault":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        if what == "sys.exit":
            sys.exit(0)
        if what == "raise":
            raise KeyError("k")
        if what == "outage":
            raise Outage("the sandbox is down")
        if what in ("hang", "leave a child"):
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            (HOME / "part").write_text(f"{os.getpid()} {child.pid}")
            (HOME / "part").rename(HOME / "pids")
        if what == "hang":
            re.match(r"(a+)+$", "a" * 99 + "!")  # No other thread runs meanwhile.
        return os.getpid()

    def answer(what):
        return act(what)
"""


def suite(*inputs, agent="bot.py:answer", params=None, **more):
    cases = [Case(id=str(n), input=what, checks=[checks.MinLength(0)]) for n, what in enumerate(inputs)]
    agent = {"python": agent, "isolate": True, "params": params or {}}
    return Suite(agent=agent, cases=cases, **{"trials": 1, "concurrency": 1} | more)


def write_suite(project, what):
    cases = f"[{{input: {what}, checks: [{{min_length: 0}}]}}]"
    project.write(
        "suite.yaml", f"agent: {{python: 'bot.py:answer', isolate: true}}\ntrials: 1\ncases: {cases}"
    )


def is_running(pid):
    try:
        os.kill(pid, 0)
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except FileNotFoundError:
        return not Path("/proc").is_dir()
    except ProcessLookupError:
        return False


def all_end(project):
    pids = [int(pid) for pid in (project.folder / "pids").read_text().split()]
    wait_for(lambda: not any(map(is_running, pids)))
    return len(pids) == 2


def own_pid(_):
    return os.getpid()


@pytest.mark.slow
def test_workers_are_used_again_and_end_with_the_run(project):
    run = project.run(suite("a", agent=own_pid, trials=20, concurrency=2))

    pids = {row["output"] for row in run.rows}
    assert run.verdict == "passed"
    assert len(pids) == 2
    assert not any(map(is_running, pids))


def edit_notes(text):
    notes = Path("notes.txt")
    notes.write_text(notes.read_text() + text)
    return [notes.read_text(), Path.cwd() == nofluke.current().folder]


@pytest.mark.slow
def test_the_trials_folder_is_the_working_folder(project):
    project.write("notes.txt", "a")
    case = Case(input="b", files=["notes.txt"], checks=[checks.Equals(["ab", True])])

    run = project.run(
        Suite(agent={"python": edit_notes, "isolate": True}, trials=3, concurrency=1, cases=[case])
    )

    assert (run.verdict, (project.folder / "notes.txt").read_text()) == ("passed", "a")


@pytest.mark.slow
def test_a_worker_that_dies_is_an_error_and_is_replaced(project):
    project.write("bot.py", BOT)

    rows = project.run(suite("exit", "segfault", "exit behind a fork", "fine")).rows

    assert [row["status"] for row in rows] == ["error", "error", "error", "passed"]
    assert "exited with code 0" in rows[0]["reason"]
    assert "Segmentation fault" in rows[1]["reason"]
    assert "exited with code 7" in rows[2]["reason"]


def test_an_exception_reads_as_it_would_in_process_and_keeps_the_worker(project):
    project.write("bot.py", BOT)

    first, *rows, last = project.run(suite("fine", "raise", "sys.exit", "outage", "fine")).rows

    assert [(row["status"], row["reason"].partition(":")[0]) for row in rows] == [
        ("error", "KeyError"),
        ("error", "SystemExit"),
        ("ungraded", "the sandbox is down"),
    ]
    assert "(bot.py:" in rows[0]["reason"]
    assert first["output"] == last["output"]


@pytest.mark.slow
def test_a_timeout_kills_the_group_and_the_trace_shows_where_it_hung(project):
    project.write("bot.py", BOT)

    hung, after = project.run(suite("hang", "fine", timeout=3)).rows

    assert (hung["reason"], after["status"]) == ("timed out after 3 s", "passed")
    assert hung["trace"]["tool_calls"] == [{"name": "act", "args": {"what": "hang"}}]
    assert all_end(project)


@pytest.mark.slow
@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_process_outlives_a_run_that_is_stopped(project, number, code):
    project.write("bot.py", BOT)
    write_suite(project, "hang")
    process = project.start("run", "suite.yaml")
    wait_for((project.folder / "pids").exists)

    process.send_signal(number)

    assert project.finish(process).code == code
    assert all_end(project)


@pytest.mark.slow
def test_prints_reach_stderr_and_exit_handlers_run_and_children_end(project):
    noise = "    import atexit; print('at import'); os.write(1, b'raw {'); atexit.register(print, 'bye')\n"
    project.write("bot.py", BOT + noise)
    write_suite(project, "leave a child")

    finished = project.cli("run", "suite.yaml", "--json")

    assert finished.json["verdict"] == "passed"
    assert [finished.err.count(said) for said in ("at import", "raw {", "bye")] == [2, 2, 2]
    assert all_end(project)


@pytest.mark.slow
def test_starting_a_worker_is_not_the_agents_time(project):
    slow = f"import os, time\nif os.getpid() != {os.getpid()}: time.sleep(2.5)\ndef answer(_): return 'x'"
    project.write("bot.py", slow)

    assert project.run(suite("a", timeout=2)).verdict == "passed"


@pytest.mark.slow
def test_everything_that_an_agent_can_report_crosses_over(project):
    project.write(
        "bot.py",
        """
        import asyncio, os, nofluke
        from opentelemetry import trace

        @nofluke.tool
        async def find(q): ...

        async def answer(text, tone):
            trial = nofluke.current()
            await find(trial.id)
            usage = {"gen_ai.usage.input_tokens": 3, "gen_ai.usage.output_tokens": 4}
            attributes = {"gen_ai.request.model": "m", **usage}
            trace.get_tracer("bot").start_span("chat", attributes=attributes).end()
            return nofluke.Trace([text, tone, trial.fixture["db"], os.environ["SHOP_DB"]], cost=0.5)
        """,
    )

    def fixture(case):
        os.environ["SHOP_DB"] = case.input
        yield {"db": case.input}
        del os.environ["SHOP_DB"]

    called = checks.Calls([{"tool": "find", "args": {"q": "$trial.id"}}])

    rows = project.run(suite("a", "b", params={"tone": "dry"}, fixture=fixture, checks=[called])).rows

    assert [(row["status"], row["output"], row["tokens"], row["cost"]) for row in rows] == [
        ("passed", [text, "dry", text, text], 7, 0.5) for text in "ab"
    ]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"agent": lambda _: "x"}, "needs a function that another process can import"),
        ({"params": {"lock": threading.Lock()}}, "`params` cannot be sent to an isolated agent"),
        ({"fixture": lambda _: (yield threading.Lock())}, "the fixture yielded a value of type lock"),
        ({"fixture": lambda _: (yield [])}, "the agent changed what the fixture yielded"),
    ],
)
def test_what_cannot_cross_to_another_process_is_refused(project, changes, said):
    project.write("bot.py", "import nofluke\ndef answer(_, lock=None): nofluke.current().fixture.append(1)")

    assert said in project.refusal(suite("a", **changes))


@pytest.mark.parametrize(
    ("act", "said"), [("raise OSError('port in use')", "port in use"), ("os._exit(1)", "code 1")]
)
def test_a_file_that_only_the_first_process_can_import_stops_the_run(project, act, said):
    project.write("bot.py", f"import os\nif os.getpid() != {os.getpid()}: {act}\ndef answer(_): ...")

    assert said in project.refusal(suite("a"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("guard", "said"), [("__name__ == '__main__'", "passed"), ("True", "starts another run")]
)
def test_a_script_may_isolate_its_own_function_if_it_guards_its_run(project, guard, said):
    script = f"""
        import nofluke

        def answer(text): return text

        if {guard}:
            case = nofluke.Case(input="a", checks=[nofluke.checks.Equals("a")])
            suite = nofluke.Suite(agent={{"python": answer, "isolate": True}}, trials=1, cases=[case])
            print(nofluke.run(suite).verdict)
    """
    command = [sys.executable, project.write("script.py", script)]

    finished = subprocess.run(command, capture_output=True, text=True, timeout=240)

    assert said in finished.stdout + finished.stderr


def test_a_key_that_only_the_worker_ever_had_is_blanked(project):
    project.write(
        "bot.py",
        """
        import os, uuid

        def answer(_):
            os.environ["VAULT_TOKEN"] = key = uuid.uuid4().hex
            del os.environ["VAULT_TOKEN"]
            return f"signed in with {key}"
        """,
    )

    assert project.run(suite("a")).rows[0]["output"] == "signed in with [secret]"
