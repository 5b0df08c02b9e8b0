"""The tests that say whether a check regressed, where the pass rates of whole cases would hide it.

A check is tested in each case, in all its cases together, and in those that mostly fail another check.
Which of these tests are made depends only on both runs' trials taken together, so the choice is no evidence
for or against a change, and the tests stay exact.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from nofluke.stats.decision import (
    CASE_SHARE,
    MOST_TRIALS,
    OVERALL_SHARE,
    Method,
    Rounds,
    decide,
)
from nofluke.stats.exact import Table, adjusted_fall_ps, fall_p, overall_ps

# With `trials: auto`, how one check in one case divides its chance of a false alarm among its looks.
_LOOK_SHARES = {8: 0.1, 12: 0.1, MOST_TRIALS: 0.8}


class Counts(NamedTuple):
    """One check in one case, in both runs."""

    table: Table
    is_distinct: bool  # It passed in a trial that failed another check, so it is not the case over again.
    is_masked: bool  # At least half of the trials failed another check.


class Cell(NamedTuple):
    """One check in one case that has several. Without `trials: auto`, `whole` is the same as `common`."""

    case: int
    check: tuple[str, int]  # Its name, and how many of the case's checks have that name before it.
    common: Counts  # In the rounds that every case had.
    whole: Counts  # With the case's top-ups.
    trials: int  # The case's, with its top-ups.
    fixed: int  # Those that it was sure to get.


class Fall(NamedTuple):
    """A check that regressed, in these cells taken together."""

    cells: tuple[Cell, ...]
    tables: tuple[Table, ...]
    p: float  # One-sided, and not adjusted.


def falls(cells: Sequence[Cell], rounds: Rounds | None, alpha: float) -> list[Fall]:
    """Return the regressions, clearest first. Groups of cases have half of `alpha`, and single cases half."""
    together, half = alpha / 2, alpha / 2
    if rounds is None or rounds.method == Method.FIXED:
        tested = [cell for cell in cells if cell.common.is_distinct]
        chances = adjusted_fall_ps([cell.common.table for cell in tested])
        alone = [(cell, cell.common.table) for cell, p in zip(tested, chances, strict=True) if p <= half]
    else:
        together = rounds.overall_threshold(half / OVERALL_SHARE)
        alone = [(cell, cell.whole.table) for cell in cells if has_fallen(cell, len(cells), alpha)]
    found = group_falls(cells, together, with_top_ups=False)
    grouped = {fall.cells for fall in found}
    found += [Fall((cell,), (table,), fall_p(table)) for cell, table in alone if (cell,) not in grouped]
    return sorted(found, key=lambda fall: (float(f"{fall.p:.6g}"), len(fall.cells)))


def has_fallen(cell: Cell, cells: int, alpha: float) -> bool:
    """Test one of so many cells of a run with `trials: auto`, at its case's latest look."""
    if cell.trials == cell.fixed:  # A first look has the shares of the looks that it passed over.
        share = sum(share for look, share in _LOOK_SHARES.items() if look <= cell.trials)
    else:
        share = _LOOK_SHARES.get(cell.trials, 0)
    return cell.whole.is_distinct and fall_p(cell.whole.table) <= alpha / 2 * share / cells


def group_falls(cells: Sequence[Cell], alpha: float, *, with_top_ups: bool) -> list[Fall]:
    """Return the checks that fell in a group of cases, at a chance of `alpha` for all the groups.

    Top-ups go to cases that look bad. So with them this is no test, only a reason to run more trials.
    """
    by_check: defaultdict[tuple[str, int], list[tuple[Cell, Counts]]] = defaultdict(list)
    for cell in cells:
        by_check[cell.check].append((cell, cell.whole if with_top_ups else cell.common))
    groups = []
    for members in by_check.values():
        if not any(counts.is_distinct for _, counts in members):
            continue
        masked = [(cell, counts) for cell, counts in members if counts.is_masked and counts.is_distinct]
        groups.append(members)
        if 0 < _varying(masked) < _varying(members):
            groups.append(masked)
    # A group with too few failures to reach the bar takes none of the chance (Tarone, 1990).
    lowest = [prod(fall_p(_at_worst(counts.table)) for _, counts in group) for group in groups]
    ordered = sorted(lowest)
    sharing = next(k for k in range(1, len(groups) + 2) if bisect_right(ordered, alpha / k) <= k)
    found = []
    for group, floor in zip(groups, lowest, strict=True):
        tables = tuple(counts.table for _, counts in group)
        if floor <= alpha / sharing and _lost(tables) > 0 and (p := overall_ps(tables)[0]) <= alpha / sharing:
            found.append(Fall(tuple(cell for cell, _ in group), tables, p))
    return found


def idle_share(cases: Sequence[Table], alpha: float) -> float:
    """Return the share of `alpha` whose tests of whole cases cannot fire, however these passes fell.

    That happens when each case almost always passes or almost always fails, which is when checks matter most.
    """
    worst = decide([_at_worst(table) for table in cases], alpha)
    return OVERALL_SHARE * (not worst.fell) + CASE_SHARE * (not worst.regressed)


def _at_worst(table: Table) -> Table:
    """Give as many of the passes as possible to the first run."""
    (was, before), (now, after) = table
    first = min(before, was + now)
    return (first, before), (was + now - first, after)


def _varying(group: Sequence[tuple[Cell, Counts]]) -> int:
    tables = (counts.table for _, counts in group)
    return sum(0 < was + now < before + after for (was, before), (now, after) in tables)


def _lost(tables: Sequence[Table]) -> float:
    """Return how many fewer passes the second run has than its share of both runs' passes."""
    return sum((was + now) * after / max(1, before + after) - now for (was, before), (now, after) in tables)
