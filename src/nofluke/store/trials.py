"""Reads a run's trials from the store: whole, or only the columns that a caller needs."""

import json
from array import array
from collections import defaultdict
from collections.abc import Iterator

from nofluke.core.results import Graded, RunRecord, Status, TrialRecord
from nofluke.core.score import CheckResult
from nofluke.core.trace import trace_from_data
from nofluke.store.files import files_put_back
from nofluke.store.store import Store


def trials_of(store: Store, run: RunRecord) -> Iterator[TrialRecord]:
    """Yield every trial, ordered by case and then by index."""
    keys = store.query("SELECT rowid FROM trial WHERE run = ? ORDER BY position, trial", store.number_of(run))
    for (key,) in keys:  # Sorting whole rows would copy every trace.
        yield from _read(store, "rowid = ?", key)


def trials_of_case(store: Store, run: RunRecord, position: int) -> Iterator[TrialRecord]:
    # The index is by trial and then by case, so naming each trial saves a scan of the whole run.
    last = "SELECT max(trial) FROM trial WHERE run = ?"
    indexes = (
        f"WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < ({last})) SELECT i FROM n"
    )
    number = store.number_of(run)
    return _read(
        store, f"run = ? AND position = ? AND trial IN ({indexes}) ORDER BY trial", number, position, number
    )


def one_trial(store: Store, run: RunRecord, position: int, index: int) -> TrialRecord | None:
    where = "run = ? AND trial = ? AND position = ?"
    found = list(_read(store, where, store.number_of(run), index, position))
    return found[0] if found else None


def _read(store: Store, where: str, *values: int) -> Iterator[TrialRecord]:
    sql = f"SELECT position, trial, wording, status, score, reason, grades, trace FROM trial WHERE {where}"
    for position, index, variation, status, score, reason, grades, trace in store.query(sql, *values):
        grades, trace = files_put_back(store.query, grades), files_put_back(store.query, trace)
        reason, trace = json.loads(reason), trace_from_data(json.loads(trace))
        yield TrialRecord(position, index, variation, status, score, reason, grades_from_json(grades), trace)


def grades_from_json(text: str) -> list[CheckResult]:
    return [CheckResult(*grade) for grade in json.loads(text)]


def grades_of(store: Store, run: RunRecord) -> Iterator[Graded]:
    """Yield each trial's check results."""
    rows = store.query("SELECT position, trial, grades FROM trial WHERE run = ?", store.number_of(run))
    for position, index, grades in rows:
        yield Graded(position, index, grades_from_json(files_put_back(store.query, grades)))


def finished_trials(store: Store, run: RunRecord) -> Iterator[tuple[int, int]]:
    """Yield the case's position and the index of each finished trial."""
    return store.query("SELECT position, trial FROM trial WHERE run = ?", store.number_of(run))


def seconds_of(store: Store, run: RunRecord) -> "array[float]":
    """Return the trials' known durations, shortest first."""
    sql = "SELECT seconds FROM trial WHERE run = ? AND seconds IS NOT NULL ORDER BY seconds"
    return array("d", (seconds for (seconds,) in store.query(sql, store.number_of(run))))


def statuses_of(store: Store, run: RunRecord) -> defaultdict[int, dict[int, Status]]:
    """Return each trial's status, by the case's position and then by the trial's index."""
    statuses: defaultdict[int, dict[int, Status]] = defaultdict(dict)
    sql = "SELECT position, trial, status FROM trial WHERE run = ? ORDER BY trial"
    for position, index, status in store.query(sql, store.number_of(run)):
        statuses[position][index] = status
    return statuses


def troubles_of(
    store: Store, run: RunRecord
) -> Iterator[tuple[int, int, Status, str, str, list[CheckResult]]]:
    """Yield each trial that did not pass: its case's position, index, status, cause, reason and grades."""
    sql = (
        "SELECT position, trial, status, cause, reason, grades FROM trial"
        " WHERE run = ? AND status != 'passed' ORDER BY trial, position"
    )
    for position, index, status, cause, reason, grades in store.query(sql, store.number_of(run)):
        grades = grades_from_json(files_put_back(store.query, grades))
        yield position, index, status, json.loads(cause), json.loads(reason), grades
