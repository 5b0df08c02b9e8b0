"""The table of file formats that hold rows, such as cases, recordings, outcomes, labels and events.

To add a format, write its reader in a module of this package, and add a line to ROW_FORMATS. A reader
takes a path and a RowQuery, and yields each row as a dict with its line number, or 0 if that is unknown.
The command's help imports this module, so a reader is imported only when a file needs it.
"""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple


class RowQuery(NamedTuple):
    """What the caller expects in a file, so that a reader can find the header and the sheet."""

    wanted: Collection[str]  # The header has at least one of these columns.
    known: Collection[str] = ()  # The other columns that the caller reads.
    sheet: str | None = None


class RowFormat(NamedTuple):
    reader: str  # "module:function", in nofluke.files.
    is_table: bool = False  # Every cell is text, and every row has the header's columns.
    is_document: bool = False  # The file is one value, so it may be a suite or a baseline instead.
    is_text: bool = True  # It has lines, and may be gzipped.
    extra: str | None = None  # The extra that installs what the reader imports.


ROW_FORMATS = {
    ".csv": RowFormat("delimited:read_delimited", is_table=True),
    ".tsv": RowFormat("delimited:read_delimited", is_table=True),
    ".jsonl": RowFormat("json:read_line_rows"),
    ".ndjson": RowFormat("json:read_line_rows"),
    ".json": RowFormat("rows:read_listed_rows", is_document=True),
    ".yaml": RowFormat("rows:read_listed_rows", is_document=True),
    ".yml": RowFormat("rows:read_listed_rows", is_document=True),
    ".xlsx": RowFormat("workbooks:read_workbook", is_table=True, is_text=False, extra="xlsx"),
}


def extension_of(path: Path) -> str:
    """Return the extension that says what a file holds, such as `.csv` for `Cases.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def row_format(path: Path) -> RowFormat | None:
    return ROW_FORMATS.get(extension_of(path))


def is_table(path: Path) -> bool:
    file_format = row_format(path)
    return file_format is not None and file_format.is_table


def holds_only_rows(path: Path) -> bool:
    """Tell whether the file's format can hold nothing but rows, unlike JSON or YAML."""
    file_format = row_format(path)
    return file_format is not None and not file_format.is_document


def listed_formats() -> str:
    """Return the extensions as a phrase, for an error message or a help text."""
    text = [extension for extension, file_format in ROW_FORMATS.items() if file_format.is_text]
    binary = [extension for extension in ROW_FORMATS if extension not in text]
    return f"{', '.join(text)} (each also as .gz), or {', '.join(binary)}"
