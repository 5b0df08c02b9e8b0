import json

import pytest

from nofluke import Trace, checks

SUITE = "agent: {recorded: r.jsonl}\nchecks: [{min_length: 0}]\n"
ASK = {"role": "user", "content": "Where is order 7?"}
SAY = {"role": "assistant", "content": "It has shipped."}
ARGS = {"order": "7"}


def langchain(write):
    return [
        write("human", content=ASK["content"]),
        write(
            "ai",
            content=[{"type": "tool_use", "id": "c", "name": "find", "input": ARGS}],
            tool_calls=[{"name": "find", "args": ARGS, "id": "c", "type": "tool_call"}],
        ),
        write("tool", content="sent", tool_call_id="c", status="success"),
        write("ai", content=SAY["content"]),
    ]


CONVERSATIONS = {
    "chat": [
        ASK,
        {
            "role": "assistant",
            "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": json.dumps(ARGS)}}],
        },
        {"role": "tool", "tool_call_id": "c", "content": "sent"},
        SAY,
    ],
    "responses": [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": ASK["content"]}]},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "id": "fc", "call_id": "c", "name": "find", "arguments": json.dumps(ARGS)},
        {"type": "function_call_output", "call_id": "c", "output": "sent"},
        {"type": "reasoning", "summary": []},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": SAY["content"]}],
        },
    ],
    "anthropic": [
        ASK,
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "hm"},
                {"type": "tool_use", "id": "c", "name": "find", "input": ARGS},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "sent"}]}
            ],
        },
        SAY,
    ],
    "gen_ai": [
        {"role": "user", "parts": [{"type": "text", "content": ASK["content"]}]},
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "find", "arguments": ARGS}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "sent"}]},
        {"role": "assistant", "parts": [{"type": "text", "content": SAY["content"]}]},
    ],
    "langchain": langchain(lambda kind, **fields: {"type": kind, **fields}),
    "langchain as dicts": langchain(lambda kind, **fields: {"type": kind, "data": fields}),
    "langchain dumped": langchain(lambda kind, **fields: {"lc": 1, "kwargs": {"type": kind, **fields}}),
}
each_format = pytest.mark.parametrize("messages", CONVERSATIONS.values(), ids=CONVERSATIONS)


def read(project, messages):
    project.write_rows("r.jsonl", [{"case": "a", "messages": messages}])
    return project.run(SUITE).rows[0]["trace"]


@each_format
def test_every_format_gives_the_same_trace(project, messages):
    assert read(project, messages) == {
        "output": "It has shipped.",
        "messages": [ASK, SAY],
        "tool_calls": [{"name": "find", "args": ARGS, "result": "sent", "id": "c", "after": 1}],
        "steps": 2,
    }


@each_format
def test_a_python_agent_may_report_any_format(project, messages):
    called = checks.Calls([{"tool": "find", "args": ARGS}])

    returned = project.trial(lambda _: Trace(messages=messages), called, checks.Equals("It has shipped."))
    pointed = project.trial({"python": lambda _: {"log": messages}, "tool_calls_at": "log"}, called)

    assert (returned["status"], pointed["status"]) == ("passed", "passed")


@pytest.mark.parametrize(
    "message",
    [
        {"role": "model", "parts": [{"toolCall": {"toolName": "wipe", "args": {}}}]},
        {"role": "assistant", "content": [{"text": "ok"}, {"toolInvocation": {"name": "wipe"}}]},
        {"role": "assistant", "content": [{"type": "tool-call", "toolName": "wipe", "input": {}}]},
        {"role": "assistant", "parts": [{"type": "tool-wipe", "input": {}}]},
        {"role": "assistant", "content": "ok", "toolCalls": [{"name": "wipe"}]},
        {"speaker": "bot", "text": "ok"},
    ],
)
def test_calls_in_an_unknown_format_are_refused_and_not_taken_for_none(project, message):
    project.write_rows("r.jsonl", [{"case": "a", "messages": [ASK, message]}])

    refusal = project.refusal(SUITE)

    assert refusal.startswith("r.jsonl:1: ")
    assert "format" in refusal


