"""Reads and saves the labels that people gave to a run's trials."""

from collections.abc import Iterable
from datetime import UTC, datetime

from nofluke.core.results import Label, RunRecord, TrialRecord
from nofluke.store.store import Store
from nofluke.store.writer import OUTCOME_COLUMNS, outcome_columns


def labels_of(store: Store, run: RunRecord) -> list[Label]:
    """Return the labels on this run's answers, including those given on a regrade of them."""
    sql = "SELECT run, case_id, trial, name, passed FROM label WHERE origin = ? ORDER BY rowid"
    rows = store.query(sql, run.regraded_from or run.id)
    return [Label._make([*key, bool(passed)]) for *key, passed in rows]


def put_labels(store: Store, run: RunRecord, labels: Iterable[Label], settled: Iterable[TrialRecord]) -> None:
    """Save labels, and the `settled` trials whose grades they change, which are read in the transaction."""
    number, origin = store.number_of(run), run.regraded_from or run.id
    given = datetime.now(UTC).isoformat(timespec="seconds")
    with store.writing() as db:
        db.executemany(
            "INSERT OR REPLACE INTO label VALUES (?, ?, ?, ?, ?, ?, ?)",
            [(origin, one.case, one.trial, one.check, one.run, one.passed, given) for one in labels],
        )
        for trial in settled:
            db.execute(
                f"UPDATE trial SET ({OUTCOME_COLUMNS}) = (?, ?, ?, ?, ?, ?)"
                " WHERE run = ? AND trial = ? AND position = ?",
                (*outcome_columns(trial), number, trial.index, trial.case),
            )
