import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

IMPORTS = "import os, sys, time, nofluke, concurrent.futures as pool"
CASES = "trials: 2\ncases: [{input: a, checks: [{equals: a}]}]\n"


def suite(project, name, body, extra=""):
    project.write(
        f"{name}.py",
        f"{IMPORTS}\ndef answer(text):\n    {body}\n",
    )
    text = f'agent: {{python: "{name}.py:answer"}}\n{CASES}{extra}'
    return project.write(f"{name}.yaml", text).name


@pytest.mark.slow
def test_init_writes_a_suite_that_runs_and_overwrites_nothing(project):
    project.write("agent.py", "mine")

    assert project.cli("init").code == 0
    assert project.cli("run", "nofluke.yaml").code == 0
    assert project.cli("init").code == 2
    assert (project.folder / "agent.py").read_text() == "mine"


@pytest.mark.slow
def test_init_points_editors_to_the_schema(project):
    project.cli("init", "evals")

    first_line = (project.folder / "evals/nofluke.yaml").read_text().splitlines()[0]
    named = first_line.removeprefix("# yaml-language-server: $schema=")
    assert (project.folder / "evals" / named).read_text() == project.cli("schema").out


def test_a_signal_that_arrives_in_a_finalizer_is_not_lost(project):
    project.write(
        "bot.py",
        """
        import signal, time

        class Connection:
            def __del__(self):
                signal.raise_signal(signal.SIGTERM)

        Connection()
        time.sleep(60)
        answer = str
        """,
    )
    project.write("suite.yaml", "agent: bot.py:answer\ncases: [{input: a, checks: [{equals: a}]}]")

    assert project.cli("run", "suite.yaml").code == 143


@pytest.mark.slow
def test_one_suites_tools_do_not_vouch_for_another_agent_of_the_same_name(project):
    tool = "import nofluke\n@nofluke.tool\ndef refund(): ...\n"
    for folder, head in {"local": tool, "remote": ""}.items():
        project.write(f"{folder}/bot.py", f"{head}def answer(text): return text")
        project.write(
            f"{folder}/suite.yaml",
            "agent: bot.py:answer\ncases: [{input: a, checks: [{not_called: refund}]}]",
        )

    runs = project.cli("run", "local/suite.yaml", "remote/suite.yaml", "--json").json["runs"]

    assert [run["verdict"] for run in runs] == ["passed", "undecided"]


def test_json_is_all_that_stdout_holds_whatever_the_agent_prints(project):
    name = suite(project, "noisy", "print('{'); os.write(1, b'['); os.system('echo child'); sys.exit(0)")

    finished = project.cli("run", name, "--json")

    assert (finished.code, finished.json["trials"]["error"]) == (1, 2)
    assert "child" in finished.err


@pytest.mark.slow
def test_over_several_suites_failed_outranks_undecided(project):
    good, bad = suite(project, "good", "return text"), suite(project, "bad", "return 0")
    unsure = suite(project, "unsure", "raise nofluke.Ungraded('outage')")

    assert project.cli("run", good, unsure).code == 3
    finished = project.cli("run", good, unsure, bad, "--json")
    assert (finished.code, finished.json["verdict"]) == (1, "failed")
    assert [run["verdict"] for run in finished.json["runs"]] == ["passed", "undecided", "failed"]


@pytest.mark.slow
def test_the_process_ends_although_the_agent_and_its_threads_never_do(project):
    name = suite(
        project, "stuck", "pool.ThreadPoolExecutor().submit(time.sleep, 9999).result()", "timeout: 1"
    )

    finished = project.cli("run", name)

    assert finished.code == 1
    assert "timed out after 1 s" in finished.out


@pytest.mark.slow
def test_a_run_is_found_by_id_or_name_and_history_lists_it(project):
    first = project.run(suite(project, "good", "return text"), name="before")
    project.run(suite(project, "bad", "return 0"))

    assert [project.cli("show", run).code for run in (first.id, "before", "latest")] == [0, 0, 1]
    assert "did you mean before?" in project.cli("show", "befor").err
    (_, row) = project.cli("history", "good.yaml").out.splitlines()
    assert row.startswith(f"{first.id} (before)")
    assert "100%" in row


def test_a_terminal_gets_a_progress_bar(project):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "nofluke", "run", suite(project, "good", "return text")]
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=theirs, env={**os.environ, "TERM": "xterm"}
    )
    os.close(theirs)
    drawn = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:  # noqa: PTH123
        while chunk := terminal.read(4096):
            drawn += chunk

    assert process.wait() == 0
    assert b"2/2" in drawn


def test_importing_changes_nothing_and_help_loads_nothing_heavy(project):
    script = """
import asyncio, logging, signal, sys, threading
state = lambda: (logging.root.handlers[:], signal.getsignal(2), threading.active_count(), sys.path[:])
before = state()
import nofluke.cli.main
assert not {"numpy", "aiohttp"} & set(sys.modules)
from nofluke import *
assert state() == before
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
    assert list(project.folder.iterdir()) == []


def test_a_deleted_working_folder_is_named_as_the_cause(project):
    (project.folder / "gone").mkdir()
    script = 'cd gone && rmdir ../gone && exec "$0" -P -m nofluke show'

    done = subprocess.run(["sh", "-c", script, sys.executable], capture_output=True, text=True, timeout=120)

    assert done.returncode == 2 and "the working folder has been deleted" in done.stderr
