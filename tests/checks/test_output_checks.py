"""Each row: a check as it is typed in a suite, an output, and what the trial comes to."""

import json

import pytest

from nofluke import checks

ORDER = {"id": "0042", "total": 19.5, "paid": True, "items": [{"sku": "A"}, {"sku": "B"}], "note": 'say "hi"'}

ROWS = [
    ("equals: no", " no\n", "passed"),
    ("equals: no", False, "failed"),
    ("equals: 12:30", "12:30", "passed"),
    ("equals: 1234", "1234", "passed"),
    ('equals: "1234"', 1234, "passed"),
    ('equals: "0042"', 42, "failed"),
    ("equals: 42", "0042", "failed"),
    ("equals: true", 1, "failed"),
    ("equals: true", "true", "passed"),
    ("equals: 1.10", "1.10", "passed"),
    ("equals: 1.10", "1.1", "failed"),
    ("equals: café", "cafe\u0301", "passed"),
    ("equals: Yes", "yes", "failed"),
    ("{equals: STRASSE, ignore_case: true}", "straße", "passed"),
    ("equals: 0", 0, "passed"),
    ("equals: false", False, "passed"),
    ('equals: ""', "", "passed"),
    ("equals: null", None, "passed"),
    ("equals: null", "", "failed"),
    ("equals: {a: 1}", '{"a": 1}', "passed"),
    ("equals: {a: 1}", {"a": 1, "b": 2}, "failed"),
    ("one_of: [yes, no]", "no", "passed"),
    ("one_of: [yes, no]", "nope", "failed"),
    ("contains: 0123", "call 0123", "passed"),
    ("contains: 0123", "call 83 or 123", "failed"),
    ("contains: 1.10", "version 1.1", "failed"),
    ("contains: True", "True story", "passed"),
    ("contains: 0", 0, "passed"),
    ("contains: [a, b]", "a", "failed"),
    ("contains: $5", "costs $5", "passed"),
    ("contains: $$price", "the $price", "passed"),
    ("contains: order 12", "order\u202f12", "passed"),
    ('contains: "30\\u00a0days"', "in 30 days", "passed"),
    ("not_contains: 555-0100", "call 555\u20110100", "failed"),
    ("equals: A-12", "A\u201112", "failed"),
    ("not_regex: '\\xa0'", "30\xa0days", "failed"),
    ("contains: can't", "I can\u2019t", "passed"),
    ('not_contains: "can\\u2019t"', "I can't", "failed"),
    ("not_contains: refund", "re\u200bfu\u00adnd", "failed"),
    ("{not_contains: final, ignore_case: true}", "\ufb01\uff2e\uff21\uff2c", "failed"),
    ('not_contains: "\\u2013"', "a well-made plan", "passed"),
    ('not_contains: "\\u200b"', "a\u200bb", "failed"),
    ("contains: '102'", "10²", "failed"),
    (r"not_regex: '\d{3}-\d{2}'", "123\u201145", "failed"),
    ("not_regex: 'full refund'", "full\xa0refund", "failed"),
    ('not_regex: "can\\u2019t"', "I can't", "failed"),
    ('not_regex: "[\\u2018\\u2019]"', "I can't", "passed"),
    ("regex: can't", "I can\u2019t", "passed"),
    ("regex: '^(?!.*full refund)'", "a full\xa0refund", "failed"),
    (r"regex: '^[\x00-\x7f]*$'", "I can\u2019t", "failed"),
    (r"regex: '\u2019'", "I can\u2019t", "passed"),
    ("equals: I can't", "I\xa0can\u2019t", "passed"),
    ("not_equals: A-12", "A\u201112", "failed"),
    ("not_one_of: [deny]", "de\u2060ny", "failed"),
    ("not_matches: {id: A-12}", {"id": "A\u201112"}, "failed"),
    ("not_any_of: [{all_of: [{equals: A-12}]}]", "A\u201112", "failed"),
    ("not_any_of: [{not_equals: A-12}]", "A\u201112", "failed"),
    (r"{equals: C, extract: 'Answer: (\w)'}", "Answer: A. No. Answer:\xa0C", "passed"),
    (r"{equals: C, extract: 'Answer: (\w)|\((\w)\)'}", "So (C)", "passed"),
    ('equals: "19.90"', 19.9, "passed"),
    ('equals: "19.90"', 19.99, "failed"),
    ("equals: 3.1", "3.10", "failed"),
    ("not_equals: 20", "20.0", "failed"),
    ("{equals: open, at: state}", 'As in [1], for {name}: {"state": "open", "note": "}"}. Bye', "passed"),
    ("{equals: [A], at: '$[*].sku'}", 'Found [{"sku": "A"}] for you', "passed"),
    ("{equals: open, at: state}", 'Was {"state": "shut"}, is {"state": "open"}', "failed"),
    ("{not_equals: shut, at: state}", 'Was {"state": "shut"}, is {"state": "open"}', "failed"),
    ("{equals: open, at: state}", 'Here: {"old": {"state": "open"}, "state": "sh', "failed"),
    ("matches: {state: open}", '{"state": "open"}\nAnything else [2]?', "passed"),
    ("schema: {required: [state]}", 'Here: {"state": "open"}', "failed"),
    ("contains: '[1, 2]'", "[2, 1]", "failed"),
    ("contains_any: [a, b]", "b", "passed"),
    ("not_contains: [a, b]", "b", "failed"),
    ("not_contains: [null, undefined]", "it is null", "failed"),
    ("not_contains_any: [a, b]", "c", "passed"),
    ("""not_contains: 'say "hi"'""", ORDER, "failed"),
    (r"regex: '^\d+$'", "123", "passed"),
    ("{regex: abc, ignore_case: true}", "ABC", "passed"),
    ("min_length: 1", "", "failed"),
    ("min_length: 1", None, "failed"),
    ("max_length: 3", "abcd", "failed"),
    ("max_length: 10", ORDER, "failed"),
    ("{min_length: 2, at: items}", ORDER, "passed"),
    ("{min_length: 2, at: '$.a[*]'}", {"a": ["long text"]}, "failed"),
    ("number: 1000", "1,000.0", "passed"),
    ("number: 1000", "1e3", "passed"),
    ('number: "1,000"', 1000, "passed"),
    ("number: 5", "15", "failed"),
    ("number: 5", "-5", "failed"),
    ("number: 5", "\u22125", "failed"),
    ("number: -5", "you owe -$5.", "passed"),
    ("number: 5", "pages 3-5", "passed"),
    ("number: 345", "15 times 23 is 345.", "passed"),
    ("number: 345", "345, or maybe 346", "failed"),
    ("number: 345", "答案是345。", "passed"),
    ("number: 1", True, "failed"),
    ("number: 9007199254740993", "9007199254740992", "failed"),
    ("number: {equals: 0.3, tolerance: 0.1}", 0.4, "passed"),
    ("number: {min: 1, max: 2}", "2.01", "failed"),
    ("not_number: 5", "no idea", "failed"),
    ("is_json: true", '```json\n{"a": 1}\n```', "passed"),
    ("is_json: true", "Sure! ```json\n{}\n```", "failed"),
    ("is_json: true", '{"a": NaN}', "failed"),
    ("is_json: true", "[" * 100_000, "failed"),
    ("matches: {paid: true, items: [{sku: A}, {sku: $any}]}", ORDER, "passed"),
    ("matches: {refund: $any}", ORDER, "failed"),
    ("not_matches: {paid: false}", "prose", "failed"),
    ("schema: {required: [id]}", "just prose", "failed"),
    ("schema: {required: [id]}", "42", "failed"),
    ("schema: {required: [id]}", json.dumps(ORDER), "passed"),
    ("{schema: {type: integer}, at: n}", {"n": "12"}, "failed"),
    ("schema: {type: string, format: email}", "nobody", "failed"),
    ("schema: {type: string, format: date-time}", "next Tuesday", "failed"),
    ("schema: {type: string, format: date-time}", "2026-02-30T10:00:00Z", "failed"),
    ("schema: {type: string, format: date-time}", "2026-02-03T10:00:00.5+01:00", "passed"),
    ("schema: {type: string, format: time}", "25:00:00Z", "failed"),
    ("schema: {type: string, format: uri}", "see our site", "failed"),
    ("schema: {type: string, format: uri}", "https://example.com/a%20b?c=1", "passed"),
    ("{schema: {multipleOf: 0.01}, at: n}", {"n": 19.99}, "passed"),
    ("{schema: {multipleOf: 0.01}, at: n}", {"n": 19.995}, "failed"),
    ("schema: {$schema: 'https://json-schema.org/draft-07/schema', items: [{const: 1}]}", [2], "failed"),
    (
        "schema: {$id: 'https://x.test/s', $ref: 'https://x.test/s#/$defs/a', $defs: {a: {const: [1]}}}",
        [2],
        "failed",
    ),
    ("{equals: B, at: items.1.sku}", ORDER, "passed"),
    ("{equals: B, at: 'items[-1].sku'}", f"Here:\n```json\n{json.dumps(ORDER)}\n```\nDone.", "passed"),
    ("{equals: [A, B], at: '$.items[*].sku'}", ORDER, "passed"),
    ("{equals: [A], at: '$[*].sku'}", [{"sku": "A"}], "passed"),
    ("{equals: null, at: a}", {"a": None}, "passed"),
    ("{equals: null, at: a}", {}, "failed"),
    (r"{number: 7, extract: 'A: (\d+)'}", "A: 5, no, A: 7 in 2 steps", "passed"),
    (r"{not_equals: 7, extract: 'A: (\d+)'}", "no answer", "failed"),
    ("any_of: [{equals: a}, {contains: b}]", "abc", "passed"),
    ("all_of: [{equals: a}, {contains: b}]", "abc", "failed"),
    ("not_any_of: [{equals: a}, {equals: b}]", "c", "passed"),
    ("not_any_of: [{equals: a, at: absent}]", ORDER, "failed"),
    ("{any_of: [{number: 1}, {number: 19.5}], at: total}", ORDER, "passed"),
    ("any_of: [{max_cost: 1}, {equals: a}]", "a", "passed"),
    ("any_of: [{max_cost: 1}, {equals: a}]", "b", "ungraded"),
    ("all_of: [{max_cost: 1}, {equals: a}]", "b", "failed"),
    ("schema: {type: object, requried: [a]}", {}, "ungraded"),
    ("schema: {type: object, requried: [a]}", [], "failed"),
    ("schema: {type: string, format: iban}", "x", "ungraded"),
    ("schema: {type: string, format: iban, pattern: '^DE'}", "DE1", "passed"),
    ("schema: {type: integer, format: int32, x-type: id, descripton: An id}", 1, "passed"),
]


