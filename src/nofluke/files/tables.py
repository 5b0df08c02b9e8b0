"""CSV, TSV and xlsx files to rows of text."""

import csv
import datetime
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from nofluke.core import limits
from nofluke.core.errors import NoflukeError, missing_extra, suggest
from nofluke.files.text import format_of, read_lines, require_file, shown

Line = tuple[int, list[str]]

_HEADER_WITHIN = 20  # Rows. A title and notes may stand above the header.


def column_key(name: str) -> str:
    """What makes ` Input ` and `input` the same column."""
    return " ".join(name.split()).casefold()


def read_table(
    path: Path, wanted: Collection[str], known: Collection[str], sheet: str | None
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row under the header, which is the row that names one of the `wanted` columns."""
    is_workbook = format_of(path) == ".xlsx"
    lines, unreadable = (
        _sheet_lines(path, sheet, wanted) if is_workbook else (_text_lines(path, wanted, known), {})
    )
    filled = (line for line in lines if any(cell.strip() for cell in line[1]))
    top = list(islice(filled, _HEADER_WITHIN))
    if not top:
        return
    start = _header_index(top, wanted, known)
    header = _header(path, top, start, wanted)
    assert start is not None
    read = set(map(column_key, [*wanted, *known]))
    for (number, column), fault in unreadable.items():
        if number > top[start][0] and column < len(header) and column_key(header[column]) in read:
            fix = "correct or clear it, and save the workbook from a spreadsheet program"
            raise NoflukeError(f"under {header[column]!r}, {fault}", fix, f"{shown(path)}:{number}")
    for number, cells in chain(top[start + 1 :], filled):
        if any(cell.strip() for cell in cells[len(header) :]):
            problem = f"this row has {len(cells)} cells, but the header has {len(header)}"
            fix = 'put "double quotes" around a cell that holds the separator, or name the extra column'
            raise NoflukeError(problem, fix, f"{shown(path)}:{number}")
        if len(header) > 1 and [cell.strip() for cell in cells[: len(header)]] == header:
            continue  # Files that were joined end to end repeat the header.
        if len(header) > 1 and cells == ["```"]:
            continue  # The end of the code fence that it was copied in.
        padded = chain(cells, [""] * (len(header) - len(cells)))
        yield number, {name: cell for name, cell in zip(header, padded, strict=False) if name}


def _header_index(top: list[Line], wanted: Collection[str], known: Collection[str] = ()) -> int | None:
    """The first of the rows that name the most known columns, since a title may name one too."""
    wanted_keys, known_keys = set(map(column_key, wanted)), set(map(column_key, [*wanted, *known]))
    rows = [set(map(column_key, cells)) for _, cells in top]
    candidates = [index for index, names in enumerate(rows) if names & wanted_keys]
    if candidates and len(rows[candidates[0]] - {""}) > 1:
        return candidates[0]
    return max(candidates, key=lambda index: len(rows[index] & known_keys), default=None)


def _header(path: Path, top: list[Line], start: int | None, wanted: Collection[str]) -> list[str]:
    if start is None:
        number, cells = max(top, key=lambda line: sum(bool(cell.strip()) for cell in line[1]))
        name = next(iter(wanted))
        if "\0" in "".join(cells):
            raise NoflukeError("this is not UTF-8 text", "save the file as UTF-8", f"{shown(path)}:{number}")
        found = ", ".join(repr(cell.strip()[:40]) for cell in cells[:12])
        key = name if name in ("input", "case", "human") else "KEY"
        fix = f"name a column {name}, or point to one: `columns: {{{key}: NAME}}` in a suite"
        fix += "" if key == "input" else f", --columns {key}=NAME for outcomes and labels"
        raise NoflukeError(f"no column is named {name!r}; found {found}", fix, f"{shown(path)}:{number}")
    number, cells = top[start]
    header = [cell.strip() for cell in cells]
    while not header[-1]:
        header.pop()
    seen: set[str] = set()
    for name in filter(None, header):
        if column_key(name) in seen:
            raise NoflukeError(f"two columns are named {name!r}", "rename one", f"{shown(path)}:{number}")
        seen.add(column_key(name))
    return header


def _text_lines(path: Path, wanted: Collection[str], known: Collection[str]) -> Iterator[Line]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.JSON_CHARS))
    lines = read_lines(path)
    top = list(islice(lines, _HEADER_WITHIN * 2))
    if top and (declared := re.fullmatch(r'"?sep=(.)"?\s*', top[0])):  # Excel's own hint.
        top[0], delimiter = "\n", declared[1]
    else:
        delimiter = _delimiter(top, wanted, known, "\t;,|" if format_of(path) == ".tsv" else ",;\t|")
    # In `id, input`, the spaces belong to the separator, and a quote may follow them.
    spaced = any(
        len(cells) > 1 and all(cell.startswith(" ") and not cell.endswith(" ") for cell in cells[1:])
        for _, cells in _header_line(top, delimiter, wanted, known)
    )
    reader = csv.reader(chain(top, lines), delimiter=delimiter, strict=True, skipinitialspace=spaced)
    start = 1
    try:
        for cells in reader:
            # A line break inside a cell is the same text whichever system saved the file.
            yield start, [cell.replace("\r\n", "\n") for cell in cells]
            start = reader.line_num + 1
    except csv.Error as error:
        fix = 'close the quote, and double each quote inside a quoted cell: "say ""hi"""'
        raise NoflukeError(
            f"the quotes in this row do not pair up ({error})", fix, f"{shown(path)}:{start}"
        ) from None


def _header_line(
    top: list[str], delimiter: str, wanted: Collection[str], known: Collection[str]
) -> list[Line]:
    lines = [(0, next(csv.reader([line], delimiter=delimiter), [])) for line in top]
    unquoted = [(0, [cell.strip().strip('"') for cell in cells]) for _, cells in lines]
    index = _header_index(unquoted, wanted, known)
    return [] if index is None else [lines[index]]


def _delimiter(top: list[str], wanted: Collection[str], known: Collection[str], choices: str) -> str:
    """The one that splits the header into the most columns."""
    widths = {
        choice: sum(len(cells) for _, cells in _header_line(top, choice, wanted, known)) for choice in choices
    }
    if any(widths.values()):
        return max(choices, key=lambda choice: widths[choice])
    return max(choices, key=lambda choice: "".join(top[:3]).count(choice))  # Only for the error message.


def _sheet_lines(
    path: Path, sheet: str | None, wanted: Collection[str]
) -> tuple[Iterable[Line], dict[tuple[int, int], str]]:
    """Return the rows of the sheet that holds the table, and its cells that have no value to read."""
    from xml.etree.ElementTree import ParseError

    from nofluke.files.workbooks import unreadable_cells

    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise missing_extra(f"reading {shown(path)}", "xlsx") from None

    too_wide = NoflukeError(
        f"a sheet spans over {limits.XLSX_CELLS:,} cells",
        "clear any stray cell far from the table, or save it as CSV",
        shown(path),
    )

    first_columns: dict[str, int] = {}  # The library leaves out the empty columns on the left.

    def lines(name: str) -> list[Line]:
        cells = book.get_sheet_by_name(name)
        if cells.end and (cells.end[0] + 1) * (cells.end[1] + 1) > limits.XLSX_CELLS:
            raise too_wide
        rows = enumerate(cells.iter_rows() if cells.end else (), 1)
        first_columns[name] = cells.start[1] if cells.start else 0
        return [(number, list(map(_cell_text, row))) for number, row in rows if row.count("") < len(row)]

    try:
        with zipfile.ZipFile(require_file(path)) as archive:
            if sum(member.file_size for member in archive.infolist()) > limits.XLSX_BYTES:
                problem = f"it unzips to over {limits.XLSX_BYTES // limits.MB} MB"
                raise NoflukeError(problem, "save it as CSV", shown(path))
        book = CalamineWorkbook.from_path(path)
        if sheet is not None and sheet not in book.sheet_names:
            raise NoflukeError(f"{shown(path)} has no sheet {sheet!r}", suggest(sheet, book.sheet_names))
        sheets = {name: lines(name) for name in ([sheet] if sheet else book.sheet_names)}
        chosen = _sheet_with_table(path, sheets, wanted)
        if chosen is None:
            return [], {}
        faults, left = unreadable_cells(path, chosen).items(), first_columns[chosen]
        return sheets[chosen], {(row, column - left): why for (row, column), why in faults if column >= left}
    except (CalamineError, zipfile.BadZipFile, OSError, ParseError, KeyError, zlib.error) as error:
        if "Cell limit" in str(error):  # The library's own, which is above ours.
            raise too_wide from None
        fix = "save it again as an Excel workbook with no password"
        raise NoflukeError(f"this is not a readable xlsx file ({error})", fix, shown(path)) from None


def _sheet_with_table(path: Path, sheets: dict[str, list[Line]], wanted: Collection[str]) -> str | None:
    usable = [
        name for name, rows in sheets.items() if _header_index(rows[: _HEADER_WITHIN * 2], wanted) is not None
    ]
    if len(usable) > 1:
        raise NoflukeError(
            f"several sheets of {shown(path)} hold cases: {', '.join(usable)}", "choose one with `sheet:`"
        )
    return next(iter(usable or sheets), None)


def _cell_text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        return (
            str(int(cell)) if cell.is_integer() and abs(cell) < 1e16 else f"{cell:.15g}"
        )  # As Excel shows it.
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return cell.date().isoformat()
    return str(cell).replace("\r\n", "\n")
