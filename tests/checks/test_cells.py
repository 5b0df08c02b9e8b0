"""Checks whose values come from a table, and tool arguments in another typography."""

import csv
import io

import pytest

CALLS = [
    {"name": "refund", "args": {"amount": 19.9, "order": "A\u201112"}},
    {"name": "wipe", "args": {}, "error": "denied"},
]


def status(project, check, cell=""):
    table = io.StringIO()
    csv.writer(table).writerows([["id", "input", "expected", "extra"], ["a", "hi", cell, cell]])
    project.write("cases.csv", table.getvalue().encode())
    project.write_rows("r.jsonl", [{"case": "a", "output": "A refund, code 404", "tool_calls": CALLS}])
    run = project.run(f"agent: {{recorded: r.jsonl}}\ncases: [{{file: cases.csv}}]\nchecks:\n  - {check}\n")
    return run.rows[0]["status"]


@pytest.mark.parametrize(
    ("check", "cell", "result"),
    [
        ("not_contains: $meta.extra", '["refund", "x"]', "failed"),
        ("not_contains: $expected", "['x', 'refund']", "failed"),
        ("not_contains: $expected", "['x' 'refund']", "failed"),
        ("not_contains: $expected", "[500, 404]", "failed"),
        ("not_contains: [$expected, y]", "['refund']", "failed"),
        ("not_contains: $expected", "[]", "passed"),
        ("not_contains: $expected", "[refund] due", "passed"),
        ("contains: $expected", "['code', 'refund']", "passed"),
        ("contains: $expected", "['code', 'x']", "failed"),
        ("one_of: $expected", "['x', 'A refund, code 404']", "passed"),
        ("not_called: $expected", "['drop', 'wipe']", "failed"),
        ("not_called: $expected", "[]", "passed"),
        ("called_in_order: $expected", "['refund', 'wipe']", "passed"),
        ("called_before: {first: lookup, then: $expected}", "['wipe']", "failed"),
        ("calls: {expected: [], only: $expected}", '["wipe"]', "failed"),
        ("called: {tool: refund, args: {amount: $expected}}", "19.90", "passed"),
        ("called: {tool: refund, args: $expected}", "{'amount': 19.90}", "passed"),
        ("called: {tool: refund, args: {order: $expected}}", "A-12", "failed"),
        ("not_called: {tool: refund, args: {order: $expected}}", "A-12", "failed"),
        ("called: {tool: refund, args: {order: $expected}, times: 0}", "A-12", "failed"),
        ("calls: {expected: [refund]}", "", "failed"),
        ("calls: {expected: [refund], skip_errors: true}", "", "passed"),
        ("calls: {expected: [refund, wipe], skip_errors: true}", "", "failed"),
    ],
)
def test_a_cell_means_what_the_check_takes(project, check, cell, result):
    assert status(project, check, cell) == result


def test_a_list_in_a_cell_of_a_recording_is_a_list(project):
    project.write("r.csv", "case,output,expected,banned\na,no refund,\"['no', 'refund']\",['no']\n")

    run = project.run(
        "agent: {recorded: r.csv}\nchecks: [{contains: $expected}, {not_contains: $meta.banned}]"
    )

    assert [score["passed"] for score in run.rows[0]["scores"]] == [True, False]


def test_text_in_a_json_file_stays_text(project):
    project.write_rows("r.jsonl", [{"case": "sort", "expected": "[1, 2]", "output": "[2, 1]"}])

    assert project.run("agent: {recorded: r.jsonl}\nchecks: [{contains: $expected}]").verdict == "failed"
