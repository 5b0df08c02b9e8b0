"""How each trial of a run ended, read without its trace."""

import json
from collections.abc import Iterator

from nofluke.core.results import RunRecord, Status
from nofluke.core.score import CheckResult
from nofluke.store.store import Store


def statuses_of(store: Store, run: RunRecord) -> dict[int, dict[int, Status]]:
    """By the case's position, then by the trial's index."""
    statuses: dict[int, dict[int, Status]] = {}
    sql = "SELECT position, trial, status FROM trial WHERE run = ? ORDER BY trial"
    for position, index, status in store.query(sql, store.number_of(run)):
        statuses.setdefault(position, {})[index] = status
    return statuses


def troubles_of(
    store: Store, run: RunRecord
) -> Iterator[tuple[int, int, Status, str, str, list[CheckResult]]]:
    """Each trial that did not pass: its case's position, its index, status, cause, reason and grades."""
    sql = (
        "SELECT position, trial, status, cause, reason, grades FROM trial"
        " WHERE run = ? AND status != 'passed' ORDER BY trial, position"
    )
    for position, index, status, cause, reason, grades in store.query(sql, store.number_of(run)):
        graded = [CheckResult(*grade) for grade in json.loads(grades)]
        yield position, index, status, json.loads(cause), json.loads(reason), graded
