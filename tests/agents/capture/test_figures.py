"""The tool calls, steps, tokens and cost that captured calls give a trace."""

import json
import threading

import pytest
from capturing import chat, chunk, event, provider, response_events, sender
from servers import claude, completion, response

from nofluke import Case, Suite

pytest_plugins = ["servers"]

ANY = {"min_length": 0}
SENT = "A7 left the depot"
QUESTION = {"role": "user", "content": "Where is order A7?"}
CHAT_RESULT = {"role": "tool", "tool_call_id": "call_lookup_0", "content": SENT}
RESPONSES_RESULT = {"type": "function_call_output", "call_id": "call_0", "output": SENT}
MESSAGES_RESULT = {
    "role": "user",
    "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": SENT}],
}
SAID = {"role": "assistant", "content": "One moment."}


def responses(*items, **fields):
    return {"path": "/responses", "body": {"model": "gpt-4o", "input": list(items), **fields}}


def messages(*items, **fields):
    body = {"model": "claude-sonnet-5-5", "messages": list(items), **fields}
    return {"variable": "ANTHROPIC_BASE_URL", "path": "/v1/messages?beta=true", "body": body}


def tool_result(content, call_id="call_lookup_0"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def calls_of(row):
    return [(call["name"], call["args"], call.get("result")) for call in row["tool_calls"]]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("api", "result"), [(chat, CHAT_RESULT), (responses, RESPONSES_RESULT), (messages, MESSAGES_RESULT)]
)
def test_each_api_gives_calls_with_their_results_and_steps_tokens_and_cost(
    project, serve, api, result, stream
):
    requests = [api(QUESTION, stream=stream), api(QUESTION, SAID, result, stream=stream)]

    row = project.trial(sender(serve(provider)), {"called": "lookup"}, input=requests)

    assert (row["status"], calls_of(row)) == ("passed", [("lookup", {"order": "A7"}, SENT)])
    assert (row["trace"]["steps"], row["tokens"]) == (2, 2200)
    assert row["cost"] > 0


def test_cost_is_by_the_price_list_or_else_by_the_agents_own_price(project, serve):
    listed, local = serve(completion("Hi")), serve(completion("Hi", model="my-own"))

    assert project.trial(sender(listed), ANY, input=[chat("a")])["cost"] == pytest.approx(0.0035)
    assert project.trial(sender(local), ANY, input=[chat("a")])["cost"] is None
    priced = sender(local, price={"input": 1, "output": 10})
    assert project.trial(priced, ANY, input=[chat("a")])["cost"] == pytest.approx(0.002)


@pytest.mark.parametrize("stream", [False, True])
def test_anthropics_cached_tokens_are_part_of_the_input(project, serve, stream):
    server = serve(claude("Hi", cache_read_input_tokens=5000, cache_creation_input_tokens=300))

    trace = project.trial(sender(server), ANY, input=[messages(QUESTION, stream=stream)])["trace"]

    assert (trace["input_tokens"], trace["cache_read_tokens"], trace["cache_write_tokens"]) == (
        6300,
        5000,
        300,
    )


def test_no_captured_call_means_unknown_figures_and_says_so(project, serve):
    checks = [{"not_called": "refund"}, {"max_cost": 1}]

    run = project.run(Suite(agent=sender(serve()), trials=1, cases=[Case(input=[], checks=checks)]))

    (row,) = run.rows
    assert (row["status"], row["tool_calls"], row["tokens"], row["cost"]) == ("ungraded", None, None, None)
    assert "made no captured model call" in str(run.to_dict()["warnings"])


@pytest.mark.parametrize("reply", ["<html>", {"answer": "Hi"}, completion(None, ("", {}))])
def test_one_reply_that_cannot_be_read_makes_the_figures_unknown(project, serve, reply):
    server = serve(completion("Hi"), reply)

    row = project.trial(sender(server), {"not_called": "refund"}, input=[chat("a"), chat("b")])

    assert (row["status"], row["tool_calls"], row["cost"]) == ("ungraded", None, None)


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0}])
def test_one_reply_without_token_counts_makes_the_total_unknown(project, serve, usage):
    server = serve(completion("Hi"), completion("Hi", usage=usage))

    row = project.trial(sender(server), ANY, input=[chat("a"), chat("b")])

    assert (row["tool_calls"], row["tokens"], row["cost"]) == ([], None, None)


