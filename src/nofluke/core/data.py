"""Converts between Python values, JSON data and text."""

import dataclasses
import hashlib
import json
import math
import re
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any, Self

from nofluke.core import limits
from nofluke.core.media import shortened
from nofluke.core.secrets import redact


class Unset(Enum):
    """The type of UNSET, which means "not given" where None is a valid value."""

    UNSET = "unset"

    def __repr__(self) -> str:
        return "unset"


UNSET = Unset.UNSET


class Written(float):
    """A number that remembers how it was typed, so that `1.10` can still be the text 1.10."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.text,)


class NotData(ValueError):
    """Raised for a Python value that has no JSON form."""


def to_data(value: Any, *, lenient: bool = False, depth: int = 0) -> Any:
    """Return a copy of `value` as JSON data. If lenient, a value with no JSON form becomes a note."""
    if value is None or type(value) in (str, bool):
        return value
    if depth > limits.NESTING:
        return _refuse(f"a value nested over {limits.NESTING} deep, or one that contains itself", lenient)
    if isinstance(value, Enum):
        return to_data(value.value, lenient=lenient, depth=depth + 1)
    if isinstance(value, str):
        return "".join(value)  # A plain str, even for a subclass.
    if isinstance(value, int):
        return int(value) if value.bit_length() < 14_000 else _refuse("an enormous integer", lenient)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else json.dumps(value)
    if isinstance(value, Mapping):
        return {
            _key_text(key): to_data(item, lenient=lenient, depth=depth + 1) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [to_data(item, lenient=lenient, depth=depth + 1) for item in value]
    try:
        plainer = _unwrap(value)
    except Exception:
        return _refuse(f"a value of type {type(value).__name__}", lenient)
    return to_data(plainer, lenient=lenient, depth=depth + 1)


def _key_text(key: Any) -> str:
    return key if type(key) is str else text_of(to_data(key, lenient=True))


def _unwrap(value: Any) -> Any:
    """Return the plain form of a dataclass, a Pydantic model, a NumPy array or the like."""
    if isinstance(value, Iterator):
        raise TypeError  # Reading it would use it up, and it may never end.
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if hasattr(value, "tolist"):
        return value.tolist()
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)


def _refuse(what: str, lenient: bool) -> str:
    if lenient:
        return f"<{what}>"
    raise NotData(what)


_readable_json = json.JSONEncoder(ensure_ascii=False, default=repr).encode


def text_of(value: Any) -> str:
    """Return a string unchanged, and any other value as JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, Written):
        return value.text
    return "null" if value is None else _readable_json(value)


def clip(text: str, width: int) -> str:
    """Blank the secrets in `text`, shorten its data URLs, and cut it to `width` characters."""
    text = redact(shortened(text))  # Before cutting, since half of a secret would not be recognised.
    return text if len(text) <= width else text[: width - 3] + "..."


def quoted(value: Any, width: int = 120) -> str:
    """Return a value as it is quoted in a message: short, and without secrets."""
    return repr(clip(value, width)) if isinstance(value, str) else clip(text_of(value), width)


def count(number: int, noun: str) -> str:
    """Return a number and its noun, such as "1 case" or "1,200 cases"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


# What json.dumps(sort_keys=True) makes anew for each call, which takes longer than encoding a short value.
_sorted_pieces = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None,
    json.JSONEncoder().default,
    json.encoder.encode_basestring_ascii,
    None,
    ": ",
    ", ",
    True,
    False,
    True,
)


def digest(data: Any) -> str:
    """Return a short hash of JSON data. It is the same in every process and release."""
    return hashlib.sha256("".join(_sorted_pieces(data, 0)).encode()).hexdigest()[:16]


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


_strict = json.JSONDecoder(parse_float=Written, parse_constant=_no_constant)
_FENCE = re.compile(r"```[ \t]*(?:json\w*)?", re.I)


def parse_json(text: str) -> Any:
    """Parse strict JSON, or raise ValueError."""
    try:
        if not is_too_deep(value := _strict.decode(text), text):
            return value
    except RecursionError:
        pass
    raise ValueError("it is nested too deeply")


def is_too_deep(value: Any, text: str) -> bool:
    """Tell whether `value`, which was parsed from `text`, is nested deeper than the limit."""
    if text.count("[") + text.count("{") <= limits.NESTING:
        return False
    level = [value]
    for _ in range(limits.NESTING):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            return False
    return True


def json_in(text: str, *, fences: bool = True) -> Any:
    """Return the JSON in `text`, bare or in the last code fence that parses, or UNSET if there is none."""
    pieces = _FENCE.split(text) if fences else []
    widest = []
    if len(pieces) > 3:  # The JSON may itself quote a fence.
        opening = _FENCE.search(text)
        widest = [text[opening.end() : text.rindex("```")]] if opening else []
    for candidate in (text, *widest, *reversed(pieces[1:-1:2])):
        try:
            return parse_json(candidate.lstrip("\ufeff"))
        except ValueError:
            continue
    return UNSET


def structured(value: Any) -> Any:
    """Parse a string that holds a JSON object or list. Return any other value unchanged."""
    if isinstance(value, str) and ("{" in value or "[" in value):
        parsed = json_in(value)
        return parsed if isinstance(parsed, dict | list) else value
    return value
