"""OpenAI Chat Completions messages."""

from typing import Any

from nofluke.core.data import quoted, text_of
from nofluke.core.trace import ToolCall
from nofluke.traces.blocks import blocks_in, text_of_blocks
from nofluke.traces.calls import BadTranscript, read_call


def text_of_message(message: dict[str, Any]) -> str:
    content = message.get("content")
    if content is None or content == "":
        return text_of(message.get("refusal") or "")
    if isinstance(content, dict) and blocks_in([content]):
        content = [content]
    blocks = [part for part in content if not isinstance(part, str)] if isinstance(content, list) else []
    if content != [] and not (blocks and all(isinstance(part, dict) and "type" in part for part in blocks)):
        return text_of(content)
    if any(part["type"] in ("tool_use", "tool_result") for part in blocks):
        raise BadTranscript("these messages are in Anthropic's format, not OpenAI's")
    return text_of_blocks(content)


def calls_of_message(message: dict[str, Any]) -> list[ToolCall]:
    written = message.get("tool_calls") or (
        [message["function_call"]] if message.get("function_call") else []
    )
    if not isinstance(written, list):
        raise BadTranscript(f"tool_calls should be a list, but is {quoted(written, 60)}")
    return [read_call(call) for call in written]
