"""The `model` agent with no tools, against a simulated OpenAI server."""

import json

import pytest
from servers import Answer, completion, failure
from support import needs_mcp

from nofluke import Case, Suite

pytest_plugins = ["servers"]

SAID_HI = {"contains": "hi"}
DECISION = {
    "type": "object",
    "properties": {"decision": {"enum": ["approve", "deny"]}},
    "required": ["decision"],
    "additionalProperties": False,
}


def test_with_no_settings_only_the_model_and_the_messages_are_sent(project, serve):
    server = serve(completion("hi"))

    row = project.trial(server.agent(), SAID_HI, {"not_called": "anything"})

    assert row["status"] == "passed"
    assert server.requests[0].path == "/v1/chat/completions"
    assert server.requests[0].body == {"model": "gpt-4o", "messages": [{"role": "user", "content": "hello"}]}
    assert "authorization" not in server.requests[0].headers


def test_settings_are_sent_as_written_and_may_hold_references(project, serve):
    server = serve(completion("hi"))
    extras = {"extra_body": {"top_k": 5}, "extra_headers": {"X-Team": "qa"}}

    project.trial(server.agent(settings={"temperature": 0.5, "seed": "$trial.index", **extras}), SAID_HI)

    sent = server.requests[0]
    assert {key: sent.body[key] for key in sent.body.keys() - {"model", "messages"}} == {
        "temperature": 0.5,
        "seed": 0,
        "top_k": 5,
    }
    assert sent.headers["x-team"] == "qa"


def test_system_and_prompt_come_from_files_and_the_prompt_is_filled_once(project, serve):
    server = serve(completion("hi"))
    project.write("system.md", "Be brief, {{name}}.")
    project.write("prompt.md", "{{name}} asks: {{ text }}")
    agent = server.agent(system={"file": "system.md"}, prompt={"file": "prompt.md"})

    project.trial(agent, SAID_HI, input={"name": "Ada", "text": "{{name}} ${HOME} $expected"})

    assert server.requests[0].body["messages"] == [
        {"role": "system", "content": "Be brief, {{name}}."},
        {"role": "user", "content": "Ada asks: {{name}} ${HOME} $expected"},
    ]


def test_a_cases_messages_are_sent_whole_and_are_not_taken_for_the_agents_replies(project, serve):
    server = serve(completion("no"))
    said = [("user", "a"), ("assistant", "hi"), ("user", "b")]
    messages = [{"role": role, "content": content} for role, content in said]

    row = project.trial(server.agent(), SAID_HI | {"of": "replies"}, messages=messages)

    assert server.requests[0].body["messages"] == messages
    assert row["status"] == "failed"


def test_an_input_of_chat_messages_is_sent_as_those_with_the_prompt_on_the_last(project, serve):
    server = serve(completion("hi"))
    system = {"role": "system", "content": "Be brief."}

    project.trial(
        server.agent(prompt="Q: {{input}}"), SAID_HI, input=[system, {"role": "user", "content": "a"}]
    )

    assert server.requests[0].body["messages"] == [system, {"role": "user", "content": "Q: a"}]


def test_repeats_of_one_input_each_reach_the_model(project, serve):
    server = serve(completion("hi"))

    project.run(Suite(agent=server.agent(), trials=5, checks=[SAID_HI], cases=[Case(input="x")]))

    assert len(server.requests) == 5


@pytest.mark.parametrize(
    ("reply", "output"),
    [
        ("<think>is it 5?</think>\n\n4", "4"),
        ("is it 5?\n</think>\n4", "4"),
        ("[THINK]is it 5?[/THINK]4", "4"),
        ("Write <think> and </think> tags.", "Write <think> and </think> tags."),
    ],
)
def test_thinking_is_not_part_of_the_output(project, serve, reply, output):
    assert project.trial(serve(completion(reply)).agent(), {"not_contains": "5"})["output"] == output


@pytest.mark.parametrize(
    ("reply", "status", "reason"),
    [
        (completion("<think>perhaps hi", finish="length"), "error", "ran out of tokens"),
        (completion(None, finish="content_filter"), "error", "content filter"),
        (failure(400, "the prompt is too long"), "error", "answered 400: the prompt is too long"),
        (Answer(body="<html>Welcome</html>"), "ungraded", "did not answer with a chat completion"),
        ({"choices": []}, "ungraded", "did not answer with a chat completion"),
    ],
)
def test_a_reply_with_no_answer_never_passes(project, serve, reply, status, reason):
    row = project.trial(serve(reply).agent(), {"not_contains": "rude"})

    assert row["status"] == status
    assert reason in row["reason"]


def test_a_reply_cut_off_at_the_cap_is_graded_with_a_warning(project, serve):
    agent = serve(completion("hi the", finish="length")).agent()

    run = project.run(Suite(agent=agent, trials=2, checks=[SAID_HI], cases=[Case(input="x")]))

    assert run.verdict == "passed"
    assert any("cut off" in warning for warning in run.to_dict()["warnings"])


