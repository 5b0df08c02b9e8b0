"""`columns`: which of a file's own columns holds each key that nofluke reads."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.located import LocatedMap, like, place_of
from nofluke.files.rows import TABLES, read_rows
from nofluke.files.tables import column_key
from nofluke.files.text import format_of

Columns = Mapping[str, str | list[str] | None]  # A column, several gathered in an object, or none.


def parse_columns(written: Any) -> Any:
    """Turn the values of `--columns`, such as `case=qid,passed=ok`, into a mapping."""
    if not isinstance(written, str | list | tuple | None):
        return written
    columns: dict[str, str | None] = {}
    for text in [written] if isinstance(written, str) else written or ():
        # A column's name may hold a comma, so only a comma before `key=` starts a new pair.
        for pair in re.split(r",(?=\s*\w+\s*=)", str(text)):
            key, equals, name = (part.strip() for part in pair.partition("="))
            if not (key and equals):
                fix = "write KEY=COLUMN, such as --columns case=qid,passed=correct"
                raise NoflukeError(f"--columns cannot read {pair!r}", fix)
            if key in columns:
                raise NoflukeError(f"--columns names {key!r} twice", "keep one of them")
            columns[key] = name or None
    return columns


def read_columns(
    path: Path, wanted: str, known: Collection[str], columns: Columns | None, sheet: str | None = None
) -> Iterator[LocatedMap]:
    """Yield each row with its cells under the keys that `columns` gives them.

    `wanted` is the key by whose column a table's header is found, and `known` are the other keys.
    """
    if not columns:
        yield from read_rows(path, [wanted], known, sheet)
        return
    keys = list(dict.fromkeys([wanted, *known]))
    for key in columns:
        if key not in keys:
            raise NoflukeError(
                f"`columns` fills {key!r}, which is not read from this file", suggest(key, keys)
            )
    sources = {key: [names] if isinstance(names, str) else names or [] for key, names in columns.items()}
    named = [name for names in sources.values() for name in names]
    own = [key for key in keys if column_key(key) not in map(column_key, named)]
    rows = partial(read_rows, path, sources.get(wanted) or [wanted], [*own, *named], sheet)
    _require(named, rows(), is_table=format_of(path) in TABLES)
    for row in rows():
        yield _renamed(row, columns, named)


def _require(named: list[str], rows: Iterator[LocatedMap], *, is_table: bool) -> None:
    """Refuse a name that no row has. A JSON row may leave out a field, such as its error."""
    seen: dict[str, None] = {}
    missing, place = [], None
    for row in rows:
        seen |= dict.fromkeys(row)
        missing, place = [name for name in named if name not in seen], place or place_of(row)
        if is_table or not missing:
            break
    if missing:
        raise NoflukeError(f"there is no column {missing[0]!r}", suggest(missing[0], seen), place)


def _renamed(row: LocatedMap, columns: Columns, named: list[str]) -> LocatedMap:
    cells = {name: cell for name, cell in row.items() if name not in named and name not in columns}
    for key, names in columns.items():
        if isinstance(names, list):
            cells[key] = {name: row[name] for name in names if name in row}
        elif names is not None and names in row:
            cells[key] = row[names]
    return like(row, cells)  # type: ignore[no-any-return]
