"""The cases in a file, as the mappings that a suite would hold inline."""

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
from nofluke.files.rows import TABLES, read_rows
from nofluke.files.tables import column_key
from nofluke.files.text import format_of, read_lines, shown
from nofluke.files.totals import without_totals

_KEYS = field_names(Case)
_STRUCTURED = {"variations", "turns", "files", "messages", "meta", "checks"}
_BY_LINE = (".csv", ".tsv", ".jsonl", ".ndjson")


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
    path = workspace.folder / str(entry.file)
    workspace.data_files.append(path)
    for key in entry.columns:
        if key not in _KEYS:
            raise NoflukeError(f"`columns` fills {key!r}, which is not a key of a case", suggest(key, _KEYS))
    mapped = {key: [names] if isinstance(names, str) else names or [] for key, names in entry.columns.items()}
    named = [name for names in mapped.values() for name in names]
    own = [key for key in _KEYS if key not in mapped and column_key(key) not in map(column_key, named)]
    wanted = (
        mapped.get("input")
        or mapped.get("messages")
        or mapped.get("turns")
        or ["input", "messages", "turns", *mapped.get("id", ["id"])]
    )
    reader = _RowReader(entry, own, named, format_of(path) in TABLES, workspace)
    rows = partial(read_rows, path, wanted, [*own, *named], entry.sheet)
    # Lines are far quicker to count than rows, and rows than cases.
    if format_of(path) in _BY_LINE and _are_too_many(read_lines(path)) and _are_too_many(rows()):
        raise NoflukeError(f"{shown(path)} holds over {limits.CASES:,} cases", "split it")
    empty = True
    asking = [name for key in ("input", "messages", "turns", "variations") for name in mapped.get(key, [key])]
    for row in without_totals(path, rows(), partial(_are_empty, asking), workspace.warn):
        if reader.is_table and _are_empty(asking, row) and _are_empty(mapped.get("id", ["id"]), row):
            fix = "remove it if it is a note; a case whose input is empty needs an id"
            raise NoflukeError("this row has neither an id nor an input", fix, place_of(row))
        empty = False
        yield reader.case_of(row)
    if empty:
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
        case = {key: row[key] for key in self.own if key in row}
        for key, names in self.entry.columns.items():
            if isinstance(names, list):
                case[key] = {name: self._cell(row, name) for name in names}
            elif names is not None:
                case[key] = self._cell(row, names)
        case = {key: value for key, value in case.items() if self._is_given(key, value, case)}
        if self.is_table:
            case.update({key: case[key].strip() for key in case.keys() & {"id", "kind", "holdout", "vary"}})
            case.update({key: case[key].lower() for key in case.keys() & {"kind"}})
            case.update({key: marked(case[key]) for key in case.keys() & {"expected"}})
            if chat_in(cell := marked(case.get("input"))):
                case["input"] = cell
            case.update({key: cell_data(case[key]) for key in case.keys() & _STRUCTURED})
            for key in ("variations", "turns", "files"):  # If not a list, then one on each line of the cell.
                if isinstance(case.get(key), str):
                    case[key] = [line for line in case[key].split("\n") if line.strip()]
        tags = tags_in(case.get("tags", []))
        case["tags"] = [*self.entry.tags, *tags] if isinstance(tags, list) else tags
        other = {
            name: value for name, value in row.items() if name not in self.own and name not in self.named
        }
        self._notice_misspelling(row, other)
        if isinstance(meta := structured(case.get("meta", {})), dict):
            case["meta"] = {**self.entry.meta, **other, **meta}
        shared = {
            key: value
            for key in ("kind", "when", "holdout")
            if (value := getattr(self.entry, key)) is not None
        }
        return like(row, {**shared, **case})  # type: ignore[no-any-return]

    def _is_given(self, key: str, value: Any, case: dict[str, Any]) -> bool:
        """An empty cell is empty text where text is data, and otherwise leaves the default."""
        blank = value is None or (isinstance(value, str) and not value.strip())
        return (
            not blank
            or key == "expected"
            or (key == "input" and not (case.get("messages") or case.get("turns")))
        )

    def _cell(self, row: LocatedMap, name: str) -> Any:
        if name not in row:
            raise NoflukeError(f"there is no column {name!r}", suggest(name, row), place_of(row))
        return row[name]

    def _notice_misspelling(self, row: LocatedMap, other: dict[str, Any]) -> None:
        for name in other.keys() - self.seen:
            self.seen.add(name)
            close = get_close_matches(column_key(name), self.own, n=1, cutoff=0.8)
            if close == ["checks"] and isinstance(structured(other[name]), list):
                raise NoflukeError(f"unknown key {name!r}", "did you mean checks?", place_of(row, [name]))
            if close and close[0] not in row:
                self.workspace.warn(f"{row.file}: {name!r} went to meta; did you mean {close[0]}?")
