"""The run store: one SQLite database that holds every run, its cases and its trials."""

import errno
import glob
import os
import sqlite3
import stat
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.results import CaseRecord, RunRecord
from nofluke.files.text import shown
from nofluke.processes import recovery
from nofluke.store.files import files_put_back, files_taken_out, put_file
from nofluke.store.migrations import migrate
from nofluke.store.records import case_from_json, case_to_json, run_from_json, run_to_json

DEFAULT_PATH = Path(".nofluke/runs.db")
_LOCK_SECONDS = 60
_ANY_FIX = "check that it is a nofluke store, that you may write there and that the disk has room"
_FIXES = {
    sqlite3.SQLITE_FULL: "make room on its disk, or in the temporary folder",
    sqlite3.SQLITE_IOERR: "check that its disk has room, and that you are within your quota",
    sqlite3.SQLITE_READONLY: "make it, the files beside it and its folder writable",
    sqlite3.SQLITE_CANTOPEN: "check that it is a file, in a folder that is writable and has room",
    sqlite3.SQLITE_BUSY: f"close the program that has kept it locked for {_LOCK_SECONDS} s",
}


def store_path(given: str | os.PathLike[str] | None) -> Path:
    """Return the store's file: the given one, or $NOFLUKE_STORE, or the default."""
    return Path(given or os.environ.get("NOFLUKE_STORE") or DEFAULT_PATH).expanduser().absolute()


