"""Reading a run's trials, one by one or added up."""

import json
from array import array
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from nofluke.core.patterns import SKIPPED, UNGRADED, count_grades, pattern_of
from nofluke.core.results import (
    METRICS,
    Cause,
    Graded,
    RunRecord,
    Status,
    StatusCounts,
    Tallies,
    Tally,
    TrialRecord,
)
from nofluke.core.score import CheckResult
from nofluke.core.trace import trace_from_data
from nofluke.store.store import Store

_COLUMNS = "position, trial, wording, status, score, reason, grades, trace"


def trials_of(store: Store, run: RunRecord) -> Iterator[TrialRecord]:
    """By case, then by index."""
    keys = store.query("SELECT rowid FROM trial WHERE run = ? ORDER BY position, trial", store.number_of(run))
    for (key,) in keys:  # Sorting whole rows would copy every trace.
        yield from _read(store, "rowid = ?", key)


def trials_of_case(store: Store, run: RunRecord, position: int) -> Iterator[TrialRecord]:
    return _read(store, "run = ? AND position = ? ORDER BY trial", store.number_of(run), position)


def one_trial(store: Store, run: RunRecord, position: int, index: int) -> TrialRecord | None:
    found = list(
        _read(store, "run = ? AND trial = ? AND position = ?", store.number_of(run), index, position)
    )
    return found[0] if found else None


def _read(store: Store, where: str, *values: int) -> Iterator[TrialRecord]:
    rows = store.query(f"SELECT {_COLUMNS} FROM trial WHERE {where}", *values)
    for position, index, variation, status, score, reason, grades, trace in rows:
        graded = [CheckResult(*grade) for grade in json.loads(grades)]
        yield TrialRecord(
            position,
            index,
            variation,
            status,
            score,
            json.loads(reason),
            graded,
            trace_from_data(json.loads(trace)),
        )


def grades_of(store: Store, run: RunRecord) -> Iterator[Graded]:
    for position, index, grades in store.query(
        "SELECT position, trial, grades FROM trial WHERE run = ?", store.number_of(run)
    ):
        yield Graded(position, index, [CheckResult(*grade) for grade in json.loads(grades)])


def finished_trials(store: Store, run: RunRecord) -> Iterator[tuple[int, int]]:
    """The case's position and the index of each."""
    return store.query("SELECT position, trial FROM trial WHERE run = ?", store.number_of(run))


def seconds_of(store: Store, run: RunRecord) -> "array[float]":
    """Each known duration, shortest first."""
    sql = "SELECT seconds FROM trial WHERE run = ? AND seconds IS NOT NULL ORDER BY seconds"
    return array("d", (seconds for (seconds,) in store.query(sql, store.number_of(run))))


def tallies_of(store: Store, run: RunRecord) -> Tallies:
    cases = store.cases(run)
    whole = [Tally(case) for case in cases]
    fixed, common = ([Tally(case) for case in cases] if run.rounds else whole for _ in range(2))
    sums = ", ".join(f"count({name}), total({name}), total(1.0 * {name} * {name})" for name in METRICS)
    groups = store.query(
        # With one min() and no max(), SQLite takes `reason` from the row that has the minimum.
        f"SELECT position, min(trial), wording, status, marks, cause, count(*), reason, total(score < 1),"
        f" {sums} FROM trial WHERE run = ? GROUP BY position, wording, status, marks, cause"
        + (", trial" if run.rounds else ""),
        store.number_of(run),
    )

    def counting(position: int, index: int) -> list[Tally]:
        """Return the tallies that count this trial of this case."""
        if not run.rounds:
            return [whole[position]]
        certain = cases[position].fixed or cases[position].trials
        limits = (fixed, certain), (common, max(certain, run.rounds[1]))
        return [whole[position], *(tallies[position] for tallies, trials in limits if index < trials)]

    # Marks do not hold a graded value, and those of the first release do not even say if there is one.
    to_read = set() if run.by_check else {position for position, case in enumerate(cases) if case.checks}
    for position, *group in groups:
        for tally in counting(position, group[0]):
            _add(tally, *group)
        if group[3] != group[3].lower():
            to_read.add(position)
    if to_read:
        _count_from_grades(store, run, to_read, counting)
    return Tallies(whole, fixed, common)


def _count_from_grades(
    store: Store, run: RunRecord, positions: set[int], counting: Callable[[int, int], list[Tally]]
) -> None:
    """Count the patterns and the values of these cases' checks from each trial's grades."""
    for position in positions:
        for tally in counting(position, 0):
            tally.patterns.clear()
    rows = store.query(
        "SELECT position, trial, status, grades FROM trial"
        " WHERE run = ? AND position IN (SELECT value FROM json_each(?))",
        store.number_of(run),
        json.dumps(list(positions)),
    )
    for position, index, status, text in rows:
        grades = [CheckResult(*grade) for grade in json.loads(text)]
        for tally in counting(position, index):
            count_grades(tally, status, grades)


def _add(
    tally: Tally, first: int, variation: int, status: Status, marks: str, cause: str, trials: int, *rest: Any
) -> None:
    reason, short_of_full, *sums = rest
    tally.outcomes.add(status, trials)
    if pattern := pattern_of(marks, status, len(tally.case.checks)):
        tally.patterns[pattern] = tally.patterns.get(pattern, 0) + trials
    marks = marks.lower().replace(SKIPPED, UNGRADED)
    if tally.case.questions and (rivals := tally.case.pairwise_checks):
        rest_marks = {mark for position, mark in enumerate(marks) if mark != "f" or position not in rivals}
        otherwise: Status = "failed" if "f" in rest_marks else "ungraded" if "u" in rest_marks else "passed"
        tally.without_pairwise = tally.without_pairwise or StatusCounts()
        tally.without_pairwise.add(otherwise if marks else status, trials)
    if len(tally.case.variations) > 1:
        tally.by_variation.setdefault(variation, StatusCounts()).add(status, trials)
    for name, outcome in _by_check(tuple(tally.case.checks), marks, status).items():
        tally.by_check.setdefault(name, StatusCounts()).add(outcome, trials)
    if status == "passed":
        tally.graded |= short_of_full > 0
    else:
        tally.causes.setdefault(
            (status, json.loads(cause)), Cause(0, first, json.loads(reason))
        ).trials += trials
    for figure, known, total, squares in zip(
        tally.sums.values(), sums[::3], sums[1::3], sums[2::3], strict=True
    ):
        figure.known += known
        figure.total += total
        figure.squares += squares


@lru_cache(maxsize=4096)
def _by_check(names: tuple[str, ...], marks: str, status: Status) -> dict[str, Status]:
    """Checks that share a name count as one. If none ran, each takes the trial's status."""
    if not marks:
        return dict.fromkeys(names, status)
    letters: dict[str, str] = {}
    for name, mark in zip(names, marks, strict=True):
        letters[name] = letters.get(name, "") + mark
    return {
        name: "failed" if "f" in of else "ungraded" if "u" in of else "passed" for name, of in letters.items()
    }
