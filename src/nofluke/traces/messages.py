"""A list of messages to a Trace. Each message tells its own format."""

import re
from collections.abc import Sequence
from typing import Any

from nofluke.core.data import quoted, text_of
from nofluke.core.trace import Trace
from nofluke.traces.calls import BadTranscript, object_at
from nofluke.traces.formats.bedrock import as_anthropic_message, is_converse_response
from nofluke.traces.formats.chat import add_blocks, is_tool_block
from nofluke.traces.formats.gemini import add_gemini, is_gemini, with_chunks_joined
from nofluke.traces.formats.langchain import as_chat_message
from nofluke.traces.formats.openai_responses import add_item, is_item
from nofluke.traces.formats.pydantic_ai import add_parts
from nofluke.traces.metrics import Pricer, read_usage
from nofluke.traces.openai_chat import calls_of_message, text_of_message
from nofluke.traces.transcript import ToolResult, Transcript

FORMATS = "OpenAI Chat or Responses, Anthropic, Gemini, Bedrock, LangChain or pydantic-ai"
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_ABOUT_TOOLS = re.compile(r"(tool|function)[-_ ]?(call|use|invocation|result|response)|^tool-|-tool$", re.I)
_ABNORMAL_ENDS = (
    "length",
    "max_tokens",
    "content_filter",
    "content_filtered",
    "safety",
    "prohibited_content",
    "malformed_function_call",
    "malformed_model_output",
    "malformed_tool_use",
    "error",
)
_READ = ("tool_calls", "function_call", "tool_call_id")


def read_messages(messages: Any, *, asked: Sequence[str] = (), price: Pricer | None = None) -> Trace:
    """The output is the last assistant text. For `asked`, see Transcript."""
    if not isinstance(messages, list) or not messages:
        raise BadTranscript(f"messages should be a list of {{role, content}}, but is {quoted(messages, 60)}")
    transcript = Transcript(asked)
    for message in with_chunks_joined(messages):
        add_message(transcript, message)
    return transcript.finished(price)


def is_message(item: Any) -> bool:
    """Whether this could only be part of a conversation, and not a bare tool call."""
    return isinstance(item, dict) and (
        bool(item.keys() & {"role", "parts", "choices"})
        or item.get("object") == "response"
        or (is_item(item) and item["type"] != "tool_call")
        or as_chat_message(item) is not None
        or is_gemini(item)
        or is_converse_response(item)
    )


def add_message(transcript: Transcript, item: Any) -> None:
    if not isinstance(item, dict):
        raise _unknown(item)
    if is_item(item):
        add_item(transcript, item)
    elif is_gemini(item):
        add_gemini(transcript, item)
    elif isinstance(item.get("parts"), list) and (item.get("role") in _ROLES or "kind" in item):
        add_parts(transcript, item)
    elif item.get("object") == "response" and isinstance(item.get("output"), list):
        _add_response(transcript, item)
    elif (choices := item.get("choices")) and isinstance(choices, list) and isinstance(choices[0], dict):
        if not isinstance(reply := choices[0].get("message"), dict):
            raise _unknown(item)
        about = {"usage": item.get("usage"), "model": item.get("model")}
        _add_chat(transcript, {**reply, **about, "stop_reason": choices[0].get("finish_reason")})
    else:
        _add_chat(transcript, as_chat_message(item) or as_anthropic_message(item) or item)


def _add_response(transcript: Transcript, response: dict[str, Any]) -> None:
    transcript.step(read_usage(response.get("usage"), response.get("model")))
    for item in response["output"]:
        add_message(transcript, item)
    transcript.replying = False
    if response.get("status") == "incomplete":
        transcript.stop(text_of(object_at(response, "incomplete_details").get("reason") or "incomplete"))
    if response.get("error") or response.get("status") in ("failed", "cancelled"):
        transcript.trace.error = (
            f"the response failed: {text_of(response.get('error') or response['status'])}"
        )


def _add_chat(transcript: Transcript, message: dict[str, Any]) -> None:
    role, content = message.get("role"), message.get("content")
    if role is None:
        raise _unknown(message)
    if role not in _ROLES:
        raise BadTranscript(
            f"no known format has the role {quoted(role, 40)}; use one of {', '.join(_ROLES)}"
        )
    if role in ("tool", "function"):
        failed = bool(message.get("is_error")) or None
        result = text_of_message(message)
        transcript.answer(ToolResult(message.get("tool_call_id"), result, message.get("name"), failed))
        return
    blocks = content if isinstance(content, list) else []
    _refuse_unread_calls(message, blocks)
    # An item of the Responses API goes on with the step that its neighbours began.
    goes_on = transcript.replying and message.get("type") == "message" and "usage" not in message
    if role == "assistant" and not goes_on:
        transcript.step(read_usage(message.get("usage"), message.get("model")))
    if any(map(is_tool_block, blocks)):
        add_blocks(transcript, role, blocks)
    else:
        transcript.say(role, text_of_message(message))
    if role == "assistant":
        for call in calls_of_message(message):
            transcript.call(call)
        if text_of(message.get("stop_reason")).lower() in _ABNORMAL_ENDS:
            transcript.stop(message["stop_reason"])


def _refuse_unread_calls(message: dict[str, Any], blocks: list[Any]) -> None:
    """Calls in a format that we do not know must not be taken for no calls."""
    names = [key for key, value in message.items() if value and isinstance(value, list | dict)]
    for block in blocks:
        if isinstance(block, dict) and not is_tool_block(block):
            names.extend([text_of(block["type"])] if "type" in block else block)
    for name in names:
        if _ABOUT_TOOLS.search(name) and not (name in _READ and name in message):
            raise BadTranscript(f"cannot read {quoted(name, 40)} in a message; the formats are {FORMATS}")


def _unknown(item: Any) -> BadTranscript:
    return BadTranscript(f"{quoted(item, 80)} is not a message in a known format: {FORMATS}")
