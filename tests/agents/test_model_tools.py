"""The `model` agent's tool loop, against a simulated OpenAI server."""

import asyncio
import json
import re
import sys

import pytest
from servers import HANG, LOOKUP, ORDER_ID, completion, failure

import nofluke
from nofluke import Case, Suite

pytest_plugins = ["servers"]

ASKS = completion("Let me look.", ("lookup", {"id": "A7"}))
ANSWERS = completion("It was sent.")
SENT = {"contains": "sent"}


def tool(function):
    return {"name": "lookup", "parameters": ORDER_ID, "python": function}


def results_in(request):
    return [message for message in request.body["messages"] if message["role"] == "tool"]


def test_a_canned_result_goes_back_to_the_model_and_the_trace_has_every_step(project, serve):
    server = serve(ASKS, ANSWERS)

    row = project.trial(
        server.agent(tools=[LOOKUP]), SENT, {"called": {"tool": "lookup", "args": {"id": "A7"}}}
    )

    assert row["status"] == "passed"
    assert server.requests[0].body["tools"] == [
        {"type": "function", "function": {key: LOOKUP[key] for key in ("name", "description", "parameters")}}
    ]
    assert server.requests[1].body["messages"][1:] == [
        ASKS["choices"][0]["message"],
        {"role": "tool", "tool_call_id": "call_lookup_0", "content": '{"state": "sent"}'},
    ]
    assert row["tool_calls"] == [
        {
            "name": "lookup",
            "args": {"id": "A7"},
            "result": {"state": "sent"},
            "id": "call_lookup_0",
            "after": 1,
        }
    ]
    assert (row["trace"]["steps"], row["tokens"], row["cost"]) == (2, 2200, pytest.approx(0.007))


def test_a_canned_result_may_come_from_the_case(project, serve):
    server = serve(ASKS, ANSWERS)

    project.trial(server.agent(tools=[LOOKUP | {"returns": "$meta.order"}]), SENT, meta={"order": "lost"})

    assert results_in(server.requests[1])[0]["content"] == "lost"


def test_a_python_tool_gets_the_arguments_sees_its_trial_and_is_recorded_once(project, serve):
    project.write(
        "shop.py",
        """
        import nofluke

        @nofluke.tool
        def lookup(id):
            return f"{id} in trial {nofluke.current().index}"
        """,
    )

    row = project.trial(serve(ASKS, ANSWERS).agent(tools=[tool("shop.py:lookup")]), SENT)

    assert [call["result"] for call in row["tool_calls"]] == ["A7 in trial 0"]


def test_the_calls_of_one_step_run_side_by_side_and_are_answered_in_order(project, serve):
    both = asyncio.Barrier(2)

    async def lookup(id):
        await both.wait()
        return id

    server = serve(completion(None, ("lookup", {"id": "A"}), ("lookup", {"id": "B"})), ANSWERS)

    project.trial(server.agent(tools=[tool(lookup)]), SENT)

    assert [message["content"] for message in results_in(server.requests[1])] == ["A", "B"]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (("lookup", '{"id": "A7'), "not valid JSON"),
        (("lookup", "[1]"), "should be a JSON object"),
        (("lookup", {"id": 7}), "id: 7 is not of type 'string'"),
        (("lookup", ""), "'id' is a required property"),
        (("look_up", {"id": "A7"}), "no tool named 'look_up'; the tools are: lookup"),
    ],
)
def test_a_bad_call_is_kept_and_answered_with_an_error_and_the_tool_is_not_run(project, serve, call, error):
    ran = []
    server = serve(completion(None, call), ANSWERS)

    row = project.trial(server.agent(tools=[tool(lambda id: ran.append(id))]), {"no_tool_errors": True})

    assert (row["status"], ran) == ("failed", [])
    assert error in row["tool_calls"][0]["error"]
    assert results_in(server.requests[1])[0]["content"] == f"Error: {row['tool_calls'][0]['error']}"
    echoed = server.requests[1].body["messages"][1]["tool_calls"][0]["function"]["arguments"]
    assert isinstance(json.loads(echoed), dict)


@pytest.mark.parametrize(
    ("function", "error"), [(lambda id: {}[id], "KeyError"), (lambda id: sys.exit(), "SystemExit")]
)
def test_a_tool_that_raises_is_a_tool_error_that_the_model_is_told_of(project, serve, function, error):
    server = serve(ASKS, ANSWERS)

    row = project.trial(server.agent(tools=[tool(function)]), SENT)

    assert row["status"] == "passed"
    assert results_in(server.requests[1])[0]["content"].startswith(f"Error: {error}")


def test_a_tool_may_declare_an_outage(project, serve):
    def lookup(id):
        raise nofluke.Ungraded("the order database is down")

    row = project.trial(serve(ASKS, ANSWERS).agent(tools=[tool(lookup)]), SENT)

    assert (row["status"], row["reason"]) == ("ungraded", "the order database is down")


def test_calls_with_no_id_or_the_same_id_are_each_answered(project, serve):
    reply = completion(None, *[("lookup", {"id": "A7"})] * 3)
    message = reply["choices"][0]["message"]
    message["reasoning_content"] = "I should look."
    for call, call_id in zip(message["tool_calls"], ["", "same", "same"], strict=True):
        call["id"], call["function"]["arguments"] = call_id, {"id": "A7"}
    server = serve(reply, ANSWERS)

    project.trial(server.agent(tools=[LOOKUP]), SENT)

    echoed = server.requests[1].body["messages"][1]
    ids = [call["id"] for call in echoed["tool_calls"]]
    assert [message["tool_call_id"] for message in results_in(server.requests[1])] == ids
    assert len(set(filter(None, ids))) == 3
    assert echoed["reasoning_content"] == "I should look."


