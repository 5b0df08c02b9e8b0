"""Seals the hash of a request that holds a secret, so that nobody can test guesses against a recording.

The replay key is kept apart from the store and the project, since both get shared.
"""

import hmac
import os
import secrets
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

from nofluke.core.errors import NoflukeError

_SEALED = "sealed:"
_SHORTEST = 32


def is_sealed(request_hash: str) -> bool:
    return request_hash.startswith(_SEALED)


def sealed(request_hash: str) -> str:
    """Return a hash that only a holder of the replay key can compute."""
    if is_sealed(request_hash):
        return request_hash
    key = _replay_key().encode(errors="replace")
    return _SEALED + hmac.digest(key, request_hash.encode(), "sha256").hex()[:32]


def _replay_key() -> str:
    if not (key := os.environ.get("NOFLUKE_REPLAY_KEY", "").strip()):
        return _key_under(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
    if len(key) < _SHORTEST:
        problem = f"NOFLUKE_REPLAY_KEY has fewer than {_SHORTEST} characters, so it could be guessed"
        raise NoflukeError(problem, "set it to the output of `openssl rand -hex 32`")
    return key


@cache
def _key_under(state_folder: str) -> str:
    """Return the user's key, making it if need be. If it cannot be saved, it lasts for this process."""
    fresh = secrets.token_hex(32)
    with suppress(OSError, RuntimeError, ValueError):
        path = Path(state_folder, "nofluke", "replay.key").expanduser()
        if not path.exists():
            _create(path, fresh)
        if len(saved := path.read_text().strip()) >= _SHORTEST:
            return saved
    return fresh


def _create(path: Path, key: str) -> None:
    """Write the file whole and for its owner alone, unless another process does so first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=path.parent) as file, suppress(FileExistsError):
        file.write(key + "\n")
        file.flush()
        os.link(file.name, path)
