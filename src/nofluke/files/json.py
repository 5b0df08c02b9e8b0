"""Reading JSON and JSON Lines files, with errors that name the line. A duplicate key is an error."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nofluke.core import limits
from nofluke.core.data import Written, is_too_deep
from nofluke.core.errors import NoflukeError
from nofluke.files.formats import RowQuery
from nofluke.files.text import read_lines, read_text, shown


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    built = dict(pairs)
    if len(built) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"duplicate key {key!r}")
    return built


_decode = json.JSONDecoder(parse_float=Written, object_pairs_hook=_without_duplicates).decode


def read_json(path: Path) -> Any:
    return _parse(read_text(path), shown(path), None)


def read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield the line number and the value of each line that is not blank."""
    file = shown(path)
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            yield number, _parse(line, file, number)


def read_line_rows(path: Path, _query: RowQuery) -> Iterator[tuple[int, Any]]:
    return read_json_lines(path)


def _parse(text: str, file: str, line: int | None) -> Any:
    place = f"{file}:{line}" if line else file
    try:
        value = _decode(text)
        too_deep = is_too_deep(value, text)
    except json.JSONDecodeError as error:
        if line:
            fix = "put one whole JSON object on each line; a file that is one JSON list must end in .json"
        elif error.msg == "Extra data":
            fix = "a file with one object on each line must end in .jsonl"
        else:
            fix = "use double quotes, and no comments or trailing commas"
        problem = f"this is not valid JSON: {error.msg} (column {error.colno})"
        raise NoflukeError(problem, fix, f"{file}:{line or error.lineno}") from None
    except ValueError as error:
        raise NoflukeError(f"cannot read this JSON: {error}", "correct it", place) from None
    except RecursionError:
        too_deep = True
    if too_deep:
        raise NoflukeError(f"this JSON is nested over {limits.NESTING} deep", "flatten it", place)
    return value
