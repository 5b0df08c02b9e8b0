"""A damaged file is read or refused with a NoflukeError. Any other exception would be exit 4."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import damaged, garbled, in_one_folder

import nofluke
from nofluke.workflows.baselines.save_run import save_baseline

CHECKS = [
    {"equals": "$expected", "at": "$.a[*]", "ignore_case": True, "name": "same", "weight": 2},
    {"not_contains": ["x", "y"], "extract": "(.+)", "of": "replies"},
    {"any_of": [{"regex": "a+"}, {"one_of": ["a", 1]}, {"max_length": 5}, {"is_json": True}]},
    {"number": {"equals": 1, "tolerance": 0.1}},
    {"schema": {"properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"pattern": "a", "enum": ["a"]}}}},
    {"schema": {"$schema": "http://json-schema.org/draft-07/schema#", "patternProperties": {"a": {}}}},
    {"matches": {"a": "$any"}},
    {"called": {"tool": "f", "args": {"a": 1}, "times": 1}},
    {"calls": {"expected": [{"tool": "f", "args": {}}], "match": "includes", "only": ["f"]}},
    {"called_before": {"first": "f", "then": ["g"]}},
    {"max_cost": 1},
    {"similar": {"to": "some words", "min": 0.5}},
]
CASES = [
    {"id": "a", "input": {"q": 1}, "expected": "a", "tags": ["t"], "meta": {"x": 1}, "variations": ["b"]},
    {
        "id": "b",
        "messages": [{"role": "user", "content": "b"}],
        "when": "cases.a.score > 0",
        "holdout": False,
    },
    {"id": "c", "turns": ["one", "two"], "kind": "capability", "vary": "random"},
    {"file": "cases.csv", "columns": {"input": ["q"], "expected": "a"}, "tags": "t"},
]
GATE = {
    "pass_at_k": {"k": 2, "min": 0.5},
    "tags": {"t": {"pass_rate": 1}},
    "checks": {"min_length": {"pass_rate": 1}},
    "confidence": 0.9,
    "baseline": "base.json",
    "drift": {"cost": 0.1},
}
TOOL = {"name": "f", "description": "d", "parameters": {"type": "object"}, "returns": {"a": 1}}
MODEL = {"model": "openai:m", "base_url": "http://127.0.0.1:9/v1", "settings": {"seed": 1}}
PLAIN = {"agent": {"python": "bot.py:answer"}, "checks": [{"min_length": 1}], "cases": CASES[:1]}
SUITES = {
    "checks": PLAIN | {"checks": CHECKS},
    "cases": PLAIN | {"cases": CASES, "gate": GATE, "name": "n", "trials": 2, "timeout": 5, "holdout": 0.01},
    "model": PLAIN
    | {
        "agent": MODEL | {"prompt": "{{input}}", "tools": [TOOL], "output_schema": {"type": "object"}},
        "judge": MODEL | {"price": {"input": 1, "output": 2}},
        "checks": [{"judge": {"criteria": ["kind"], "scale": [1, 10], "min": 7}}, {"human": "Good?"}],
    },
    "command": PLAIN
    | {
        "agent": {"command": ["cat", "$trial.id"], "env": {"A": "b"}, "format": "json", "cost_at": "cost"},
        "checks": [{"file_exists": "a"}, {"command": {"run": ["true"], "files": ["bot.py"], "timeout": 1}}],
        "cases": [{"input": "a", "files": {"in.csv": "cases.csv"}, "checks": [{"python": "bot.py:answer"}]}],
    },
    "http": PLAIN
    | {
        "agent": {"http": "http://127.0.0.1:9", "headers": {"A": "b"}, "body": ["$input"], "output_at": "a"},
        "variants": {"v": {"body": "$meta"}},
    },
}
YAML = b"""\
agent: {python: "bot.py:answer"}
checks: &common
  - min_length: 1
cases:
  - &first {id: a, input: 'one', expected: 1.10}
  - <<: *first
    id: b
    input: |
      two "lines"
    checks: *common
  - input: "\\u00e9\\U0001F600"
