"""The `http` agent, against simulated services."""

import pytest
from servers import DROP, HANG, Answer, failure, stream

from nofluke import Case, Suite

pytest_plugins = ["servers"]

POLITE = {"not_contains": "rude"}
CALL = {"name": "lookup", "args": {"id": "A7"}}
PATHS = {"output_at": "reply.text", "tool_calls_at": "steps", "cost_at": "usd"}


def suite_of(agent, *cases, **keys):
    return Suite(agent=agent, checks=[POLITE], cases=list(cases) or [Case(input="x")], **keys)


def test_the_input_is_posted_and_the_whole_reply_is_the_output(project, serve):
    server = serve({"answer": 4})

    row = project.trial({"http": f"{server.url}/ask?v=2"}, {"equals": 4, "at": "answer"}, input="$x {{y}} é")

    assert (row["status"], row["output"]) == ("passed", {"answer": 4})
    assert (server.requests[0].path, server.requests[0].body) == ("/ask?v=2", {"input": "$x {{y}} é"})


def test_body_and_headers_take_references_and_the_reply_is_read_by_its_paths(project, serve):
    server = serve({"reply": {"text": "sent"}, "steps": [CALL], "usd": "0.02"})
    agent = {"http": server.url, "headers": {"X-User": "$meta.user"}, "body": {"q": ["$input.text"]}, **PATHS}

    row = project.trial(agent, {"called": "lookup"}, input={"text": "A7?"}, meta={"user": 7})

    assert (server.requests[0].body, server.requests[0].headers["x-user"]) == ({"q": ["A7?"]}, "7")
    assert (row["status"], row["output"], row["cost"], row["tokens"]) == ("passed", "sent", 0.02, None)


def test_a_text_body_with_a_text_content_type_is_sent_as_it_is(project, serve):
    server = serve("plain reply")

    row = project.trial(
        {"http": server.url, "body": "$input", "headers": {"Content-Type": "text/plain"}}, POLITE
    )

    assert (server.requests[0].text, row["output"]) == ("hello", "plain reply")


@pytest.mark.parametrize("paths", [{}, PATHS])
def test_tools_and_cost_that_are_not_reported_are_unknown(project, serve, paths):
    agent = {"http": serve({"reply": {"text": "hi"}}).url, **paths}

    row = project.trial(agent, {"not_called": "refund"}, {"max_cost": 1})

    assert [score["passed"] for score in row["scores"]] == [None, None]


@pytest.mark.parametrize("output", [0, False, "", None])
def test_an_empty_looking_output_is_that_value(project, serve, output):
    row = project.trial({"http": serve({"text": output}).url, "output_at": "text"}, POLITE)

    assert (row["status"], row["output"]) == ("passed", output)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (failure(500, "boom"), "answered 500: boom"),
        (failure(503), "answered 503"),
        (failure(401), "answered 401"),
        (failure(404), "answered 404"),
        (Answer(307, headers={"location": "/v2"}), "write /v2 in `http`"),
        (DROP, "no whole reply"),
        (Answer(body='{"reply": ', headers={"content-type": "application/json"}), "not valid JSON"),
        ({"error": "no capacity"}, 'has no \'reply.text\': {"error": "no capacity"}'),
        ({"reply": {"text": "hi"}, "usd": "free"}, "cost should be a number"),
        ({"reply": {"text": "hi"}, "steps": 3}, "should be a list"),
        (stream({"reply": {"text": "hi"}}, DROP), "no whole reply"),
        (stream({"reply": {"text": "hi"}}, "event: error\ndata: overloaded\n\n"), "an error: overloaded"),
        (stream({"reply": {"text": "hi"}}, "data: {}\nevent: error\n\n"), "reported an error"),
        (stream({"reply": {"text": "hi"}}, {"error": {"message": "boom"}}), "an error: boom"),
        (stream({"other": 1}), "no event has 'reply.text'"),
        (stream(": nothing\n\n"), "without an event"),
    ],
)
def test_any_failure_but_a_429_is_the_services_error_and_is_not_retried(project, serve, reply, reason):
    server = serve(reply)

    row = project.trial({"http": server.url, **PATHS}, POLITE)

    assert (row["status"], len(server.requests)) == ("error", 1)
    assert reason in row["reason"]


def test_a_service_that_is_down_is_an_error(project, closed_url):
    assert project.trial({"http": closed_url}, POLITE)["status"] == "error"


def test_a_429_is_retried_and_is_ungraded_if_it_lasts(project, serve):
    recovers, never = serve(failure(429), "hi"), serve(failure(429))

    assert project.trial({"http": recovers.url}, POLITE)["status"] == "passed"
    assert project.trial({"http": never.url, "retries": 2}, POLITE)["status"] == "ungraded"
    assert len(never.requests) == 3


