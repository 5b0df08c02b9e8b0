"""Reading a file of cases into the same mappings that a suite would hold inline."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import partial
from itertools import islice
from typing import Annotated, Any

from nofluke.core import limits
from nofluke.core.case import Case, Kind, chat_in
from nofluke.core.cells import cell_data, marked, tags_in
from nofluke.core.config import LISTED, Config, Name, field_names
from nofluke.core.data import structured
from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.located import LocatedMap, like, place_of
from nofluke.core.parts import Workspace
from nofluke.files.formats import is_table, row_format
from nofluke.files.rows import read_rows
from nofluke.files.tables import column_key
from nofluke.files.text import read_lines, shown
from nofluke.files.totals import without_totals

_KEYS = field_names(Case)
_INPUT_KEYS = ("input", "messages", "turns")
_STRUCTURED = {"variations", "turns", "files", "messages", "meta", "checks"}


@dataclass(kw_only=True)
class CaseFile(Config):
    """An entry of `cases` that names a file. Its other keys apply to every row."""

    file: Any
    columns: dict[str, str | list[str] | None] = field(default_factory=dict)
    sheet: Name | None = None
    tags: Annotated[list[Name], LISTED] = field(default_factory=list)
    checks: list[Any] = field(default_factory=list)
    meta: dict[str, Any] = field(default_factory=dict)
    kind: Kind | None = None
    when: Name | None = None
    holdout: bool | None = None


def read_cases(entry: CaseFile, workspace: Workspace) -> Iterator[LocatedMap]:
    """Yield a mapping of case keys for each row of the entry's file."""
    path = workspace.folder / str(entry.file)
    workspace.data_files.append(path)
    for key in entry.columns:
        if key not in _KEYS:
            raise NoflukeError(f"`columns` fills {key!r}, which is not a key of a case", suggest(key, _KEYS))
    mapped = {key: [names] if isinstance(names, str) else names or [] for key, names in entry.columns.items()}
    named = [name for names in mapped.values() for name in names]
    own = [key for key in _KEYS if key not in mapped and column_key(key) not in map(column_key, named)]
    ids = mapped.get("id", ["id"])
    inputs = [name for key in (*_INPUT_KEYS, "variations") for name in mapped.get(key, [key])]
    wanted = next(filter(None, map(mapped.get, _INPUT_KEYS)), [*_INPUT_KEYS, *ids])
    reader = _RowReader(entry, own, named, is_table(path), workspace)
    rows = partial(read_rows, path, wanted, [*own, *named], entry.sheet)
    # Lines are far quicker to count than rows, and rows than cases.
    file_format = row_format(path)
    has_lines = file_format and file_format.is_text and not file_format.is_document
    if has_lines and _are_too_many(read_lines(path)) and _are_too_many(rows()):
        raise NoflukeError(f"{shown(path)} holds over {limits.CASES:,} cases", "split it")
    row = None
    for row in without_totals(path, rows(), partial(_are_empty, inputs), workspace.warn):
        if reader.is_table and _are_empty(inputs, row) and _are_empty(ids, row):
            fix = "remove it if it is a note; a case whose input is empty needs an id"
            raise NoflukeError("this row has neither an id nor an input", fix, place_of(row))
        yield reader.case_of(row)
    if row is None:
        raise NoflukeError(f"{shown(path)} holds no cases", "add a row under its header, or remove the entry")


def _are_empty(names: list[str], row: LocatedMap) -> bool:
    """Tell whether the table has any of these columns, and the row leaves them all empty."""
    return any(name in row for name in names) and not any(row.get(name, "").strip() for name in names)


def _are_too_many(items: Iterator[Any]) -> bool:
    return next(islice(items, limits.CASES, None), None) is not None


@dataclass
class _RowReader:
    entry: CaseFile
    own: list[str]  # Case keys that a column of the same name fills.
    named: list[str]  # Columns that `columns` points to.
    is_table: bool
    workspace: Workspace
    seen: set[str] = field(default_factory=set)

    def case_of(self, row: LocatedMap) -> LocatedMap:
        """Return the row as a case. Columns that fill no key of a case go to its `meta`."""
        case = {key: row[key] for key in self.own if key in row}
        for key, names in self.entry.columns.items():
            if isinstance(names, list):
                case[key] = {name: _required_cell(row, name) for name in names}
            elif names is not None:
                case[key] = _required_cell(row, names)
        case = {key: value for key, value in case.items() if _is_given(key, case)}
        if self.is_table:
            case = {key: _parse_cell(key, cell) for key, cell in case.items()}
        tags = tags_in(case.get("tags", []))
        case["tags"] = [*self.entry.tags, *tags] if isinstance(tags, list) else tags
        other = {name: cell for name, cell in row.items() if name not in self.own and name not in self.named}
        self._notice_misspelling(row, other)
        if isinstance(meta := structured(case.get("meta", {})), dict):
            case["meta"] = {**self.entry.meta, **other, **meta}
        for key in ("kind", "when", "holdout"):
            if (default := getattr(self.entry, key)) is not None:
                case.setdefault(key, default)
        return like(row, case)  # type: ignore[no-any-return]

    def _notice_misspelling(self, row: LocatedMap, other: dict[str, Any]) -> None:
        for name in other.keys() - self.seen:
            self.seen.add(name)
            close = get_close_matches(column_key(name), self.own, n=1, cutoff=0.8)
            if close == ["checks"] and isinstance(structured(other[name]), list):
                raise NoflukeError(f"unknown key {name!r}", "did you mean checks?", place_of(row, [name]))
            if close and close[0] not in row:
                self.workspace.warn(f"{row.file}: {name!r} went to meta; did you mean {close[0]}?")


def _required_cell(row: LocatedMap, name: str) -> Any:
    if name not in row:
        raise NoflukeError(f"there is no column {name!r}", suggest(name, row), place_of(row))
    return row[name]


def _is_given(key: str, case: dict[str, Any]) -> bool:
    """Tell whether a cell sets its key. A blank one does only where empty text is a possible value."""
    cell = case[key]
    if cell is not None and (not isinstance(cell, str) or cell.strip()):
        return True
    return key == "expected" or (key == "input" and not (case.get("messages") or case.get("turns")))


def _parse_cell(key: str, cell: Any) -> Any:
    """Turn the text in a table's cell into the value that its key takes."""
    if key in ("id", "kind", "holdout", "vary") and isinstance(cell, str):
        return cell.strip().lower() if key == "kind" else cell.strip()
    if key == "expected" or (key == "input" and chat_in(marked(cell))):
        return marked(cell)
    value = cell_data(cell) if key in _STRUCTURED else cell
    if key in ("variations", "turns", "files") and isinstance(value, str):  # One item on each line.
        return [line for line in value.split("\n") if line.strip()]
    return value
