"""Messages and responses of Amazon Bedrock's Converse API, rewritten as Anthropic's."""

from typing import Any

from nofluke.core.data import text_of
from nofluke.traces.blocks import text_of_blocks

_SKIPPED = {"image", "document", "video", "audio", "cachePoint", "reasoningContent", "searchResult"}
_BLOCKS = {"text", "toolUse", "toolResult", "guardContent", "citationsContent", *_SKIPPED}
_USAGE = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheReadInputTokens": "cache_read_input_tokens",
    "cacheWriteInputTokens": "cache_creation_input_tokens",
}


def is_converse_response(item: Any) -> bool:
    return isinstance(item, dict) and "stopReason" in item and "role" in _inner(item, "output", "message")


def as_anthropic_message(item: dict[str, Any]) -> dict[str, Any] | None:
    """Return the same message in Anthropic's format, or None if it is not Bedrock's."""
    if is_converse_response(item):
        message, usage = item["output"]["message"], _inner(item, "usage")
        counts = {ours: usage.get(theirs) for theirs, ours in _USAGE.items()}
        return (as_anthropic_message(message) or message) | {
            "usage": counts,
            "stop_reason": item["stopReason"],
        }
    blocks = item.get("content")
    if item.get("role") not in ("user", "assistant", "system") or not isinstance(blocks, list):
        return None
    if not blocks or not all(
        isinstance(block, dict) and block and block.keys() <= _BLOCKS for block in blocks
    ):
        return None
    return item | {"content": [_block(block) for block in blocks]}


def _block(block: dict[str, Any]) -> dict[str, Any]:
    if "toolUse" in block:
        use = _inner(block, "toolUse")
        return {**use, "type": "tool_use", "id": use.get("toolUseId")}
    if result := _inner(block, "toolResult"):
        failed = result["status"] == "error" if result.get("status") else None
        content = _result(result.get("content"))
        return {
            "type": "tool_result",
            "tool_use_id": result.get("toolUseId"),
            "content": content,
            "is_error": failed,
        }
    cited = _inner(block, "citationsContent").get("content")
    text = (
        text_of_blocks(cited)
        if isinstance(cited, list)
        else _inner(block, "guardContent", "text").get("text")
    )
    return {"type": "text", "text": block.get("text") or text or ""}


def _result(content: Any) -> Any:
    if not isinstance(content, list) or not all(isinstance(block, dict) for block in content):
        return content
    if len(content) == 1 and "json" in content[0]:
        return content[0]["json"]
    if all(block.keys() == {"text"} for block in content):
        return "\n".join(text_of(block["text"]) for block in content)
    return content


def _inner(value: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
