"""Streams of server-sent events and of JSON lines."""

import json
import sys

import pytest
from servers import Answer, stream

pytest_plugins = ["servers"]

POLITE = {"not_contains": "rude"}


def named(name, data):
    return f"event: {name}\ndata: {json.dumps(data) if isinstance(data, dict) else data}\n\n"


def typed(type, text):
    return {"type": type, "text": text}


def adk(*parts, **more):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return {"author": "clerk", "content": {"parts": parts}, **more}


def texts(*pieces):
    return [{"text": piece} for piece in pieces]


THOUGHT = {"text": "Hm.", "thought": True}
PART = "content.parts.0.text"


@pytest.mark.parametrize(
    ("events", "output_at", "output"),
    [
        ([adk("4", partial=True), adk("2", partial=True), adk("42")], PART, "42"),
        (
            [adk("I will look."), adk(THOUGHT, partial=True), adk("4", partial=True), adk(THOUGHT, "42")],
            PART,
            "42",
        ),
        ([adk(THOUGHT, "4", "2")], "content.parts[*].text", "42"),
        ([typed("token", "4"), typed("token", "2"), typed("done", "42")], "text", "42"),
        ([typed("token", "Wait."), typed("token", "42"), typed("message", "42")], "text", "42"),
        ([typed("status", "Looking"), typed("token", "4"), typed("final", "42")], "text", "42"),
        (
            [typed("reasoning-delta", "Hm."), typed("tool-input", "{}"), typed("text-delta", "42")],
            "text",
            "42",
        ),
        ([{"text": "42"}, {"text": "42", "final": True}], "text", "42"),
        ([{"text": "4"}, {"text": "2", "final": True}], "text", "42"),
        (texts("It ", "is", "It is"), "text", "It is"),
        (texts("I", "It", "It is", "It is"), "text", "It is"),
        ([{"text": "42", "partial": True}, {"text": "42"}], "text", "42"),
        (texts("ha", "ha"), "text", "haha"),
        (texts("0", "0", "00"), "text", "0000"),
        ([named("token", "4"), named("token", "2"), named("answer", "42")], None, "42"),
        ([named("thinking", "Hm."), named("token", "42"), named("end", "done")], None, "42"),
        ([named("status", "Looking"), named("token", "42")], "$[?@.event=='token'].data", "42"),
        (["data: 42\n\n", "data: [DONE]"], None, "42"),
    ],
)
def test_the_answer_stands_in_the_output_once(project, serve, events, output_at, output):
    row = project.trial({"http": serve(stream(*events)).url, "output_at": output_at}, POLITE)

    assert (row["status"], row["output"]) == ("passed", output)


CHUNK = {"object": "chat.completion.chunk", "choices": [{"delta": {"content": "It"}, "finish_reason": None}]}


@pytest.mark.parametrize(
    ("events", "output_at", "reason"),
    [
        ([*texts("It"), 'data: {"text": " is no'], "text", "middle of an event"),
        ([*texts("It"), "dat"], "text", "middle of an event"),
        (["data: It\n\n", "data: is no"], None, "middle of an event"),
        ([*texts("It"), 'data: {"text": " is no\n\n'], "text", "cut short"),
        ([CHUNK], "choices.0.delta.content", "before its last event"),
        ([{"type": "message_start"}, {"delta": {"text": "It"}}], "delta.text", "'message_stop'"),
        ([{"text": "It", "done": False}], "text", "before its last event"),
        ([adk("It", partial=True)], PART, "before its last event"),
        ([*texts("It"), {"type": "response.failed"}], "text", "reported an error"),
        (
            [typed("status", "Looking"), typed("token", "42")],
            "text",
            "several kinds have text ('status, token')",
        ),
        ([typed("thinking", "Hm.")], "text", "only reasoning"),
    ],
)
def test_a_stream_without_a_whole_and_clear_answer_is_an_error(project, serve, events, output_at, reason):
    row = project.trial({"http": serve(stream(*events)).url, "output_at": output_at}, POLITE)

    assert row["status"] == "error"
    assert reason in row["reason"]


def test_a_call_that_a_stream_reports_again_counts_once(project, serve):
    call = {"id": "c", "name": "find", "args": {"order": 7}}
    events = [
        {"call": call},
        {"call": {"id": "c", "name": "find", "error": "down"}},
        {"call": [call], "text": "No"},
    ]

    row = project.trial(
        {"http": serve(stream(*events)).url, "output_at": "text", "tool_calls_at": "call"}, POLITE
    )

    assert row["tool_calls"] == [call | {"error": "down"}]


def test_a_path_into_a_whole_reply_passes_over_reasoning(project, serve):
    assert project.trial({"http": serve(adk(THOUGHT, "42")).url, "output_at": PART}, POLITE)["output"] == "42"


LINES = '{"response": "We open ", "done": false}\r\n{"response": "at nine.", "done": true}\n'


@pytest.mark.parametrize(
    "kind", ["application/x-ndjson", "application/jsonl", "application/json", "text/plain"]
)
def test_json_lines_are_read_as_events(project, serve, kind):
    server = serve(*(Answer(body=body, headers={"content-type": kind}) for body in (LINES, LINES[:-9])))

    whole, cut = (project.trial({"http": server.url, "output_at": "response"}, POLITE) for _ in range(2))

    assert (whole["output"], cut["status"]) == ("We open at nine.", "error")


def test_a_command_can_print_json_lines(project):
    agent = {
        "command": [sys.executable, "-c", f"print({LINES!r})"],
        "format": "json-lines",
        "output_at": "response",
    }

    assert project.trial(agent, POLITE)["output"] == "We open at nine."
