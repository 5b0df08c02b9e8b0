"""The `schema` check on outputs that are large, or made to be slow."""

import pytest

from nofluke import Case, Suite, checks

MANY = [{"id": number, "tags": ["a"]} for number in range(50_000)]


def row(project, schema, output, timeout=120):
    case = Case(input="a", checks=[checks.Schema(schema)])
    return project.run(Suite(agent=lambda _: output, trials=1, timeout=timeout, cases=[case])).rows[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "status"),
    [
        (MANY, "passed"),
        ([*MANY, {"tags": ["a"], "id": 7.0}], "failed"),
        ([1, True, "1", [1], [True], 1.5], "passed"),
    ],
)
def test_unique_items_are_told_apart_as_json_does(project, output, status):
    assert row(project, {"type": "array", "uniqueItems": True}, output)["status"] == status


@pytest.mark.parametrize(
    ("output", "status"), [({"n1": 1, "id": "x"}, "passed"), ({"n1": "x"}, "failed"), ({"m": 1}, "failed")]
)
def test_pattern_properties_decide_what_is_additional(project, output, status):
    named = {"properties": {"id": {}}, "patternProperties": {r"^n\d$": {"type": "integer"}}}

    assert row(project, {**named, "additionalProperties": False}, output)["status"] == status


@pytest.mark.slow
def test_a_key_that_makes_a_pattern_explode_is_ungraded(project):
    schema = {"type": "object", "additionalProperties": False, "patternProperties": {"^(a|aa)+$": {}}}

    found = row(project, schema, {"a" * 99 + "!": 1})

    assert (found["status"], "a regex hit the time limit" in found["reason"]) == ("ungraded", True)


@pytest.mark.slow
def test_a_schema_that_takes_for_ever_is_ungraded_at_the_timeout(project):
    nested = {"items": {"$ref": "#"}}
    output = []
    for _ in range(40):
        output = [output]

    found = row(project, {"type": "array", "allOf": [nested, nested]}, output, timeout=3)

    assert (found["status"], found["reason"]) == ("ungraded", "schema: the check gave no answer in 3 s")
