import signal
import sqlite3
from contextlib import closing

import pytest
from support import wait_for

BOT = """
    import pathlib, time, nofluke

    def answer(text):
        trial = nofluke.current()
        while trial.index >= 3 and not pathlib.Path("go").exists():
            time.sleep(0.02)
        with open("calls", "a") as calls:
            calls.write(trial.id + "\\n")
        return text

    def fixture(case):
        mark = pathlib.Path("open-" + nofluke.current().id)
        mark.touch()
        yield
        mark.unlink()
"""
SUITE = """
    agent: {python: "bot.py:answer"}
    fixture: "bot.py:fixture"
    trials: 10
    checks: [{equals: $input}]
    cases: [{id: a, input: x}, {id: b, input: y}]
"""


def stored_trials(project):
    try:
        with closing(sqlite3.connect(f"file:{project.folder}/.nofluke/runs.db?mode=ro", uri=True)) as db:
            return db.execute("SELECT count(*) FROM trial").fetchone()[0]
    except sqlite3.OperationalError:
        return 0


def interrupted(project, number=signal.SIGINT):
    project.write("bot.py", BOT)
    project.write("suite.yaml", SUITE)
    process = project.start("run", "suite.yaml", "--json")
    wait_for(lambda: stored_trials(project) == 6)
    process.send_signal(number)
    finished = project.finish(process)
    project.write("go", "")
    return finished


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_a_stopped_run_keeps_its_trials_and_resumes_to_the_exact_total(project, number, code):
    stopped = interrupted(project, number)
    assert stopped.code == code
    if number != signal.SIGKILL:
        assert stopped.json["verdict"] == "undecided"
        assert f"nofluke run --resume {stopped.json['run']}" in stopped.err
        assert not list(project.folder.glob("open-*"))
    assert project.cli("show").code == 3

    resumed = project.cli("run", "--resume", "latest", "--json")

    calls = (project.folder / "calls").read_text().split()
    assert (resumed.code, resumed.json["trials"]["total"]) == (0, 20)
    assert len(calls) == len(set(calls)) == 20


@pytest.mark.slow
def test_resume_is_refused_after_a_change_and_says_which(project):
    interrupted(project)
    edits = {
        "the input of case a changed": ("input: x", "input: z"),
        "the checks of case a changed": ("equals", "contains"),
        "the trials of case a changed": ("trials: 10", "trials: 12"),
        "case b was removed; case c was added": ("id: b", "id: c"),
    }

    for said, edit in edits.items():
        assert said in project.refusal(SUITE.replace(*edit), resume="latest")
    assert "--trials has changed" in project.refusal(SUITE, resume="latest", trials=5)
    project.write("bot.py", BOT.replace("return text", "return text + ''"))
    assert "the agent changed" in project.refusal(SUITE, resume="latest")
    project.write("bot.py", BOT)
    assert (
        project.run(SUITE + "    concurrency: 2  # Not a change of meaning.\n", resume="latest").verdict
        == "passed"
    )


def test_failed_runs_only_the_cases_that_fell_short(project):
    project.write("bot.py", "def answer(text): return 'x'")
    suite = SUITE.replace('fixture: "bot.py:fixture"', "")
    project.run(suite)
    project.write("bot.py", "def answer(text): return text")

    again = project.run(suite, failed=True)

    assert (again.verdict, [case["id"] for case in again.to_dict()["cases"]]) == ("passed", ["b"])
    assert "no case failed" in project.refusal(suite, failed=True)


def test_a_dry_run_counts_the_calls_and_makes_none(project):
    project.write("bot.py", BOT)
    project.write("suite.yaml", SUITE)

    finished = project.cli("run", "suite.yaml", "--dry-run", "--trials", "7")

    assert finished.code == 0
    assert "2 cases, 14 trials, 14 agent calls" in finished.out
    assert not {"calls", ".nofluke"} & {path.name for path in project.folder.iterdir()}