def test_a_rejected_key_stops_the_run(project, serve):
    server = serve(failure(401, "expired"))

    refusal = project.refusal(
        suite_of({"http": server.url, "headers": {"X-Api-Key": "http-old-key"}}, concurrency=1)
    )

    assert "the key was rejected" in refusal
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("events", "output_at", "output"),
    [
        (
            ["data: It is\n\n", ": ping\n\n", "data:  \n\n", "data: 42\n\n", "data: [DONE]\n\n"],
            None,
            "It is 42",
        ),
        (['data: "a"\n\n', 'data: "b"\n\n'], None, "ab"),
        (["data: one\r\ndata: two\r\n\r\n"], None, "one\ntwo"),
        ([b"data: caf\xc3", b"\xa9\n\n"], None, "café"),
        ([{"a": 1}, {"done": True}], None, [{"a": 1}, {"done": True}]),
        ([{"delta": "It "}, {"delta": None}, {"delta": "is"}, "data: [DONE]\n\n"], "delta", "It is"),
        (['data: {"delta": "a"}\ndata: {"delta": "b"}'], "delta", "ab"),
        ([{"state": {"n": 1}}, {"state": {"n": 2}}], "state", {"n": 2}),
        ([{"type": "draft", "text": "a"}, {"type": "final", "text": "b"}], "$[?@.type=='final'].text", "b"),
        ([{"text": "a"}, {"text": "ab"}], "-1.text", "ab"),
        pytest.param([{"text": "x" * 500_000}], "text", "x" * 500_000, id="long line"),
    ],
)
def test_an_event_stream_becomes_one_output(project, serve, events, output_at, output):
    row = project.trial({"http": serve(stream(*events)).url, "output_at": output_at}, POLITE)

    assert (row["status"], row["output"]) == ("passed", output)


@pytest.mark.slow
def test_what_a_stream_reported_before_a_timeout_is_kept(project, serve):
    server = serve(stream({"steps": CALL}, {"steps": [CALL], "usd": 0.01}, {"reply": {"text": "It"}}, HANG))

    row = project.run(suite_of({"http": server.url, **PATHS}, trials=1, timeout=3)).rows[0]

    assert (row["status"], row["reason"]) == ("error", "timed out after 3 s")
    assert (row["tool_calls"], row["cost"], row["output"]) == ([CALL, CALL], 0.01, "It")


def test_turns_go_to_a_service_as_the_conversation_so_far(project, serve):
    server = serve("first", "second")

    row = project.trial({"http": server.url, "body": {"messages": "$messages"}}, POLITE, turns=["a", "b"])

    assert row["output"] == "second"
    assert [message["content"] for message in server.requests[1].body["messages"]] == ["a", "first", "b"]


def test_turns_go_one_by_one_to_a_service_that_keeps_sessions(project, serve):
    server = serve("ok")
    agent = {"http": server.url, "headers": {"X-Session-Key": "$trial.id"}}

    project.run(suite_of(agent, Case(turns=["a", "b"]), trials=2, concurrency=1))

    sessions = [request.headers["x-session-key"] for request in server.requests]
    assert [request.body["input"] for request in server.requests] == ["a", "b", "a", "b"]
    assert sessions[0] == sessions[1] != sessions[2] == sessions[3]


def test_cookies_do_not_pass_between_trials(project, serve):
    server = serve(Answer(body="ok", headers={"set-cookie": "session=1"}))

    project.run(suite_of({"http": server.url}, trials=2, concurrency=1))

    assert "cookie" not in server.requests[1].headers


@pytest.mark.parametrize(
    ("keys", "cases", "message"),
    [
        ({}, [Case(turns=["a", "b"])], "would see only its last message"),
        ({"body": {"q": "$input"}}, [Case(turns=["a", "b"])], "$trial.id"),
        (
            {},
            [Case(messages=[{"role": "system", "content": "a"}, {"role": "user", "content": "b"}])],
            "$messages",
        ),
        ({"body": {"q": "{{input}}"}}, [Case(input="a"), Case(input="b")], "`body` has no $input"),
        ({"http": "/ask"}, [], "http is not a URL"),
        ({"headers": {"X-A": "a\nb"}}, [], "line break"),
        ({"output_at": "$.["}, [], "cannot read the path"),
    ],
)
def test_a_bad_agent_is_refused_before_any_call(project, serve, keys, cases, message):
    server = serve("ok")

    assert message in project.refusal(suite_of({"http": server.url, **keys}, *cases))
    assert not server.requests