def test_output_schema_is_sent_and_the_output_is_data(project, serve):
    server = serve(completion('{"decision": "deny"}'))

    row = project.trial(server.agent(output_schema=DECISION), {"equals": "deny", "at": "decision"})

    assert (row["status"], row["output"]) == ("passed", {"decision": "deny"})
    assert server.requests[0].body["response_format"] == {
        "type": "json_schema",
        "json_schema": {"name": "output", "schema": DECISION, "strict": True},
    }


@pytest.mark.parametrize(
    ("field", "strict"),
    [
        ({"$ref": "#/$defs/Decision"}, True),
        ({"anyOf": [DECISION, {"type": "null"}], "description": "Either."}, True),
        ({"type": "array", "items": {"type": "string", "format": "date"}, "maxItems": 2}, True),
        ({"$ref": "#/$defs/Decision", "description": "The decision."}, False),
        ({"$ref": "#/$defs/Decision/properties/decision"}, False),
        ({"type": "array", "items": {"type": "string"}, "uniqueItems": True}, False),
        ({"type": "array", "items": {}}, False),
        ({"type": "array"}, False),
        ({"type": "string", "format": "uri"}, False),
        ({"type": "string", "pattern": "(?!x)"}, False),
        ({"type": "string", "default": "a"}, False),
        ({"type": ["object", "null"]}, False),
        ({"oneOf": [DECISION]}, False),
        (True, False),
    ],
)
def test_strict_mode_is_asked_for_only_with_a_schema_that_it_takes(project, serve, field, strict):
    server = serve(completion("{}"))
    # The field has a keyword's name, which must not be taken for that keyword.
    schema = DECISION | {"properties": {"not": field}, "required": ["not"], "$defs": {"Decision": DECISION}}
    project.write("reply.json", json.dumps(schema))

    project.trial(server.agent(output_schema="reply.json"), {"is_json": True})

    sent = server.requests[0].body["response_format"]["json_schema"]
    assert (sent["strict"], sent["schema"]) == (strict, schema)


def test_a_schema_with_an_optional_field_is_sent_without_strict_mode(project, serve):
    server = serve(completion("{}"))
    project.write("reply.json", '{"type": "object", "properties": {"note": {"type": "string"}}}')

    project.trial(server.agent(output_schema="reply.json"), {"is_json": True})

    assert server.requests[0].body["response_format"]["json_schema"]["strict"] is False


@pytest.mark.parametrize(
    ("reply", "reason"), [("I cannot say.", "asks for JSON"), ('{"decision": "maybe"}', "decision: 'maybe'")]
)
def test_a_reply_that_ignores_output_schema_is_an_error(project, serve, reply, reason):
    row = project.trial(serve(completion(reply)).agent(output_schema=DECISION), {"not_contains": "rude"})

    assert row["status"] == "error"
    assert reason in row["reason"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "gpt-4o"}, "write openai:gpt-4o"),
        ({"prompt": "Say hi."}, "has no {{input}}"),
        ({"prompt": "{{input[0]}}"}, "cannot be filled"),
        ({"prompt": "{{inptu}}"}, "did you mean input"),
        ({"system": {"file": "absent.md"}}, "absent.md"),
        ({"settings": {"stream": True}}, "cannot set 'stream'"),
        ({"base_url": "localhost:8000"}, "base_url is not a URL"),
        ({"max_steps": 0}, "max_steps"),
        ({"requests_per_minute": 0}, "requests_per_minute"),
        ({"price": {"input": 1}}, "price.output is missing"),
        ({"output_schema": {"type": "object", "required": "id"}}, "not a valid JSON Schema at required"),
        ({"tools": [{"name": "a"}]}, "needs either `returns` or `python`"),
        ({"tools": [{"name": "a", "return": 1}]}, "did you mean returns"),
        ({"tools": [{"name": "a", "returns": 1}] * 2}, "two tools are named 'a'"),
        ({"tools": [{"name": "a", "returns": 1, "parameters": {"id": "string"}}]}, "Schema of an object"),
        ({"tools": [{"name": "a", "python": lambda order: 1}]}, "takes each of its `parameters`"),
        pytest.param(
            {"mcp": [{"command": ["no-such-program"]}]},
            "cannot find the MCP server's program",
            marks=needs_mcp,
        ),
    ],
)
def test_a_bad_agent_is_refused_before_any_call(project, serve, keys, message):
    server = serve(completion("hi"))

    refusal = project.refusal(Suite(agent=server.agent() | keys, checks=[SAID_HI], cases=[Case(input="x")]))

    assert message in refusal
    assert not server.requests


@pytest.mark.slow
def test_a_kept_suite_in_another_folder_still_finds_the_output_schema(project, serve):
    project.write("evals/shape.json", '{"type": "object"}')
    agent = serve(completion("{}")).agent(output_schema="shape.json")
    cases = [{"id": "a", "input": "hi", "checks": [{"contains": "order"}]}]
    project.run(project.write("evals/suite.yaml", json.dumps({"agent": agent, "cases": cases})), trials=1)

    kept = project.cli("keep", "latest", "a", "--to", "kept.yaml")

    assert kept.code == 0, kept.err
    assert "output_schema: evals/shape.json" in (project.folder / "kept.yaml").read_text()
