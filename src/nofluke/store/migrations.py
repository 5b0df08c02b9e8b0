"""The store's schema, as a list of migrations. Append to it, and never edit a released entry."""

import sqlite3

from nofluke.core.errors import NoflukeError

APPLICATION_ID = 0x6E666C6B  # "nflk"

MIGRATIONS = (  # One statement each: executescript() would commit midway.
    f"PRAGMA application_id = {APPLICATION_ID}",
    """CREATE TABLE run (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        record TEXT NOT NULL
    )""",
    """CREATE TABLE run_case (
        run INTEGER NOT NULL,
        position INTEGER NOT NULL,
        record TEXT NOT NULL,
        PRIMARY KEY (run, position)
    )""",
    # The key is in the order that trials run, so it is appended to. The long columns come last,
    # so adding up a run reads none of them.
    """CREATE TABLE trial (
        run INTEGER NOT NULL,
        trial INTEGER NOT NULL,
        position INTEGER NOT NULL,
        wording INTEGER NOT NULL,
        status TEXT NOT NULL,
        marks TEXT NOT NULL,
        score REAL,
        seconds REAL,
        cost REAL,
        tokens INTEGER,
        cause TEXT NOT NULL,
        reason TEXT NOT NULL,
        grades TEXT NOT NULL,
        trace TEXT NOT NULL,
        UNIQUE (run, trial, position)
    )""",
    # `origin` is the run that called the agent, so that a label also holds for its regrades.
    """CREATE TABLE label (
        origin TEXT NOT NULL,
        case_id TEXT NOT NULL,
        trial INTEGER NOT NULL,
        name TEXT NOT NULL,
        run TEXT NOT NULL,
        passed INTEGER NOT NULL,
        given TEXT NOT NULL,
        PRIMARY KEY (origin, case_id, trial, name)
    )""",
    # `suite` is the suite's file, relative to the store.
    "CREATE TABLE monitor (suite TEXT PRIMARY KEY, record TEXT NOT NULL)",
    # An answer whose checks are still running. `grades` has those that are done, by position.
    """CREATE TABLE answer (
        run INTEGER NOT NULL,
        position INTEGER NOT NULL,
        trial INTEGER NOT NULL,
        grades TEXT NOT NULL,
        trace TEXT NOT NULL,
        PRIMARY KEY (run, position, trial)
    )""",
    # Images and documents, by the SHA-256 of their content, and the runs that use each.
    "CREATE TABLE file (hash TEXT PRIMARY KEY, content BLOB NOT NULL)",
    "CREATE TABLE run_file (run INTEGER NOT NULL, hash TEXT NOT NULL, PRIMARY KEY (run, hash)) WITHOUT ROWID",
    # A trial's model calls, for replay. `log` is compressed, and comes last so that totals never read it.
    """CREATE TABLE call_log (
        run INTEGER NOT NULL,
        position INTEGER NOT NULL,
        trial INTEGER NOT NULL,
        replayed INTEGER NOT NULL,
        live INTEGER NOT NULL,
        totals TEXT NOT NULL,
        log BLOB NOT NULL,
        PRIMARY KEY (run, position, trial)
    )""",
)
_READABLE = 7  # A store of this version lacks only tables that none of its rows refer to.


def migrate(db: sqlite3.Connection, *, to_write: bool = True) -> None:
    """Apply the migrations that the database lacks, all or none. A reader may do without the latest."""
    if _version(db) >= (len(MIGRATIONS) if to_write else _READABLE):
        return  # Without a write, so that a read-only store opens.
    with db:
        db.execute("BEGIN IMMEDIATE")  # Lock, then read again: two processes may start together.
        for statement in MIGRATIONS[_version(db) :]:
            db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _version(db: sqlite3.Connection) -> int:
    """Return how many migrations have been applied. Refuse a foreign database or a newer store."""
    owner, version, tables = db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and owner != APPLICATION_ID:
        raise NoflukeError("this database is not a nofluke store", "give --store a file of its own")
    if version > len(MIGRATIONS):
        raise NoflukeError("this store was written by a newer nofluke", "upgrade nofluke")
    return int(version)
