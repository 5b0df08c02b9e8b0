"""What a judge may consult besides its prompt and its code: files, folders, variables and headers.

A verdict is kept only while these stay the same. One too many costs a call to the judge, and one too few
gives a stale verdict, so whatever the judge's code or settings name is counted.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from nofluke.core.config import given
from nofluke.core.data import digest, text_of
from nofluke.core.protocols import Agent
from nofluke.core.references import leaves
from nofluke.core.secrets import secrets_of_variable
from nofluke.files.sources import CODE, hash_of

_READ_BY_SDKS = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL")
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9_]+\b")
_PATH = re.compile(r"""(?<![\w./-])(?:[\w-]*+[./][\w./-]*+|(?<=["'])[\w-]++(?=["']))""")
_MOST_FILES = 1_000  # Of one folder.


def settings_text(agent: Agent) -> str:
    """Return the texts in an agent's settings, each in quotes as code would have it."""
    return " ".join(f'"{leaf}"' for leaf in leaves(given(agent)) if isinstance(leaf, str))


def sent_along_by(agent: Agent) -> list[dict[str, str]]:
    """Return an agent's `env` and headers, of which its fingerprint leaves out some or all."""
    written = given(agent)
    extra_headers = written.get("settings", {}).get("extra_headers", {})
    return [
        _public_values(one) for one in (written.get("env", {}), written.get("headers", {}), extra_headers)
    ]


def variables_named_in(text: str) -> dict[str, str]:
    """Return a hash of each environment variable that some code names, or that a provider's SDK reads."""
    names = {*_VARIABLE.findall(text), *_READ_BY_SDKS}
    found = _public_values({name: os.environ[name] for name in names if name in os.environ})
    return {f"${name}": digest(value) for name, value in found.items()}


def _public_values(values: Mapping[str, Any]) -> dict[str, str]:
    """Return variables or headers without the credentials, which do not make a judge another judge."""
    texts = {name: text_of(value) for name, value in values.items()}
    return {name: text for name, text in texts.items() if not secrets_of_variable(name, text)}


def data_named_in(text: str, folders: Collection[Path]) -> dict[Path, str]:
    """Return a hash of each file of data and each folder that `text` names, relative to one of `folders`."""
    hashes = {}
    for name in set(_PATH.findall(text)):
        if not Path(name).name.strip(".") or name.endswith(CODE):
            continue
        for path in {Path(os.path.normpath(folder / name)) for folder in folders}:
            is_near = any(folder in path.parents for folder in folders)
            with suppress(OSError):  # The name may be too long for a file's.
                if path.is_file():
                    hashes[path] = _content_hash(path)
                elif is_near and path.is_dir() and not path.name.startswith("."):
                    hashes[path] = _folder_hash(path)
    return hashes


def _folder_hash(folder: Path) -> str:
    """A folder stands for the files whose names the code computes."""
    files = islice(_data_in(folder), _MOST_FILES)
    return digest([[path.relative_to(folder).as_posix(), _content_hash(path)] for path in files])


def _data_in(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__", "node_modules")))
        paths = (Path(parent, name) for name in sorted(names) if not name.endswith(CODE))
        yield from filter(Path.is_file, paths)


def _content_hash(path: Path) -> str:
    if hashed := hash_of(path):
        return hashed
    info = path.stat()  # It is too large to read each time.
    return digest([info.st_size, info.st_mtime_ns])
