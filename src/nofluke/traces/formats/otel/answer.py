"""Finding the agent's final answer in the spans of a whole trial."""

import re
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from nofluke.core.data import UNSET, json_in, structured, text_of
from nofluke.core.trace import Trace
from nofluke.traces.blocks import blocks_in, text_of_blocks
from nofluke.traces.calls import BadTranscript
from nofluke.traces.formats import smolagents
from nofluke.traces.formats.otel.calls import SpanTree, read_spans
from nofluke.traces.formats.otel.span import Span
from nofluke.traces.messages import is_message, transcript_of
from nofluke.traces.metrics import add_totals

# An object as Python prints it, or JSON that was cut short.
_NOT_AN_ANSWER = re.compile(
    r"""\s*(\{\s*["']|\[\s*[{(]|\[?[\w.]+\((\w+=|\))|<[\w. ]+ at 0x|\w+=['"\[]|None$)"""
)
_end = attrgetter("end")


def read_whole_trial(spans: list[Span]) -> Trace:
    """Return the trace of one trial's spans. Its output is None if they do not record it."""
    tree = SpanTree(spans)
    if not any(span.kind for span in spans):
        raise BadTranscript("no span has the gen_ai or OpenInference attributes of a model, tool or agent")
    trace, _ = read_spans(spans)
    relevant = [span for span in tree.spans if span.kind and not tree.is_guardrail(span)]
    outermost = sorted((span for span in relevant if not tree.parent_of(span)), key=_end)
    agent = next((span for span in reversed(outermost) if span.kind == "agent"), None)
    if (answer := _stated_answer(agent, relevant, tree, trace)) is not None:
        trace.output = answer
    elif trace.output is None and trace.messages[-1:] and trace.tool_calls:
        trace.output = ""  # Text was being recorded, and the model gave none.
    if agent and trace.steps is None:  # Some instrumentation has no span for a model call, only totals.
        add_totals(trace, [span.usage() for span in outermost if span.kind == "agent"])
    trace.error = outermost[-1].error if outermost else None
    if timed := [span for span in spans if 0 < span.start <= span.end]:
        trace.seconds = (max(map(_end, timed)) - min(span.start for span in timed)) / 1e9
    return trace


def _stated_answer(agent: Span | None, relevant: list[Span], tree: SpanTree, trace: Trace) -> Any:
    """Return the output on the outermost agent span that has one. It may not be a model's last reply."""
    if agent is None:
        return None
    inside = [span for span in relevant if agent in tree.ancestors(span) and not tree.is_in_tool(span)]
    last = max((span for span in inside if span.kind == "model"), key=_end, default=None)
    agents = [span for span in tree.ancestors(last) if span.kind == "agent"][::-1] if last else [agent]
    if final_calls := [span for span in inside if _is_final_answer(span)]:
        return max(final_calls, key=_end).tool_call.result
    replies = [message["content"] for message in trace.messages if message["role"] == "assistant"]
    for span in agents:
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
        if not replies and data not in (UNSET, None) and not holds_question(data, span.first("input.value")):
            return value
    return None


def _is_final_answer(span: Span) -> bool:
    is_tool = span.scope == smolagents.SCOPE and span.kind == "tool"
    return is_tool and span.tool_call.name == smolagents.ANSWER_TOOL


def text_of_result(result: Any) -> Any:
    """Return the answer in a framework's result or a conversation, or None if the data is neither."""
    if blocks := blocks_in(result):
        return text_of_blocks(blocks)
    keys = result.keys() if isinstance(result, dict) else set()
    if "raw" in keys and keys & {"tasks_output", "agent", "agent_role"}:  # A CrewAI result.
        return result["raw"]
    messages = result.get("messages", [result]) if isinstance(result, dict) else result
    if not (isinstance(messages, list) and messages and is_message(messages[-1])):
        return None
    try:
        trace = transcript_of(messages).trace
    except BadTranscript:
        return None
    # A reply before the last question answers an earlier one.
    return "" if trace.messages[-1:] and trace.messages[-1]["role"] == "user" else trace.output


def holds_question(data: Any, asked: Any) -> bool:
    """Tell whether data repeats the question. Lone words of a structured input, such as ids, are ignored."""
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
