"""Trials whose agent has answered but whose checks have not finished. A resumed run only grades them."""

import json
from typing import NamedTuple

from nofluke.core.results import RunRecord, StoredCalls
from nofluke.core.score import CheckResult
from nofluke.core.secrets import redacted_json
from nofluke.core.trace import Trace, trace_from_data, trace_to_data
from nofluke.store.calls import calls_of
from nofluke.store.files import files_put_back
from nofluke.store.store import Store

Key = tuple[int, int]  # The case's position and the trial's index.

KEEP = "INSERT OR REPLACE INTO answer (run, position, trial, grades, trace) VALUES (?, ?, ?, ?, ?)"
DROP = "DELETE FROM answer WHERE run = ? AND position = ? AND trial = ?"


class PendingTrial(NamedTuple):
    """The trace of a trial that is being graded, and the check results so far."""

    trace: Trace
    grades: dict[int, CheckResult]  # By the check's position in the case.
    calls: StoredCalls | None = None

    def columns(self) -> tuple[str, str]:
        return redacted_json(list(self.grades.items())), redacted_json(trace_to_data(self.trace))


def answers_of(store: Store, run: RunRecord) -> dict[Key, PendingTrial]:
    """Return the run's pending trials."""
    rows = store.query(
        "SELECT position, trial, grades, trace FROM answer WHERE run = ?", store.number_of(run)
    )
    return {
        (position, index): PendingTrial(
            trace_from_data(json.loads(files_put_back(store.query, trace))),
            {check: CheckResult(*grade) for check, grade in json.loads(grades)},
            calls_of(store, run, position, index),
        )
        for position, index, grades, trace in rows
    }
