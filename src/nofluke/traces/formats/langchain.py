"""LangChain's messages, in each of the ways that it writes them as JSON."""

from typing import Any

from nofluke.core.data import text_of

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "function"}


def as_chat_message(item: dict[str, Any]) -> dict[str, Any] | None:
    """The same message in OpenAI's format, or None if it is not LangChain's."""
    if "lc" in item and isinstance(item.get("kwargs"), dict):
        item = item["kwargs"]
    elif isinstance(item.get("data"), dict):
        item = {**item["data"], "type": item.get("type")}
    role = _ROLES.get(text_of(item.get("type")).lower().removesuffix("messagechunk"))
    if role is None or "content" not in item or "role" in item:
        return None
    content, about = item["content"], item.get("response_metadata")
    about = about if isinstance(about, dict) else {}
    if role == "assistant" and isinstance(content, list):  # A provider's blocks repeat `tool_calls`.
        content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
        content = [block for block in content if not _repeats_a_call(block)]
    calls = [item.get(key) or [] for key in ("tool_calls", "invalid_tool_calls")]
    return {
        "role": role,
        "content": content,
        "tool_calls": [call for some in calls for call in (some if isinstance(some, list) else [some])],
        "tool_call_id": item.get("tool_call_id"),
        "name": item.get("name"),
        "is_error": item.get("status") == "error" or None,
        "usage": item.get("usage_metadata"),
        "model": about.get("model_name") or about.get("model"),
        "stop_reason": about.get("finish_reason") or about.get("stop_reason"),
    }


def _repeats_a_call(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in (
        "tool_use",
        "tool_call",
        "invalid_tool_call",
        "function_call",
    )
