"""Anthropic Messages: tool calls and their results are blocks of a message's content."""

from typing import Any

from nofluke.core.data import text_of
from nofluke.traces.calls import read_call
from nofluke.traces.transcript import ToolResult, Transcript


def is_tool_block(block: Any) -> bool:
    return _kind(block).endswith(("tool_use", "tool_result"))  # A hosted tool's type has a prefix.


def add_blocks(transcript: Transcript, role: str | None, content: Any, *, failed: bool | None = None) -> None:
    """With no `role`, only the calls are kept. `failed` is what a result without `is_error` means."""
    text = ""
    for block in content if isinstance(content, list) else [content]:
        kind = _kind(block)
        if kind.endswith("tool_use"):
            if role and text:
                transcript.say(role, text)
            text = ""
            transcript.call(read_call(block))
        elif kind.endswith("tool_result"):
            result, flag = block.get("content"), block.get("is_error")
            flag = _kind(result).endswith("_error") or (failed if flag is None else bool(flag))
            transcript.answer(ToolResult(block.get("tool_use_id"), plain_result(result), failed=flag))
        elif kind == "text" or isinstance(block, str):
            text += block if isinstance(block, str) else text_of(block.get("text") or "")
    if role and text:
        transcript.say(role, text)


def plain_result(result: Any) -> Any:
    """Blocks that are all text, as that text."""
    if result and isinstance(result, list) and all(_kind(block).endswith("text") for block in result):
        return "\n".join(text_of(block.get("text") or "") for block in result)
    return result


def _kind(block: Any) -> str:
    return str(block.get("type")) if isinstance(block, dict) else ""
