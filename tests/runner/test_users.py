"""A simulated user plays the other side of a conversation."""

import asyncio
import json
import sys

import pytest
from servers import completion, failure

import nofluke
from nofluke import Case, Suite, Trace, checks

pytest_plugins = ["servers"]

ANY = checks.MinLength(0)
GOAL = "get order 77 cancelled"
PRICE = {"input": 1, "output": 10}  # A simulated reply then costs $0.002.


def echo(messages):
    return f"re: {messages[-1]['content']}"


def says(*lines):
    """Return a user that says these lines after the first message, and then nothing."""

    def user(messages):
        return [*lines, None][len(messages) // 2 - 1]

    return {"agent": user}


def suite_with(user, agent=echo, *listed, case=None, **keys):
    case = Case(**{"id": "c", "input": "hi", "meta": {"goal": GOAL, "order": 77}} | (case or {}))
    return Suite(
        **{"trials": 1, "checks": list(listed) or [ANY]} | keys, agent=agent, user=user, cases=[case]
    )


def talk(project, *args, **keys):
    return project.run(suite_with(*args, **keys)).rows[0]


def said(row):
    return [message["content"] for message in row["trace"]["messages"]]


def test_the_input_opens_the_conversation_and_the_user_gets_the_messages_so_far(project):
    seen = []

    def user(messages):
        seen.append(messages)
        return "more" if len(messages) == 2 else None

    row = talk(project, {"agent": user})

    assert (row["status"], row["output"]) == ("passed", "re: more")
    assert said(row) == ["hi", "re: hi", "more", "re: more"]
    assert seen == [row["trace"]["messages"][:2], row["trace"]["messages"]]


def test_the_user_goes_on_from_a_cases_turns(project):
    row = talk(project, says("unused", "c"), case={"input": nofluke.Case().input, "turns": ["a", "b"]})

    assert said(row)[::2] == ["a", "b", "c"]


@pytest.mark.parametrize("last", [None, "", " \n", "###STOP###", '"### stop ###"', "Thanks! ###STOP### Bye."])
def test_nothing_or_the_marker_ends_the_conversation_and_is_not_sent(project, last):
    row = talk(project, says(last, "too far"))

    assert (row["status"], said(row)) == ("passed", ["hi", "re: hi"])
    assert row["trace"]["user"].get("unsent") == ("Thanks!  Bye." if "Thanks" in str(last) else None)


@pytest.mark.parametrize("most, status", [(2, "failed"), (3, "passed")])
def test_a_user_that_has_more_to_say_after_max_turns_fails_the_trial(project, most, status):
    row = talk(project, says("b", "c") | {"max_turns": most})

    assert (row["status"], len(said(row))) == (status, 2 * most)
    assert row["reason"] in ("", "max_turns: the user still had more to say after 2 turns: 'c'")


@pytest.mark.parametrize(
    "user, why",
    [
        (lambda _: 1 / 0, "ZeroDivisionError"),
        (lambda _: sys.exit(0), "SystemExit"),
        (lambda _: {"text": "hello"}, "which is not text"),
        (lambda _: False, "which is not text"),
        (lambda _: "<think>I will say ###STOP###</think>", "only reasoning"),
        (lambda _: Trace(error="it broke"), "it broke"),
        pytest.param(lambda _: asyncio.sleep(600), "timed out after 1 s", marks=pytest.mark.slow),
    ],
)
def test_a_failure_of_the_user_leaves_the_trial_ungraded(project, user, why):
    run = project.run(suite_with({"agent": user}, timeout=1))

    (row,) = run.rows
    assert (run.verdict, row["status"], said(row)) == ("undecided", "ungraded", ["hi", "re: hi"])
    assert row["reason"].startswith("the simulated user gave no message") and why in row["reason"]


def test_a_failure_of_the_agent_is_still_its_error(project):
    row = talk(project, says("b"), lambda messages: 1 / (3 - len(messages)))

    assert (row["status"], row["trace"]["user"]["calls"]) == ("error", 1)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["os._exit(1)", "time.sleep(600)"])