class Store:
    """An open run store. With no path it is temporary, and gone once it is closed."""

    def __init__(self, path: Path | None, *, create: bool = False) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._is_private = False
        self._is_migrated = create
        if path and not create and not path.exists():
            raise NoflukeError(
                f"there are no runs in {shown(path)} yet", "start one with `nofluke run`, or pass --store"
            )
        with self.explained():
            if path and not path.parent.exists():
                is_ours = path.parent.name == DEFAULT_PATH.parent.name
                path.parent.mkdir(0o700 if is_ours else 0o777, parents=True, exist_ok=True)
                if is_ours:
                    (path.parent / ".gitignore").write_text("*\n")
            if path and create:
                _create_private(path)
            try:
                self._open(path, create, read_only=path is not None and _is_read_only(path))
            except sqlite3.OperationalError as error:
                if create or _code_of(error) not in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN):
                    raise
                self._open(path, create, read_only=True)  # The disk may be full.

    def _open(self, path: Path | None, create: bool, *, read_only: bool) -> None:
        """Connect and migrate. With `read_only`, try to create no file beside the database."""
        immutable = path and read_only and not _has_log(path)
        name = f"{path.absolute().as_uri()}{'?immutable=1' if immutable else ''}" if path else ""
        self._db = sqlite3.connect(
            name, timeout=_LOCK_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            migrate(self._db, to_write=create)
            if create:
                self._make_private()
                self._use_wal()
            self._db.execute("PRAGMA synchronous = NORMAL")
        except BaseException:
            self._db.close()
            raise

    def _make_private(self) -> None:
        """Restrict the files' permissions. Call this only once the file is known to be a store."""
        if self.path and not self._is_private and not _is_read_only(self.path):
            _restrict(self.path)
        self._is_private = True

    def _use_wal(self) -> None:
        # Switching does not wait for another process's lock, as other statements do.
        for attempts_left in reversed(range(_LOCK_SECONDS * 20)):
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not attempts_left:
                    raise
                time.sleep(0.05)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn a SQLite or file error into a NoflukeError that names the store and a fix."""
        try:
            yield
        except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
            raise  # A bug in nofluke.
        except (sqlite3.DatabaseError, OSError) as error:
            fix = f"{_FIXES.get(_code_of(error), _ANY_FIX)}; or pass --store"
            raise NoflukeError(f"cannot use the store: {error}", fix, self._place()) from None
        except NoflukeError as error:
            error.place = error.place or self._place()
            raise

    def _place(self) -> str | None:
        """Name the store in an error. This takes longer than a short query, so it waits for one to fail."""
        return shown(self.path) if self.path else None

    def query(self, sql: str, *values: Any) -> Iterator[Any]:
        """Yield the rows of a query, without holding them all in memory."""
        with self.explained():
            with self._lock:
                cursor = self._db.execute(sql, values)
            while True:
                with self._lock:
                    rows = cursor.fetchmany(64)
                if not rows:
                    return
                yield from rows

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Yield the connection inside a write transaction, which is committed if the block succeeds."""
        with self.explained(), self._lock, self._db:
            self._make_private()
            if not self._is_migrated:
                migrate(self._db)
                self._is_migrated = True
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    def add_run(self, run: RunRecord, cases: Sequence[CaseRecord], files: Iterable[bytes] = ()) -> None:
        """Add a run, its cases, and the content of the files that they list."""
        with self.writing() as db:
            number = db.execute(
                "INSERT INTO run (id, record) VALUES (?, ?)", (run.id, run_to_json(run))
            ).lastrowid
            for content in files:
                put_file(db, number, content)
            _put_cases(db, number, enumerate(cases))

    def update_run(self, run: RunRecord, cases: Iterable[tuple[int, CaseRecord]] = ()) -> None:
        """Save changes to a run, and add or replace the given cases by position."""
        number = self.number_of(run)
        with self.writing() as db:
            db.execute("UPDATE run SET record = ? WHERE number = ?", (run_to_json(run), number))
            _put_cases(db, number, cases)

    def number_of(self, run: RunRecord) -> int:
        """Return the row number by which the other tables refer to the run."""
        for (number,) in list(self.query("SELECT number FROM run WHERE id = ?", run.id)):
            return int(number)
        raise NoflukeError(f"run {run.id} has been removed from the store", "start a new run")

    def runs(self) -> list[RunRecord]:
        """Return every run, newest first."""
        return [run_from_json(text) for (text,) in self.query("SELECT record FROM run ORDER BY number DESC")]

    def run_with_id(self, run_id: str) -> RunRecord | None:
        for (text,) in list(self.query("SELECT record FROM run WHERE id = ?", run_id)):
            return run_from_json(text)
        return None

    def find_run(self, wanted: str) -> RunRecord:
        """Return the newest run that has this id, name or variant, or the newest of all for `latest`.

        A run of an earlier commit's agent is never the latest.
        """
        if wanted.isalnum() and (exact := self.run_with_id(wanted)):
            return exact
        runs = self.runs()
        for run in runs:
            if wanted in (run.id, run.name, run.variant) or (wanted == "latest" and not run.is_of_commit):
                # A process that takes a command over must not find the run that the command itself began.
                chosen = run.id if wanted == run.id else recovery.chosen(f"run {wanted}", run.id)
                return run if chosen == run.id else self.find_run(chosen)
        known = [label for run in runs[:200] for label in (run.id, run.name) if label]
        raise NoflukeError(
            f"there is no run {wanted!r}", suggest(wanted, known, "`nofluke history` lists them")
        )

    def planned_trials(self, run: RunRecord) -> list[int]:
        """Return the number of planned trials for each case."""
        sql = "SELECT json_extract(record, '$.trials') FROM run_case WHERE run = ? ORDER BY position"
        return [trials for (trials,) in self.query(sql, self.number_of(run))]

    def cases(self, run: RunRecord) -> list[CaseRecord]:
        """Return the run's cases, in order."""
        rows = self.query("SELECT record FROM run_case WHERE run = ? ORDER BY position", self.number_of(run))
        cases = [case_from_json(files_put_back(self.query, text)) for (text,) in rows]
        for case in cases:
            case.quarantine = run.gate.get("quarantine", {}).get(case.id)
        return cases


def _code_of(error: Exception) -> int:
    """Return SQLite's result code for an error, or its nearest one for an error from a lock file."""
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS):
        return sqlite3.SQLITE_READONLY
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _create_private(path: Path) -> None:
    """Make an empty file, unless there is one. SQLite gives its log and journal the mode of this file."""
    # Only if it is new: closing any descriptor of a database would drop this process's locks on it.
    # If it cannot be made, SQLite is about to say why.
    with suppress(OSError):
        os.close(os.open(path.resolve(), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))


def _restrict(store: Path) -> None:
    """Remove group and other permissions from the store and the files beside it, if we own them."""
    if not hasattr(os, "geteuid"):
        return
    store = store.resolve()
    locks = store.parent.glob(f"{glob.escape(store.name)}-{'[0-9a-f]' * 10}.lock")
    for path in (*(Path(f"{store}{ending}") for ending in ("", "-wal", "-shm", "-journal")), *locks):
        with suppress(OSError):  # It is not there, or its file system has no modes.
            status = path.lstat()
            if stat.S_ISREG(status.st_mode) and status.st_uid == os.geteuid() and status.st_mode & 0o077:
                path.chmod(status.st_mode & 0o700)


def _is_read_only(path: Path) -> bool:
    return path.exists() and not (os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK))


def _has_log(path: Path) -> bool:
    try:
        return Path(f"{path.resolve()}-wal").stat().st_size > 0
    except FileNotFoundError:
        return False


def _put_cases(db: sqlite3.Connection, run: int | None, cases: Iterable[tuple[int, CaseRecord]]) -> None:
    rows = ((run, position, files_taken_out(db, run, case_to_json(case))) for position, case in cases)
    db.executemany("INSERT OR REPLACE INTO run_case VALUES (?, ?, ?)", rows)
