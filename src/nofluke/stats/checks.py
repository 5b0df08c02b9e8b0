"""Test whether a single check regressed, which the pass rate of a whole case can hide.

A check is tested in each case, across all its cases, and across the cases that mostly fail another check.
The choice of tests depends only on the pooled trials of both runs, so the tests stay exact.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from nofluke.stats.decision import CASE_SHARE, MOST_TRIALS, OVERALL_SHARE, Method, Rounds, decide, look_share
from nofluke.stats.exact import Table, adjusted_fall_ps, fall_p, overall_ps

# With `trials: auto`, how one check in one case divides its alpha among its looks.
_LOOK_SHARES = {8: 0.1, 12: 0.1, MOST_TRIALS: 0.8}


class CheckCounts(NamedTuple):
    """The passes of one check in one case, in both runs."""

    table: Table
    is_distinct: bool  # It passed in a trial that failed another check, so it tells more than the case does.
    is_masked: bool  # At least half of the trials failed another check.


class Cell(NamedTuple):
    """One check in one case that has several. Without `trials: auto`, `whole` is the same as `common`."""

    case: int  # The case's position among the compared cases.
    check: tuple[str, int]  # Its name, and how many earlier checks of the case have that name.
    common: CheckCounts  # In the rounds that every case had.
    whole: CheckCounts  # With the case's top-ups.
    trials: int  # The case's trials, with its top-ups.
    fixed: int  # The case's trials that were fixed in advance.


class CheckRegression(NamedTuple):
    """A check that regressed, in these cells taken together."""

    cells: tuple[Cell, ...]
    tables: tuple[Table, ...]
    p: float  # One-sided, and not adjusted.

    @property
    def name(self) -> str:
        return self.cells[0].check[0]


def regressions(cells: Sequence[Cell], rounds: Rounds | None, alpha: float) -> list[CheckRegression]:
    """Return the regressions, clearest first. Groups of cases get half of `alpha`, and single cases half."""
    group_alpha = alpha / 2
    if rounds is None or rounds.method == Method.FIXED:
        tested = [cell for cell in cells if cell.common.is_distinct]
        ps = adjusted_fall_ps([cell.common.table for cell in tested])
        single = [(cell, cell.common.table) for cell, p in zip(tested, ps, strict=True) if p <= alpha / 2]
    else:
        group_alpha = rounds.overall_threshold(group_alpha / OVERALL_SHARE)
        single = [(cell, cell.whole.table) for cell in cells if has_regressed(cell, len(cells), alpha)]
    found = group_regressions(cells, group_alpha, with_top_ups=False)
    grouped = {regression.cells for regression in found}
    for cell, table in single:
        if (cell,) not in grouped:
            found.append(CheckRegression((cell,), (table,), fall_p(table)))
    return sorted(found, key=lambda regression: (float(f"{regression.p:.6g}"), len(regression.cells)))


def has_regressed(cell: Cell, cells: int, alpha: float) -> bool:
    """Test one of the `cells` cells of a run with `trials: auto`, at its case's latest look."""
    share = look_share(_LOOK_SHARES, cell.trials, cell.fixed)
    return cell.whole.is_distinct and fall_p(cell.whole.table) <= alpha / 2 * share / cells


def group_regressions(cells: Sequence[Cell], alpha: float, *, with_top_ups: bool) -> list[CheckRegression]:
    """Return the checks that regressed across a group of cases. All the groups share `alpha`.

    Top-ups go to cases that look bad, so `with_top_ups` gives no valid test, only a reason for more trials.
    """
    by_check: defaultdict[tuple[str, int], list[tuple[Cell, CheckCounts]]] = defaultdict(list)
    for cell in cells:
        by_check[cell.check].append((cell, cell.whole if with_top_ups else cell.common))
    groups = []
    for members in by_check.values():
        if not any(counts.is_distinct for _, counts in members):
            continue
        masked = [(cell, counts) for cell, counts in members if counts.is_masked and counts.is_distinct]
        groups.append(members)
        if 0 < _varying_cases(masked) < _varying_cases(members):
            groups.append(masked)
    # A group with too few failures to be significant takes none of alpha (Tarone, 1990).
    lowest = [prod(fall_p(_at_worst(counts.table)) for _, counts in group) for group in groups]
    ordered = sorted(lowest)
    sharing = next(k for k in range(1, len(groups) + 2) if bisect_right(ordered, alpha / k) <= k)
    found = []
    for group, lowest_p in zip(groups, lowest, strict=True):
        tables = tuple(counts.table for _, counts in group)
        if (
            lowest_p <= alpha / sharing
            and _lost_passes(tables) > 0
            and (p := overall_ps(tables)[0]) <= alpha / sharing
        ):
            found.append(CheckRegression(tuple(cell for cell, _ in group), tables, p))
    return found


def unused_share(cases: Sequence[Table], alpha: float) -> float:
    """Return the share of `alpha` held by tests of whole cases that no split of these passes could trigger.

    That happens when each case almost always passes or almost always fails, which is when checks matter most.
    """
    worst = decide([_at_worst(table) for table in cases], alpha)
    return (0 if worst.fell else OVERALL_SHARE) + (0 if worst.regressed else CASE_SHARE)


def _at_worst(table: Table) -> Table:
    """Give as many of the passes as possible to the first run."""
    (was, before), (now, after) = table
    first = min(before, was + now)
    return (first, before), (was + now - first, after)


def _varying_cases(group: Sequence[tuple[Cell, CheckCounts]]) -> int:
    tables = (counts.table for _, counts in group)
    return sum(0 < was + now < before + after for (was, before), (now, after) in tables)


def _lost_passes(tables: Sequence[Table]) -> float:
    """Return how many fewer passes the second run has than its share of both runs' passes."""
    return sum((was + now) * after / max(1, before + after) - now for (was, before), (now, after) in tables)
