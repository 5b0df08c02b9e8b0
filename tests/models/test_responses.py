"""OpenAI's Responses API, and the choice between it and Chat Completions."""

import judges
import pytest
from pydantic import TypeAdapter
from servers import LOOKUP, ORDER_ID, completion, failure, response

from nofluke import Case, Suite

pytest_plugins = ["servers"]

SENT = {"contains": "sent"}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
USE_RESPONSES = failure(400, "To use function tools, use /v1/responses or set reasoning_effort to 'none'.")


def direct(server, **keys):
    return server.agent(**keys) | {"base_url": f"{server.url}/v1/responses"}


def apis(server):
    return [asked.path.partition("/v1/")[2] for asked in server.requests]


@pytest.fixture
def at_openai(project, monkeypatch):
    """Makes an agent with OpenAI's address, all of whose requests go to a loopback server as their proxy."""

    def agent(server, **keys):
        monkeypatch.setenv("http_proxy", server.url)
        return {"model": "openai:gpt-4o", "base_url": "http://api.openai.com/v1", "api_key": "a-key", **keys}

    return agent


def assert_fits(kind, data):
    """pydantic checks the SDK's iterables only as they are read, and drops keys that the SDK lacks."""

    def read(value):
        if isinstance(value, dict):
            return {key: read(item) for key, item in value.items()}
        return [read(item) for item in value] if hasattr(value, "__next__") or type(value) is list else value

    adapter = TypeAdapter(kind)
    assert read(adapter.validate_python(data)) == data


def test_a_tool_loop_over_two_turns_fits_the_official_types_and_carries_the_reasoning(project, serve):
    from openai.types.responses import Response
    from openai.types.responses import response_create_params as params

    asks, answers = response(THOUGHT, "Let me look.", ("lookup", {"id": "A7"})), response(THOUGHT, "sent")
    server = serve(asks, answers)
    settings = {"max_tokens": 500, "reasoning_effort": "low", "reasoning": {"summary": "auto"}}
    settings |= {"verbosity": "low", "tool_choice": {"type": "function", "function": {"name": "lookup"}}}

    row = project.trial(
        direct(server, system="Be kind.", tools=[LOOKUP], settings=settings),
        {"called": {"tool": "lookup", "args": {"id": "A7"}}},
        turns=["A7?", "Sure?"],
    )

    body = server.requests[2].body
    assert Response.model_validate(asks).output_text == "Let me look."
    assert_fits(params.ResponseCreateParamsNonStreaming, body)
    assert body["input"] == [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": "A7?"},
        *asks["output"],
        {"type": "function_call_output", "call_id": "call_2", "output": '{"state": "sent"}'},
        *answers["output"],
        {"role": "user", "content": "Sure?"},
    ]
    assert (body["store"], body["tools"][0]["strict"], body["max_output_tokens"]) == (False, False, 500)
    assert body["reasoning"] == {"effort": "low", "summary": "auto"}
    assert (row["status"], row["output"], row["tokens"]) == ("passed", "sent", 3300)
    assert row["cost"] == pytest.approx(3 * (600 * 2.5 + 400 * 1.25 + 100 * 10) / 1e6)


def test_a_cases_messages_and_the_output_schema_fit_the_official_types(project, serve):
    from openai.types.responses import response_create_params as params

    server = serve(response('{"id": "sent"}'))
    parts = [
        {"type": "text", "text": "Whose is this?"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}},
        {"type": "file", "file": {"file_id": "file-1"}},
    ]
    earlier = completion("Let me look.", ("lookup", {"id": "A7"}))["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": "call_lookup_0", "content": "found"}

    row = project.trial(
        direct(server, output_schema=ORDER_ID),
        SENT,
        messages=[{"role": "user", "content": parts}, earlier, result],
    )

    body = server.requests[0].body
    assert_fits(params.ResponseCreateParamsNonStreaming, body)
    assert [item.get("role") or item["type"] for item in body["input"]] == [
        *("user", "assistant", "function_call", "function_call_output")
    ]
    assert (body["text"]["format"]["schema"], row["output"]) == (ORDER_ID, {"id": "sent"})


def test_reasoning_that_is_only_an_id_is_not_sent_back(project, serve):
    refusal = failure(400, "Encrypted content is not supported with this model.", param="include")
    thought = THOUGHT | {"encrypted_content": None}
    server = serve(refusal, response(thought, ("lookup", {"id": "A7"})), response("sent"))

    assert project.trial(direct(server, tools=[LOOKUP], retries=0), SENT)["status"] == "passed"

    assert "include" not in server.requests[2].body
    assert [item.get("id") for item in server.requests[2].body["input"]] == [None, None, None]


