"""Reads and writes each trial's model calls. They are apart from its trace, so reports never load them."""

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import asdict

from nofluke.core.results import ReplayTotals, RunRecord, Status, StoredCalls, TrialRecord
from nofluke.store.store import Store
from nofluke.store.trials import one_trial


def put_calls(db: sqlite3.Connection, run: int, position: int, index: int, calls: StoredCalls) -> None:
    totals = calls.totals
    row = run, position, index, totals.replayed, totals.live, json.dumps(asdict(totals)), calls.log
    db.execute("INSERT OR REPLACE INTO call_log VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def trial_with_calls(store: Store, run: RunRecord, position: int, index: int) -> TrialRecord | None:
    if trial := one_trial(store, run, position, index):
        trial.calls = calls_of(store, run, position, index)
    return trial


def calls_of(store: Store, run: RunRecord, position: int, index: int) -> StoredCalls | None:
    """Return the model calls of one trial, if they were recorded."""
    if not list(store.query("SELECT 1 FROM sqlite_master WHERE name = 'call_log'")):
        return None  # An older store is migrated only when it is written to.
    sql = "SELECT totals, log FROM call_log WHERE run = ? AND position = ? AND trial = ?"
    for totals, log in list(store.query(sql, store.number_of(run), position, index)):
        return StoredCalls(ReplayTotals(**json.loads(totals)), log)
    return None


def replayed_calls(store: Store, run: RunRecord) -> int:
    """Return how many of a run's model calls were replayed."""
    if not run.replay:
        return 0
    [(calls,)] = store.query("SELECT total(replayed) FROM call_log WHERE run = ?", store.number_of(run))
    return int(calls)


def totals_of(store: Store, run: RunRecord) -> Iterator[tuple[int, int, Status, str, ReplayTotals]]:
    """Yield each finished trial's position, index, status, stored pattern and calls, in order."""
    sql = (
        "SELECT position, trial, status, marks, totals FROM trial"
        " LEFT JOIN call_log USING (run, position, trial) WHERE run = ? ORDER BY position, trial"
    )
    for position, index, status, marks, totals in store.query(sql, store.number_of(run)):
        yield position, index, status, marks, ReplayTotals(**json.loads(totals or "{}"))
