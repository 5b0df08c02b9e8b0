"""LangChain's messages, in each of the ways that it writes them as JSON."""

from typing import Any

from nofluke.core.data import text_of
from nofluke.core.trace import Trace
from nofluke.traces.blocks import block_type
from nofluke.traces.calls import object_at
from nofluke.traces.formats import AgentInput, TraceFormat, is_from
from nofluke.traces.formats.chat import add_chat_message
from nofluke.traces.results import read_conversation

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "function"}
_CALL_BLOCKS = ("tool_use", "tool_call", "invalid_tool_call", "function_call")


def as_chat_message(item: dict[str, Any]) -> dict[str, Any] | None:
    """Return the message as `{role, content}`, or None if it is not a LangChain message."""
    if "lc" in item and isinstance(item.get("kwargs"), dict):
        item = item["kwargs"]
    elif isinstance(item.get("data"), dict):
        item = {**item["data"], "type": item.get("type")}
    role = _ROLES.get(text_of(item.get("type")).lower().removesuffix("messagechunk"))
    if role is None or "content" not in item or "role" in item:
        return None
    content, metadata = item["content"], object_at(item, "response_metadata")
    if role == "assistant" and isinstance(content, list):  # A provider's blocks repeat `tool_calls`.
        content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
        content = [block for block in content if block_type(block) not in _CALL_BLOCKS]
    calls = []
    for key in ("tool_calls", "invalid_tool_calls"):
        listed = item.get(key) or []
        calls += listed if isinstance(listed, list) else [listed]
    return {
        "role": role,
        "content": content,
        "tool_calls": calls,
        "tool_call_id": item.get("tool_call_id"),
        "name": item.get("name"),
        "is_error": item.get("status") == "error" or None,
        "usage": item.get("usage_metadata"),
        "model": metadata.get("model_name") or metadata.get("model"),
        "stop_reason": metadata.get("finish_reason") or metadata.get("stop_reason"),
    }


def _read_graph_output(result: Any, given: AgentInput) -> Trace | None:
    """Read the object in which LangGraph's `invoke(..., version="v2")` wraps the state."""
    is_wrapper = is_from(result, "langgraph.") and hasattr(result, "value")
    return read_conversation(result.value, given) if is_wrapper else None


FORMAT = TraceFormat(
    "LangChain",
    read_result=_read_graph_output,
    is_message=lambda item: as_chat_message(item) is not None,
    add_message=lambda transcript, item: add_chat_message(transcript, as_chat_message(item) or item),
    is_sdk_object=lambda value: is_from(value, "langchain_core.messages"),
)
