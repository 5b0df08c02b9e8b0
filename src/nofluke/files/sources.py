"""The user's own files that a piece of code depends on, found by reading it and without running it.

The search goes by names, in any language: a file counts if an import line names it, or if its whole name
stands anywhere in the text. So it finds an import inside a function too, but no name that is computed.
"""

import hashlib
import os
import re
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from nofluke.core import limits

LIBRARIES = (
    str(Path(__file__).parents[1]),
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
)
CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl", ".php")
_TEMPLATES = (".prompt", ".prompty", ".j2", ".jinja", ".jinja2")
_PROMPTS = (*_TEMPLATES, ".txt", ".md", ".yaml", ".yml", ".toml", ".json")
_IMPORT = re.compile(r"\b(?:import\w*|from|require\w*|source|include\w*|use)\b[^\n(]*(?:\([^()]*\))?")
_WORD = re.compile(r"[\w-]+")
_PATH = re.compile(r"[\w./-]+")
_PACKAGE_FILES = ("__init__", "index")
_LARGEST_BYTES = limits.MB  # A larger file is data.
_MOST_FILES = 5_000


def is_own(path: str | Path) -> bool:
    """Return whether a file is the user's, and not of Python, nofluke or an installed library."""
    return not str(path).startswith(LIBRARIES)


def files_used_by(files: Iterable[Path], folder: Path, text: str = "") -> dict[Path, str]:
    """Return a hash of each of `files`, and of all the code and prompt files that they or `text` lead to."""
    roots = [folder, *(Path(entry).absolute() for entry in sys.path if is_own(entry))]
    listing = cache(_listing)
    waiting = [*files, *_named_in(text, roots, listing)]
    hashes: dict[Path, str] = {}
    while waiting and len(hashes) < _MOST_FILES:
        path = Path(os.path.normpath(waiting.pop()))
        if path in hashes or not is_own(path) or (content := _content(path)) is None:
            continue
        hashes[path] = _hash(content)
        if is_code(path):
            around = [parent for parent in path.parents if any(map(parent.is_relative_to, roots))]
            waiting += _named_in(content.decode(errors="replace"), [path.parent, *around, *roots], listing)
    return hashes


def is_code(path: Path) -> bool:
    return path.suffix not in _PROMPTS


def hash_of(path: Path) -> str | None:
    content = _content(path)
    return None if content is None else _hash(content)


def _named_in(
    text: str, folders: list[Path], listing: Callable[[Path], list[tuple[str, bool]]]
) -> Iterator[Path]:
    """Yield the code and prompt files in `folders` that `text` imports or mentions."""
    imported = {word for line in _IMPORT.findall(text) for word in _WORD.findall(line)}
    paths = set(_PATH.findall(text))
    yield from (Path(path) for path in paths if path.startswith("/") and path.endswith(CODE))
    named = {part for path in paths for part in path.split("/")}
    waiting = [(folder, False) for folder in dict.fromkeys(folders)] if text else []
    while waiting:
        folder, is_package = waiting.pop()
        for name, is_folder in listing(folder):
            stem, suffix = os.path.splitext(name)  # noqa: PTH122
            if is_folder:
                if name in imported or name in named:
                    waiting.append((folder / name, name in imported))
            elif name in named:
                if suffix in CODE + _PROMPTS:
                    yield folder / name
            elif suffix in CODE and (stem in imported or (is_package and stem in _PACKAGE_FILES)):
                yield folder / name


def _listing(folder: Path) -> list[tuple[str, bool]]:
    """Return each entry's name and whether it is a folder. Links to folders are not followed."""
    with suppress(OSError), os.scandir(folder) as entries:
        visible = (entry for entry in entries if not entry.name.startswith((".", "node_modules")))
        return [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in visible]
    return []


def _content(path: Path) -> bytes | None:
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= _LARGEST_BYTES:
            return path.read_bytes()
    return None


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
