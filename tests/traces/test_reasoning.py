"""Reasoning is not the answer."""

import pytest

from nofluke.traces.reasoning import without_reasoning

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
