"""Content blocks: the list in which a provider mixes a reply's text with reasoning, calls and media."""

from typing import Any

from nofluke.core.data import json_in, text_of

_TEXT_TYPES = ("text", "output_text")
_REASONING_TYPES = ("thinking", "redacted_thinking", "reasoning", "reasoning_text", "reasoning_content")
_CALL_TYPES = ("tool_use", "tool_result", "tool_call", "function_call")
_BESIDE_TEXT = {
    "type",
    "text",
    "citations",
    "annotations",
    "logprobs",
    "cache_control",
    "extras",
    "id",
    "index",
}
# Gemini's parts and Bedrock's blocks have no `type`. These keys tell them from a user's own list.
_UNTYPED = ("thought", "thought_signature", "thoughtSignature", "reasoningContent", "toolUse", "functionCall")


def is_reasoning(block: Any) -> bool:
    return isinstance(block, dict) and (
        block.get("type") in _REASONING_TYPES or block.get("thought") is True or "reasoningContent" in block
    )


def text_of_blocks(blocks: list[Any]) -> str:
    """Join the text of the blocks, without the reasoning."""
    return "".join(
        text_of(block.get("text") or block.get("refusal") or "")
        if isinstance(block, dict)
        else text_of(block)
        for block in blocks
        if not is_reasoning(block)
    )


def blocks_in(value: Any) -> list[dict[str, Any]] | None:
    """Return the content blocks that a value is, or holds as JSON text. None if it could be other data."""
    if isinstance(value, str) and value.startswith("[") and '"text"' in value:
        value = json_in(value, fences=False)
    if not (isinstance(value, list) and value and all(isinstance(block, dict) for block in value)):
        return None
    if all(map(_is_typed, value)):
        return value if any(block["type"] in _TEXT_TYPES + _REASONING_TYPES for block in value) else None
    marked = [not block.keys().isdisjoint(_UNTYPED) and _is_untyped(block) for block in value]
    is_text = [_filled(block) == {"text"} for block in value]
    return value if any(marked) and all(map(any, zip(marked, is_text, strict=True))) else None


def _is_typed(block: dict[str, Any]) -> bool:
    kind = text_of(block.get("type"))
    if kind in _TEXT_TYPES:
        return isinstance(block.get("text"), str) and _filled(block) <= _BESIDE_TEXT
    return kind in _REASONING_TYPES or kind.endswith(_CALL_TYPES)


def _is_untyped(block: dict[str, Any]) -> bool:
    return _filled(block) <= {"text", "function_call", *_UNTYPED} and not isinstance(
        block.get("thought"), str
    )


def _filled(block: dict[str, Any]) -> set[str]:
    """An SDK's object has every field, and most of them are None."""
    return {key for key, value in block.items() if value is not None}
