"""Reading a sheet of an Excel workbook (xlsx), with python-calamine."""

import datetime
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from nofluke.core import limits
from nofluke.core.errors import NoflukeError, missing_extra, suggest
from nofluke.files.formats import RowQuery
from nofluke.files.tables import HEADER_WITHIN, BadCells, Line, Rows, header_index, table_rows
from nofluke.files.text import shown

_UNREADABLE = (zipfile.BadZipFile, OSError, ElementTree.ParseError, KeyError, zlib.error)
_ERROR_OR_FORMULA = re.compile(rb"""t=["']e["']|<(?:\w+:)?f[ >/]""")


def read_workbook(path: Path, query: RowQuery) -> Rows:
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise missing_extra(f"reading {shown(path)}", "xlsx") from None
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > limits.XLSX_BYTES:
                problem = f"it unzips to over {limits.XLSX_BYTES // limits.MB} MB"
                raise NoflukeError(problem, "save it as CSV", shown(path))
            book = CalamineWorkbook.from_path(path)
            name, lines, margin = _chosen_sheet(path, book, query)
            bad_cells = _bad_cells(archive, name, margin)
    except (CalamineError, *_UNREADABLE) as error:
        if "Cell limit" in str(error):  # The library's own limit, which is above ours.
            raise _too_many_cells(path) from None
        fix = "save it again as an Excel workbook with no password"
        raise NoflukeError(f"this is not a readable xlsx file ({error})", fix, shown(path)) from None
    return table_rows(path, lines, query, bad_cells)


def _chosen_sheet(path: Path, book: Any, query: RowQuery) -> tuple[str, list[Line], int]:
    """Choose the sheet that was asked for, or else the only one that has the header.

    Return its name, its lines, and how many empty columns the library left out on the left.
    """
    if query.sheet is not None and query.sheet not in book.sheet_names:
        problem = f"{shown(path)} has no sheet {query.sheet!r}"
        raise NoflukeError(problem, suggest(query.sheet, book.sheet_names))
    sheets, usable = {}, []
    for name in [query.sheet] if query.sheet else book.sheet_names:
        sheet = book.get_sheet_by_name(name)
        lines = _lines(path, sheet)
        sheets[name] = name, lines, sheet.start[1] if sheet.start else 0
        if header_index([cells for _, cells in lines[: HEADER_WITHIN * 2]], query) is not None:
            usable.append(name)
    if len(usable) > 1:
        fix = "choose one with `sheet:` in a suite, or save it as a file of its own"
        raise NoflukeError(f"several sheets of {shown(path)} hold such rows: {', '.join(usable)}", fix)
    return sheets[usable[0]] if usable else next(iter(sheets.values()), ("", [], 0))


def _lines(path: Path, sheet: Any) -> list[Line]:
    if not sheet.end:
        return []
    if (sheet.end[0] + 1) * (sheet.end[1] + 1) > limits.XLSX_CELLS:
        raise _too_many_cells(path)
    rows = enumerate(sheet.iter_rows(), 1)
    return [(number, list(map(_cell_text, row))) for number, row in rows if row.count("") < len(row)]


def _too_many_cells(path: Path) -> NoflukeError:
    fix = "clear any stray cell far from the table, or save it as CSV"
    return NoflukeError(f"a sheet spans over {limits.XLSX_CELLS:,} cells", fix, shown(path))


def _cell_text(cell: Any) -> str:
    """Return a cell's value as Excel shows it."""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e16 else f"{cell:.15g}"
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return cell.date().isoformat()
    return str(cell).replace("\r\n", "\n")


def _bad_cells(archive: zipfile.ZipFile, sheet: str, margin: int) -> BadCells:
    """Find the errors and uncalculated formulas in the sheet's XML. The library reads them as empty."""
    member = _member_of(archive, sheet)
    if member is None or not _may_have_bad_cell(archive, member):
        return {}
    found = {}
    with archive.open(member) as file:
        for _, element in ElementTree.iterparse(file):
            if element.tag.rpartition("}")[2] != "row":
                continue
            for cell in element:
                problem = _problem_of(cell)
                if problem and (address := re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", ""))):
                    column = 0
                    for letter in address[1]:
                        column = column * 26 + ord(letter) - ord("A") + 1
                    if column > margin:
                        found[int(address[2]), column - 1 - margin] = f"cell {address[0]} {problem}"
            element.clear()
    return found


def _problem_of(cell: ElementTree.Element) -> str | None:
    value = cell.findtext("{*}v")
    if cell.get("t") == "e":
        return f"holds the error {value}"
    if cell.find("{*}f") is not None and not value and cell.get("t") not in ("str", "inlineStr"):
        return "holds a formula that was never calculated"
    return None


def _member_of(archive: zipfile.ZipFile, sheet: str) -> str | None:
    """Return the name of the sheet's XML file in the archive."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for entry in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet"):
        for key, link in entry.items():
            if entry.get("name") == sheet and key.endswith("}id") and link in targets:
                return "xl/" + targets[link].removeprefix("/").removeprefix("xl/")
    return None


def _may_have_bad_cell(archive: zipfile.ZipFile, member: str) -> bool:
    """Search the raw bytes, since parsing a large sheet a second time is slow."""
    with archive.open(member) as file:
        tail = b""
        while chunk := file.read(limits.MB):
            if _ERROR_OR_FORMULA.search(tail + chunk):
                return True
            tail = chunk[-16:]
    return False
