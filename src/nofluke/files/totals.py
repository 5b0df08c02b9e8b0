"""Leaving out the rows of totals that people put under a spreadsheet's table."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from nofluke.core.located import LocatedMap, place_of
from nofluke.files.formats import is_table

_LABEL = re.compile(
    r"(?:(?:grand|sub)[ -]?)?(?:totals?|totaal|totale|sum|summe|suma|gesamt"
    r"|overall|average|avg|mean|итого|合计|总计|合計)(?: \(.*\))?:?",
    re.IGNORECASE,
)
_NUMERIC = re.compile(r"[-+$€£]?[\d.,\s]+[%€]?|=[A-Z]+\(.*\)|-")


def without_totals(
    path: Path,
    rows: Iterable[LocatedMap],
    is_unusable: Callable[[LocatedMap], bool],
    warn: Callable[[str], None],
) -> Iterator[LocatedMap]:
    """Yield the rows that are not totals, and warn of each one that is.

    A case may well be named `total`, so the label is not enough. The row must hold only numbers besides,
    and either be unusable as an ordinary row or add up the rows above it.
    """
    if not is_table(path):
        yield from rows
        return
    sums: dict[str, float] = {}  # Of the columns that have held only numbers.
    rows_above = 0
    for row in rows:
        if rows_above and _is_total(row, sums if rows_above > 1 else {}, is_unusable):
            warn(f"{place_of(row)} looks like a row of totals, and was left out")
            continue
        if not rows_above:
            sums = dict.fromkeys(row, 0.0)
        for name in list(sums):
            try:
                sums[name] += float(row[name] or 0)
            except (ValueError, TypeError):
                del sums[name]
        rows_above += 1
        yield row


def _is_total(row: LocatedMap, sums: dict[str, float], is_unusable: Callable[[LocatedMap], bool]) -> bool:
    labelled = False
    for cell in row.values():
        if (text := str(cell).strip()) and not _NUMERIC.fullmatch(text):
            if not _LABEL.fullmatch(text):
                return False
            labelled = True
    if not labelled:  # A row of totals with no label has an empty first cell.
        return not str(next(iter(row.values()))).strip() and is_unusable(row) and _adds_up(row, sums)
    return is_unusable(row) or _adds_up(row, sums)


def _adds_up(row: LocatedMap, sums: dict[str, float]) -> bool:
    try:
        pairs = [(float(row[name]), total) for name, total in sums.items() if row[name]]
    except ValueError:
        return False
    return any(total > 1 for _, total in pairs) and all(math.isclose(*pair, rel_tol=1e-6) for pair in pairs)