def test_running_out_of_steps_is_an_error(project, serve):
    server = serve(ASKS)

    row = project.trial(server.agent(tools=[LOOKUP], max_steps=3), {"called": "lookup"})

    assert row["status"] == "error"
    assert "ran out of steps" in row["reason"]
    assert len(server.requests) == len(row["tool_calls"]) == row["trace"]["steps"] == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("second", "status"), [(HANG, "ungraded"), (failure(400), "error"), (failure(503), "ungraded")]
)
def test_the_steps_before_a_stall_an_error_or_an_outage_are_kept(project, serve, second, status):
    agent = serve(ASKS, second).agent(tools=[LOOKUP])
    timeout = 2 if second is HANG else 120
    suite = Suite(agent=agent, trials=1, timeout=timeout, checks=[SENT], cases=[Case(input="x")])

    row = project.run(suite).rows[0]

    assert row["status"] == status
    assert (row["tool_calls"][0]["result"], row["tokens"]) == ({"state": "sent"}, 1100)


def test_each_turn_sees_the_earlier_turns_with_their_tool_results(project, serve):
    server = serve(ASKS, ANSWERS, completion("You are welcome."))
    agent = server.agent(tools=[LOOKUP], system="Be kind.", prompt="Customer: {{input}}")

    row = project.trial(agent, {"equals": "You are welcome."}, turns=["Where is A7?", "Thanks"])

    assert [(message["role"], message["content"]) for message in server.requests[2].body["messages"]] == [
        ("system", "Be kind."),
        ("user", "Customer: Where is A7?"),
        ("assistant", "Let me look."),
        ("tool", '{"state": "sent"}'),
        ("assistant", "It was sent."),
        ("user", "Customer: Thanks"),
    ]
    assert [message["content"] for message in row["trace"]["messages"]] == [
        *("Where is A7?", "Let me look.", "It was sent.", "Thanks", "You are welcome.")
    ]
    assert (row["status"], row["trace"]["steps"], row["tool_calls"][0]["after"]) == ("passed", 3, 2)


def saying(text, *calls, **fields):
    reply = completion(text, *calls)
    reply["choices"][0]["message"] |= fields
    return reply


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_content": ""},
        {"reasoning": "Look.", "reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}]},
        {"thinking_blocks": [{"type": "thinking", "thinking": "Look.", "signature": "s"}]},
        {"extra_content": {"google": {"thought_signature": "s"}}},
        {"content": "<think>Look.</think>sent"},
        {"content": [{"type": "thinking", "thinking": []}, {"type": "text", "text": "sent"}]},
    ],
)
def test_reasoning_goes_back_where_it_came_after_a_call_and_after_an_answer(project, serve, fields):
    server = serve(saying("sent", ("lookup", {"id": "A7"}), **fields), saying("sent", **fields))

    row = project.trial(server.agent(tools=[LOOKUP]), {"equals": "sent"}, turns=["A7?", "Sure?"])

    echoed = [message for message in server.requests[2].body["messages"] if message["role"] == "assistant"]
    assert [{key: message[key] for key in fields} for message in echoed] == [fields, fields]
    assert row["status"] == "passed"


def test_a_server_that_refuses_its_own_reasoning_gets_none_back(project, serve):
    def reply(asked):
        if "reasoning_content" in asked.text:
            return failure(400, "property 'messages.1.assistant.reasoning_content' is unsupported")
        return saying("sent", reasoning_content="Look.")

    server = serve(reply)

    row = project.trial(server.agent(retries=0), SENT, turns=["a", "b", "c"])

    assert (row["status"], len(server.requests)) == ("passed", 4)


def test_tools_are_renamed_for_the_provider_and_the_trace_keeps_their_names(project, serve):
    names = ["orders.find", "orders_find", "x" * 70, "x" * 71]

    def reply(asked):
        offered = [tool["function"]["name"] for tool in asked.body["tools"]]
        return ANSWERS if len(asked.body["messages"]) > 3 else completion(None, *((n, {}) for n in offered))

    server = serve(reply)
    earlier = completion(None, ("orders.find", {}))["choices"][0]["message"] | {"content": ""}
    earlier["tool_calls"][0]["id"] = "c1"
    messages = [
        earlier,
        {"role": "tool", "tool_call_id": "c1", "content": "-"},
        {"role": "user", "content": "?"},
    ]
    agent = server.agent(
        tools=[{"name": name, "returns": len(name) + index} for index, name in enumerate(names)],
        settings={"tool_choice": {"type": "function", "function": {"name": "orders.find"}}},
    )

    row = project.trial(agent, SENT, messages=messages)

    last = server.requests[1].body
    offered = [tool["function"]["name"] for tool in last["tools"]]
    assert [(call["name"], call["result"]) for call in row["tool_calls"]] == [
        (name, len(name) + index) for index, name in enumerate(names)
    ]
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in offered)
    assert (offered[1], last["tool_choice"]["function"]["name"]) == ("orders_find", offered[0])
    assert "orders.find" not in server.requests[1].text
