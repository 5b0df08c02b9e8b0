"""Reading a list of messages. Each message may be in any format."""

from collections.abc import Sequence
from typing import Any

from nofluke.core.data import quoted, text_of
from nofluke.core.trace import ToolCall, Trace
from nofluke.traces.blocks import blocks_in, text_of_blocks
from nofluke.traces.calls import BadTranscript, read_call
from nofluke.traces.formats import formats
from nofluke.traces.transcript import Transcript

ROLES = ("system", "developer", "user", "assistant", "tool", "function")


def read_messages(messages: Any, asked: Sequence[str] = ()) -> Trace:
    """Return the trace of a conversation. `Transcript` explains `asked`."""
    return transcript_of(messages, asked).finished()


def transcript_of(messages: Any, asked: Sequence[str] = ()) -> Transcript:
    """Read a conversation without pricing it, for callers that need only its text or its calls."""
    if not isinstance(messages, list) or not messages:
        raise BadTranscript(f"messages should be a list of {{role, content}}, but is {quoted(messages, 60)}")
    for one in formats():
        if one.join_chunks:
            messages = one.join_chunks(messages)
    transcript = Transcript(asked)
    for message in messages:
        add_message(transcript, message)
    return transcript


def is_message(item: Any) -> bool:
    """Tell whether an item can only be part of a conversation, and not a bare tool call or other data."""
    if not isinstance(item, dict) or (item.get("type") == "tool_call" and "role" not in item):
        return False
    return any(one.is_message(item) for one in formats())


def add_message(transcript: Transcript, item: Any) -> None:
    """Add one message to a transcript, using the first format that recognizes it."""
    if isinstance(item, dict):
        for one in formats():
            if one.add_message and one.is_message(item):
                return one.add_message(transcript, item)
    raise unknown_message(item)


def message_formats() -> str:
    return ", ".join(one.name for one in formats() if one.add_message)


def unknown_message(item: Any) -> BadTranscript:
    return BadTranscript(f"{quoted(item, 80)} is not a message in a known format: {message_formats()}")


def text_of_message(message: dict[str, Any]) -> str:
    """Return the text of a `{role, content}` message, which is how suites write messages too."""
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
    """Return the tool calls of a `{role, content}` message."""
    if not (written := message.get("tool_calls")):
        return [read_call(message["function_call"])] if message.get("function_call") else []
    if not isinstance(written, list):
        raise BadTranscript(f"tool_calls should be a list, but is {quoted(written, 60)}")
    return [read_call(call) for call in written]