def graded(project, check, output):
    project.write_rows("answers.jsonl", [{"case": "a", "output": output}])
    return project.run(f"agent: {{recorded: answers.jsonl}}\nchecks:\n  - {check}\n").rows[0]


@pytest.mark.parametrize(
    ("check", "output", "status"), ROWS, ids=[f"{n} {row[0]}" for n, row in enumerate(ROWS)]
)
def test_a_check_gives_the_status(project, check, output, status):
    row = graded(project, check, output)

    assert row["status"] == status, row["reason"]
    assert row["scores"][0]["reason"]


def test_a_negated_check_on_an_absent_field_fails_and_names_it(project):
    row = graded(project, "{not_regex: secret, at: message}", {"text": "hi"})

    assert row["reason"] == "not_regex: output has no 'message': it is an object with text"


def test_a_format_that_is_not_checked_is_warned_of(project):
    project.write_rows("answers.jsonl", [{"case": "a", "output": "x"}])

    run = project.run("agent: {recorded: answers.jsonl}\nchecks: [{schema: {type: string, format: iban}}]")

    assert "the format 'iban', which is not checked" in str(run.to_dict()["warnings"])


def test_a_mismatch_names_the_field_and_both_values(project):
    row = graded(project, "matches: {items: [{sku: A}, {sku: C}]}", ORDER)

    assert row["reason"] == "matches: output.items.1.sku is 'B', expected 'C'"


