"""Reading CSV and TSV files, whose delimiter is detected from the header."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from nofluke.core import limits
from nofluke.core.errors import NoflukeError
from nofluke.files.formats import RowQuery, extension_of
from nofluke.files.tables import HEADER_WITHIN, Line, Rows, header_index, table_rows
from nofluke.files.text import read_lines, shown


def read_delimited(path: Path, query: RowQuery) -> Rows:
    delimiters = "\t;,|" if extension_of(path) == ".tsv" else ",;\t|"
    return table_rows(path, _lines(path, query, delimiters), query)


def _lines(path: Path, query: RowQuery, delimiters: str) -> Iterator[Line]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.JSON_CHARS))
    lines = read_lines(path)
    top = list(islice(lines, HEADER_WITHIN * 2))
    if top and (declared := re.fullmatch(r'"?sep=(.)"?\s*', top[0])):  # Excel's way to name the delimiter.
        top[0], delimiter = "\n", declared[1]
    else:
        delimiter = _best_delimiter(top, query, delimiters)
    # In a header such as `id, input`, the spaces belong to the delimiter, and a quote may follow them.
    later = _header_cells(top, delimiter, query)[1:]
    is_spaced = bool(later) and all(cell.startswith(" ") and not cell.endswith(" ") for cell in later)
    reader = csv.reader(chain(top, lines), delimiter=delimiter, strict=True, skipinitialspace=is_spaced)
    start = 1
    try:
        for cells in reader:
            # A line break inside a cell is the same text whichever system saved the file.
            has_break = reader.line_num > start
            yield start, [cell.replace("\r\n", "\n") for cell in cells] if has_break else cells
            start = reader.line_num + 1
    except csv.Error as error:
        problem = f"the quotes in this row do not pair up ({error})"
        fix = 'close the quote, and double each quote inside a quoted cell: "say ""hi"""'
        raise NoflukeError(problem, fix, f"{shown(path)}:{start}") from None


def _header_cells(top: list[str], delimiter: str, query: RowQuery) -> list[str]:
    """Return the header's cells if the lines are split at `delimiter`, or [] if that gives no header."""
    rows = [next(csv.reader([line], delimiter=delimiter), []) for line in top]
    index = header_index([[cell.strip().strip('"') for cell in cells] for cells in rows], query)
    return [] if index is None else rows[index]


def _best_delimiter(top: list[str], query: RowQuery, delimiters: str) -> str:
    """Return the delimiter that splits the header into the most columns. The earlier one wins a tie."""
    widths = {delimiter: len(_header_cells(top, delimiter, query)) for delimiter in delimiters}
    if any(widths.values()):
        return max(delimiters, key=widths.__getitem__)
    return max(delimiters, key="".join(top[:3]).count)  # It only shapes the error about the missing header.
