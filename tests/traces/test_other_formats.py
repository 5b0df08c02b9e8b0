"""Gemini, Bedrock, Codex, Langfuse, ATIF, and the spans of the Vercel AI SDK and Google's ADK."""

import json
import sys
from copy import deepcopy

import pytest
from traces.samples import ADK_EVENTS, ARGS, ATIF, CODEX, LANGFUSE, SAID, SAMPLES, export, model, span

SUITE = "agent: {recorded: r.jsonl}\nchecks: [{min_length: 0}]\n"


def row_of(project, document):
    project.write("t.json", json.dumps(document))
    project.write_rows("r.jsonl", [{"case": "a", "trace": "t.json"}])
    return project.run(SUITE).rows[0]


def refusal_of(project, document):
    project.write("t.json", json.dumps(document))
    project.write_rows("r.jsonl", [{"case": "a", "trace": "t.json"}])
    return project.refusal(SUITE)


@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_gives_the_answer_and_each_call_once(project, name):
    row = row_of(project, SAMPLES[name])

    assert (row["status"], row["output"]) == ("passed", SAID)
    assert [(call["name"], call["args"], "error" in call) for call in row["tool_calls"]] == [
        ("find", ARGS, False),
        ("find", {"order": "0"}, True),
    ]
    assert "sent" in str(row["tool_calls"][0]["result"])
    assert (row["trace"]["input_tokens"], row["trace"]["output_tokens"]) == (200, 20)
    assert "Lost?" not in json.dumps(row["trace"].get("messages"))


def gemini(*parts, **candidate):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **candidate}]}


def test_the_chunks_of_a_gemini_stream_are_one_reply(project):
    row = row_of(project, [gemini({"text": "It has "}), gemini({"text": "shipped."}, finishReason="STOP")])

    assert (row["output"], row["trace"]["steps"]) == (SAID, 1)


def bedrock(reason):
    return {"output": {"message": {"role": "assistant", "content": [{"text": "It"}]}}, "stopReason": reason}


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        (gemini({"text": "It"}, finishReason="SAFETY"), "SAFETY"),
        (gemini({"text": "Lost?", "thought": True}, finishReason="MAX_TOKENS"), "MAX_TOKENS"),
        ({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}, "PROHIBITED_CONTENT"),
        (ADK_EVENTS["events"][:-1], "middle of a reply"),
        ([{"author": "clerk", "invocationId": "i", "errorCode": "X", "errorMessage": "broke"}], "X: broke"),
        (bedrock("content_filtered"), "content_filtered"),
        (
            {"choices": [{"message": {"role": "assistant"}, "finish_reason": "content_filter"}]},
            "content_filter",
        ),
        (CODEX[:-1], "before its `turn.completed`"),
        ([*CODEX[:-1], {"type": "turn.failed", "error": {"message": "too long"}}], "too long"),
    ],
)
def test_a_reply_that_did_not_end_well_is_an_error(project, document, reason):
    row = row_of(project, document)

    assert row["status"] == "error"
    assert reason in row["reason"]


def test_text_that_met_a_token_cap_is_still_the_answer(project):
    assert row_of(project, bedrock("max_tokens"))["status"] == "passed"


def test_codex_is_not_blamed_for_an_outage(project):
    failed = {"type": "turn.failed", "error": {"message": "exceeded retry limit, last status: 429"}}

    assert row_of(project, [*CODEX[:2], failed])["status"] == "ungraded"


def test_a_command_can_be_codex(project):
    ran = {"id": "x", "type": "command_execution", "command": "ls", "exit_code": 2, "status": "failed"}
    events = [*CODEX[:2], {"type": "item.completed", "item": ran}, *CODEX[-2:]]
    printed = "\n".join(map(json.dumps, events))
    agent = {"command": [sys.executable, "-c", f"print({printed!r})"], "format": "codex-stream"}

    row = project.trial(agent, {"called": {"tool": "command_execution", "args": {"command": "ls"}}})

    assert (row["status"], row["output"]) == ("passed", SAID)
    assert row["tool_calls"][0]["error"] == "the command exited with 2"