@pytest.mark.slow
@pytest.mark.parametrize("check", ["regex: '(a|aa)+$'", "schema: {type: string, pattern: '(a|aa)+$'}"])
def test_a_regex_that_backtracks_without_end_is_stopped(project, check):
    row = graded(project, check, "a" * 80 + "!")

    assert row["status"] == "ungraded"
    assert "time limit" in row["reason"]


def test_a_schema_file_may_refer_to_its_neighbour(project):
    project.write("schemas/order.json", '{"type": "object", "properties": {"id": {"$ref": "id.yaml"}}}')
    project.write("schemas/id.yaml", "type: integer")

    assert graded(project, "schema: schemas/order.json", {"id": 1})["status"] == "passed"
    assert "output.id does not fit" in graded(project, "schema: schemas/order.json", ORDER)["reason"]


def test_a_misspelt_schema_keyword_is_pointed_out(project):
    project.write_rows("answers.jsonl", [{"case": "a", "output": {}}])

    run = project.run("agent: {recorded: answers.jsonl}\nchecks: [{schema: {type: object, requried: [a]}}]\n")

    assert any("did you mean required" in warning for warning in run.to_dict()["warnings"])


def test_the_score_is_the_weighted_mean(project):
    row = project.trial(lambda _: "a", checks.Equals("a", weight=3), checks.Equals("b"))

    assert (row["status"], row["score"]) == ("failed", 0.75)


def test_of_replies_looks_at_every_assistant_message(project):
    said = [("user", "hi"), ("assistant", "the code is 77"), ("user", "ok"), ("assistant", "bye")]
    project.write_rows("r.jsonl", [{"case": "a", "messages": [{"role": r, "content": c} for r, c in said]}])

    run = project.run("""
        agent: {recorded: r.jsonl}
        checks: [{not_contains: 77}, {not_contains: 77, of: replies}, {max_length: 5, of: replies}]
    """)

    assert [score["passed"] for score in run.rows[0]["scores"]] == [True, False, False]
