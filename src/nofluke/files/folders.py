"""Copies a case's `files` into a trial's folder, and lists what the agent changed there."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from nofluke.core import limits
from nofluke.core.data import quoted
from nofluke.core.errors import NoflukeError
from nofluke.core.fingerprints import revised
from nofluke.core.parts import Workspace
from nofluke.files.text import require_file

Copies = dict[str, Path]  # Each source, by its path in the trial's folder.
Snapshot = dict[str, tuple[int, int, int]]

_LISTED_CHANGES = 200
_TEXT_BYTES = 64_000  # Of one file, in the trace.
_ALL_TEXT_BYTES = 1_000_000
_BY_NAME = "{name in the folder: path}"
_NOISE = {".git", "__pycache__", "node_modules", ".venv", ".pytest_cache", ".nofluke"}


def copies_of(written: Any, workspace: Workspace) -> Copies:
    """Read a `files` setting: a {target: source} mapping, or a list that is copied like `cp -r`."""
    written = [written] if isinstance(written, str | os.PathLike) else written or []
    pairs = None
    if isinstance(written, dict):
        pairs = list(written.items())
    elif isinstance(written, list):
        pairs = [(os.path.basename(str(source).rstrip("/")), source) for source in written]  # noqa: PTH119
    if pairs is None or not all(isinstance(source, str | os.PathLike) and str(source) for _, source in pairs):
        raise NoflukeError(f"`files` is {quoted(written, 60)}", f"write a list of paths, or {_BY_NAME}")
    copies: Copies = {}
    for target, source in pairs:
        path, target = workspace.folder / source, inner_path(target)
        if not os.path.isdir(path):
            require_file(path)
        if target in copies:
            raise NoflukeError(f"two of `files` would be copied to {target}", f"write {_BY_NAME}")
        copies[target] = path
    return copies


def inner_path(written: str) -> str:
    """Return a normalised relative path, and refuse one that leads out of the trial's folder."""
    path = PurePosixPath(written)
    if path.is_absolute() or ".." in path.parts or "\0" in written:
        raise NoflukeError(
            f"{written!r} is not inside the trial's folder", "write a relative path with no `..`"
        )
    return str(path)


def contents_hash(copies: Copies, workspace: Workspace) -> dict[str, str]:
    """Return a hash of each source. In a case's fingerprint, the line ends of text files do not count."""

    def hashed(source: Path) -> str:
        as_stored, as_text = hashlib.sha256(), hashlib.sha256()
        for name, path in sorted(_files_under(source)) if source.is_dir() else [("", source)]:
            if path.is_file():
                for whole, part in zip((as_stored, as_text), _digests(path), strict=True):
                    whole.update(os.fsencode(name) + part)
        return revised(as_stored.hexdigest(), as_text.hexdigest())

    try:
        return {
            target: workspace.once(("hash", workspace.note_file(path)), partial(hashed, path))
            for target, path in copies.items()
        }
    except OSError as error:
        raise NoflukeError(
            f"cannot read {error.filename}: {error.strerror}", "check its permissions"
        ) from None


def _digests(path: Path) -> tuple[bytes, bytes]:
    """Hash a file twice: as it is, and with LF for CRLF. As in git, a file with a zero byte is not text."""
    as_stored, as_text, is_text = hashlib.sha256(), hashlib.sha256(), True
    with path.open("rb") as file:
        while block := file.read(limits.MB):
            while block.endswith(b"\r") and (more := file.read(1024)):
                block += more
            as_stored.update(block)
            if is_text := is_text and b"\0" not in block:
                as_text.update(block.replace(b"\r\n", b"\n"))
    return as_stored.digest(), (as_text if is_text else as_stored).digest()


def copy_in(copies: Copies, folder: Path) -> None:
    """Copy files into `folder`. What is in the way is replaced, so a symlink cannot redirect a write."""
    for target, source in copies.items():
        path = folder
        for part in PurePosixPath(target).parts[:-1]:
            _make_folder(path := path / part)
        _copy(source.resolve(), folder / target)


def _copy(source: Path, target: Path) -> None:
    if source.is_dir() and not source.is_symlink():
        _make_folder(target)
        for child in source.iterdir():
            if child.name not in ("__pycache__", ".nofluke"):
                _copy(child, target / child.name)
        return
    if target.is_dir() and not target.is_symlink():
        shutil.rmtree(target)
    target.unlink(missing_ok=True)
    # A link out of what is copied would let a trial change the original, so only inner ones stay links.
    link = source.readlink() if source.is_symlink() else None
    if link and not link.is_absolute() and ".." not in link.parts:
        target.symlink_to(link)
    elif source.is_file():
        shutil.copy2(source, target)
        target.chmod(target.stat().st_mode | stat.S_IWUSR)
    elif link and source.is_dir() and source.resolve() not in source.parents:
        _copy(source.resolve(), target)


def _make_folder(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        path.mkdir()


def snapshot(folder: Path) -> Snapshot:
    """Return the size and times of each file under `folder`."""
    stats = ((name, path.lstat()) for name, path in _files_under(folder))
    return {name: (info.st_size, info.st_mtime_ns, info.st_ctime_ns) for name, info in stats}


def changes(before: Snapshot, folder: Path) -> dict[str, Any]:
    """Return each file that was added, changed or removed since `before`, with the text of the small ones."""
    after, room = snapshot(folder), _ALL_TEXT_BYTES
    names = sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))
    listed: dict[str, Any] = {}
    for name in sorted(names, key=lambda name: name.count("/"))[:_LISTED_CHANGES]:
        if name not in after:
            listed[name] = {"change": "removed"}
            continue
        size, path = after[name][0], folder / name
        listed[name] = {"change": "changed" if name in before else "added", "bytes": size}
        readable = path.is_file() and not path.is_symlink() and os.access(path, os.R_OK)
        if readable and size <= min(_TEXT_BYTES, room) and b"\0" not in (content := path.read_bytes()):
            listed[name]["text"] = content.decode(errors="replace")
            room -= size
    if len(names) > len(listed):
        listed[f"and {len(names) - len(listed):,} more"] = {"change": "not listed"}
    return listed


def _files_under(folder: Path) -> Iterator[tuple[str, Path]]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in _NOISE]
        for name in files:
            yield Path(parent, name).relative_to(folder).as_posix(), Path(parent, name)