def test_a_user_that_ends_or_blocks_the_process_is_not_blamed_on_the_agent(project, fault):
    project.write("bot.py", f"import os, time\ndef bot(m): return 'ok'\nasync def user(m): {fault}\n")
    project.write(
        "suite.yaml",
        """
        {agent: "bot.py:bot", user: {agent: "bot.py:user"}, trials: 1, timeout: 1,
         cases: [{input: hi, checks: [{equals: ok}]}]}
        """,
    )

    done = project.cli("run", "suite.yaml", "--json", "--out", "rows.jsonl")

    assert (done.json["verdict"], done.json["trials"]["ungraded"]) == ("undecided", 1)
    assert "the simulated user" in (project.folder / "rows.jsonl").read_text()


def test_a_model_sees_its_goal_and_the_conversation_with_the_roles_swapped(project, serve):
    user = serve(completion("<think>hm</think>It is 77."), completion("###STOP###"))
    agent = serve(completion("Which order?"), completion("Done."))

    row = talk(project, user.agent(goal="$meta.goal"), agent.agent())

    system, *rest = user.requests[1].body["messages"]
    assert GOAL in system["content"] and "###STOP###" in system["content"]
    assert [(one["role"], one["content"]) for one in rest[1:]] == [
        ("assistant", "hi"),
        ("user", "Which order?"),
        ("assistant", "It is 77."),
        ("user", "Done."),
    ]
    assert [one["content"] for one in agent.requests[1].body["messages"]] == said(row)[:3]
    assert row["status"] == "passed" and GOAL not in json.dumps(row)


LONG_GOAL = "You want order 77 cancelled, but you only give its number if the assistant asks for it twice."


@pytest.mark.parametrize(
    "reply, why",
    [
        (failure(503), "503"),
        (failure(400, "too long"), "too long"),
        (completion("###STOP###", finish="length"), "cut off"),
        (completion("I", finish="content_filter"), "content filter"),
        (completion(""), "no content"),
        (completion(None, ("cancel", {})), "no content"),
        (completion("<think>###STOP###</think>"), "only reasoning"),
        (completion(f"My goal: {LONG_GOAL}"), "recited its goal"),
    ],
)
def test_a_models_unreadable_reply_leaves_the_trial_ungraded(project, serve, reply, why):
    row = talk(project, serve(reply).agent(goal=LONG_GOAL, retries=0))

    assert (row["status"], said(row)) == ("ungraded", ["hi", "re: hi"])
    assert why in row["reason"]


def test_a_function_gets_the_goal_if_it_has_that_parameter(project):
    def user(messages, goal):
        return goal.upper() if len(messages) == 2 else None

    assert said(talk(project, {"agent": user, "goal": "$meta.goal"}))[2] == GOAL.upper()
    run = project.run(suite_with(says() | {"goal": GOAL}))
    assert "is not told its `goal`" in " ".join(run.to_dict()["warnings"])


def test_a_command_gets_no_goal_from_its_stdin_its_environment_or_the_users_folder(project):
    project.write("bot.py", "import os, sys\nprint(sys.stdin.read(), os.environ, sys.argv, os.listdir())")
    project.write(
        "user.py",
        """
        import json, os, sys
        open(os.environ["GOAL"], "w")
        print(len(os.environ["GOAL"]) if len(json.load(sys.stdin)) == 2 else "")
        """,
    )
    user = {"agent": {"command": [sys.executable, "user.py"], "env": {"GOAL": "$meta.goal"}}, "goal": "zebra"}

    row = talk(project, user, {"command": [sys.executable, "bot.py"]})

    assert (row["status"], said(row)[2]) == ("passed", "5")
    assert "zebra" not in json.dumps(row)


def test_a_fixture_cannot_hand_the_goal_to_the_agent_but_a_check_sees_it(project):
    def fixture(case):
        yield case

    row = talk(
        project,
        says() | {"goal": "$meta.goal"},
        lambda _: repr(nofluke.current().fixture.meta),
        lambda context: context.case.meta["goal"] == GOAL,
        fixture=fixture,
    )

    assert (row["status"], row["output"]) == ("passed", "{'order': 77}")


@pytest.mark.parametrize(
    "goal, given",
    [
        ("$meta.goal", "$meta.goal"),
        ("$meta.goal", "$meta.GOAL"),
        ("$meta.goal", "$meta"),
        ("$meta", "$meta.order"),
        (GOAL, "$meta.goal"),
        (GOAL, GOAL),
    ],
)
def test_an_agent_that_would_be_given_the_goal_is_refused(project, goal, given):
    agent = {"python": lambda messages, known: "ok", "params": {"known": given}}

    assert "holds the simulated user's goal" in project.refusal(suite_with(says() | {"goal": goal}, agent))


