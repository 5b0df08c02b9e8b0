"""Reads `generators`, which make up random values for the results of simulated tools.

The field names of the generator classes go into fingerprints, so they must not change.
"""

import re
import string
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from random import Random
from typing import Any

from nofluke.core.data import to_data
from nofluke.core.errors import NoflukeError, placed
from nofluke.features.prompt_spec import sections

SLOT = re.compile(r"\{\{([^{}]*)\}\}")

_ALPHABETS = {
    "alphanumeric": string.ascii_uppercase + string.digits,
    "alpha": string.ascii_uppercase,
    "numeric": string.digits,
}
_CHARACTERS = re.compile(rf"\s*({'|'.join(_ALPHABETS)})\.length\(\s*(\d{{1,3}})\s*\)\s*")
_DAYS = {"hour": 1 / 24, "day": 1, "week": 7, "month": 30, "year": 365}
_OFFSET = re.compile(rf"([-+]?) *(\d{{1,9}}) *({'|'.join(_DAYS)})s?( ago)?")
_NEEDS = {"date": "range", "number": "range", "list": "values", "pattern": "format"}


@dataclass(frozen=True)
class ListGenerator:
    values: list[Any]

    def draw(self, random: Random) -> Any:
        return random.choice(self.values)


@dataclass(frozen=True)
class NumberGenerator:
    low: float
    high: float

    def draw(self, random: Random) -> float:
        if self.low.is_integer() and self.high.is_integer():
            return random.randint(int(self.low), int(self.high))
        digits = 2 if self.high - self.low >= 0.5 else 6
        return min(max(round(random.uniform(self.low, self.high), digits), self.low), self.high)


@dataclass(frozen=True)
class PatternGenerator:
    format: str

    def draw(self, random: Random) -> str:
        def characters(slot: re.Match[str]) -> str:
            wanted = _CHARACTERS.fullmatch(slot[1])
            if wanted is None:
                fix = "write {{KIND.length(8)}}, up to 999, where KIND is one of: " + ", ".join(_ALPHABETS)
                raise NoflukeError(f"a pattern cannot hold {slot[0]}", fix)
            return "".join(random.choices(_ALPHABETS[wanted[1]], k=int(wanted[2])))

        return SLOT.sub(characters, self.format)


@dataclass(frozen=True)
class DateGenerator:
    # Kept as written, such as "-7 days", so that the fingerprint is the same on another day.
    start: str
    end: str

    def draw(self, random: Random) -> str:
        now = datetime.now(UTC)
        start, end = _day(self.start, now), _day(self.end, now)
        if start > end:
            raise NoflukeError(f"the range starts on {start}, after its end on {end}", "swap them")
        return str(start + timedelta(random.randint(0, (end - start).days)))


Generator = ListGenerator | NumberGenerator | PatternGenerator | DateGenerator


def read_generator(reader: sections.Reader, generators: Any, name: str) -> Generator:
    section = reader.read(sections.GeneratorSection, generators, name)
    needed = _NEEDS[section.type]
    if getattr(section, needed) is None:
        raise NoflukeError(f"the generator {name!r} has no `{needed}`", "add it", section.place("type"))
    reader.ignore(section.written, *(key for key in _NEEDS.values() if key != needed))
    with placed(section.place(needed)):
        generator = _generator(reader, section)
        generator.draw(Random(0))  # Report a mistake now, rather than as a tool error in every trial.
    return generator


def _generator(reader: sections.Reader, section: sections.GeneratorSection) -> Generator:
    if section.type == "list":
        return ListGenerator(to_data(section.values))
    if section.type == "pattern":
        return PatternGenerator(str(section.format))
    if section.type == "date":
        dates = reader.read(sections.DateRange, section.written, "range")
        return DateGenerator(dates.start, dates.end)
    numbers = reader.read(sections.NumberRange, section.written, "range")
    if numbers.min > numbers.max:
        raise NoflukeError("the range has a min above its max", "swap them")
    return NumberGenerator(float(numbers.min), float(numbers.max))


def _day(written: str, now: datetime) -> date:
    text = written.strip().lower()
    try:
        if offset := _OFFSET.fullmatch(text):
            sign = -1 if offset[1] == "-" or offset[4] else 1
            return (now + timedelta(sign * int(offset[2]) * _DAYS[offset[3]])).date()
        return (now if text in ("now", "today") else datetime.fromisoformat(written.strip())).date()
    except (ValueError, OverflowError):
        raise NoflukeError(f"{written!r} is not a date", 'write "now", "-7 days" or "2026-01-31"') from None
