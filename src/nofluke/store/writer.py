"""Writes finished trials to the store while a run goes on."""

import re
import sqlite3
import threading
from itertools import chain
from json.encoder import encode_basestring_ascii as _as_json
from time import monotonic
from typing import Any, Self

from nofluke.core.patterns import stored_pattern
from nofluke.core.results import RunRecord, StoredCalls, TrialRecord
from nofluke.core.secrets import redact, redacted_json
from nofluke.core.trace import trace_to_data
from nofluke.store.answers import DROP, KEEP, Key, PendingTrial
from nofluke.store.calls import put_calls
from nofluke.store.files import files_taken_out, may_hold_file
from nofluke.store.store import Store

OUTCOME_COLUMNS = "status, marks, score, cause, reason, grades"

# A trial that is already there stays: none is ever counted twice.
_INSERT = (
    "INSERT OR IGNORE INTO trial (run, trial, position, wording, seconds, cost, tokens, trace, "
    f"{OUTCOME_COLUMNS}) VALUES "
)
_ROW = f"({', '.join('?' * 14)})"
_TRACE = 7  # Its place in a row. The grades come last.
_INTERVAL = 0.1  # Seconds.
_LEAST_PAUSE = 0.02  # Between two commits that do not wait for the interval.
_BATCH_ROWS = 512
_BATCH_CHARS = 2**20
# Each statement lets go of the GIL, and must wait to get it back from a busy agent.
_STATEMENT_ROWS = 64
_NUMBERS = re.compile(r"\b\d{4,}\b|\(\S+:\d+\)$")


class TrialWriter:
    """Commits trials in batches. A thread keeps the interval, since an agent may block the event loop."""

    def __init__(self, store: Store, run: RunRecord) -> None:
        # An answer is saved only if it is still being graded at a commit, so quick checks cost no write.
        self._being_graded: dict[Key, PendingTrial] = {}
        self._kept: dict[Key, int] = {}  # The answers in the store, and how many grades each has there.
        self._store = store
        self._run = store.number_of(run)
        self._rows: list[tuple[Any, ...]] = []
        self._calls: dict[Key, StoredCalls] = {}  # Of the trials in `_rows`.
        self._chars = 0
        self._flushed = 0.0  # When finished trials were last committed.
        self._flushing = threading.Lock()
        self._closed = threading.Event()
        self._failure: Exception | None = None
        self._timer = threading.Thread(target=self._flush_regularly, name="nofluke store", daemon=True)

    def __enter__(self) -> Self:
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._timer.join()
        self.flush()

    def take_up(self, stored: dict[Key, PendingTrial]) -> dict[Key, PendingTrial]:
        """Return the dict of trials that are being graded, starting from `stored`. Each flush saves them."""
        self._being_graded, self._kept = stored, {key: len(answer.grades) for key, answer in stored.items()}
        return stored

    def add(self, trial: TrialRecord) -> None:
        """Queue a finished trial. Quick ones take no lock, and wait for no commit until a batch is full."""
        trace = trial.trace
        trace_json = redacted_json(trace_to_data(trace))
        key = self._run, trial.index, trial.case, trial.variation
        row = *key, trace.seconds, trace.cost, trace.tokens, trace_json, *outcome_columns(trial)
        self._being_graded.pop((trial.case, trial.index), None)
        if trial.calls:
            self._calls[trial.case, trial.index] = trial.calls
            self._chars += len(trial.calls.log)
        self._rows.append(row)
        self._chars += len(trace_json)
        if self._failure:
            raise self._failure  # Stop paying for answers that cannot be kept.
        # The next trial may end the process, and a slow answer was probably paid for.
        is_urgent = (trace.seconds or 0) > _INTERVAL and monotonic() - self._flushed > _LEAST_PAUSE
        if is_urgent or len(self._rows) >= _BATCH_ROWS or self._chars >= _BATCH_CHARS:
            self.flush()

    def flush(self) -> None:
        """Commit the queued trials, and the answers that are still being graded."""
        with self._flushing:
            rows, self._chars = self._rows[:], 0
            answers = {
                key: PendingTrial(trace, grades.copy(), calls)
                for key, (trace, grades, calls) in self._being_graded.copy().items()
                if self._kept.get(key) != len(grades)
            }
            if not rows and not answers:
                return
            graded = self._kept.keys() & {(row[2], row[1]) for row in rows} if self._kept else ()
            finished = self._calls.copy().keys() & {(row[2], row[1]) for row in rows} if self._calls else ()
            with self._store.writing() as db:
                for key in finished:
                    put_calls(db, self._run, *key, self._calls[key])
                for start in range(0, len(rows), _STATEMENT_ROWS):
                    some = [self._without_files(db, row) for row in rows[start : start + _STATEMENT_ROWS]]
                    db.execute(_INSERT + ", ".join([_ROW] * len(some)), list(chain.from_iterable(some)))
                for key in graded:
                    db.execute(DROP, (self._run, *key))
                for key, answer in answers.items():
                    grades, trace = answer.columns()
                    db.execute(KEEP, (self._run, *key, grades, files_taken_out(db, self._run, trace)))
                    if answer.calls:
                        put_calls(db, self._run, *key, answer.calls)
            del self._rows[: len(rows)]
            for key in finished:
                del self._calls[key]
            self._flushed = monotonic() if rows else self._flushed
            self._kept.update({key: len(answer.grades) for key, answer in answers.items()})
            for key in graded:
                del self._kept[key]

    def _without_files(self, db: sqlite3.Connection, row: tuple[Any, ...]) -> tuple[Any, ...]:
        if not may_hold_file(row[_TRACE]) and not may_hold_file(row[-1]):
            return row
        trace, grades = (files_taken_out(db, self._run, row[column]) for column in (_TRACE, -1))
        return *row[:_TRACE], trace, *row[_TRACE + 1 : -1], grades

    def _flush_regularly(self) -> None:
        while not self._closed.wait(_INTERVAL):
            try:
                self.flush()
            except Exception as error:
                self._failure = error
                return


def outcome_columns(trial: TrialRecord) -> tuple[Any, ...]:
    """Return the values of OUTCOME_COLUMNS for a trial, with secrets blanked."""
    marks, grades = stored_pattern(trial.grades), redacted_json(trial.grades)
    if trial.status == "passed" and not trial.reason:
        return trial.status, marks, trial.score, '""', '""', grades
    reason = redact(trial.reason)
    return trial.status, marks, trial.score, _as_json(_cause(trial, reason)), _as_json(reason), grades


def _cause(trial: TrialRecord, reason: str) -> str:
    """Return the key that groups trials which went wrong alike: a check's name, or how an error begins.

    An error can be any text from an agent or a recording, so its opening words are all that there is to use.
    """
    if trial.status == "passed":
        return ""
    for grade in trial.grades:
        if grade.passed is (False if trial.status == "failed" else None):
            return grade.check
    return _NUMBERS.sub("", re.split(r": |\n", reason, maxsplit=1)[0]).strip()[:80]
