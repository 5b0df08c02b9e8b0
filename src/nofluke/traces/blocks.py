"""Reading content blocks, the lists in which providers mix a reply's text with reasoning, calls and media."""

from typing import Any

from nofluke.core.data import json_in, text_of

_TEXT_TYPES = ("text", "output_text")
_REASONING_TYPES = ("thinking", "redacted_thinking", "reasoning", "reasoning_text", "reasoning_content")
_CALL_TYPES = ("tool_use", "tool_result", "tool_call", "function_call")
_TEXT_METADATA = {"citations", "annotations", "logprobs", "cache_control", "extras", "id", "index"}
# Some providers' blocks have no `type`. These keys tell them from a user's own list.
_UNTYPED = ("thought", "thought_signature", "thoughtSignature", "reasoningContent", "toolUse", "functionCall")


def is_reasoning(block: Any) -> bool:
    return isinstance(block, dict) and (
        block.get("type") in _REASONING_TYPES or block.get("thought") is True or "reasoningContent" in block
    )


def block_type(block: Any) -> str:
    return str(block.get("type")) if isinstance(block, dict) else ""


def text_of_blocks(blocks: list[Any]) -> str:
    """Join the text of the blocks, leaving out reasoning."""
    texts = []
    for block in blocks:
        if not isinstance(block, dict):
            texts.append(text_of(block))
        elif not is_reasoning(block):
            texts.append(text_of(block.get("text") or block.get("refusal") or ""))
    return "".join(texts)


def plain_result(result: Any) -> Any:
    """Return a tool's result as one text if it is a list of text blocks, and otherwise unchanged."""
    if result and isinstance(result, list) and all(block_type(block).endswith("text") for block in result):
        return "\n".join(text_of(block.get("text") or "") for block in result)
    return result


def blocks_in(value: Any) -> list[dict[str, Any]] | None:
    """Return a value (or its JSON text) as content blocks, or None if it could be the user's own data."""
    if isinstance(value, str) and value.startswith("[") and '"text"' in value:
        value = json_in(value, fences=False)
    if not (isinstance(value, list) and value and all(isinstance(block, dict) for block in value)):
        return None
    if all(map(_is_typed, value)):
        return value if any(block["type"] in _TEXT_TYPES + _REASONING_TYPES for block in value) else None
    others = [block for block in value if not _is_untyped(block)]
    are_blocks = len(others) < len(value) and all(_keys_set(block) == {"text"} for block in others)
    return value if are_blocks else None


def _is_typed(block: dict[str, Any]) -> bool:
    kind = text_of(block.get("type"))
    if kind in _TEXT_TYPES:
        return isinstance(block.get("text"), str) and _keys_set(block) <= {"type", "text", *_TEXT_METADATA}
    return kind in _REASONING_TYPES or kind.endswith(_CALL_TYPES)


def _is_untyped(block: dict[str, Any]) -> bool:
    if block.keys().isdisjoint(_UNTYPED) or isinstance(block.get("thought"), str):
        return False
    return _keys_set(block) <= {"text", "function_call", *_UNTYPED}


def _keys_set(block: dict[str, Any]) -> set[str]:
    """Return the keys whose value is not None. An SDK's object has every field, set or not."""
    return {key for key, value in block.items() if value is not None}
