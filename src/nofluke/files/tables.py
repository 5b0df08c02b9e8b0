"""Finding the header of a table, such as a CSV file or a sheet, and naming each row's cells by it."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from pathlib import Path

from nofluke.core.errors import NoflukeError
from nofluke.files.formats import RowQuery
from nofluke.files.text import shown

Line = tuple[int, list[str]]  # A line number, and the cells on that line.
Rows = Iterator[tuple[int, dict[str, str]]]
BadCells = dict[tuple[int, int], str]  # What is wrong with a cell, by line number and column index.

HEADER_WITHIN = 20  # Rows. A title and notes may stand above the header.


class MissingHeader(NoflukeError):
    """No row of a table names a wanted column. A command may catch it to suggest its own flags."""


def column_key(name: str) -> str:
    """Normalise a column's name, so that ` Input ` and `input` are the same column."""
    return " ".join(name.split()).casefold()


def table_rows(path: Path, lines: Iterable[Line], query: RowQuery, bad_cells: BadCells | None = None) -> Rows:
    """Yield each row under the header. A bad cell is an error only in a column that the caller reads."""
    filled = (line for line in lines if "".join(line[1]).strip())
    top = list(islice(filled, HEADER_WITHIN))
    if not top:
        return
    start = header_index([cells for _, cells in top], query)
    if start is None:
        raise _missing_header(path, top, next(iter(query.wanted)))
    header = _column_names(path, top[start])
    read = set(map(column_key, [*query.wanted, *query.known]))
    for (number, column), problem in (bad_cells or {}).items():
        if number > top[start][0] and column < len(header) and column_key(header[column]) in read:
            fix = "correct or clear it, and save the workbook from a spreadsheet program"
            raise NoflukeError(f"under {header[column]!r}, {problem}", fix, f"{shown(path)}:{number}")
    for number, cells in chain(top[start + 1 :], filled):
        if len(cells) > len(header) and "".join(cells[len(header) :]).strip():
            problem = f"this row has {len(cells)} cells, but the header has {len(header)}"
            fix = 'put "double quotes" around a cell that holds the separator, or name the extra column'
            raise NoflukeError(problem, fix, f"{shown(path)}:{number}")
        if cells[0].strip() in (header[0], "```") and _is_no_row(cells, header):
            continue
        padded = cells if len(cells) >= len(header) else chain(cells, repeat(""))
        row = dict(zip(header, padded, strict=False))
        row.pop("", None)  # A column with no name is not read.
        yield number, row


def _is_no_row(cells: list[str], header: list[str]) -> bool:
    """Tell whether a line repeats the header, as in joined files, or closes a Markdown code fence."""
    return len(header) > 1 and (cells == ["```"] or [cell.strip() for cell in cells[: len(header)]] == header)


def header_index(rows: list[list[str]], query: RowQuery) -> int | None:
    """Return the index of the first row that names a wanted column.

    If that row has one cell it may be a title, so the row that names the most known columns wins.
    """
    wanted = set(map(column_key, query.wanted))
    known = wanted | set(map(column_key, query.known))
    names = [set(map(column_key, cells)) for cells in rows]
    candidates = [index for index in range(len(rows)) if names[index] & wanted]
    if candidates and len(names[candidates[0]] - {""}) > 1:
        return candidates[0]
    return max(candidates, key=lambda index: len(names[index] & known), default=None)


def _missing_header(path: Path, top: list[Line], name: str) -> NoflukeError:
    number, cells = max(top, key=lambda line: sum(bool(cell.strip()) for cell in line[1]))
    if "\0" in "".join(cells):
        return NoflukeError("this is not UTF-8 text", "save the file as UTF-8", f"{shown(path)}:{number}")
    found = ", ".join(repr(cell.strip()[:40]) for cell in cells[:12])
    key = name if name in ("input", "case", "human") else "KEY"
    fix = f"name a column {name}, or point to one: `columns: {{{key}: NAME}}` in a suite"
    if key != "input":
        fix += f", --columns {key}=NAME for outcomes and labels"
    return MissingHeader(f"no column is named {name!r}; found {found}", fix, f"{shown(path)}:{number}")


def _column_names(path: Path, header: Line) -> list[str]:
    number, cells = header
    names = [cell.strip() for cell in cells]
    while not names[-1]:
        names.pop()
    seen: set[str] = set()
    for name in filter(None, names):
        if column_key(name) in seen:
            raise NoflukeError(f"two columns are named {name!r}", "rename one", f"{shown(path)}:{number}")
        seen.add(column_key(name))
    return names
