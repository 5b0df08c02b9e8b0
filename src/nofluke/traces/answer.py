"""Reducing an agent's output to its answer, before any check sees it."""

from typing import Any

from nofluke.core.trace import Trace
from nofluke.traces.blocks import blocks_in, text_of_blocks
from nofluke.traces.reasoning import without_reasoning

RAW_OUTPUT = "raw_output"  # The key in a trace's `meta` for the output as the agent gave it.
RAISE_TOKEN_CAP = "raise `max_tokens` or `max_completion_tokens` in `settings`"


def keep_answer(trace: Trace) -> None:
    """Remove reasoning and content blocks from a trace's output and replies, in place."""
    for message in trace.messages:
        if message["role"] == "assistant":
            message["content"] = _answer_in(message["content"])
    answer = _answer_in(trace.output)
    if answer is trace.output or answer == trace.output:
        return
    trace.meta = {**trace.meta, RAW_OUTPUT: trace.output}
    trace.output = answer
    if answer == "" and not trace.tool_calls and trace.error is None:
        trace.error = "the agent's reply has no answer, only reasoning or empty content"


def _answer_in(output: Any) -> Any:
    blocks = blocks_in(output)
    return _without_reasoning(output if blocks is None else text_of_blocks(blocks))


def _without_reasoning(value: Any) -> Any:
    if isinstance(value, str):
        return without_reasoning(value)
    if isinstance(value, dict):
        return {key: _without_reasoning(item) for key, item in value.items()}
    return [_without_reasoning(item) for item in value] if isinstance(value, list) else value
