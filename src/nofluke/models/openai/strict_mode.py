"""Which JSON Schemas OpenAI's strict mode accepts. It answers 400 to any other."""

import re
from collections.abc import Iterator
from typing import Any

_KEYWORDS = {
    *("type", "enum", "const", "anyOf", "$ref", "$defs", "definitions", "$schema", "title", "description"),
    *("properties", "required", "additionalProperties", "items", "minItems", "maxItems", "pattern", "format"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_LENGTHS = {"minLength", "maxLength"}  # OpenAI itself takes these, and Azure and others do not.
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_DEFINITION = re.compile(r"#(/(\$defs|definitions)/[^/]+)?")
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_MAX_DEPTH, _MAX_PROPERTIES, _MAX_ENUM_VALUES = 10, 5000, 1000


def fits_strict_mode(schema: dict[str, Any], *, at_openai: bool) -> bool:
    keywords = _KEYWORDS | _LENGTHS if at_openai else _KEYWORDS
    nodes = list(_nodes(schema, 1))
    return (
        not schema.keys() & {"anyOf", "enum"}
        and all(_fits(node, keywords) for node, _ in nodes)
        and all(level <= _MAX_DEPTH for node, level in nodes if "properties" in node)
        and sum(len(node.get("properties", ())) for node, _ in nodes) <= _MAX_PROPERTIES
        and sum(len(node.get("enum", ())) for node, _ in nodes) <= _MAX_ENUM_VALUES
    )


def _nodes(schema: Any, level: int) -> Iterator[tuple[Any, int]]:
    """Yield the schema and every schema inside it, each with its depth in objects."""
    yield schema, level
    if isinstance(schema, dict):
        for inner in schema.get("properties", {}).values():
            yield from _nodes(inner, level + 1)
        for inner in schema.get("anyOf", ()):
            yield from _nodes(inner, level)
        if "items" in schema:
            yield from _nodes(schema["items"], level)
        for inner in [*schema.get("$defs", {}).values(), *schema.get("definitions", {}).values()]:
            yield from _nodes(inner, 1)


def _fits(node: Any, keywords: set[str]) -> bool:
    if not isinstance(node, dict) or not node.keys() <= keywords:
        return False
    if "$ref" in node:
        return len(node) == 1 and _DEFINITION.fullmatch(node["$ref"]) is not None
    types = node["type"] if isinstance(node.get("type"), list) else [node.get("type")]
    is_closed = (
        "properties" in node
        and node.get("additionalProperties") is False
        and set(node.get("required", ())) == node["properties"].keys()
    )
    return (
        bool(node.keys() & {"type", "anyOf", "enum", "const"})
        and (is_closed or not ("object" in types or "properties" in node))
        and ("items" in node or "array" not in types)
        and ("format" not in node or node["format"] in _FORMATS)
        and not _LOOKAROUND.search(node.get("pattern", ""))
    )
