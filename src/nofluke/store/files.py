"""Keeps each file once, by the hash of its content, however many trials and runs use it.

A file is one of a case's `files`, or base64 that was taken out of a record and is put back as that is read.
"""

import binascii
import hashlib
import re
import sqlite3
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from typing import Any

from nofluke.core.errors import NoflukeError

Query = Callable[..., Iterator[Any]]  # `Store.query`.

_SHORTEST = 256  # Shorter base64 takes less room where it is.
# A data URL, or the field in which Anthropic and Google put a file.
_BASE64 = re.compile(rf'(;base64,|"data": ?")([A-Za-z0-9+/]{{{_SHORTEST},}}+={{0,2}})')
# Records are ASCII JSON, so no text of an agent's can contain this mark unescaped.
_MARK = "\N{SECTION SIGN}"
_TAKEN_OUT = re.compile(f"{_MARK}([0-9a-f]{{64}})")


def hash_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def put_file(db: sqlite3.Connection, run: int | None, content: bytes) -> str:
    """Store a file unless it is there already, note that the run uses it, and return its hash."""
    key = hash_of(content)
    if not db.execute("SELECT 1 FROM file WHERE hash = ?", (key,)).fetchone():
        db.execute("INSERT INTO file VALUES (?, ?)", (key, content))
    db.execute("INSERT OR IGNORE INTO run_file VALUES (?, ?)", (run, key))
    return key


def file_of(query: Query, key: str) -> bytes:
    for (content,) in list(query("SELECT content FROM file WHERE hash = ?", key)):
        return bytes(content)
    raise NoflukeError("a file of this run has been removed from the store", "start a new run")


def files_taken_out(db: sqlite3.Connection, run: int | None, record: str) -> str:
    """Store the files that a record's JSON holds as base64, and return the JSON with their hashes instead."""

    def taken_out(match: re.Match[str]) -> str:
        try:
            content = b64decode(match[2])
        except binascii.Error:
            return match[0]
        if b64encode(content).decode() != match[2]:  # It would not come back exactly as it was.
            return match[0]
        return f"{match[1]}{_MARK}{put_file(db, run, content)}"

    return _BASE64.sub(taken_out, record) if may_hold_file(record) else record


def may_hold_file(record: str) -> bool:
    return len(record) > _SHORTEST and (";base64," in record or '"data":' in record)


def files_put_back(query: Query, record: str) -> str:
    """Return a record's JSON as it was before `files_taken_out`."""
    if record.isascii():
        return record
    return _TAKEN_OUT.sub(lambda match: b64encode(file_of(query, match[1])).decode(), record)


def drop_unused_files(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM file WHERE hash NOT IN (SELECT hash FROM run_file)")