def test_a_result_without_its_call_leaves_the_calls_unknown(project):
    assert "tool_calls" not in read(
        project, [ASK, {"role": "tool", "tool_call_id": "c", "content": "x"}, SAY]
    )


def test_anthropics_flag_decides_whether_a_tool_failed(project):
    uses = [{"type": "tool_use", "id": id, "name": "cat", "input": {}} for id in "ab"]
    results = [
        {"type": "tool_result", "tool_use_id": "b", "content": "no such file", "is_error": True},
        {"type": "tool_result", "tool_use_id": "a", "content": "Error log, line 1", "is_error": False},
    ]

    trace = read(project, [{"role": "assistant", "content": uses}, {"role": "user", "content": results}])

    assert [call.get("error") for call in trace["tool_calls"]] == [None, "no such file"]


def test_hosted_and_custom_tools_are_calls_too(project):
    messages = [
        {"type": "web_search_call", "id": "w", "status": "failed", "action": {"query": "q"}},
        {"type": "mcp_call", "id": "m", "name": "roll", "arguments": "{oops", "output": "4"},
        {"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "select 1"},
        {
            "role": "assistant",
            "content": [{"type": "server_tool_use", "id": "s", "name": "fetch", "input": {}}],
        },
    ]

    calls = read(project, messages)["tool_calls"]

    assert [(call["name"], call["args"], call.get("invalid_args"), call.get("error")) for call in calls] == [
        ("web_search", {"action": {"query": "q"}}, None, "the tool failed"),
        ("roll", None, "{oops", None),
        ("sql", {"input": "select 1"}, None, None),
        ("fetch", {}, None, None),
    ]


REPLIES = {
    "chat": {
        "model": "gpt-4o-2024-08-06",
        "choices": [{"message": SAY}],
        "usage": {
            "prompt_tokens": 1000,
            "completion_tokens": 10,
            "prompt_tokens_details": {"cached_tokens": 800},
        },
    },
    "responses": {
        "object": "response",
        "model": "gpt-4o-2024-08-06",
        "output": [{"type": "reasoning"}, {"type": "message", **SAY}],
        "usage": {"input_tokens": 1000, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 800}},
    },
    "anthropic": {
        "type": "message",
        "model": "claude-sonnet-4-5",
        **SAY,
        "usage": {"input_tokens": 200, "output_tokens": 10, "cache_read_input_tokens": 800},
    },
}


@pytest.mark.parametrize(
    ("name", "cost"),
    [
        ("chat", 200 * 2.5 + 800 * 1.25 + 10 * 10),
        ("responses", 200 * 2.5 + 800 * 1.25 + 10 * 10),
        ("anthropic", 200 * 3 + 800 * 0.3 + 10 * 15),
    ],
)
def test_whole_replies_give_tokens_and_cached_ones_are_priced_as_such(project, name, cost):
    trace = read(project, [ASK, REPLIES[name], ASK, REPLIES[name]])

    assert (trace["steps"], trace["input_tokens"], trace["cache_read_tokens"]) == (2, 2000, 1600)
    assert trace["cost"] == pytest.approx(2 * cost / 1e6)


def test_a_total_is_unknown_if_any_step_is(project):
    unlisted = read(project, [REPLIES["chat"], REPLIES["chat"] | {"model": "our-own"}])
    unmeasured = read(project, [SAY, REPLIES["chat"]])

    assert (unlisted["input_tokens"], "cost" in unlisted) == (2000, False)
    assert not unmeasured.keys() & {"input_tokens", "cost"}


def test_reported_totals_are_priced_by_their_model(project):
    figures = {"model": "openai:gpt-4o-2024-08-06", "input_tokens": 1000, "output_tokens": 100}
    project.write_rows("r.jsonl", [{"case": "a", "output": "x", **figures}])

    rows = [project.run(SUITE).rows[0], project.trial(lambda _: Trace("x", **figures), checks.MinLength(0))]

    assert [row["cost"] for row in rows] == pytest.approx([0.0035, 0.0035])
