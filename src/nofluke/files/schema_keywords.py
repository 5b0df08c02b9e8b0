"""Replacements for some of jsonschema's keywords, so that no value can make validation hang."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from fractions import Fraction
from time import monotonic
from typing import Any

from jsonschema import ValidationError

from nofluke.core import limits, regexes

Keyword = Callable[[Any, Any, Any, Any], Any]

deadline: ContextVar[float] = ContextVar("nofluke_schema_deadline")  # Past it, TimeoutError is raised.


def keywords_over(library: Mapping[str, Keyword]) -> dict[str, Keyword]:
    """Return the library's keywords with our replacements, each of them stopping at the deadline."""

    def additional_properties(validator: Any, rule: Any, instance: Any, schema: Any) -> Any:
        if isinstance(instance, dict) and (wanted := schema.get("patternProperties")):
            matched = {key: True for key in instance if any(_matches(one, key) for one in wanted)}
            schema = {"properties": {**schema.get("properties", {}), **matched}}
        return library["additionalProperties"](validator, rule, instance, schema)

    ours = {
        "additionalProperties": additional_properties,
        "multipleOf": _multiple_of,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "uniqueItems": _unique_items,
    }
    return {name: _timed(keyword) for name, keyword in {**library, **ours}.items()}


def _timed(keyword: Keyword) -> Keyword:
    def timed(validator: Any, rule: Any, instance: Any, schema: Any) -> Any:
        if monotonic() > deadline.get():
            raise TimeoutError
        return keyword(validator, rule, instance, schema)

    return timed


def _matches(pattern: str, text: str) -> bool:
    """Search with `regex`, because Python's own `re` has no time limit and blocks other threads."""
    seconds = min(max(deadline.get() - monotonic(), 0.001), limits.REGEX_SECONDS)
    return not pattern or bool(regexes.compiled(pattern).search(text, timeout=seconds, concurrent=True))


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(instance, str) and not _matches(pattern, instance):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, rules: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    if not isinstance(instance, dict):
        return
    for pattern, rule in rules.items():
        for key, value in instance.items():
            if _matches(pattern, key):
                yield from validator.descend(value, rule, path=key, schema_path=pattern)


def _unique_items(validator: Any, wanted: bool, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """Find duplicates in linear time. The library compares every object with every other."""
    if wanted and isinstance(instance, list):
        # Read back so that 1.0 is written as 1, which JSON takes it to be.
        items = json.loads(json.dumps(instance), parse_float=_whole_if_it_is)
        if len({json.dumps(item, sort_keys=True) for item in items}) < len(items):
            yield ValidationError(f"{instance!r} has non-unique elements")


def _whole_if_it_is(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def _multiple_of(validator: Any, step: float, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """Divide exactly, because in floating point 19.99 is not a multiple of 0.01."""
    if validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(step)):
        yield ValidationError(f"{instance!r} is not a multiple of {step}")
