"""Comparing an expected value with the agent's, and saying where they differ."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from unicodedata import normalize

from nofluke.checks.typography import plain_quotes_and_spaces, without_look_alikes
from nofluke.core.cells import cell_data
from nofluke.core.data import count, quoted, structured, text_of
from nofluke.core.references import Anything

_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+][0-9]{1,3})?")


def folded(text: str, ignore_case: bool) -> str:
    """Return the text in Unicode normal form, and in one case if case is ignored."""
    return normalize("NFC", normalize("NFD", text).casefold() if ignore_case else text)


@dataclass(slots=True)
class Equality:
    """The rules by which a check compares two values."""

    ignore_case: bool
    # A forbidden value is recognised in any typography. A required one may differ only in its quotes and
    # spaces, since an id with another hyphen or an invisible character is another id.
    forbidden: bool
    allows_extra_fields: bool = False

    def difference(self, expected: Any, actual: Any, label: str) -> str | None:
        """Describe the first way in which `actual` differs from `expected`. Return None if they are equal."""
        if isinstance(expected, Anything) or (type(expected) is str and expected == actual):
            return None
        if isinstance(expected, str) != isinstance(actual, str):
            expected = cell_data(expected) if isinstance(actual, dict | list) else expected
            actual = structured(actual)
        if isinstance(expected, dict) and isinstance(actual, dict):
            if absent := [key for key in expected if str(key) not in actual]:
                return f"{label} has no {absent[0]!r}"
            if not self.allows_extra_fields and (extra := actual.keys() - set(map(str, expected))):
                return f"{label} has an unexpected {quoted(min(extra))}"
            pairs = [(item, actual[str(key)], f"{label}.{key}") for key, item in expected.items()]
        elif isinstance(expected, list) and isinstance(actual, list):
            if len(expected) != len(actual):
                items = count(len(actual), "item")
                return f"{label} has {items}, expected {len(expected)}: it is {quoted(actual)}"
            pairs = [(item, actual[index], f"{label}.{index}") for index, item in enumerate(expected)]
        elif _same_scalar(expected, actual, self.ignore_case, self.forbidden):
            return None
        else:
            reason = f"{label} is {quoted(actual)}, expected {quoted(expected)}"
            has_typography = isinstance(actual, str) and not actual.isascii()
            if has_typography and _same_scalar(expected, actual, self.ignore_case, forbidden=True):
                return f"{reason}: {_odd_character(expected, actual)}"
            return reason
        return next(filter(None, (self.difference(*pair) for pair in pairs)), None)


def _odd_character(expected: Any, actual: str) -> str:
    odd = [char for char in actual if not char.isascii() and char not in text_of(expected)]
    return f"it has the character U+{ord(odd[0]):04X}" if odd else "they differ in typography"


def _same_scalar(expected: Any, actual: Any, ignore_case: bool, forbidden: bool) -> bool:
    a, b = (actual, expected) if isinstance(actual, str) else (expected, actual)
    if not isinstance(a, str):  # From here on, `a` is text.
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
    as_read = without_look_alikes if forbidden else plain_quotes_and_spaces
    return folded(as_read(a).strip(), ignore_case) == folded(as_read(b).strip(), ignore_case)
