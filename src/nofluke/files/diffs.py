"""Adds a diff to each text file that the agent changed in the trial's folder."""

import difflib
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from nofluke.core.secrets import redact
from nofluke.files.folders import Copies, Snapshot

Originals = dict[str, Path | str]  # By a file's name: where it was copied from, or else its text.

_FILE_BYTES = 500_000
_REMEMBERED_BYTES = 5_000_000  # Of the files that a fixture wrote, which have no source to read later.
_ALL_DIFF_CHARS = 1_000_000


def originals_of(before: Snapshot, folder: Path, copies: Copies | None) -> Originals:
    """Note how to get the text that each file has now, before the agent starts."""
    originals: Originals = {}
    room = _REMEMBERED_BYTES
    for name, (size, modified, _) in before.items():
        if source := _source_of(name, copies or {}, size, modified):
            originals[name] = source
        elif size <= room and (text := _text_in(folder / name)) is not None:
            originals[name] = text
            room -= size
    return originals


def add_diffs(changes: dict[str, Any], originals: Originals, folder: Path) -> None:
    """Give each changed file a `diff`, in the unified format without its header."""
    room = _ALL_DIFF_CHARS
    for name, change in changes.items():
        if change["change"] != "changed" or (original := originals.get(name)) is None:
            continue
        old = _text_in(original) if isinstance(original, Path) else original
        if old is None or (new := _text_in(folder / name)) is None:
            continue
        if len(diff := _diff(old, new)) <= room:
            change["diff"] = diff
            room -= len(diff)


def _diff(old: str, new: str) -> str:
    # Secrets are blanked first: one of several lines would not be recognised with a sign before each.
    before, after = (redact(text).removesuffix("\n").split("\n") if text else [] for text in (old, new))
    lines = list(difflib.unified_diff(before, after, lineterm=""))
    return "\n".join(lines[2:])


def _source_of(name: str, copies: Copies, size: int, modified: int) -> Path | None:
    """Return the file that this one is an untouched copy of. A copy keeps its source's size and time."""
    path = PurePosixPath(name)
    for target in (path, *path.parents):
        if str(target) in copies:
            source = copies[str(target)] / path.relative_to(target)
            with suppress(OSError):
                info = source.stat()
                if (info.st_size, info.st_mtime_ns) == (size, modified):
                    return source.resolve()
    return None


def _text_in(path: Path) -> str | None:
    """Return a file's text. Return None for a link, or a file that is binary, large or unreadable."""
    with suppress(OSError):
        if path.is_file() and not path.is_symlink() and path.stat().st_size <= _FILE_BYTES:
            content = path.read_bytes()
            return None if b"\0" in content else content.decode(errors="replace")
    return None
