"""Reading the rows of a file in any of the formats that `formats.py` lists."""

from collections.abc import Collection, Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from nofluke.core.data import quoted
from nofluke.core.errors import NoflukeError
from nofluke.core.located import LocatedMap, rekeyed
from nofluke.files.formats import RowQuery, extension_of, listed_formats, row_format
from nofluke.files.json import read_json
from nofluke.files.tables import column_key
from nofluke.files.text import require_file, shown


def read_rows(
    path: Path, wanted: Collection[str], known: Collection[str] = (), sheet: str | None = None
) -> Iterator[LocatedMap]:
    """Yield each row with its file and line. A table's header is found by any one of the `wanted` names.

    A column that differs from a wanted or known name only in case or spacing is renamed to it.
    """
    file = shown(require_file(path))
    if (file_format := row_format(path)) is None:
        raise NoflukeError(f"cannot tell the format of {file}", f"use {listed_formats()}")
    read = resolve_name(f"nofluke.files.{file_format.reader}")
    spellings = {column_key(name): name for name in (*known, *wanted)}
    columns: tuple[str, ...] = ()
    renames: dict[str, str] = {}
    for position, (line, row) in enumerate(read(path, RowQuery(wanted, known, sheet)), 1):
        if not isinstance(row, dict):
            problem = f"row {position} should be an object with named fields, but is {quoted(row, 60)}"
            fix = f'write it as {{"{next(iter(wanted))}": ...}}'
            raise NoflukeError(problem, fix, f"{file}:{line}" if line else file)
        if not isinstance(row, LocatedMap):
            row = LocatedMap(row)
            row.file, row.line = (file, line) if line else (f"{file}, row {position}", 0)
        if tuple(row) != columns:
            columns = tuple(row)
            proper = {column: spellings.get(column_key(column), column) for column in columns}
            renames = {column: name for column, name in proper.items() if name not in row}
        yield rekeyed(row, renames) if renames else row


def read_listed_rows(path: Path, query: RowQuery) -> Iterator[tuple[int, Any]]:
    """Yield the items of a JSON or YAML list, which may be wrapped in one key, as in `{"cases": [...]}`."""
    document = read_document(path)
    if isinstance(document, dict) and len(document) == 1 and not document.keys() & set(query.wanted):
        (document,) = document.values()
    if not isinstance(document, list):
        raise NoflukeError("this file should hold a list of rows", "make its top level a list", shown(path))
    yield from ((0, row) for row in document)


def read_document(path: Path) -> Any:
    """Read a whole JSON or YAML file."""
    if extension_of(path) == ".json":
        return read_json(path)
    from nofluke.files.yaml import read_yaml

    return read_yaml(path)