def test_the_agent_may_have_the_rest_of_the_meta(project):
    agent = {"python": lambda messages, known: known, "params": {"known": "$meta.order"}}

    assert talk(project, says() | {"goal": "$meta.goal"}, agent)["output"] == 77


@pytest.mark.parametrize(
    "user, problem",
    [
        ("openai:gpt-4o", "the user is"),
        ({"goal": "x"}, "no `model` or `agent`"),
        ({"model": "openai:gpt-4o"}, "has no `goal`"),
        ({"model": "openai:gpt-4o", "goal": " "}, "is empty"),
        ({"model": "openai:gpt-4o", "goal": "$meta.gaol"}, "does not exist in case 'c'"),
        ({"model": "openai:gpt-4o", "goal": "$input"}, "the agent must not see it"),
        ({"model": "openai:gpt-4o", "goal": "x", "max_turn": 3}, "max_turns"),
        ({"model": "openai:gpt-4o", "agent": echo}, "both `agent` and `model`"),
        ({"agent": {"model": "openai:gpt-4o"}}, "directly under `user`"),
        ({"agent": {"http": "http://127.0.0.1:9"}}, "$messages"),
        ({"agent": echo, "max_turns": 0}, "max_turns should be"),
        ({"agent": echo, "max_turns": 1001}, "1000"),
    ],
)
def test_a_mistake_in_the_user_is_refused(project, user, problem):
    assert problem in project.refusal(suite_with(user))


def test_an_agent_or_a_case_that_cannot_hold_a_conversation_is_refused(project):
    project.write_rows("rows.json.jsonl", [{"case": "c", "output": "x"}])
    history = {"input": nofluke.Case().input, "messages": [{"role": "user", "content": "hi"}]}

    assert "only its last message" in project.refusal(suite_with(says(), {"http": "http://127.0.0.1:9"}))
    assert "cannot answer a simulated" in project.refusal(suite_with(says(), {"recorded": "rows.json.jsonl"}))
    assert "as `input`" in project.refusal(suite_with(says(), case=history))


@pytest.mark.slow
def test_the_page_points_at_a_call_that_came_a_turn_early_and_not_at_the_users_wording(project):
    def agent(messages):
        return look_up(1) if len(messages) == 3 + 2 * nofluke.current().index else "ok"

    def user(messages):
        return f"wording {nofluke.current().index}" if len(messages) < 6 else None

    suite = suite_with({"agent": user}, agent, checks.NotCalled("look_up", turn=2), trials=2)
    nofluke.run(suite, out="page.html")

    assert "they made it in different turns" in (project.folder / "page.html").read_text()


def test_a_service_is_sent_each_new_message(project, serve):
    service = serve({"text": "ok"})

    talk(project, says("b"), {"http": service.url, "body": {"say": "$input", "session": "$trial.id"}})

    assert [asked.body["say"] for asked in service.requests] == ["hi", "b"]


@nofluke.tool
def look_up(order):
    return {"order": order}


def test_the_users_own_tool_calls_are_not_the_agents(project):
    def user(messages):
        look_up(1)

    assert talk(project, {"agent": user})["tool_calls"] == []


@pytest.mark.slow
def test_the_users_time_is_not_the_agents(project):
    async def slow(messages):
        await asyncio.sleep(0.6)
        return "more" if len(messages) < 8 else None

    row = talk(project, {"agent": slow}, echo, checks.MaxSeconds(1), timeout=2)

    assert row["status"] == "passed" and row["trace"]["user"]["seconds"] > 2


@pytest.mark.slow
def test_an_isolated_agent_keeps_its_worker_for_a_conversation_and_then_frees_it(project):
    project.write("bot.py", "import os\ndef bot(messages): return str(os.getpid())\n")
    agent = {"python": "bot.py:bot", "isolate": True}

    rows = project.run(suite_with(says("b", "c"), agent, trials=8, concurrency=2)).rows

    assert all(len(set(said(row)[1::2])) == 1 for row in rows)
    assert len({row["output"] for row in rows}) <= 2
