"""Exports hold each case's expected value, and read back with the same meaning."""

import csv
import json

import pytest

import nofluke
from nofluke import Case, Suite

VALUES = ["yes", "-5", "=SUM(A1:A9)", 345, {"total": 3}, ["a", "b"]]
CHECKS = [{"equals": "$expected"}]


def echo(asked):
    if asked == "outage":
        raise nofluke.Ungraded("no provider")
    if asked == "crash":
        raise RuntimeError("down")
    return VALUES[int(asked)] if asked.isdigit() else asked


@pytest.fixture
def exported(project):
    cases = [Case(id=f"c{at}", input=str(at), expected=value) for at, value in enumerate(VALUES)]
    cases += [Case(id="wrong", input="no", expected="yes"), Case(id="crash", input="crash", expected="yes")]
    suite = Suite(agent=echo, trials=2, checks=CHECKS, cases=cases)
    return nofluke.run(suite, out=["out.csv", "out.jsonl", "out.json"])


def replay_of(file):
    return Suite(agent={"recorded": file}, checks=CHECKS)


def passes(document):
    return {case["id"]: case["passed"] for case in document["cases"]}


def test_each_export_has_the_expected_value(project, exported):
    lines = [json.loads(line) for line in (project.folder / "out.jsonl").read_text().splitlines()]
    cases = json.loads((project.folder / "out.json").read_text())["cases"]
    rows = list(csv.DictReader((project.folder / "out.csv").read_text().splitlines()))

    assert [line["expected"] for line in lines[:12:2]] == [case["expected"] for case in cases[:6]] == VALUES
    cells = ["yes", "'-5", "'=SUM(A1:A9)", "345", '{"total": 3}', '["a", "b"]']
    assert [row["expected"] for row in rows[:12:2]] == cells


@pytest.mark.slow
@pytest.mark.parametrize("file", ["out.csv", "out.jsonl"])
def test_an_export_reads_back_as_a_recording_and_as_outcomes(project, exported, file):
    replayed = project.run(replay_of(file))

    assert passes(replayed.to_dict()) == passes(exported.to_dict())
    assert [row["expected"] for row in replayed.rows[2:6:2]] == ["-5", "=SUM(A1:A9)"]
    assert passes(project.cli("show", file, "--json").json) == passes(exported.to_dict())


@pytest.mark.parametrize("file", ["out.csv", "out.jsonl"])
def test_a_case_with_no_expected_value_reads_back_with_none(project, file):
    nofluke.run(Suite(agent=echo, trials=2, checks=[{"min_length": 1}], cases=[Case(input="a")]), out=file)

    assert "has no expected" in project.refusal(replay_of(file))


@pytest.mark.parametrize(
    ("file", "columns"), [("out.csv", {}), ("out.jsonl", {}), ("out.jsonl", {"trace": None})]
)
def test_a_trial_with_no_answer_does_not_replay_as_an_answer_of_null(project, file, columns):
    checks = [{"not_contains": "sorry"}]
    cases = [Case(id=asked, input=asked) for asked in ("fine", "crash", "outage")]
    first = nofluke.run(Suite(agent=echo, trials=1, checks=checks, cases=cases), out=file)

    replayed = nofluke.run(Suite(agent={"recorded": file, "columns": columns}, checks=checks))

    assert [trial.status for trial in replayed.trials] == ["passed", "error", "ungraded"]
    assert [trial.reason for trial in replayed.trials] == [trial.reason for trial in first.trials]


def test_a_jsonl_export_replays_the_calls_of_each_turn(project):
    def agent(messages):
        calls = [nofluke.ToolCall("cancel", {})] if len(messages) == 1 else []
        return nofluke.Trace(output="ok", tool_calls=calls)

    checks = [{"called": "cancel", "turn": 1}, {"not_called": "cancel", "turn": 2}]
    cases = [Case(id="a", turns=["Cancel it.", "Thanks."])]
    first = nofluke.run(Suite(agent=agent, trials=1, checks=checks, cases=cases), out="out.jsonl")

    replayed = nofluke.run(Suite(agent={"recorded": "out.jsonl"}, checks=checks))

    assert first and replayed
    assert replayed.trials[0].trace.tool_calls == first.trials[0].trace.tool_calls


def test_an_edited_trace_is_refused(project, exported):
    path = project.folder / "out.jsonl"
    path.write_text(path.read_text().replace('"trace": {', '"trace": {"colour": 1, '))

    assert "not as nofluke exported it" in project.refusal(replay_of("out.jsonl"))
