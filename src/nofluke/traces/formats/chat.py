"""`{role, content}` messages, as OpenAI's Chat Completions and Anthropic's Messages API write them."""

import re
from typing import Any

from nofluke.core.data import quoted, text_of
from nofluke.traces.blocks import block_type, plain_result
from nofluke.traces.calls import BadTranscript, read_call
from nofluke.traces.formats import TraceFormat, is_from
from nofluke.traces.messages import ROLES, calls_of_message, message_formats, text_of_message, unknown_message
from nofluke.traces.metrics import read_usage
from nofluke.traces.transcript import ToolResult, Transcript

_ABOUT_TOOLS = re.compile(r"(tool|function)[-_ ]?(call|use|invocation|result|response)|^tool-|-tool$", re.I)
_KEYS_READ = ("tool_calls", "function_call", "tool_call_id")
_ABNORMAL_ENDS = re.compile(
    "length|max_tokens|content_filter|content_filtered|safety|prohibited_content|error"
    "|malformed_(function_call|model_output|tool_use)"
)
_SDKS = ("openai.types", "anthropic.types", "litellm.types", "groq.types", "mistralai.")


def _add_item(transcript: Transcript, item: dict[str, Any]) -> None:
    choices = item.get("choices")
    if choices and isinstance(choices, list) and isinstance(choice := choices[0], dict):  # A whole response.
        if not isinstance(choice.get("message"), dict):
            raise unknown_message(item)
        details = {"usage": item.get("usage"), "model": item.get("model")}
        item = {**choice["message"], **details, "stop_reason": choice.get("finish_reason")}
    add_chat_message(transcript, item)


def add_chat_message(transcript: Transcript, message: dict[str, Any]) -> None:
    """Add a `{role, content}` message. Several other formats convert their messages to this one."""
    role, content = message.get("role"), message.get("content")
    if role is None:
        raise unknown_message(message)
    if role not in ROLES:
        raise BadTranscript(f"no known format has the role {quoted(role, 40)}; use one of {', '.join(ROLES)}")
    if role in ("tool", "function"):
        failed = bool(message.get("is_error")) or None
        result = text_of_message(message)
        transcript.add_result(ToolResult(message.get("tool_call_id"), result, message.get("name"), failed))
        return
    blocks = content if isinstance(content, list) else []
    _refuse_unread_calls(message, blocks)
    # A message item of the Responses API belongs to the step that the items before it began.
    continues_step = transcript.is_replying and message.get("type") == "message" and "usage" not in message
    if role == "assistant" and not continues_step:
        transcript.begin_step(read_usage(message.get("usage"), message.get("model")))
    if any(map(is_tool_block, blocks)):
        add_blocks(transcript, role, blocks)
    else:
        transcript.add_text(role, text_of_message(message))
    if role == "assistant":
        for call in calls_of_message(message):
            transcript.add_call(call)
        if _ABNORMAL_ENDS.fullmatch(text_of(message.get("stop_reason")).lower()):
            transcript.end_abnormally(message["stop_reason"])


def _refuse_unread_calls(message: dict[str, Any], blocks: list[Any]) -> None:
    """Raise if the message holds tool calls in an unknown form, which would otherwise read as no calls."""
    names = [key for key, value in message.items() if value and isinstance(value, list | dict)]
    for block in blocks:
        if isinstance(block, dict) and not is_tool_block(block):
            names.extend([text_of(block["type"])] if "type" in block else block)
    for name in names:
        if _ABOUT_TOOLS.search(name) and not (name in _KEYS_READ and name in message):
            known = message_formats()
            raise BadTranscript(f"cannot read {quoted(name, 40)} in a message; the formats are {known}")


def is_tool_block(block: Any) -> bool:
    return block_type(block).endswith(("tool_use", "tool_result"))  # A hosted tool's type has a prefix.


def add_blocks(transcript: Transcript, role: str | None, content: Any, *, failed: bool | None = None) -> None:
    """Add Anthropic content blocks, or only their calls if `role` is None. `failed` is the default flag."""
    text = ""
    blocks = content if isinstance(content, list) else [content]
    for block in blocks:
        kind = block_type(block)
        if kind.endswith("tool_use"):
            if role and text:
                transcript.add_text(role, text)
            text = ""
            transcript.add_call(read_call(block))
        elif kind.endswith("tool_result"):
            result = block.get("content")
            flag = failed if block.get("is_error") is None else bool(block["is_error"])
            flag = block_type(result).endswith("_error") or flag
            transcript.add_result(ToolResult(block.get("tool_use_id"), plain_result(result), failed=flag))
        elif kind == "text":
            text += text_of(block.get("text") or "")
        elif isinstance(block, str):
            text += block
    if role and text:
        transcript.add_text(role, text)


FORMAT = TraceFormat(
    "OpenAI Chat or Anthropic",
    is_message=lambda item: bool(item.keys() & {"role", "parts", "choices"}),
    add_message=_add_item,
    is_sdk_object=lambda value: is_from(value, *_SDKS),
)
