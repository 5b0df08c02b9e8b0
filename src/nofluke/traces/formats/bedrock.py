"""Messages and responses of Amazon Bedrock's Converse API, which are rewritten as Anthropic's."""

from typing import Any

from nofluke.core.data import text_of
from nofluke.traces.blocks import text_of_blocks
from nofluke.traces.calls import object_at
from nofluke.traces.formats import TraceFormat
from nofluke.traces.formats.chat import add_chat_message
from nofluke.traces.transcript import Transcript

_SKIPPED = {"image", "document", "video", "audio", "cachePoint", "reasoningContent", "searchResult"}
_BLOCKS = {"text", "toolUse", "toolResult", "guardContent", "citationsContent", *_SKIPPED}
_USAGE = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheReadInputTokens": "cache_read_input_tokens",
    "cacheWriteInputTokens": "cache_creation_input_tokens",
}


def _is_response(item: Any) -> bool:
    has_ended = isinstance(item, dict) and "stopReason" in item
    return has_ended and "role" in object_at(object_at(item, "output"), "message")


def _is_message(item: dict[str, Any]) -> bool:
    blocks = item.get("content")
    if item.get("role") not in ("user", "assistant", "system") or not isinstance(blocks, list) or not blocks:
        return False
    return all(isinstance(block, dict) and block and block.keys() <= _BLOCKS for block in blocks)


def _add(transcript: Transcript, item: dict[str, Any]) -> None:
    message, details = item, {}
    if _is_response(item):
        usage = {ours: object_at(item, "usage").get(theirs) for theirs, ours in _USAGE.items()}
        message, details = item["output"]["message"], {"usage": usage, "stop_reason": item["stopReason"]}
    if _is_message(message):
        details["content"] = [_block(block) for block in message["content"]]
    add_chat_message(transcript, message | details)


def _block(block: dict[str, Any]) -> dict[str, Any]:
    if "toolUse" in block:
        use = object_at(block, "toolUse")
        return {**use, "type": "tool_use", "id": use.get("toolUseId")}
    if result := object_at(block, "toolResult"):
        failed = result["status"] == "error" if result.get("status") else None
        content, call_id = _result(result.get("content")), result.get("toolUseId")
        return {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": failed}
    if isinstance(cited := object_at(block, "citationsContent").get("content"), list):
        text = text_of_blocks(cited)
    else:
        text = object_at(object_at(block, "guardContent"), "text").get("text", "")
    return {"type": "text", "text": block.get("text") or text or ""}


def _result(content: Any) -> Any:
    if not isinstance(content, list) or not all(isinstance(block, dict) for block in content):
        return content
    if len(content) == 1 and "json" in content[0]:
        return content[0]["json"]
    if all(block.keys() == {"text"} for block in content):
        return "\n".join(text_of(block["text"]) for block in content)
    return content


FORMAT = TraceFormat(
    "Bedrock",
    is_message=lambda item: _is_response(item) or _is_message(item),
    add_message=_add,
    is_sdk_object=_is_response,  # boto3 returns plain dicts.
)
