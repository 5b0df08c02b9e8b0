"""Finds the agent's final answer in the spans of a whole trial."""

import re
from collections.abc import Iterator
from typing import Any

from nofluke.core.data import UNSET, json_in, structured, text_of
from nofluke.core.trace import Trace
from nofluke.traces.blocks import blocks_in, text_of_blocks
from nofluke.traces.calls import BadTranscript
from nofluke.traces.formats.otel.calls import SpanTree, read_spans
from nofluke.traces.formats.otel.span import Span
from nofluke.traces.formats.smolagents import is_final_answer
from nofluke.traces.messages import is_message, read_messages
from nofluke.traces.metrics import Pricer, add_totals

# An object as Python prints it, or JSON that was cut short.
_NOT_AN_ANSWER = re.compile(
    r"""\s*(\{\s*["']|\[\s*[{(]|\[?[\w.]+\((\w+=|\))|<[\w. ]+ at 0x|\w+=['"\[]|None$)"""
)


def read_whole_trial(spans: list[Span], price: Pricer | None) -> Trace:
    """All the spans are one trial's. The output is None if they do not record it."""
    tree = SpanTree(spans)
    if not any(span.kind for span in spans):
        raise BadTranscript(
            "no span is a model call, a tool or an agent, by gen_ai or OpenInference attributes"
        )
    trace, _ = read_spans(spans, price)
    own = [span for span in tree.spans if span.kind and not tree.is_guardrail(span)]
    tops = sorted((span for span in own if not any(one.kind for one in tree.above(span))), key=_end)
    agent = next((span for span in reversed(tops) if span.kind == "agent"), None)
    if (answer := _stated_answer(agent, own, tree, trace)) is not None:
        trace.output = answer
    elif trace.output is None and trace.messages[-1:] and trace.tool_calls:
        trace.output = ""  # Text was being recorded, and the model gave none.
    if agent and trace.steps is None:  # Some instrumentation has no span for a model call, only totals.
        add_totals(trace, [span.spend() for span in tops if span.kind == "agent"], price)
    trace.error = tops[-1].error if tops else None
    if timed := [span for span in spans if 0 < span.start <= span.end]:
        trace.seconds = (max(map(_end, timed)) - min(span.start for span in timed)) / 1e9
    return trace


def _stated_answer(agent: Span | None, own: list[Span], tree: SpanTree, trace: Trace) -> Any:
    """Return what the outermost agent span that tells says, which may differ from a model's last words."""
    if agent is None:
        return None
    inside = [span for span in own if agent in tree.above(span) and not tree.is_in_tool(span)]
    last = max((span for span in inside if span.kind == "model"), key=_end, default=None)
    around = [span for span in tree.above(last) if span.kind == "agent"][::-1] if last else [agent]
    if handed_over := [span for span in inside if is_final_answer(span)]:
        return max(handed_over, key=_end).tool_call.result
    replies = [message["content"] for message in trace.messages if message["role"] == "assistant"]
    for span in around:
        value = span.first("final_result", "output.value")
        data = json_in(value, fences=False) if isinstance(value, str) else value
        if isinstance(data, dict | list):
            text = text_of_result(data)
            text = text or next((one for one in reversed(replies) if _holds_text(data, one)), None)
        elif value is not None and not _NOT_AN_ANSWER.match(text_of(value)):
            text = data if isinstance(data, str) else value
        else:
            text = None
        if text := text or (span.reply and span.reply.trace.output):
            return text
        if not replies and data not in (UNSET, None) and not repeats(data, span.first("input.value")):
            return value
    return None


def text_of_result(result: Any) -> Any:
    """Return the answer in a framework's result or a conversation, or None if the data is neither."""
    if blocks := blocks_in(result):
        return text_of_blocks(blocks)
    if (
        isinstance(result, dict)
        and "raw" in result
        and result.keys() & {"tasks_output", "agent", "agent_role"}
    ):
        return result["raw"]  # CrewAI's.
    messages = result.get("messages", [result]) if isinstance(result, dict) else result
    if not (isinstance(messages, list) and messages and is_message(messages[-1])):
        return None
    try:
        trace = read_messages(messages)
    except BadTranscript:
        return None
    # A reply before the last question answers an earlier one.
    return "" if trace.messages[-1:] and trace.messages[-1]["role"] == "user" else trace.output


def repeats(data: Any, asked: Any) -> bool:
    """Tell whether data holds the question. Of a structured one, a lone word such as an id may come back."""
    asked = structured(asked)
    questions = {asked.strip()} if isinstance(asked, str) else {text for text in _texts(asked) if " " in text}
    return not questions.isdisjoint(_texts(data))


def _holds_text(data: Any, text: str) -> bool:
    """Tell whether some value in the data is this text, or the data is what the text spells in JSON."""
    return text.strip() in _texts(data) or bool(json_in(text) == data)


def _texts(data: Any) -> Iterator[str]:
    waiting = [data]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str) and value.strip():
            yield value.strip()


def _end(span: Span) -> int:
    return span.end
