"""Providers that are reached through pydantic-ai, each against a simulated server."""

import os
import sys

import pytest
from servers import DROP, LOOKUP, ORDER_ID, Answer, claude, completion, failure
from support import needs_providers

from nofluke import Case, Suite

pytest_plugins = ["servers"]
pytestmark = needs_providers

CLAUDE = "anthropic:claude-sonnet-5-5"
SENT = {"contains": "sent"}
THOUGHT = {"type": "thinking", "thinking": "I should look.", "signature": "signed"}


def use(name, args):
    return {"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": args}


def suite_of(agent, **case):
    return Suite(agent=agent, concurrency=1, checks=[SENT], cases=[Case(**case or {"input": "x"})])


def test_anthropic_runs_the_tool_loop_and_gets_its_signed_thinking_back(project, serve):
    asks = claude(THOUGHT, use("lookup", {"id": "A7"}), use("refund", {}), stop="tool_use")
    server = serve(asks, claude("It was sent."))

    row = project.trial(server.agent(CLAUDE, system="Be kind.", tools=[LOOKUP]), SENT, {"called": "lookup"})

    first, second = (request.body for request in server.requests)
    assert (row["status"], row["output"], row["trace"]["steps"]) == ("passed", "It was sent.", 2)
    assert "Be kind." in str(first["system"])
    assert first["tools"][0]["input_schema"]["required"] == ["id"]
    assert not first.keys() & {"temperature", "top_p", "top_k"}
    assert second["messages"][1]["content"][0] == THOUGHT
    results = second["messages"][2]["content"]
    assert [(result["tool_use_id"], result["is_error"]) for result in results] == [
        ("toolu_lookup", False),
        ("toolu_refund", True),
    ]


def test_anthropics_cache_is_added_to_its_input_and_priced_apart(project, serve):
    written = {"ephemeral_5m_input_tokens": 500, "ephemeral_1h_input_tokens": 1500}
    reply = claude(
        "sent", cache_read_input_tokens=8000, cache_creation_input_tokens=2000, cache_creation=written
    )

    row = project.trial(serve(reply).agent(CLAUDE), SENT)

    assert row["input_tokens"] == 11_000
    assert row["cost"] == pytest.approx((1000 * 2 + 8000 * 0.1 + 500 * 2.5 + 1500 * 4 + 100 * 10) / 1e6)


def test_anthropic_gets_settings_and_the_output_schema(project, serve):
    server = serve(claude('{"id": "sent"}'))

    row = project.trial(server.agent(CLAUDE, settings={"max_tokens": 50}, output_schema=ORDER_ID), SENT)

    assert row["output"] == {"id": "sent"}
    assert server.requests[0].body["max_tokens"] == 50
    assert server.requests[0].body["output_config"]["format"]["schema"]["required"] == ["id"]


def test_anthropic_gets_a_cases_messages_and_its_turns(project, serve):
    server = serve(claude("sent"))
    earlier = completion(None, ("lookup", {"id": "A7"}))["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": "call_lookup_0", "content": "found"}

    project.trial(server.agent(CLAUDE), SENT, messages=[{"role": "user", "content": "A7?"}, earlier, result])
    project.trial(server.agent(CLAUDE), SENT, turns=["a", "b"])

    given, _, turned = ([m["content"][0] for m in request.body["messages"]] for request in server.requests)
    assert [block["type"] for block in given] == ["text", "tool_use", "tool_result"]
    assert [block["text"] for block in turned] == ["a", "sent", "b"]


@pytest.mark.parametrize("first", [failure(529, type="overloaded_error"), failure(429), DROP])
def test_anthropics_passing_failures_are_retried(project, serve, first):
    assert project.trial(serve(first, claude("sent")).agent(CLAUDE), SENT)["status"] == "passed"


@pytest.mark.parametrize("reply", [claude(stop="refusal"), claude(THOUGHT, stop="max_tokens"), failure(400)])
def test_a_reply_from_anthropic_with_no_answer_is_an_error(project, serve, reply):
    assert project.trial(serve(reply).agent(CLAUDE), {"not_contains": "rude"})["status"] == "error"


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (failure(401, "bad key simulated-provider-key"), "answered 401: bad key [secret]"),
        (
            failure(
                400,
                "Your credit balance is too low to access the Anthropic API.",
                type="invalid_request_error",
            ),
            "the quota is spent",
        ),
    ],
)
def test_anthropic_refusing_the_account_stops_the_run(project, serve, reply, message):
    server = serve(reply)

    assert message in project.refusal(suite_of(server.agent(CLAUDE)))
    assert len(server.requests) == 1


def gemini(part, stop="STOP"):
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": stop}
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 100}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-3.5-flash"}


def bedrock(block, stop):
    reply = {"output": {"message": {"role": "assistant", "content": [block]}}, "stopReason": stop}
    usage = {"inputTokens": 1000, "outputTokens": 100, "totalTokens": 1100}
    return Answer(body=reply | {"usage": usage}, headers={"x-amzn-requestid": "1"})


LOOPS = {
    "google:gemini-3.5-flash": [
        gemini({"functionCall": {"name": "lookup", "args": {"id": "A7"}}}),
        gemini({"text": "sent"}),
    ],
    "bedrock:amazon.nova-lite-v1:0": [
        bedrock({"toolUse": {"toolUseId": "t1", "name": "lookup", "input": {"id": "A7"}}}, "tool_use"),
        bedrock({"text": "sent"}, "end_turn"),
    ],
}


