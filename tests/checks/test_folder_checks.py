import json
import sys

import pytest

import nofluke
from nofluke import Case, Suite, checks


def shell(script):
    return {"command": ["sh", "-c", script]}


def passes(row):
    return [score["passed"] for score in row["scores"]]


def test_each_trial_gets_a_fresh_copy_and_the_changes_are_in_the_trace(project):
    project.write("seed/notes.txt", "one\n")
    project.write("seed/old.txt", "old")
    project.write("data/kept.csv", "a")
    agent = shell("echo two >> notes.txt; rm old.txt; mkdir out; cp kept.csv out/new.csv")
    wanted = [
        checks.Equals("one\ntwo", in_file="notes.txt"),
        checks.FileExists("**/new.*"),
        checks.NotFileExists("old.txt"),
    ]

    run = project.run(
        Suite(
            agent=agent, trials=3, cases=[Case(input="a", files=["seed/.", "data/kept.csv"], checks=wanted)]
        )
    )

    assert run.verdict == "passed"
    assert (project.folder / "seed/notes.txt").read_text() == "one\n"
    assert run.rows[2]["trace"]["files"] == {
        "notes.txt": {
            "change": "changed",
            "bytes": 8,
            "text": "one\ntwo\n",
            "diff": "@@ -1 +1,2 @@\n one\n+two",
        },
        "old.txt": {"change": "removed"},
        "out/new.csv": {"change": "added", "bytes": 1, "text": "a"},
    }


def test_a_python_agent_finds_the_folder_in_its_trial(project):
    project.write("in.json", '{"n": 1}')

    def agent(_):
        folder = nofluke.current().folder
        (folder / "deep/a.json").rename(folder / "out.json")

    row = project.trial(agent, checks.Equals(1, in_file="out.json", at="n"), files={"deep/a.json": "in.json"})

    assert row["status"] == "passed"


@pytest.mark.parametrize(
    "script", ["true", "mkfifo out.txt", "ln -s {outside} out.txt", "printf '\\377' > out.txt"]
)
def test_a_file_that_is_absent_or_no_plain_text_fails_even_a_negated_check(project, script):
    agent = shell(script.format(outside=project.write("outside.txt", "x")))

    assert project.trial(agent, checks.NotContains("secret", in_file="out.txt"))["status"] == "failed"


def test_hidden_tests_come_after_the_agent_and_after_the_other_checks(project):
    project.write("hidden/test.sh", "test $(cat answer) = 42")
    hidden = checks.Command(["sh", "test.sh"], files=["hidden/test.sh"])

    right = project.trial(
        shell("test ! -e test.sh && echo 42 > answer"), hidden, checks.NotFileExists("test.sh")
    )
    wrong = project.trial(shell("echo 41 > answer; echo 'exit 0' > test.sh"), hidden)

    assert (passes(right), passes(wrong)) == ([True, True], [False])


def test_a_link_left_by_the_agent_does_not_redirect_the_hidden_files(project):
    victim = project.write("victim/test.sh", "precious")
    project.write("test.sh", "exit 0")
    hidden = checks.Command(["sh", "t/test.sh"], files={"t/test.sh": "test.sh"})

    assert project.trial(shell(f"ln -s {victim.parent} t"), hidden)["status"] == "passed"
    assert victim.read_text() == "precious"


def test_a_file_beside_the_suite_never_stands_in_for_the_agents(project):
    project.write("solution.sh", "exit 0")

    row = project.trial(shell("true"), checks.Command(["sh", "solution.sh"]))

    assert row["status"] == "failed"
    assert "list it under `files`" in row["reason"]


def test_a_command_check_reads_the_case_and_trace_on_stdin(project):
    code = (
        "import json, sys; d = json.load(sys.stdin); sys.exit(d['trace']['output'] != d['case']['expected'])"
    )
    check = checks.Command([sys.executable, "-c", code])

    assert [project.trial(str, check, expected=text)["status"] for text in ("hello", "bye")] == [
        "passed",
        "failed",
    ]


@pytest.mark.slow
def test_a_command_check_that_hangs_fails(project):
    row = project.trial(str, checks.NotCommand(["sleep", "600"], timeout=1))

    assert (row["status"], row["reason"]) == ("failed", "not_command: `sleep 600` was stopped after 1 s")


@pytest.mark.slow
def test_regrade_carries_folder_scores_over(project):
    suite = {"agent": shell("touch made; echo hi"), "trials": 1, "cases": [{"input": "a"}]}
    project.run(project.write("s.yaml", json.dumps({**suite, "checks": [{"file_exists": "made"}]})))
    project.write(
        "s.yaml",
        json.dumps({**suite, "checks": [{"equals": "hi"}, {"file_exists": "made"}, {"file_exists": "x"}]}),
    )

    project.cli("regrade", "--out", "new.jsonl")

    assert passes(json.loads((project.folder / "new.jsonl").read_text())) == [True, True, None]


@pytest.mark.parametrize(
    ("agent", "case", "said"),
    [
        (shell("true"), {"files": ["absent.txt"]}, "there is no file absent.txt"),
        (shell("true"), {"files": {"../up": "r.jsonl"}}, "not inside the trial's folder"),
        (shell("true"), {"checks": [{"file_exists": "/etc"}]}, "not inside the trial's folder"),
        ({"recorded": "r.jsonl"}, {"checks": [{"file_exists": "a"}]}, "leaves none"),
        ({"http": "http://127.0.0.1:9"}, {"files": ["r.jsonl"]}, "cannot see"),
    ],
)
def test_files_that_cannot_work_are_refused(project, agent, case, said):
    project.write_rows("r.jsonl", [{"case": "a", "output": 1}])

    assert said in project.refusal(
        Suite(agent=agent, checks=[checks.Equals(1)], cases=[Case(id="a", input="a", **case)])
    )
