"""Finding JSON inside prose, where it has no code fence around it."""

import re
from collections.abc import Iterator
from typing import Any

from nofluke.core.data import parse_json, structured
from nofluke.core.paths import find

_START = re.compile(r"""\{\s*+(?:["'}]|\w++\s*+:)|\[\s*+[\[{"\d-]""")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)
_MEANT_AS_JSON = re.compile(r'(?:\[\s*+)*+\{|\[\s*+"')


class AmbiguousJson(Exception):
    """A text holds JSON, but not one clear value. The message says why."""


def find_in_output(path: str, output: Any) -> list[Any]:
    """Return every value at `path`, looking also into JSON that stands among words."""
    if (found := find(path, output)) or not isinstance(structured(output), str):
        return found
    matches = [find(path, value) for value in json_among_words(output)]
    return the_only([found for found in matches if found]) or []


def the_only(values: list[Any]) -> Any:
    """Return the one distinct value in the list, or None if it is empty."""
    if any(value != values[0] for value in values):
        raise AmbiguousJson("holds several JSON values that differ")
    return values[0] if values else None


def json_among_words(text: str) -> Iterator[Any]:
    """Yield each outermost object or list. A piece of a broken one is never taken for the whole."""
    end = 0
    while start := _START.search(text, end):
        depth, end = 0, len(text)
        for token in _STRING_OR_BRACKET.finditer(text, start.start()):
            depth += {"[": 1, "{": 1, "]": -1, "}": -1}.get(token[0], 0)
            if not depth:
                end = token.end()
                break
        try:
            yield parse_json(text[start.start() : end])
        except ValueError:
            if _MEANT_AS_JSON.match(text, start.start()) or (depth and "{" in text[start.start() :]):
                raise AmbiguousJson("holds JSON that is cut off or not valid") from None