@pytest.fixture(autouse=True)
def aws_account(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "simulated-aws-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "simulated-aws-secret")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.mark.slow
@pytest.mark.parametrize("model", LOOPS)
def test_google_and_bedrock_run_the_tool_loop(project, serve, model):
    server = serve(*LOOPS[model])

    row = project.trial(server.agent(model, tools=[LOOKUP]), SENT, {"called": "lookup"}, {"max_cost": 1})

    assert (row["status"], row["tokens"]) == ("passed", 2200)
    assert "state" in server.requests[1].text


def test_bedrock_without_credentials_stops_the_run(project, serve, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")

    assert "credentials" in project.refusal(suite_of(serve("").agent(list(LOOPS)[1], retries=0)))


def test_a_setting_that_the_provider_drops_is_among_the_runs_warnings(project, serve):
    run = project.run(suite_of(serve(claude("sent")).agent(CLAUDE, settings={"temperature": 0.2})))

    assert any("temperature" in warning for warning in run.to_dict()["warnings"])


@pytest.mark.parametrize("model", [CLAUDE, *LOOPS])
def test_the_sdks_own_retries_are_off(project, serve, model):
    server = serve(failure(503))

    row = project.trial(server.agent(model, retries=1), SENT)

    assert (row["status"], len(server.requests)) == ("ungraded", 2)


@pytest.mark.parametrize(
    ("keys", "case", "message"),
    [
        ({"api_key": None}, {}, "check ANTHROPIC_API_KEY"),
        ({"model": "antropic:claude"}, {}, "does not start with a known provider"),
        ({"settings": {"max_token": 5}}, {}, "did you mean max_tokens"),
        ({}, {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "only text can be sent"),
    ],
)
def test_a_bad_agent_is_refused_before_any_call(project, serve, keys, case, message):
    server = serve(claude("sent"))

    assert message in project.refusal(suite_of(server.agent(CLAUDE) | keys, **case))
    assert not server.requests


@pytest.mark.parametrize(
    ("module", "keys", "extra"),
    [
        ("pydantic_ai", {"model": CLAUDE}, "providers"),
        ("mcp", {"mcp": [{"command": [sys.executable]}]}, "mcp"),
    ],
)
def test_a_missing_extra_prints_its_install_command(project, serve, monkeypatch, module, keys, extra):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "nofluke.models.providers", raising=False)

    assert f"pip install 'nofluke[{extra}]'" in project.refusal(suite_of(serve("").agent() | keys))


@pytest.mark.parametrize(
    ("model", "botched"),
    [
        ("google:gemini-3.5-flash", gemini({"text": ""}, "MALFORMED_FUNCTION_CALL")),
        ("bedrock:amazon.nova-lite-v1:0", bedrock({"text": ""}, "malformed_tool_use")),
    ],
)
def test_a_botched_tool_call_is_the_agents_error_and_gets_no_second_chance(project, serve, model, botched):
    server = serve(botched)

    row = project.trial(server.agent(model, tools=[LOOKUP]), SENT)

    assert (row["status"], len(server.requests)) == ("error", 1)
    assert "malformed" in row["reason"].lower()


def test_a_turn_that_anthropic_paused_is_not_graded_as_the_answer(project, serve):
    server = serve(claude("Let me look.", stop="pause_turn"))

    assert project.trial(server.agent(CLAUDE), {"not_contains": "rude"})["status"] == "ungraded"


def test_an_input_that_a_gateways_moderation_flags_does_not_stop_the_run(project, serve):
    flagged = failure(403, "flagged", metadata={"reasons": ["violence"], "flagged_input": "x"})

    assert project.trial(serve(flagged).agent(), SENT)["status"] == "error"


GEMINI, NOVA = LOOPS


@pytest.mark.parametrize(
    ("model", "reply", "status"),
    [
        (CLAUDE, claude("Sure", stop="schema_enforcement_failed"), "error"),
        (CLAUDE, claude("Sure", stop="a_new_reason"), "ungraded"),
        (CLAUDE, claude("Sure", stop="max_tokens"), "ungraded"),
        (CLAUDE, claude("Sure", stop=None), "ungraded"),
        (GEMINI, gemini({"text": "Sure"}, "RECITATION"), "error"),
        (GEMINI, gemini({"text": "Sure"}, "OTHER"), "ungraded"),
        (GEMINI, {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}, "error"),
        (NOVA, bedrock({"text": "Blocked."}, "guardrail_intervened"), "error"),
        (NOVA, bedrock({"text": "Sure"}, "a_new_reason"), "ungraded"),
    ],
)
def test_a_reply_without_a_normal_finish_passes_no_not_check(project, serve, model, reply, status):
    assert project.trial(serve(reply).agent(model, retries=0), {"not_contains": "rude"})["status"] == status


def test_an_unknown_model_at_bedrock_stops_the_run(project, serve):
    headers = {"x-amzn-errortype": "ValidationException", "x-amzn-requestid": "1"}
    server = serve(Answer(400, {"message": "The provided model identifier is invalid."}, headers))

    assert "check the model's name" in project.refusal(suite_of(server.agent(NOVA)))


def test_a_dotted_tool_is_renamed_for_anthropic(project, serve):
    server = serve(claude(use("orders_find", {}), stop="tool_use"), claude("sent"))

    row = project.trial(server.agent(CLAUDE, tools=[{"name": "orders.find", "returns": 1}]), SENT)

    assert [(call["name"], call["result"]) for call in row["tool_calls"]] == [("orders.find", 1)]
    assert "orders.find" not in server.requests[1].text
