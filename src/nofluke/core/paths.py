"""Finds values in an agent's output by a dotted path or by JSONPath."""

import re
from functools import lru_cache
from typing import Any

from nofluke.core.data import UNSET, structured
from nofluke.core.errors import NoflukeError


def find(path: str, value: Any) -> list[Any]:
    """Return every value at `path`. A string that holds JSON is parsed on the way."""
    query = compile_path(path)
    if query is not None:
        value = structured(value)
        if isinstance(value, str):  # The library would try to parse it.
            return [value] if path == "$" else []
        return list(query.findall(value))
    if isinstance(value := structured(value), dict) and path in value:
        return [value[path]]
    for step in path.split("."):
        value = _child(structured(value), step)
    return [] if value is UNSET else [value]


def may_match_several(path: str) -> bool:
    query = compile_path(path)
    return query is not None and not query.singular_query()


@lru_cache(maxsize=1024)
def compile_path(path: str) -> Any:
    """Return the compiled JSONPath query, or None for a plain dotted path."""
    if not re.search(r"^\$|[\[*]", path):
        return None
    import jsonpath

    root = {"$": "", "[": "$"}.get(path[0], "$.")  # Users may leave it out.
    try:
        return jsonpath.compile(root + path)
    except jsonpath.JSONPathError as error:
        fix = "write a dotted path such as order.id, or JSONPath such as $.items[*].sku"
        raise NoflukeError(f"cannot read the path {path!r}: {error.message}", fix) from None


def _child(parent: Any, step: str) -> Any:
    if isinstance(parent, dict):
        return parent.get(step, UNSET)
    if isinstance(parent, list) and re.fullmatch(r"-?[0-9]{1,9}", step):
        return parent[int(step)] if -len(parent) <= int(step) < len(parent) else UNSET
    return UNSET
