"""The JSON Schema that editors get."""

import re

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML
from support import ROOT

from nofluke.loading.schema import suite_schema

SUITE = "agent: {python: 'a.py:f'}\n"


@pytest.fixture(scope="module")
def errors():
    Draft7Validator.check_schema(schema := suite_schema())
    return lambda document: [error.message for error in Draft7Validator(schema).iter_errors(document)]


def load(text):
    reader = YAML(typ="safe")
    reader.allow_duplicate_keys = True  # The manual may show two ways to write one key.
    return reader.load(text)


@pytest.mark.slow
def test_it_accepts_every_suite_and_piece_of_one_in_the_examples_and_the_manual(errors):
    texts = [path.read_text() for path in ROOT.glob("examples/**/*.yaml") if "plugin" not in path.parts]
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        texts += re.findall(r"^```yaml\n(.*?)^```", page.read_text(), re.S | re.M) * (page.stem != "plugins")
    documents = [one for one in map(load, texts) if isinstance(one, dict)]
    suites = [
        one for one in documents if one.keys() & {"agent", "checks", "gate"} and "benchmarks" not in one
    ]

    assert len(suites) > 30
    for suite in suites:
        assert errors({"agent": "a.py:f"} | suite) == [], suite


@pytest.mark.parametrize(
    "text",
    [
        "checks: [{contains: 1.10}, {contains: [a, 2]}, {number: 5}, {max_cost: $meta.cap}]",
        "checks: [{called: [a, b]}, {called: {tool: a, times: 2}}, {called: {tool: a, times: {min: 1}}}]",
        "checks: [{called_in_order: [a, {tool: b}]}, {command: [sh, x]}, {judge: polite, always: true}]",
        "checks: [{any_of: [{equals: {a: 1}}, {not_regex: x}], at: a}, {python: 'a.py:f', min: 0.2}]",
        "cases: [{id: 7, input: {a: 1}, tags: unit}, {file: a.csv, columns: {input: [a, b]}}]\ntrials: auto",
    ],
)
def test_it_accepts_the_short_forms(errors, text):
    assert errors(load(SUITE + text)) == []


@pytest.mark.parametrize(
    "text",
    [
        "chekcs: []",
        "trials: many",
        "checks: [{contians: a}]",
        "checks: [{contains: a, equals: b}]",
        "checks: [{judge: {cheklist: [a]}}]",
        "cases: [{input: a, kind: regresion}]",
        "gate: {pass_rate: 95}",
        "gate: {tags: {unit: {pass_rte: 1}}}",
    ],
)
def test_it_refuses_a_slip(errors, text):
    assert errors(load(SUITE + text))
