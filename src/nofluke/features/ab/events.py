"""Reading a log of events, and adding them up by unit and by arm."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from unicodedata import normalize

from nofluke.core.data import UNSET, quoted, text_of
from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.located import LocatedMap, place_of
from nofluke.core.references import child_of
from nofluke.features.ab.analysis import Arm, Design, Units
from nofluke.files.formats import is_table
from nofluke.files.rows import read_rows
from nofluke.files.tables import MissingHeader, column_key
from nofluke.files.text import shown
from nofluke.stats.means import Sample

_MOST_ARMS = 100
_LARGEST = 1e100  # Its square must fit a float.
_MISSING = ("", "null", "none", "na", "n/a", "#n/a", "nan", "\\n")  # The last is how databases export NULL.
_WORDS: dict[str, float | None] = {
    **dict.fromkeys(["1", "true", "t", "yes", "y", "pass", "passed"], 1.0),
    **dict.fromkeys(["0", "false", "f", "no", "n", "fail", "failed"], 0.0),
    **dict.fromkeys(_MISSING),
}
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")


def read_units(path: Path, design: Design) -> Units:
    """Group the events by unit in a temporary database on disk, so that memory stays flat."""
    reader = _EventReader(path, design)
    columns = [f"m{index}" for index in range(len(design.metrics))]
    values = [f"{'sum' if one.summed else 'avg'}(m{index})" for index, one in enumerate(design.metrics)]
    values += [f"avg({column} IS NOT NULL)" for column in columns]
    try:
        with closing(sqlite3.connect("")) as db:
            db.execute(f"CREATE TABLE event (unit, arm, {', '.join(columns)})")
            db.executemany(f"INSERT INTO event VALUES (?, ?{', ?' * len(columns)})", reader.events())
            by_unit = f"SELECT unit, min(arm), max(arm), {', '.join(values)} FROM event GROUP BY unit"
            _add_up(db.execute(by_unit), reader.units, design)
    except sqlite3.OperationalError as error:
        fix = "point TMPDIR to a folder with about as much room as the file takes"
        raise NoflukeError(f"cannot sort the events on disk: {error}", fix, shown(path)) from None
    return reader.units


def _add_up(rows: sqlite3.Cursor, units: Units, design: Design) -> None:
    """Add rows of (unit, lowest arm, highest arm, values..., shares logged...) to the arms."""
    while batch := rows.fetchmany(10_000):
        by_arm: dict[int, list[list[float | None]]] = {}
        for unit, arm, other_arm, *values in batch:
            if arm == other_arm:
                by_arm.setdefault(arm, []).append(values)
            else:
                units.in_several_arms += 1
                units.example_in_several = units.example_in_several or unit.decode(errors="replace")
        for position, members in by_arm.items():
            arm = units.arms[position]
            arm.units += len(members)
            for index, metric in enumerate(design.metrics):
                known = [value for member in members if (value := member[index]) is not None]
                arm.samples[index] = arm.samples[index].joined(_sample_of(known))
                logged = _sample_of([member[len(design.metrics) + index] or 0.0 for member in members])
                arm.logged[metric.name] = logged.joined(arm.logged.get(metric.name, Sample(0, 0.0, 0.0)))
                seen = [*units.ranges.get(metric.name, [0.0]), *known]
                units.ranges[metric.name] = min(seen), max(seen)
                if not {0, 1}.issuperset(known):
                    units.binary.discard(metric.name)
    units.rates -= {metric.name for metric in design.metrics if metric.summed}


def _sample_of(values: list[float]) -> Sample:
    mean = sum(values) / (len(values) or 1)
    return Sample(len(values), mean, sum((value - mean) ** 2 for value in values))


class _EventReader:
    """Parses each row into its unit, its arm's position and its metrics' values."""

    def __init__(self, path: Path, design: Design) -> None:
        self._path, self._design = path, design
        self._metrics = [metric.name for metric in design.metrics]
        self._columns = design.columns
        self._positions: dict[str, int] = {}  # Each arm's index, by column_key.
        self._unseen = set(self._metrics)  # The metrics that have had no value yet.
        self._commas: set[str] = set()  # The metrics that have had a decimal comma.
        # By metric and separator, the first number such as 1,250 or 1.250, and its place.
        self._ambiguous: dict[tuple[str, str], tuple[str, str | None]] = {}
        self.units = Units([], rates=set(self._metrics), binary=set(self._metrics))

    def events(self) -> Iterator[tuple[Any, ...]]:
        design, units, row = self._design, self.units, None
        for number, row in enumerate(self._rows()):
            if number == 0 and is_table(self._path):
                self._require(self._columns, row)
            arm = normalize("NFC", _identifier(row, design.arm))
            if not arm:
                units.without_arm += 1
                continue
            units.events += 1
            unit = self._unit(row, design.unit) if design.unit else number
            yield unit, self._position(arm, row), *[self._value(row, name) for name in self._metrics]
        if row is None:
            fix = f"add a row for each, with {', '.join(self._columns)}"
            raise NoflukeError(f"{shown(self._path)} holds no events", fix)
        empty = [name for name in self._metrics if name in self._unseen] if units.events else [design.arm]
        if empty:
            self._require(empty[:1], row)
            problem = f"no event has a value for {empty[0]!r}"
            raise NoflukeError(problem, "name another column", shown(self._path))
        self._refuse_ambiguous_numbers()

    def _rows(self) -> Iterator[LocatedMap]:
        outer = [name.partition(".")[0] for name in self._columns]  # `usage.cost` is a field of `usage`.
        try:
            yield from read_rows(self._path, outer + self._columns)
        except MissingHeader as error:
            error.fix = "name the file's columns with --arm, --unit and --metric"
            raise

    def _require(self, names: list[str], row: LocatedMap) -> None:
        for name in names:
            if name not in row and name.partition(".")[0] not in row:
                raise NoflukeError(f"there is no column {name!r}", suggest(name, row), shown(self._path))

    def _unit(self, row: LocatedMap, column: str) -> bytes:
        if unit := _identifier(row, column):
            return unit.encode(errors="surrogatepass")
        fix = "give it an id or remove it" if column in row else suggest(column, row)
        raise NoflukeError(f"this event has no {column!r}", fix, place_of(row))

    def _position(self, arm: str, row: LocatedMap) -> int:
        key, arms = column_key(arm), self.units.arms
        if key not in self._positions:
            if len(arms) == _MOST_ARMS:
                problem = f"{self._design.arm!r} holds over {_MOST_ARMS} arms"
                raise NoflukeError(problem, "point --arm to the column that names the arm", place_of(row))
            self._positions[key] = len(arms)
            arms.append(Arm(arm, 0, [Sample(0, 0.0, 0.0)] * len(self._metrics)))
        return self._positions[key]

    def _value(self, row: LocatedMap, name: str) -> float | None:
        cell = _cell(row, name)
        try:
            value = self._from_text(cell.strip().lower(), name, row) if isinstance(cell, str) else cell
            if value is None or value != value:  # Python and pandas write NaN for a missing value.
                return None
            if not abs(value := float(value)) < _LARGEST:
                raise ValueError
        except (TypeError, ValueError, OverflowError):
            fix = "write true or false, or a number with no unit such as 1234.5, or leave it empty"
            raise NoflukeError(f"{name} is {quoted(cell, 40)}", fix, place_of(row)) from None
        self._unseen.discard(name)
        if value not in (0, 1):
            self.units.rates.discard(name)
        return value

    def _from_text(self, text: str, name: str, row: LocatedMap) -> float | None:
        if text in _WORDS:
            return _WORDS[text]
        if _MAYBE_THOUSANDS.fullmatch(text):
            if (name, text[-4]) not in self._ambiguous:
                self._ambiguous[name, text[-4]] = text, place_of(row)
        elif "," in text and _DECIMAL_COMMA.fullmatch(text):
            self._commas.add(name)
        return float(text.replace(",", "."))

    def _refuse_ambiguous_numbers(self) -> None:
        """Refuse 1,250 unless its column has decimal commas elsewhere, and 1.250 if it has."""
        for (name, separator), (text, place) in self._ambiguous.items():
            if (name in self._commas) == (separator == "."):
                problem = (
                    f"{name} is {text!r}, which could be {text.replace(separator, '')} or about {text[:-4]}"
                )
                raise NoflukeError(problem, "write numbers with a decimal point and no separators", place)


def _cell(row: LocatedMap, name: str) -> Any:
    if name in row:
        return row[name]
    found: Any = row
    for step in name.split("."):
        if (found := child_of(found, step)) is UNSET:
            return None
    return found


def _identifier(row: LocatedMap, name: str) -> str:
    """Return an arm's name or a unit's id as text. 7, "7" and a data frame's 7.0 are the same."""
    cell = _cell(row, name)
    if isinstance(cell, dict | list):
        raise NoflukeError(f"{name} is {quoted(cell, 40)}", f"name one field: {name}.FIELD", place_of(row))
    text = "" if cell is None else text_of(cell).strip()
    if text.endswith(".0") and text[:-2].isdigit() and not isinstance(cell, str):
        return text[:-2]
    return "" if text in ("null", "NULL", "\\N") else text
