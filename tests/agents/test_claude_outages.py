"""Claude Code's reports of its API, in simulated streams."""

import pytest

INIT = {"type": "system", "subtype": "init", "model": "claude-sonnet-4-5", "session_id": "s1"}
HELLO = {"type": "assistant", "message": {"id": "m", "content": [{"type": "text", "text": "Hello"}]}}
DONE = {"type": "result", "subtype": "success", "is_error": False, "result": "Hello", "session_id": "s1"}
RETRY = {"type": "system", "subtype": "api_retry", "attempt": 1, "error_status": 529, "error": "overloaded"}
GREETS = {"contains": "Hello"}


def failed(kind, status=None, text="API Error", **result):
    message = {"id": "e", "model": "<synthetic>", "content": [{"type": "text", "text": text}]}
    ending = DONE | {"is_error": True, "api_error_status": status, "result": text} | result
    return [{"type": "assistant", "error": kind, "message": message}, ending]


def command(project, events, code):
    path = project.write_rows("stream.jsonl", [INIT, *events])
    return {"command": ["sh", "-c", f"cat {path}; exit {code}"], "format": "claude-stream"}


def replayed(project, events):
    project.write_rows("stream.jsonl", [INIT, *events])
    project.write_rows("rows.in.jsonl", [{"case": "a", "trace": "stream.jsonl"}])
    return project.run("agent: {recorded: rows.in.jsonl}\nchecks: [{contains: Hello}]\n").rows[0]


@pytest.mark.parametrize(
    ("events", "status"),
    [
        (failed("server_error", 529), "ungraded"),
        ([HELLO, *failed("rate_limit")], "ungraded"),
        (failed("rate_limit", is_error=False), "ungraded"),
        (failed(None, 503)[1:], "ungraded"),
        (failed("server_error")[:1], "ungraded"),
        (failed("unknown", text="API Error: Connection error."), "ungraded"),
        ([HELLO, RETRY], "ungraded"),
        (failed("invalid_request", 400, "Prompt is too long"), "error"),
        (failed("max_output_tokens"), "error"),
        (failed("unknown"), "error"),
        ([RETRY, HELLO, DONE | {"subtype": "error_max_turns", "is_error": True}], "error"),
        ([RETRY, HELLO], "error"),
        ([RETRY, failed("server_error")[0], HELLO, DONE], "passed"),
        ([HELLO, failed("server_error")[0] | {"parent_tool_use_id": "t1"}, DONE], "passed"),
    ],
)
def test_only_a_stream_that_an_outage_ended_is_ungraded(project, events, status):
    assert project.trial(command(project, events, int(status != "passed")), GREETS)["status"] == status
    assert replayed(project, events)["status"] == status


def test_an_outage_is_ungraded_in_a_conversation_and_after_exit_0(project):
    agent = command(project, failed("server_error", 529, "API Error: 529 Overloaded"), 0)

    row = project.trial(agent, GREETS, turns=["a", "b"])

    assert row["status"] == "ungraded"
    assert row["reason"] == "Claude Code's API failed: API Error: 529 Overloaded"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("events", "fix"),
    [
        (failed("authentication_failed", text="Not logged in"), "log in to Claude Code"),
        (failed(None, 401)[1:], "ANTHROPIC_API_KEY"),
        (failed("billing_error", 400, "Credit balance is too low"), "add credit"),
    ],
)
def test_a_missing_login_stops_a_run_but_not_the_grading_of_a_recording(project, events, fix):
    suite = {"agent": command(project, events, 1), "cases": [{"input": "Hi", "checks": [GREETS]}]}

    done = project.cli("run", project.write_rows("suite.json", [suite]))

    assert (done.code, fix in done.err) == (2, True)
    assert replayed(project, events)["status"] == "ungraded"


@pytest.mark.slow
@pytest.mark.parametrize(("events", "status"), [([HELLO, RETRY], "ungraded"), ([RETRY, HELLO], "error")])
def test_a_timeout_is_ungraded_only_while_claude_code_is_retrying(project, events, status):
    agent = command(project, events, "$(sleep 60)")
    suite = {"agent": agent, "trials": 1, "timeout": 3, "cases": [{"input": "Hi", "checks": [GREETS]}]}

    assert project.run(project.write_rows("suite.json", [suite])).rows[0]["status"] == status
