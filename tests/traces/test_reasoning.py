"""Reasoning is not the answer."""

import json
import sys

import pytest
from servers import stream

from nofluke import Trace, checks, expect
from nofluke.traces.reasoning import without_reasoning

pytest_plugins = ["servers"]

MUSING = "<think>Red?</think>Blue"
HARMONY = "<|channel|>analysis<|message|>Red?<|end|><|start|>assistant<|channel|>final<|message|>Blue"


@pytest.mark.parametrize(
    "text",
    [
        "<think>Red?</think>\n\nBlue",
        "\n <think>\nRed? ```\n</think>Blue",
        "Red?\n</think>\nBlue",
        "Red, or not. </think> Blue",
        'They said "red"</think>Blue',
        "<think>Red?</think><think>Green?</think>Blue",
        "Blue\n<think>Or red?</think>",
        "Blue\n<think>Or re",
        "<thinking>Red?</thinking> Blue",
        "<reasoning>Red?</reasoning><reasoning>Green?</reasoning>Blue",
        "<thought>Red?</thought>Blue",
        "[THINK]Red?[/THINK]Blue",
        "Red?[/THINK]Blue",
        "◁think▷Red?◁/think▷Blue",
        "<seed:think>Red?</seed:think>Blue",
        "<|channel>thought\nRed?<channel|>Blue",
        "<|START_THINKING|>Red?<|END_THINKING|><|START_RESPONSE|>Blue<|END_RESPONSE|>",
        "<|begin_of_thought|>Red?<|end_of_thought|>\n<|begin_of_solution|>Blue<|end_of_solution|>",
        HARMONY,
        f"<|start|>assistant{HARMONY}<|return|>",
        HARMONY.removeprefix("<|channel|>analysis<|message|>"),
        "analysisRed?assistantfinalBlue",
    ],
)
def test_the_answer_is_what_is_outside_the_markers(text: str) -> None:
    assert without_reasoning(text) == "Blue"


@pytest.mark.parametrize("text", ["<think>Red", "[THINK]Red", "<|channel|>analysis<|message|>Red<|end|>"])
def test_reasoning_that_was_cut_off_leaves_no_answer(text: str) -> None:
    assert without_reasoning(text) == ""


@pytest.mark.parametrize(
    "text",
    [
        " 1 < 2 ",
        "Write <think> and </think> tags.",
        "Close it with </think>.",
        "Close it with `</think>`\nand go on.",
        "Like this:\n```\n<think>Red?</think>\n```\n",
        '{"sample": "Red?</think>Blue"}',
        "<verdict><reasoning>It is red.</reasoning></verdict>",
        "analysis shows that it is blue",
    ],
)
def test_a_text_that_only_mentions_a_marker_is_left_whole(text: str) -> None:
    assert without_reasoning(text) == text


def test_every_kind_of_agent_is_graded_on_its_answer(project, serve):
    project.write_rows("r.jsonl", [{"case": "a", "messages": [{"role": "assistant", "content": MUSING}]}])
    agents = [
        {"python": lambda _: MUSING},
        {"python": lambda _: Trace(output=MUSING)},
        {"command": [sys.executable, "-c", f"print({MUSING!r})"]},
        {"http": serve({"text": MUSING}).url, "output_at": "text"},
        {"http": serve(stream({"t": MUSING[:4]}, {"t": MUSING[4:]})).url, "output_at": "t"},
        {"recorded": str(project.folder / "r.jsonl")},
    ]

    for agent in agents:
        row = project.trial(agent, {"contains": "Red"}, id="a")

        assert (row["status"], row["output"]) == ("failed", "Blue")
        assert row["trace"]["meta"]["raw_output"] == MUSING
        assert "Red" not in json.dumps(row["trace"].get("messages"))


def test_expect_is_given_the_answer_too():
    expect(MUSING, checks.Equals("Blue"))


def test_a_later_turn_is_not_shown_the_reasoning_of_an_earlier_one(project):
    def agent(messages):
        return MUSING if len(messages) == 1 else f"I said: {messages[1]['content']}"

    assert project.trial({"python": agent}, {"min_length": 0}, turns=["a", "b"])["output"] == "I said: Blue"


def test_a_conversation_keeps_the_raw_output_of_its_last_turn(project):
    row = project.trial({"python": lambda _: MUSING}, {"equals": "Blue"}, turns=["a", "b"])

    assert (row["status"], row["trace"]["meta"]) == ("passed", {"raw_output": MUSING})


def test_reasoning_without_an_answer_does_not_pass_a_check_that_forbids(project):
    row = project.trial({"python": lambda _: "<think>Red, or"}, {"not_contains": "Green"})

    assert row["status"] == "error"
    assert "no answer" in row["reason"]


BLUE = {"type": "text", "text": "Blue"}
OWN_LISTS = [
    [{"text": "Buy milk"}],
    [BLUE | {"x": 3}],
    [{"thought": "Red?", "text": "Blue"}],
    [{"type": "a"}],
]


@pytest.mark.parametrize(
    ("returned", "output"),
    [
        ({"reply": MUSING, "n": [1]}, {"reply": "Blue", "n": [1]}),
        ([{"type": "thinking", "thinking": "Red?"}, BLUE | {"citations": None}], "Blue"),
        (json.dumps([{"type": "reasoning", "text": "Red?"}, BLUE]), "Blue"),
        ([{"text": "Red?", "thought": True}, {"text": "Blue", "thought": None}], "Blue"),
        ([{"reasoningContent": {"reasoningText": {"text": "Red?"}}}, {"text": "Blue"}], "Blue"),
        *((own, own) for own in OWN_LISTS),
    ],
)
def test_content_blocks_are_their_text_and_other_data_keeps_its_shape(project, returned, output):
    assert project.trial({"python": lambda _: returned}, {"min_length": 0})["output"] == output