"""
OUTCOMES = [
    {"case": "a", "passed": True, "score": 0.5, "cost": 0.1, "seconds": 1, "tags": ["t"], "output": {"a": 1}},
    {"case": "a", "passed": False, "status": "error", "reason": "r", "input_tokens": 1, "output_tokens": 2},
    {"case": 2, "passed": "no", "top_up": False, "steps": 3},
]
RECORDING = [
    {"case": "a", "output": "x", "input": "q", "expected": "x", "cost": 1, "tool_calls": [{"name": "f"}]},
    {"case": "b", "messages": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "x"}]},
    {"case": "b", "trace": "trace.json", "seconds": 1, "error": "e", "tags": ["t"]},
]


@pytest.fixture
def folder(project):
    project.write("bot.py", "async def answer(asked): return 'a'")
    project.write("cases.csv", "q,a\n1,2\n")
    project.write("trace.json", '[{"role": "assistant", "content": "x"}]')
    project.write_rows("good.jsonl", OUTCOMES)
    return project


@pytest.mark.slow
@pytest.mark.parametrize("name", SUITES)
def test_a_suite(folder, name):
    def load(suite):
        return nofluke.run(folder.write("suite.yaml", json.dumps(suite)), dry_run=True)

    @given(damaged(SUITES[name]))
    def is_loaded_or_refused(suite):
        with suppress(nofluke.NoflukeError):
            load(suite)

    assert load(SUITES[name]).to_dict()["suite"]
    is_loaded_or_refused()


@in_one_folder
@given(garbled(YAML))
def test_the_bytes_of_a_suite(folder, text):
    try:
        nofluke.run(folder.write("suite.yaml", text), dry_run=True)
    except nofluke.NoflukeError as error:
        assert "suite.yaml" in str(error) and text != YAML


@pytest.mark.slow
def test_a_baseline(folder):
    checks = [{"equals": "$baseline"}, {"min_length": 1}]
    suite = nofluke.Suite(**PLAIN | {"checks": checks, "trials": 2, "gate": {"drift": {"seconds": 9}}})
    nofluke.run(nofluke.Suite(**PLAIN | {"checks": [{"equals": "b"}], "trials": 2}), name="failing")
    nofluke.run(nofluke.Suite(**PLAIN | {"checks": checks, "trials": 2}), name="passing")
    good = []
    for name in ("failing", "passing"):
        save_baseline(name, folder.folder / ".nofluke/runs.db", folder.folder / "saved.json")
        good.append(json.loads((folder.folder / "saved.json").read_text()))

    @given(st.one_of(*map(damaged, good)))
    def is_used_or_refused(baseline):
        path = folder.write("base.json", json.dumps(baseline))
        with suppress(nofluke.NoflukeError):
            nofluke.compare("saved.json", path).to_dict()
            nofluke.run(suite, baseline=path, store="other.db", out=["report.md", "report.html"])

    assert nofluke.run(suite, baseline="saved.json").to_dict()["comparison"]["cases_compared"] == 1
    is_used_or_refused()


@pytest.mark.slow
@in_one_folder
@given(damaged(OUTCOMES))
def test_outcomes(folder, rows):
    try:
        compared = nofluke.compare("good.jsonl", folder.write_rows("other.jsonl", rows))
    except nofluke.NoflukeError as error:
        assert "other.jsonl" in str(error)
    else:
        assert json.dumps(compared.to_dict(), allow_nan=False)


@pytest.mark.slow
@in_one_folder
@given(garbled(b'case,passed,score,cost,tags\r\na,true,0.5,1e-3,"[""t""]"\r\n2,0,,,\r\n'))
def test_the_bytes_of_a_table(folder, text):
    try:
        compared = nofluke.compare("good.jsonl", folder.write("other.csv", text))
    except nofluke.NoflukeError as error:
        assert "other.csv" in str(error)
    else:
        assert json.dumps(compared.to_dict(), allow_nan=False)


@pytest.mark.slow
@in_one_folder
@given(damaged(RECORDING))
def test_a_recording(folder, rows):
    folder.write_rows("recorded.jsonl", rows)
    with suppress(nofluke.NoflukeError):
        run = folder.run(nofluke.Suite(agent={"recorded": "recorded.jsonl"}, checks=[{"equals": "x"}]))

        assert len(run.rows) == len(rows)
