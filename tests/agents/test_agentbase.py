"""The `agentbase` agent, against a simulated service."""

import json

import pytest
from servers import AGENTBASE_DONE, DROP, HANG, agentbase_step, failure, stream

from nofluke import Case, Suite

pytest_plugins = ["servers"]

POLITE = {"not_contains": "rude"}
LOOKS = agentbase_step(1, text="Let me look.", tool="orders", args={"id": "A7"}, result={"state": "sent"})
SAYS = agentbase_step(2, text="A7 has been sent.", cost="0.0030")


def agent_at(server, hosted=None, **keys):
    return {"agentbase": hosted, "base_url": server.url, **keys}


def test_steps_tools_cost_and_the_last_response_come_from_the_stream(project, serve, monkeypatch):
    monkeypatch.setenv("AGENTBASE_API_KEY", "agentbase-key-1")
    unknown = [{"type": "agent_thinking", "content": "rude"}, {"type": "novel"}, "data: not json\n\n"]
    server = serve(stream(*unknown, *LOOKS, *SAYS, AGENTBASE_DONE))
    hosted = {"mode": "fast", "system": "Be kind.", "version": "v2"}

    row = project.trial(
        agent_at(server, hosted, settings={"rules": ["No refunds."]}), POLITE | {"of": "replies"}
    )

    assert server.requests[0].body == {"message": "hello", **hosted, "rules": ["No refunds."]}
    assert server.requests[0].headers["authorization"] == "Bearer agentbase-key-1"
    assert (row["status"], row["output"]) == ("passed", "A7 has been sent.")
    assert (row["trace"]["steps"], row["cost"], row["tokens"]) == (2, 0.015, None)
    assert row["tool_calls"] == [
        {"name": "orders", "args": {"id": "A7"}, "result": {"state": "sent"}, "after": 0}
    ]


def test_the_other_documented_shapes_are_read_without_blank_lines(project, serve):
    events = [
        {"type": "agent_tool_use", "tool": "a", "input": {"n": 1}},
        {"type": "agent_tool_use", "content": json.dumps({"tool": "b", "input": ""})},
        {"type": "agent_tool_use", "content": json.dumps({"tool": "a", "input": "{broken"})},
        {"type": "agent_tool_response", "content": json.dumps({"tool": "b", "content": "from b"})},
        {"type": "agent_tool_response", "content": json.dumps({"tool": "a", "response": {"error": "no"}})},
        {"type": "agent_step", "step": "one"},
        {"type": "agent_message", "content": "done"},
        AGENTBASE_DONE,
    ]
    server = serve(stream(*(f"data: {json.dumps(event)}\n" for event in events)))

    row = project.trial(agent_at(server), {"equals": "done"})

    first, second, third = row["tool_calls"]
    assert (first["args"], first["error"]) == ({"n": 1}, "no")
    assert (second["args"], second["result"]) == ({}, "from b")
    assert third["invalid_args"] == "{broken"
    assert (row["status"], row["trace"]["steps"], row["cost"]) == ("passed", 1, None)


def test_a_reply_that_is_not_streamed_leaves_the_tools_unknown(project, serve):
    row = project.trial(agent_at(serve({"message": "hi"})), {"equals": "hi"}, {"not_called": "refund"})

    assert [score["passed"] for score in row["scores"]] == [True, None]


def test_one_unreadable_charge_makes_the_cost_unknown(project, serve):
    server = serve(stream(*agentbase_step(1, cost="n/a"), *SAYS, AGENTBASE_DONE))

    assert project.trial(agent_at(server), {"max_cost": 1})["status"] == "ungraded"


@pytest.mark.parametrize(
    ("ending", "status", "reason"),
    [
        ([{"type": "agent_error", "error": "boom"}, AGENTBASE_DONE], "error", "reported an error: boom"),
        ([{"type": "error", "content": "boom"}], "error", "reported an error: boom"),
        ([HANG], "error", "timed out"),
        ([DROP], "ungraded", "before the agent had finished"),
        ([], "ungraded", "before the agent had finished"),
    ],
)
def test_a_run_that_does_not_complete_is_kept_not_passed_and_not_run_again(
    project, serve, ending, status, reason
):
    server = serve(stream(*LOOKS, *ending))

    timeout = 3 if HANG in ending else 120
    suite = Suite(agent=agent_at(server), trials=1, timeout=timeout, checks=[POLITE], cases=[Case(input="x")])
    row = project.run(suite).rows[0]

    assert (row["status"], len(server.requests)) == (status, 1)
    assert reason in row["reason"]
    assert (row["tool_calls"][0]["name"], row["cost"]) == ("orders", 0.012)


def test_an_outage_before_the_stream_is_retried(project, serve):
    server = serve(failure(429), failure(503), stream(*SAYS, AGENTBASE_DONE))

    assert project.trial(agent_at(server), POLITE)["status"] == "passed"


def test_each_trials_turns_share_a_session_of_their_own(project, serve):
    server = serve(*(stream(*agentbase_step(1, text="ok", session=name), AGENTBASE_DONE) for name in "aabb"))
    suite = Suite(
        agent=agent_at(server), trials=2, concurrency=1, checks=[POLITE], cases=[Case(turns=["x", "y"])]
    )

    run = project.run(suite)

    sent = [(request.path, request.body["message"]) for request in server.requests]
    assert sent == [("/", "x"), ("/?session=a", "y"), ("/", "x"), ("/?session=b", "y")]
    assert [row["cost"] for row in run.rows] == [0.024, 0.024]


def test_turns_do_not_go_on_without_a_session(project, serve):
    server = serve(stream(*agentbase_step(1, text="ok", session=None), AGENTBASE_DONE))

    row = project.trial(agent_at(server), POLITE, turns=["x", "y"])

    assert (row["status"], len(server.requests)) == ("ungraded", 1)


@pytest.mark.parametrize(
    ("keys", "case", "message", "calls"),
    [
        ({}, Case(input="x"), "check AGENTBASE_API_KEY", 1),
        ({}, Case(messages=[{"role": "user", "content": text} for text in "ab"]), "as `turns`", 0),
        ({"hosted": {"mdoe": "fast"}}, Case(input="x"), "did you mean mode", 0),
        ({"settings": {"background": True}}, Case(input="x"), "cannot set 'background'", 0),
    ],
)
def test_a_rejected_key_or_a_bad_agent_stops_the_run(project, serve, keys, case, message, calls):
    server = serve(failure(401))

    refusal = project.refusal(
        Suite(agent=agent_at(server, **keys), concurrency=1, checks=[POLITE], cases=[case])
    )

    assert message in refusal
    assert len(server.requests) == calls
