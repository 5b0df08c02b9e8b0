"""The `columns` key and the `--columns` flag, which map a file's own column names to nofluke's keys."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.located import LocatedMap, like, place_of
from nofluke.files.formats import is_table
from nofluke.files.rows import read_rows
from nofluke.files.tables import column_key

# For each key: one column, several columns to gather into an object, or None to leave the key unread.
Columns = Mapping[str, str | list[str] | None]


def parse_columns(written: Any) -> Any:
    """Turn the values of `--columns`, such as `case=qid,passed=ok`, into a mapping."""
    if isinstance(written, str):
        written = [written]
    if not isinstance(written, list | tuple | None):
        return written
    columns: dict[str, str | None] = {}
    for text in written or ():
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
            problem = f"`columns` fills {key!r}, which is not read from this file"
            raise NoflukeError(problem, suggest(key, keys))
    sources = {key: [names] if isinstance(names, str) else names or [] for key, names in columns.items()}
    named = [name for names in sources.values() for name in names]
    own = [key for key in keys if column_key(key) not in map(column_key, named)]
    rows = partial(read_rows, path, sources.get(wanted) or [wanted], [*own, *named], sheet)
    _require(named, rows(), same_in_every_row=is_table(path))
    for row in rows():
        yield _renamed(row, columns, named)


def _require(named: list[str], rows: Iterator[LocatedMap], *, same_in_every_row: bool) -> None:
    """Raise an error for a column that no row has. A JSON row may leave out a field, such as its error."""
    seen: dict[str, None] = {}
    missing, place = [], None
    for row in rows:
        seen |= dict.fromkeys(row)
        missing, place = [name for name in named if name not in seen], place or place_of(row)
        if same_in_every_row or not missing:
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
