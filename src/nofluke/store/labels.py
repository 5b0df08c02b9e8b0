"""Reads and saves the labels that people gave to a run's trials.

A label belongs to an answer, so it is stored under the run that called the agent, and under the id that its
case had there.
"""

from collections.abc import Iterable
from datetime import UTC, datetime

from nofluke.core.results import Label, RunRecord, TrialRecord
from nofluke.core.seeds import case_key
from nofluke.store.records import run_from_json
from nofluke.store.store import Store
from nofluke.store.writer import OUTCOME_COLUMNS, outcome_columns


def labels_of(store: Store, run: RunRecord) -> list[Label]:
    """Return the labels on this run's answers, including those given on a regrade of them."""
    sql = "SELECT run, case_id, trial, name, passed FROM label WHERE origin = ? ORDER BY rowid"
    rows = list(store.query(sql, run.regraded_from or run.id))
    ids_here = {first: now for now, first in original_ids(store, run).items()} if rows else {}
    labels = (
        Label(given_on, ids_here.get(case, case), trial, check, bool(passed))
        for given_on, case, trial, check, passed in rows
    )
    return list({label[1:4]: label for label in labels}.values())


def put_labels(
    store: Store, run: RunRecord, labels: Iterable[Label], settled: Iterable[tuple[RunRecord, TrialRecord]]
) -> None:
    """Save labels, and the `settled` trials whose grades they change, which are read in the transaction."""
    origin, ids = run.regraded_from or run.id, original_ids(store, run)
    given = datetime.now(UTC).isoformat(timespec="seconds")
    rows = [
        (origin, ids.get(one.case, one.case), one.trial, one.check, one.run, one.passed, given)
        for one in labels
    ]
    with store.writing() as db:
        store.number_of(run)  # This raises if the run has been removed.
        db.executemany("INSERT OR REPLACE INTO label VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        for owner, trial in settled:
            db.execute(
                f"UPDATE trial SET ({OUTCOME_COLUMNS}) = (?, ?, ?, ?, ?, ?)"
                " WHERE run = ? AND trial = ? AND position = ?",
                (*outcome_columns(trial), store.number_of(owner), trial.index, trial.case),
            )


def runs_of_same_answers(store: Store, run: RunRecord) -> list[RunRecord]:
    """Return the other runs that grade this run's answers: its source, and the regrades of that."""
    sql = "SELECT record FROM run WHERE id != ?1 AND ?2 IN (id, json_extract(record, '$.regraded_from'))"
    return [run_from_json(text) for (text,) in store.query(sql, run.id, run.regraded_from or run.id)]


def stored_only_last_messages(store: Store, run: RunRecord) -> bool:
    """Tell whether a run is from before cases were stored with more than their last user message."""
    sql = "SELECT json_type(record, '$.opening') IS NULL FROM run_case WHERE run = ? LIMIT 1"
    return any(is_absent for (is_absent,) in store.query(sql, store.number_of(run)))


def original_ids(store: Store, run: RunRecord) -> dict[str, str]:
    """Return, for each case that was renamed before this regrade, its id in the run that called the agent."""
    if not run.regraded_from or (source := store.run_with_id(run.regraded_from)) is None:
        return {}
    before = {key: case_id for case_id, key in _seed_keys(store, source).items()}
    renamed = ((case_id, before.get(key, case_id)) for case_id, key in _seed_keys(store, run).items())
    return {now: first for now, first in renamed if now != first}


def _seed_keys(store: Store, run: RunRecord) -> dict[str, str]:
    """Return the key of each case's seeds, which a regrade keeps when the case's id changes."""
    sql = (
        "SELECT json_extract(record, '$.id'), json_extract(record, '$.origin[1]') FROM run_case WHERE run = ?"
    )
    rows = store.query(sql, store.number_of(run))
    return {case_id: key or case_key(run.seed, case_id) for case_id, key in rows}
