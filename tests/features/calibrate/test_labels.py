"""Labels from people, in the terminal and through a spreadsheet."""

import csv
import os
import pty
import subprocess
import sys
import termios

import pytest
from support import wait_for

SUITE = """
    agent: {python: "bot.py:answer"}
    trials: 2
    checks: [{not_contains: oops}, {human: "Is it kind?"}]
    cases: [{id: a, input: "=1+1"}, {id: b, input: "[red]\\e[2J"}, {id: c, input: oops}]
    gate: {pass_rate: 0.6}
"""
LABEL = [sys.executable, "-m", "nofluke", "label"]


@pytest.fixture
def waiting(project):
    project.write("bot.py", "def answer(text): return text")
    return project.run(SUITE)


def typed(keys):
    return subprocess.run(LABEL, input="\n".join(keys), capture_output=True, text=True, timeout=240)


def edit(path, change):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, rows[0], delimiter=";")
        table.writeheader()
        table.writerows(row | change(row) for row in rows)
    return rows


@pytest.mark.slow
def test_the_verdict_waits_for_the_labels_and_follows_them(project, waiting):
    assert (waiting.verdict, waiting.to_dict()["labels_wanted"]) == ("undecided", 4)

    first, rest = typed("nbyxysq"), typed("yy")

    assert "1/4  a, trial 0" in first.stderr
    assert "You said no." in first.stderr
    assert "[red]\\x1b[2J" in first.stderr
    assert "Saved 2 labels" in first.stdout
    assert "UNDECIDED" in first.stdout
    assert "PASSED  The pass rate is 66.7%" in rest.stdout
    assert project.cli("show", "--json").json["trials"]["passed"] == 4
    assert project.cli("regrade").code == 0
    project.write("suite.yaml", SUITE.replace("kind?", "true?"))
    assert project.cli("regrade").code == 3


@pytest.mark.slow
def test_on_a_terminal_one_key_is_an_answer(project, waiting):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(LABEL, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, text=True)
    os.close(theirs)
    try:
        for key in b"nq":
            seen = b""
            while b"q quit" not in seen:
                seen += os.read(ours, 4096)
            wait_for(lambda: not termios.tcgetattr(ours)[3] & termios.ICANON)
            os.write(ours, bytes([key]))

        assert "Saved 1 label for" in project.finish(process).out
    finally:
        process.kill()
        os.close(ours)


@pytest.mark.slow
def test_labels_go_out_to_a_spreadsheet_and_come_back(project, waiting):
    file = project.folder / "labels.csv"
    project.cli("label", "--out", file)
    rows = edit(file, lambda row: {"human": " YES " if row["case"] == "a" else "maybe"})
    bad = project.cli("label", "--from", file)
    overwrite = project.cli("label", "--out", file)
    file.write_text(file.read_text().replace("maybe", "0"))

    good = project.cli("label", "--from", file, "--json")

    assert [(row["case"], row["output"]) for row in rows[:2]] == [("a", "'=1+1"), ("b", "[red]\\x1b[2J")]
    assert (bad.code, overwrite.code) == (2, 2)
    assert "labels.csv:3: `human` is 'maybe'" in bad.err
    assert "may hold labels that this run lacks" in overwrite.err
    assert (good.json["labels"], good.json["runs"][0]["verdict"]) == (4, "failed")
    assert "a person said no: Is it kind?" in project.cli("show", "--case", "b").out


def test_a_person_cannot_be_one_part_of_a_check(project):
    suite = "agent: {python: 'builtins:str'}\ncases: [{input: a, checks: [{any_of: [{human: Fine}]}]}]\n"

    assert "make it a check of its own" in project.refusal(suite)