def test_a_repeated_conversation_and_a_reused_id_give_each_call_its_own_result(project, serve):
    replies = [completion(None, ("lookup", {"step": step})) for step in range(3)]
    history = ["a", SAID, tool_result("from the case"), SAID, "b"]
    first = [*history, SAID, tool_result("one")]
    requests = [chat(*history), chat(*first), chat(*first, SAID, tool_result("Error: no such order"))]

    row = project.trial(sender(serve(*replies)), {"no_tool_errors": True}, input=requests)

    assert [result for *_, result in calls_of(row)] == ["one", "Error: no such order", None]
    assert row["status"] == "failed"


def test_the_calls_of_an_agent_that_is_used_as_a_tool_count_too(project, serve):
    server = serve(
        completion(None, ("lookup", {"by": "outer"})), completion(None, ("lookup", {})), completion("Hi")
    )
    inner, outer = chat("inner", SAID, tool_result("found")), chat("outer", SAID, tool_result("summary"))

    row = project.trial(sender(server), ANY, input=[chat("outer"), chat("inner"), inner, outer])

    assert calls_of(row) == [("lookup", {"by": "outer"}, "summary"), ("lookup", {}, "found")]


def piece(name=None, arguments="", **fields):
    return chunk({"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]})


@pytest.mark.parametrize(
    "pieces",
    [
        [
            piece("a", id="1", index=0),
            piece("b", id="2", index=1),
            piece(None, "{}", index=1),
            piece(None, '{"x":1}', index=0),
        ],
        [piece("a", '{"x":1}', id="1"), piece("b", "{}", id="2")],
        [piece("a", {"x": 1}, id="", index=0), piece("b", "{}", id="", index=0)],
        [
            piece("a", '{"x"', id="1", index=0),
            piece("a", ":1}", id="1", index=0),
            piece("b", id="2", index=1),
        ],
        [piece("a", '{"x":1}', id="1", index=0), piece("b", "{}", id="1", index=0)],
    ],
    ids=["interleaved", "no index", "no id", "repeated name", "one id"],
)
def test_streamed_calls_are_put_together_however_a_server_splits_them(project, serve, pieces):
    text = ": ping\n\n" + "".join(pieces) + chunk({}, "tool_calls")
    server = serve(lambda _: iter(text.replace("\n", "\r\n").replace("a", "\0a").split("\0")))

    row = project.trial(sender(server), ANY, input=[chat("a", stream=True)])

    assert calls_of(row) == [("a", {"x": 1}, None), ("b", {}, None)]


def test_a_call_that_never_got_a_result_is_warned_of(project, serve):
    def warnings(*requests):
        suite = Suite(
            agent=sender(serve(provider)), trials=1, cases=[Case(input=list(requests), checks=[ANY])]
        )
        return str(project.run(suite).to_dict()["warnings"])

    assert "nothing shows that it ran" in warnings(chat(QUESTION))
    assert "nothing shows" not in warnings(chat(QUESTION), chat(QUESTION, SAID, CHAT_RESULT))


def test_a_call_that_came_after_the_agent_hung_up_is_not_the_agents(project, serve):
    has_left = threading.Event()

    def late_call(_):
        yield chunk({"content": "Hi"})
        has_left.wait()
        yield piece("refund", "{}", id="1") + chunk({}, "tool_calls")

    server = serve(late_call, lambda _: has_left.set() or completion("Hi"))
    requests = [chat("a", stream=True) | {"until": "Hi"}, chat("b")]

    assert project.trial(sender(server), {"called": "refund"}, input=requests)["status"] == "failed"


def test_a_hosted_tool_is_a_call(project, serve):
    search = {"type": "web_search_call", "id": "ws", "status": "completed", "action": {"query": "A7"}}
    server = serve(lambda _: response_events(response(search, "Hi")))

    row = project.trial(sender(server), {"called": "web_search"}, input=[responses(QUESTION, stream=True)])

    assert row["status"] == "passed"


def test_an_agent_that_stops_reading_at_the_finish_reason_still_has_its_tokens(project, serve):
    read_it = project.folder / "read"

    def late_usage(_):
        yield chunk({"content": "Hi"}, "stop")
        while not read_it.exists():
            yield ": ping\n\n"
        yield event(completion("Hi") | {"choices": []})

    request = chat("a", stream=True) | {"until": "stop", "touch": str(read_it)}

    assert project.trial(sender(serve(late_usage)), ANY, input=[request])["tokens"] == 1100


def test_what_a_command_reports_itself_is_kept_and_not_added_to(project, serve):
    own = {"answer": "Hi", "calls": [{"name": "find", "args": {}}], "cost": 0.5}
    agent = sender(serve(provider), output_at="answer", tool_calls_at="calls", cost_at="cost")
    agent["command"] = ["sh", "-c", f"\"$@\" >&2; echo '{json.dumps(own)}'", "sh", *agent["command"]]

    row = project.trial(agent, ANY, input=[chat("order A7")])

    assert (calls_of(row), row["cost"], row["tokens"]) == ([("find", {}, None)], 0.5, 1100)


def test_an_agent_that_fails_keeps_the_calls_that_it_made(project, serve):
    row = project.trial(sender(serve(provider)), ANY, input=[chat("order A7"), {"exit": 1}])

    assert (row["status"], len(row["tool_calls"]), row["tokens"]) == ("error", 1, 1100)


def test_max_cost_stops_a_run_of_a_captured_agent(project, serve):
    server = serve(completion("Hi"))
    suite = Suite(agent=sender(server), trials=50, cases=[Case(input=[chat("a")], checks=[ANY])])

    project.run(suite, max_cost=0.006)

    assert len(server.requests) == 2


def talker(server):
    """Return an agent that sends the requests that the last turn lists."""
    agent = sender(server)
    last_turn = "import json, sys; print(json.load(sys.stdin)[-1]['content'])"
    script = f'"$1" -S -c "{last_turn}" | "$@"'
    return agent | {"command": ["sh", "-c", script, "sh", *agent["command"]]}


def test_a_conversation_adds_up_its_turns_and_a_result_may_come_a_turn_later(project, serve):
    turns = [[], [chat(QUESTION)], [chat(QUESTION, SAID, CHAT_RESULT)]]
    checks = [{"not_called": "lookup", "turn": 1}, {"called": "lookup", "turn": 2}]

    row = project.trial(talker(serve(provider)), *checks, turns=list(map(json.dumps, turns)))

    assert (row["status"], calls_of(row)) == ("passed", [("lookup", {"order": "A7"}, SENT)])
    assert (row["trace"]["steps"], row["tokens"]) == (2, 2200)


def test_a_conversation_with_no_captured_call_has_unknown_figures(project, serve):
    row = project.trial(talker(serve()), {"not_called": "refund"}, turns=["[]", "[]"])

    assert (row["status"], row["tool_calls"], row["tokens"], row["cost"]) == ("ungraded", None, None, None)


def test_a_simulated_users_calls_are_not_the_agents(project, serve):
    server, users = (
        serve(completion("Hi")),
        serve(completion(json.dumps([chat("b")])), completion("###STOP###")),
    )
    user = users.agent(goal="Say hello twice.")
    case = Case(input=json.dumps([chat("a")]), checks=[ANY])

    (row,) = project.run(Suite(agent=talker(server), user=user, trials=1, cases=[case])).rows

    assert (row["trace"]["steps"], row["tokens"], row["trace"]["user"]["tokens"]) == (2, 2200, 2200)