@pytest.mark.parametrize(("version", "cost"), [("2.1.276", 0.6), ("2.1.277", 0.3), ("2.2.0", 0.3)])
def test_a_resumed_claude_session_is_charged_for_each_turn_once(project, version, cost):
    script = f"""
import json, os
open(str(turn := len(os.listdir()) + 1), "w")
print(json.dumps(dict(type="system", subtype="init", session_id="s", claude_code_version={version!r})))
print(json.dumps(dict(type="result", subtype="success", result="ok", total_cost_usd=turn / 10)))
"""
    agent = {"command": [sys.executable, "-c", script], "format": "claude-stream"}

    assert project.trial(agent, {"equals": "ok"}, turns=["a", "b", "c"])["cost"] == pytest.approx(cost)


def test_an_atif_subagent_adds_its_calls_if_it_is_in_the_file(project):
    parent = deepcopy(ATIF)
    parent["steps"][1]["observation"]["results"][0]["subagent_trajectory_ref"] = [{"trajectory_id": "sub"}]
    helper = {**ATIF, "trajectory_id": "sub", "steps": ATIF["steps"][:2]}

    assert "tool_calls" not in row_of(project, parent)["trace"]
    row = row_of(project, parent | {"subagent_trajectories": [helper]})
    assert (row["output"], len(row["tool_calls"])) == (SAID, 4)


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (ATIF | {"schema_version": "ATIF-v2.0"}, "only ATIF-v1"),
        (ATIF | {"continued_trajectory_ref": "next.json"}, "goes on in 'next.json'"),
        ([*LANGFUSE["observations"], LANGFUSE["observations"][0] | {"traceId": "u"}], "several traces"),
        ([LANGFUSE["observations"][0] | {"type": "tool call"}], "an observation's type"),
        ({"id": "t", "observations": ["o1"]}, "observations should be a list of objects"),
        ([{"role": "model", "parts": [{"toolCall": {"toolType": "X"}}]}], "part of a Gemini message"),
        ([{"role": "agent", "parts": [{"text": "Hi"}]}], "the role 'agent'"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused_by_name(project, document, said):
    assert said in refusal_of(project, document)


@pytest.mark.parametrize(
    ("stated", "output"),
    [
        ({"status": "sent"}, {"status": "sent"}),
        ({"messages": [{"type": "human", "content": "Where?"}, {"type": "ai", "content": "Here."}]}, "Here."),
        ({"question": "Where is order 7?", "answer": SAID}, SAID),
        (None, SAID),
    ],
)
def test_a_langfuse_trace_states_its_output(project, stated, output):
    assert row_of(project, LANGFUSE | {"trace": LANGFUSE["trace"] | {"output": stated}})["output"] == output


def kind(name, **more):
    return {"openinference.span.kind": name, **more}


def stating(value):
    return span("agent", 0, 99, kind("AGENT", **{"output.value": value}))


ANSWERS = span("answer", 1, 2, model(SAID), "agent")
CHECKS = span("check", 4, 5, model("SAFE"), "around")
STATE = {"messages": [{"type": "human", "content": "Where?"}, {"type": "ai", "content": SAID}]}


@pytest.mark.parametrize(
    "spans",
    [
        [stating(None), ANSWERS, span("around", 3, 6, kind("GUARDRAIL"), "agent"), CHECKS],
        [stating(None), ANSWERS, span("around", 100, 200, kind("EVALUATOR")), CHECKS],
        [
            stating(None),
            ANSWERS,
            span("around", 3, 6, kind("CHAIN", **{"agent.name": "tone_guardrail"})),
            CHECKS,
        ],
        [stating(None), ANSWERS, span("around", 3, 6, kind("TOOL"), "agent"), CHECKS],
        [stating(SAID), ANSWERS, span("around", 3, 6, {}, "agent"), CHECKS],
        [stating(SAID), ANSWERS, span("later", 100, 101, model("SAFE"))],
        [stating(json.dumps({"reply": SAID})), ANSWERS, span("around", 3, 6, {}, "agent"), CHECKS],
        [stating(json.dumps(STATE)), span("draft", 1, 2, model("A draft."), "agent")],
        [stating(json.dumps({"raw": SAID, "tasks_output": [{"description": "Where?"}]}))],
        [stating(json.dumps({"messages": [{"type": "ai", "content": "Hi"}, STATE["messages"][0]]})), ANSWERS],
        [stating("RunResult(output='x', task='Where?')"), ANSWERS],
        [stating('{"messages": [{"type": "hum'), ANSWERS],
        [
            span(
                "a",
                1,
                2,
                model(json.dumps([{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": SAID}])),
            )
        ],
        [span("a", 1, 2, kind("AGENT", **{"llm.output_messages.0.message.content.0": SAID}))],
    ],
)
def test_the_output_of_spans_is_the_agents_final_answer(project, spans):
    row = row_of(project, export(*spans))

    assert row["output"] == SAID


@pytest.mark.parametrize("asked", ["Where is it?", '{"question": "Where is it?"}'])
def test_a_result_that_only_repeats_the_question_is_not_taken_for_the_answer(project, asked):
    state = json.dumps({"question": "Where is it?", "steps": 2})
    agent = span("agent", 0, 9, kind("CHAIN", **{"input.value": asked, "output.value": state}))

    assert "does not record the agent's output" in refusal_of(project, export(agent))


def test_layers_that_number_a_replys_messages_differently_report_one_call(project):
    def asking(number):
        call = f"llm.output_messages.{number}.message.tool_calls.0.tool_call"
        return kind("LLM", **{f"{call}.function.name": "find", f"{call}.function.arguments": "{}"})

    row = row_of(
        project, export(stating(SAID), span("outer", 1, 4, asking(0)), span("in", 2, 3, asking(1), "outer"))
    )

    assert [call["name"] for call in row["tool_calls"]] == ["find"]


def test_two_trees_of_spans_report_each_run_of_a_tool_once(project):
    def runs(scope, start):
        tool = kind("TOOL", **{"tool.name": "find", "input.value": "{}", "output.value": "sent"})
        return export(*(span(f"{scope}{n}", start, 9, tool) for n in (1, 2)), stating(SAID), scope=scope)

    assert len(row_of(project, [runs("own", 1), runs("added", 2)])["tool_calls"]) == 2


@pytest.mark.parametrize(
    ("call", "failed"),
    [
        ({"result": {"content": [{"type": "text", "text": "No such invoice"}], "isError": True}}, True),
        ({"result": '{"content": [], "is_error": true}'}, True),
        ({"result": {"status": "error", "error_message": "down"}}, True),
        ({"result": "An error occurred while running the tool."}, True),
        ({"result": "Error executing tool: down"}, True),
        ({"result": "httpx.ConnectError: refused"}, True),
        ({"result": "No such invoice", "isError": True}, True),
        ({"result": "Error: 0", "is_error": False}, False),
        ({"result": {"content": [], "isError": False}}, False),
        ({"result": {"status": "failed", "payment": 7}}, False),
        ({"result": "Error rate is 0.2%"}, False),
        ({"result": "Errors: none"}, False),
    ],
)
def test_a_call_has_its_own_error_flag(project, call, failed):
    agent = {"python": lambda _: {"calls": [{"name": "pay", **call}]}, "tool_calls_at": "calls"}

    assert project.trial(agent, {"no_tool_errors": True})["status"] == ("failed" if failed else "passed")


def test_a_returned_conversation_is_not_searched_for_the_question(project):
    def agent(question):
        return [{"role": "user", "content": question}, {"role": "assistant", "content": "I do not know."}]

    row = project.trial({"python": agent}, {"contains": "refund"}, input="A refund?")

    assert (row["status"], row["output"]) == ("failed", "I do not know.")


def test_the_result_of_a_framework_that_is_not_read_is_refused_by_name(project):
    result = type("TaskResult", (), {"__module__": "autogen_agentchat.base", "model_dump": lambda _: {}})()

    row = project.trial({"python": lambda _: result}, {"not_contains": "rude"})

    assert row["status"] == "error"
    assert "autogen_agentchat's TaskResult" in row["reason"]
