"""When two values count as equal."""

import re
from decimal import Decimal
from typing import Any
from unicodedata import normalize

from nofluke.checks.typography import plain, plain_quotes_and_spaces
from nofluke.core.cells import cell_data
from nofluke.core.data import count, quoted, structured, text_of
from nofluke.core.references import Anything

_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+][0-9]{1,3})?")


def folded(text: str, ignore_case: bool) -> str:
    return normalize("NFC", normalize("NFD", text).casefold() if ignore_case else text)


def difference(
    expected: Any,
    actual: Any,
    label: str,
    *,
    ignore_case: bool = False,
    partial: bool = False,
    forbidden: bool = False,
) -> str | None:
    """The first way in which `actual` is not `expected`, in words. If partial, extra fields are fine.

    A forbidden value is recognised in any typography. A value that is asked for may differ only in its
    quotes and spaces, since an id with another hyphen or an invisible character is another id.
    """
    if isinstance(expected, Anything) or (type(expected) is str and expected == actual):
        return None
    if isinstance(expected, str) != isinstance(actual, str):
        expected = cell_data(expected) if isinstance(actual, dict | list) else expected
        actual = structured(actual)
    if isinstance(expected, dict) and isinstance(actual, dict):
        if absent := [key for key in expected if str(key) not in actual]:
            return f"{label} has no {absent[0]!r}"
        if not partial and (extra := sorted(actual.keys() - set(map(str, expected)))):
            return f"{label} has an unexpected {quoted(extra[0])}"
        pairs = [(f"{label}.{key}", item, actual[str(key)]) for key, item in expected.items()]
    elif isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            return (
                f"{label} has {count(len(actual), 'item')}, expected {len(expected)}: it is {quoted(actual)}"
            )
        pairs = [(f"{label}.{index}", item, actual[index]) for index, item in enumerate(expected)]
    elif _same_scalar(expected, actual, ignore_case, forbidden):
        return None
    elif (
        isinstance(actual, str) and not actual.isascii() and _same_scalar(expected, actual, ignore_case, True)
    ):
        return f"{label} is {quoted(actual)}, expected {quoted(expected)}: {_odd_character(expected, actual)}"
    else:
        return f"{label} is {quoted(actual)}, expected {quoted(expected)}"
    for path, wanted, found in pairs:
        if reason := difference(
            wanted, found, path, ignore_case=ignore_case, partial=partial, forbidden=forbidden
        ):
            return reason
    return None


def _odd_character(expected: Any, actual: str) -> str:
    odd = [char for char in actual if plain(char) != char and char not in text_of(expected)]
    return f"it has the character U+{ord(odd[0]):04X}" if odd else "they differ in typography"


def _same_scalar(expected: Any, actual: Any, ignore_case: bool, forbidden: bool) -> bool:
    a, b = (actual, expected) if isinstance(actual, str) else (expected, actual)
    if not isinstance(a, str):
        return isinstance(a, bool) == isinstance(b, bool) and bool(a == b)
    if isinstance(b, bool):  # As JSON, Python and spreadsheets write it.
        return a.strip() in (str(b).lower(), str(b), str(b).upper())
    # A cell is text even if it holds a number. An agent's text is taken as written: 3.10 may be a version.
    is_number = isinstance(b, int | float) and (forbidden or b is actual)
    a, b = a.strip(), text_of(b).strip()
    if is_number and _DECIMAL.fullmatch(a) and _DECIMAL.fullmatch(b):
        return Decimal(a) == Decimal(b)
    if a.isascii() and b.isascii():
        return bool(a.lower() == b.lower() if ignore_case else a == b)
    as_read = plain if forbidden else plain_quotes_and_spaces
    return folded(as_read(a).strip(), ignore_case) == folded(as_read(b).strip(), ignore_case)
