"""Answers whose checks were still running, so that a resumed run need not pay for them again."""

import json
from typing import NamedTuple

from nofluke.core.results import RunRecord
from nofluke.core.score import CheckResult
from nofluke.core.secrets import redacted_json
from nofluke.core.trace import Trace, trace_from_data, trace_to_data
from nofluke.store.store import Store

Key = tuple[int, int]  # The case's position and the trial's index.

KEEP = "INSERT OR REPLACE INTO answer (run, position, trial, grades, trace) VALUES (?, ?, ?, ?, ?)"
DROP = "DELETE FROM answer WHERE run = ? AND position = ? AND trial = ?"


class PendingTrial(NamedTuple):
    trace: Trace
    grades: dict[int, CheckResult]  # Those that are done, by position.

    def columns(self) -> tuple[str, str]:
        return redacted_json(list(self.grades.items())), redacted_json(trace_to_data(self.trace))


def answers_of(store: Store, run: RunRecord) -> dict[Key, PendingTrial]:
    rows = store.query(
        "SELECT position, trial, grades, trace FROM answer WHERE run = ?", store.number_of(run)
    )
    return {
        (position, index): PendingTrial(
            trace_from_data(json.loads(trace)),
            {check: CheckResult(*grade) for check, grade in json.loads(grades)},
        )
        for position, index, grades, trace in rows
    }
