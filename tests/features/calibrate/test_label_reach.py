"""What a labeller is shown in the terminal and the CSV, and which runs a label reaches."""

import csv
import json
import subprocess
import sys

import pytest

import nofluke
from nofluke.features.calibrate.labelling import Labelling, label_weights, round_of
from nofluke.store.labels import labels_of
from nofluke.store.store import Store, store_path

TALK = [
    {"role": "system", "content": "Never refund. " + "Be brief. " * 3000 + "Really."},
    {"role": "user", "content": "It broke."},
    {"role": "assistant", "content": "Sorry to hear it."},
    {"role": "user", "content": "Well?"},
]
JUDGE = """
def judge(prompt):
    with open("prompts", "a") as file:
        print(repr(prompt), file=file)
    return {"items": [{"item": 1, "reason": "so", "pass": True}]}
"""
KIND, POLITE = {"human": "Is it kind?"}, {"judge": {"checklist": ["is polite"]}}


def suite(project, cases, *checks, **more):
    project.write("bot.py", "def answer(asked): return 'A reply.'")
    project.write("judge.py", JUDGE)
    fields = {"agent": {"python": "bot.py:answer"}, "trials": 1, "checks": checks, "cases": cases, **more}
    return project.write("s.yaml", json.dumps(fields | {"judge": {"agent": {"python": "judge.py:judge"}}}))


def typed(keys, *args):
    command = [sys.executable, "-m", "nofluke", "label", *args]
    return subprocess.run(command, input="\n".join(keys), capture_output=True, text=True, timeout=240)


def label(run, answers):
    with Store(store_path(None)) as store:
        Labelling(store, store.find_run(run.id)).save(answers)


def verdicts(*runs):
    return [nofluke.load(run.id).verdict for run in runs]


def fill_in(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(row | {"human": "yes"} for row in rows)
    return rows


@pytest.mark.slow
def test_the_terminal_and_the_file_show_the_conversation_that_the_judge_saw(project):
    cases = [{"id": "a", "messages": TALK, "variations": ["So?"]}, {"id": "b", "turns": ["Hi.", "Bye."]}]
    nofluke.run(suite(project, cases, POLITE, trials=2))
    prompts = project.folder / "prompts"
    in_the_run = sorted(prompts.read_text().splitlines())
    prompts.unlink()

    asked = typed("s", "--case", "a", "--trial", "1").stderr
    project.cli("label", "--out", "l.csv")
    rows = fill_in(project.folder / "l.csv")
    project.cli("calibrate", "l.csv", "--suite", "s.yaml")

    assert all(text in asked for text in ("Really.", "It broke.", "Sorry to hear it.", "So?"))
    assert len(rows) == 4
    for row in rows:
        assert any(repr(row["conversation"] + "\n</data")[1:-1] in prompt for prompt in in_the_run)
    assert sorted(prompts.read_text().splitlines()) == in_the_run


def test_a_run_that_stored_no_messages_says_so_and_can_be_labelled(project):
    run = nofluke.run(suite(project, [{"id": "a", "messages": TALK}], KIND))
    with Store(store_path(None)) as store:
        with store.writing() as db:
            db.execute("UPDATE run_case SET record = json_remove(record, '$.messages')")
        shown = Labelling(store, store.find_run(run.id)).question(("a", 0, "human")).conversation.text
    label(run, {("a", 0, "human"): True})

    assert all(text in shown for text in ("It broke.", "stored only the first and last", "Well?"))
    assert verdicts(run) == ["passed"]


def test_a_run_that_stored_only_last_messages_says_so(project):
    given = {"bare": {"messages": TALK}, "plain": {"input": "Hello"}}
    cases = [nofluke.Case(id=name, **fields) for name, fields in given.items()]
    run = nofluke.run(nofluke.Suite(agent=lambda _: "A reply.", trials=1, checks=[KIND], cases=cases))
    with Store(store_path(None)) as store:
        with store.writing() as db:
            db.execute("UPDATE run_case SET record = json_remove(record, '$.messages', '$.opening')")
        labelling = Labelling(store, store.find_run(run.id))
        shown = {name: labelling.question((name, 0, "human")).conversation for name in given}

    assert all(text in shown["bare"].text for text in ("did not store any earlier messages", "user: Well?"))
    assert shown["plain"].messages == []


@pytest.mark.slow
def test_a_label_is_changed_by_naming_its_case(project):
    run = nofluke.run(suite(project, [{"id": "a", "input": "x"}], KIND))
    label(run, {("a", 0, "human"): False})

    assert "You said no." in typed("y", "--case", "a").stderr
    assert verdicts(run) == ["passed"]
    assert "was asked in trial 5" in typed("", "--case", "a", "--trial", "5").stderr


def test_a_label_reaches_each_run_that_asks_the_same_question_and_no_other(project):
    cases = [{"id": "a", "input": "x"}]
    source = nofluke.run(suite(project, cases, KIND))
    suite(project, [{"id": "renamed", "input": "x"}], {"not_human": "Is it kind?"})
    negated = nofluke.regrade(source.id)
    suite(project, cases, {"human": "Is it true?"})
    other = nofluke.regrade(source.id)

    label(negated, {("renamed", 0, "not_human"): True})
    assert verdicts(source, negated, other) == ["passed", "failed", "undecided"]
    label(source, {("a", 0, "human"): False})
    label(other, {("a", 0, "human"): True})
    assert verdicts(source, negated, other) == ["failed", "passed", "passed"]


def test_a_question_that_another_regrade_has_answered_is_not_asked_again(project):
    cases = [{"id": "a", "input": "x"}]
    source = nofluke.run(suite(project, cases, {"contains": "reply"}))
    suite(project, cases, KIND)
    label(nofluke.regrade(source.id), {("a", 0, "human"): True})
    again = nofluke.regrade(source.id)

    with Store(store_path(None)) as store:
        assert round_of([Labelling(store, store.find_run(again.id))]) == []
    assert verdicts(again) == ["passed"]


def test_a_label_for_a_judge_follows_a_renamed_case_and_keeps_its_weight_when_corrected(project):
    source = nofluke.run(suite(project, [{"id": "a", "input": "x"}], POLITE, trials=3))
    suite(project, [{"id": "renamed", "input": "x"}], POLITE, trials=3)
    regrade = nofluke.regrade(source.id)

    label(regrade, {("renamed", 1, "judge"): True})
    label(source, {("a", 1, "judge"): False})

    with Store(store_path(None)) as store:
        assert labels_of(store, store.find_run(regrade.id)) == [(regrade.id, "renamed", 1, "judge", False)]
        assert label_weights(store, store.find_run(source.id)) == {("a", 1, "judge"): 3}


@pytest.mark.slow
def test_variants_are_labelled_together_in_the_terminal_and_in_one_file(project):
    path = suite(project, [{"id": "a", "input": "x"}], KIND, variants={"old": {}, "new": {}})
    nofluke.run(path, variant=["old", "new"])

    asked = typed("nn")
    project.cli("label", "--out", "l.csv")
    rows = fill_in(project.folder / "l.csv")
    read = project.cli("label", "latest", "--from", "l.csv", "--json").json

    assert all(f"({name})" in asked.stdout and name not in asked.stderr for name in ("old", "new"))
    assert [row["human"] for row in rows] == ["no", "no"]
    assert [run["labels"] for run in read["runs"]] == [1, 1]
    assert nofluke.load("old").verdict == "passed"
