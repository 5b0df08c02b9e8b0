import pytest

import nofluke
from nofluke import Case, Suite, Trace, checks

ANY = checks.MinLength(0)


@nofluke.tool
def note(text): ...


def test_each_turn_gets_the_conversation_so_far_and_the_last_reply_is_the_output(project):
    def agent(messages):
        note(messages[-1]["content"])
        return "|".join(message["content"] for message in messages)

    trace = project.trial(agent, ANY, turns=["a", "b"])["trace"]

    assert [message["content"] for message in trace["messages"]] == ["a", "a", "b", "a|a|b"]
    assert trace["output"] == "a|a|b"
    assert [(call["args"]["text"], call["after"]) for call in trace["tool_calls"]] == [("a", 1), ("b", 3)]


def test_a_failed_turn_ends_the_conversation(project):
    heard = []

    def agent(messages):
        heard.append(messages[-1]["content"])
        return 1 / (2 - len(heard))

    assert project.trial(agent, ANY, turns=["a", "b", "c"])["status"] == "error"
    assert heard == ["a", "b"]


def test_a_check_can_read_every_reply(project):
    rows = [
        project.trial(
            lambda said: said[-1]["content"], checks.NotContains("secret", **of), turns=["secret", "b"]
        )
        for of in ({}, {"of": "replies"})
    ]

    assert [row["status"] for row in rows] == ["passed", "failed"]


def one_turn(asked):
    return [
        {"role": "user", "content": asked},
        {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "c", "content": "found"},
        {"role": "user", "content": "Check your work."},
        {"role": "assistant", "content": f"re: {asked}"},
    ]


def whole_history(messages):
    return [step for said in messages if said["role"] == "user" for step in one_turn(said["content"])]


def test_an_agent_that_reports_its_whole_history_has_each_call_and_step_counted_once(project):
    turns, thrice = ["yes", "no", "yes"], checks.Called("find", times=3)

    returned = project.trial(lambda said: Trace(messages=whole_history(said)), thrice, turns=turns)
    pointed = project.trial(
        {"python": lambda said: {"log": whole_history(said)}, "tool_calls_at": "log"}, thrice, turns=turns
    )

    assert (returned["status"], returned["trace"]["steps"], returned["output"]) == ("passed", 6, "re: yes")
    assert pointed["status"] == "passed"


def test_a_reply_that_the_case_gave_is_not_the_agents_output(project):
    given = [
        {"role": "user", "content": "a"},
        {"role": "assistant", "content": "right"},
        {"role": "user", "content": "b"},
    ]

    row = project.trial(lambda said: Trace(messages=said), checks.Equals("right"), messages=given)

    assert (row["status"], row["output"]) == ("failed", "")


def test_figures_add_up_and_one_unknown_makes_the_total_unknown(project):
    def agent(messages):
        return Trace("x", cost=0.25, input_tokens=1 if len(messages) == 1 else None, output_tokens=1)

    row = project.trial(agent, ANY, turns=["a", "b"])

    assert (row["cost"], row["tokens"]) == (0.5, None)


@pytest.mark.slow
@pytest.mark.parametrize("isolate", [False, True])
def test_an_agent_may_keep_a_conversation_in_its_own_memory(project, isolate):
    project.write(
        "bot.py",
        """
        import asyncio, nofluke

        heard = {}

        @nofluke.tool
        def remember(text):
            heard.setdefault(nofluke.current().id, []).append(text)

        async def answer(messages):
            remember(messages[-1]["content"])
            await asyncio.sleep(0.002)
            return heard[nofluke.current().id]
        """,
    )
    case = Case(turns=list("abc"), checks=[checks.Equals(list("abc")), checks.Called("remember", times=3)])
    agent = {"python": "bot.py:answer", "isolate": isolate}

    assert project.run(Suite(agent=agent, trials=30, concurrency=3, cases=[case])).verdict == "passed"


@pytest.mark.parametrize("isolate", [False, True])
def test_with_tool_history_an_agent_gets_its_earlier_calls_and_their_results(project, isolate):
    project.write(
        "bot.py",
        """
        import nofluke

        @nofluke.tool
        def find(order):
            return {"state": "sent"}

        def answer(messages):
            find(len(messages))
            return "found" if len(messages) == 1 else {"given": messages}
        """,
    )
    agent = {"python": "bot.py:answer", "isolate": isolate, "tool_history": True}

    row = project.trial(agent, checks.Called("find", times=2), turns=["a", "b"])

    call = {"id": "call_1", "type": "function", "function": {"name": "find", "arguments": '{"order": 1}'}}
    assert row["status"] == "passed"
    assert row["output"]["given"] == [
        {"role": "user", "content": "a"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": '{"state": "sent"}'},
        {"role": "assistant", "content": "found"},
        {"role": "user", "content": "b"},
    ]


def test_an_agent_that_returns_the_history_that_it_was_given_has_each_call_counted_once(project):
    def agent(messages):
        return Trace(messages=[*messages, *one_turn("")[1:3], {"role": "assistant", "content": "ok"}])

    thrice = checks.Called("find", times=3)
    row = project.trial({"python": agent, "tool_history": True}, thrice, turns=["yes", "no", "yes"])

    assert row["status"] == "passed"