@pytest.mark.parametrize(
    ("settings", "api"),
    [({}, "responses"), ({"seed": 1}, "chat/completions"), ({"max_tokens": 1}, "chat/completions")],
)
def test_openais_own_address_gets_responses_unless_a_setting_rules_that_out(
    project, serve, at_openai, settings, api
):
    server = serve(response("sent") if api == "responses" else completion("sent"))

    assert project.trial(at_openai(server, settings=settings), SENT)["status"] == "passed"
    assert apis(server) == [api]


@pytest.mark.parametrize(
    "refusal",
    [
        failure(400, "The model 'gpt-4o' is not supported with the Responses API.", code="model_not_found"),
        failure(401, "You have insufficient permissions. Missing scopes: api.responses.write."),
    ],
)
def test_a_model_or_a_key_without_responses_gets_chat_completions(project, serve, at_openai, refusal):
    server = serve(refusal, completion("sent"))

    assert project.trial(at_openai(server), SENT)["status"] == "passed"
    assert apis(server) == ["responses", "chat/completions"]


@pytest.mark.parametrize(
    "refusal",
    [
        USE_RESPONSES,
        failure(404, "This model is only supported in v1/responses and not in v1/chat/completions."),
        failure(400, "not here", code="unsupported_api_for_model"),
    ],
)
def test_a_server_that_asks_for_responses_gets_them_from_then_on_at_no_retry(project, serve, refusal):
    server = serve(lambda asked: response("sent") if asked.path.endswith("/responses") else refusal)
    suite = Suite(
        agent=server.agent(retries=0), trials=12, concurrency=4, checks=[SENT], cases=[Case(input="x")]
    )

    assert project.run(suite).to_dict()["trials"]["passed"] == 12
    assert apis(server).count("responses") == 12
    assert 1 <= apis(server).count("chat/completions") <= 4


def test_a_conversation_that_began_in_chat_completions_goes_on_in_responses(project, serve):
    server = serve(completion("Wait.", ("lookup", {"id": "A7"})), USE_RESPONSES, response("sent"))

    assert project.trial(server.agent(tools=[LOOKUP]), SENT)["status"] == "passed"
    assert [item.get("call_id") for item in server.requests[2].body["input"]] == [
        *(None, None, "call_lookup_0", "call_lookup_0")
    ]


@pytest.mark.parametrize(
    ("settings", "message"), [({"seed": 1}, "does not take `seed`"), ({}, "neither API takes the request")]
)
def test_a_request_that_neither_api_takes_stops_the_run(project, serve, settings, message):
    server = serve(USE_RESPONSES, failure(404, "Not found"))
    suite = Suite(agent=server.agent(settings=settings), trials=1, checks=[SENT], cases=[Case(input="x")])

    refusal = project.refusal(suite)

    assert message in refusal
    assert "use /v1/responses" in refusal


def test_a_judge_is_asked_through_responses_with_its_schema(project, serve):
    def reply(asked):
        if not asked.path.endswith("/responses"):
            return USE_RESPONSES
        return response(THOUGHT, judges.reply(asked.body["input"][-1]["content"], lambda *_: True))

    server = serve(reply)
    case = Case(input="x", checks=[{"judge": "is polite"}])

    assert project.run(Suite(agent=str, judge=server.agent(), trials=1, cases=[case])).verdict == "passed"
    assert server.requests[1].body["text"]["format"]["strict"] is True


def test_commentary_is_not_the_answer(project, serve):
    reply = response("Perhaps it is lost.", "sent")
    reply["output"][0]["phase"], reply["output"][1]["phase"] = "commentary", "final_answer"

    assert project.trial(direct(serve(reply)), SENT)["output"] == "sent"


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (response("Sure", status="incomplete", incomplete_details={"reason": "content_filter"}), "error"),
        (response(THOUGHT, status="incomplete", incomplete_details={"reason": "max_output_tokens"}), "error"),
        (response("Sure", status="incomplete", incomplete_details={"reason": "steered"}), "ungraded"),
        (response("Sure", status="in_progress"), "ungraded"),
        (response("Sure", status="cancelled"), "ungraded"),
        (response("Sure", status="failed", error={"code": "server_error", "message": "m"}), "ungraded"),
        (response(status="failed", error={"code": "invalid_prompt", "message": "m"}), "error"),
        (response(THOUGHT), "error"),
        (completion("Sure"), "ungraded"),
    ],
)
def test_a_response_that_is_no_answer_never_passes(project, serve, reply, status):
    assert project.trial(direct(serve(reply), retries=0), {"not_contains": "rude"})["status"] == status
