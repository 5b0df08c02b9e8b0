"""`turn: N` narrows a check to one turn of a conversation."""

from dataclasses import dataclass

import pytest
from servers import completion

import nofluke
from nofluke import Case, Suite, Trace, checks
from nofluke.checks import Check

pytest_plugins = ["servers"]

TURNS = ["find it", "cancel it", "thanks"]


@nofluke.tool
def act(what):
    return f"did {what}"


@nofluke.tool
def cancel(): ...


def clerk(messages):
    asked = messages[-1]["content"]
    if asked != "thanks":
        cancel() if "cancel" in asked else act(asked)
    return f"re: {asked}"


def recorded(project, check, **row):
    project.write_rows("said.jsonl", [{"case": "c", **row}])
    return project.run(Suite(agent={"recorded": "said.jsonl"}, checks=[check])).rows[0]


def message(role, content=None, tool=None):
    calls = {"tool_calls": [{"id": "1", "function": {"name": tool, "arguments": "{}"}}]} if tool else {}
    return {"role": role, "content": content, **calls}


@pytest.mark.parametrize(
    "check, passes",
    [
        ({"equals": "re: find it", "turn": 1}, True),
        ({"equals": "re: thanks", "turn": -1}, True),
        ({"equals": "re: cancel it", "turn": -2}, True),
        ({"contains": "find", "turn": 2, "of": "replies"}, False),
        ({"not_called": "cancel", "turn": 1}, True),
        ({"not_called": "cancel", "turn": 2}, False),
        ({"called": {"tool": "act", "turn": 2}}, False),
        ({"calls": [], "turn": 3}, True),
        ({"all_of": [{"called": "cancel"}, {"contains": "cancel"}], "turn": 2}, True),
        ({"all_of": [{"called": "cancel"}, {"called": "act", "turn": 1}], "turn": "$meta.turn"}, True),
        ({"not_any_of": [{"called": "cancel"}], "turn": 2}, False),
        (checks.AnyOf([checks.Called("cancel")], turn=1), False),
        (checks.Python(lambda it: [call.name for call in it.trace.tool_calls] == ["act"], turn=1), True),
        (lambda it: [len(turn.tool_calls) for turn in it.trace.by_turn()] == [1, 1, 0], True),
    ],
)
def test_a_check_sees_only_its_turn(project, check, passes):
    row = project.trial(clerk, check, turns=TURNS, meta={"turn": 2})

    assert row["status"] == ("passed" if passes else "failed")
    assert row["output"] == "re: thanks"


def test_the_reason_names_the_turn(project):
    row = project.trial(clerk, {"not_called": "cancel", "turn": 2}, turns=TURNS)

    assert row["reason"] == "not_called: in turn 2, cancel was called 1 time, which is not allowed"


@pytest.mark.parametrize(
    "check",
    [
        {"not_called": "cancel"},
        {"not_contains": "x"},
        {"contains": "re"},
        {"not_any_of": [{"contains": "x"}]},
    ],
)
@pytest.mark.parametrize("turn", [3, -3])
def test_a_turn_that_never_came_fails_the_check_with_or_without_not(project, check, turn):
    case = Case(turns=["a", "b"], checks=[check | {"turn": turn}])

    (row,) = project.run(Suite(agent=clerk, user={"agent": lambda _: None}, trials=1, cases=[case])).rows

    assert row["status"] == "failed"
    assert row["reason"].endswith(f"there is no turn {turn}: the conversation ended after 2 turns")


@pytest.mark.parametrize(
    "check, problem",
    [
        ({"contains": "x", "turn": 0}, "count from 1"),
        ({"contains": "x", "turn": True}, "turn"),
        ({"any_of": [{"contains": "x"}], "turn": 4}, "has at most 3 turns"),
        ({"max_cost": 1, "turn": 1}, "about the whole trial"),
        ({"all_of": [{"not_file_exists": "a"}], "turn": 1}, "about the whole trial"),
        ({"not_contains": "x", "in_file": "a", "turn": 1}, "only at the end"),
        ({"equals": "$baseline", "turn": 1}, "against a baseline"),
    ],
)
def test_a_turn_that_could_not_be_checked_is_refused(project, check, problem):
    assert problem in project.refusal(Suite(agent=clerk, cases=[Case(turns=TURNS, checks=[check])]))


def test_a_single_question_is_one_turn(project):
    assert project.trial(lambda _: cancel(), {"called": "cancel", "turn": 1})["status"] == "passed"


def test_a_turn_with_no_reply_is_still_a_turn(project):
    row = project.trial(lambda said: None, lambda it: len(it.trace.by_turn()) == 3, turns=TURNS)

    assert row["status"] == "passed"


def test_a_judge_sees_the_conversation_up_to_its_turn(project, serve):
    judge = serve(completion('{"items": [{"reason": "r", "passed": true}]}'))
    case = Case(turns=TURNS, checks=[{"judge": {"checklist": ["Polite"], "tool_calls": True}, "turn": 2}])

    (row,) = project.run(Suite(agent=clerk, judge=judge.agent(), trials=1, cases=[case])).rows

    prompt = judge.requests[0].text
    assert "assistant: re: find it" in prompt and "re: cancel it" in prompt
    assert "thanks" not in prompt and "did find it" not in prompt
    assert row["scores"][0]["judgements"][0]["subject"] == "re: cancel it"


def test_a_recordings_greeting_second_thoughts_and_goodbye_are_not_turns(project):
    messages = [
        message("assistant", "Welcome", "greet"),
        message("user", "Cancel it"),
        message("user", "Order 7"),
        message("assistant", "Sure?", "find"),
        message("user", "Yes"),
        message("assistant", None, "cancel"),
        message("assistant", "Done"),
        message("user", "###STOP###"),
    ]

    def turns(context):
        found = [(one.output, [call.name for call in one.tool_calls]) for one in context.trace.by_turn()]
        assert found == [("Sure?", ["greet", "find"]), ("Done", ["cancel"])], found
        return True

    assert recorded(project, turns, messages=messages)["reason"] == ""


def test_calls_that_have_no_place_in_the_conversation_leave_the_check_ungraded(project):
    messages = [message(role, "text") for role in ("user", "assistant") * 2]

    row = recorded(project, {"not_called": "cancel", "turn": 1}, messages=messages, tool_calls=["cancel"])

    assert row["status"] == "ungraded" and "tool calls in turn 1 are unknown" in row["reason"]


def test_a_call_comes_before_the_reply_of_its_turn(project):
    def agent(messages):
        return Trace(messages=[message("assistant", clerk(messages))])

    trace = project.trial(agent, {"called": "cancel", "turn": 2}, turns=TURNS)["trace"]

    assert [call["after"] for call in trace["tool_calls"]] == [1, 3]


def test_a_check_class_takes_turn_unless_it_has_its_own(project):
    @dataclass
    class Says(Check):
        text: str

        def grade(self, context):
            return context.output == self.text

    @dataclass
    class Steers(Check):
        text: str
        turn: str = "left"

        def grade(self, context):
            return (context.output, self.turn) == (self.text, "right")

    row = project.trial(clerk, Says("re: find it", turn=1), Steers("re: thanks", turn="right"), turns=TURNS)

    assert row["status"] == "passed"
