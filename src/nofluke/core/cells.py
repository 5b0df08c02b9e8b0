"""Parsing the text in a table's cells: lists and objects (as JSON or as pandas writes them), and tags."""

import ast
import re
import warnings
from collections.abc import Callable, Iterable
from typing import Any
from unicodedata import normalize

from nofluke.core.data import quoted, structured, text_of, to_data

_LONGEST_LITERAL = 1_000_000  # Characters. Python's parser takes far more memory than JSON's.
_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""


class ListCell(str):
    """A cell whose text is a list. It acts as text, except in a check that takes a list."""

    __slots__ = ()


def marked(cell: Any) -> Any:
    """Return a cell that holds a list as a ListCell, and any other as it is."""
    if isinstance(cell, dict):
        return {name: marked(item) for name, item in cell.items()}
    return ListCell(cell) if isinstance(cell, str) and list_in(cell) is not None else cell


def unmarked(value: Any) -> Any:
    """Return the value with the list itself in place of each ListCell."""
    if isinstance(value, dict):
        return {name: unmarked(item) for name, item in value.items()}
    return list_in(value) if isinstance(value, ListCell) else value


def cell_data(cell: Any) -> Any:
    """Return the list or object that a text holds as JSON or as a Python literal, or else the value."""
    if not isinstance(data := structured(cell), str):
        return data
    text = data.strip()
    if text[:1] + text[-1:] not in ("[]", "{}") or len(text) > _LONGEST_LITERAL:
        return cell
    if re.fullmatch(rf"\[{_QUOTED}(?:\s++{_QUOTED})++\]", text):  # NumPy writes no commas.
        text = f"[{','.join(re.findall(_QUOTED, text))}]"
    try:
        with warnings.catch_warnings(action="ignore"):
            data = ast.literal_eval(text)
        return to_data(data) if isinstance(data, dict | list) else cell
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return cell


def list_in(text: str) -> list[Any] | None:
    """Return the list that is the whole of the text, or None."""
    data = cell_data(text) if text.lstrip().startswith("[") else None
    return data if isinstance(data, list) else None


def texts_in(text: str) -> list[str]:
    """Return the items of the list that the text is, or else the text alone."""
    items = list_in(text)
    return [text] if items is None else list(map(text_of, items))


def warn_of_alike(ids: Iterable[str], warn: Callable[[str], None]) -> None:
    """Warn of the first two distinct case ids that may be one id typed in two ways."""
    first: dict[str, str] = {}
    for case_id in ids:
        if (other := first.setdefault(normalize("NFKC", case_id).casefold().rstrip("."), case_id)) != case_id:
            warn(f"the cases {quoted(other, 40)} and {quoted(case_id, 40)} look alike, but count as two")
            return


def unescaped(cell: str) -> str:
    """Remove the apostrophe that our CSV files put before text that a spreadsheet would run as a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].lstrip().startswith(("=", "+", "-", "@")) else cell


def tags_in(cell: Any) -> Any:
    """Return the tags of a cell that holds a list, or names with commas, semicolons or bars between them."""
    if isinstance(tags := cell_data(cell), str):
        return [tag.strip() for tag in re.split(r"[,;|\n]", tags) if tag.strip()]
    return tags
