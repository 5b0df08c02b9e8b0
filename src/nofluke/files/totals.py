"""Leaving out the rows of totals that people put under a spreadsheet's table."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from nofluke.core.located import LocatedMap, place_of
from nofluke.files.rows import TABLES
from nofluke.files.text import format_of

_LABEL = re.compile(
    r"(?:(?:grand|sub)[ -]?)?(?:totals?|totaal|totale|sum|summe|suma|gesamt"
    r"|overall|average|avg|mean|итого|合计|总计|合計)(?: \(.*\))?:?",
    re.IGNORECASE,
)
_FIGURE = re.compile(r"[-+$€£]?[\d.,\s]+[%€]?|=[A-Z]+\(.*\)|-")


def without_totals(
    path: Path,
    rows: Iterable[LocatedMap],
    is_unusable: Callable[[LocatedMap], bool],
    warn: Callable[[str], None],
) -> Iterator[LocatedMap]:
    """Yield the rows that are not totals, and warn of each one that is.

    A case may well be named `total`, so the label is not enough. The row must hold only figures besides,
    and either be unusable as an ordinary row or add up the rows above it.
    """
    if format_of(path) not in TABLES:
        yield from rows
        return
    sums: dict[str, float] = {}  # Of the columns that have held only numbers.
    above = 0
    for row in rows:
        if above and _is_total(row, sums if above > 1 else {}, is_unusable):
            warn(f"{place_of(row)} looks like a row of totals, and was left out")
            continue
        for name in list(sums if above else row):
            try:
                sums[name] = sums.get(name, 0.0) + float(row[name] or 0)
            except (ValueError, TypeError):
                sums.pop(name, None)
        above += 1
        yield row


def _is_total(row: LocatedMap, sums: dict[str, float], is_unusable: Callable[[LocatedMap], bool]) -> bool:
    labelled = False
    for cell in row.values():
        if (text := str(cell).strip()) and not _FIGURE.fullmatch(text):
            if not _LABEL.fullmatch(text):
                return False
            labelled = True
    if not labelled:  # Then its first cell, which would name it, is empty.
        return not str(next(iter(row.values()))).strip() and is_unusable(row) and _adds_up(row, sums)
    return is_unusable(row) or _adds_up(row, sums)


def _adds_up(row: LocatedMap, sums: dict[str, float]) -> bool:
    try:
        pairs = [(float(row[name]), total) for name, total in sums.items() if row[name]]
    except ValueError:
        return False
    return any(total > 1 for _, total in pairs) and all(math.isclose(*pair, rel_tol=1e-6) for pair in pairs)
