"""Values that must never be stored or printed."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote, unquote, unquote_plus, urlsplit, urlunsplit

MARK = "[secret]"

# Blanking a shorter value, such as a port or "true", would garble ordinary output.
_SHORTEST = 6
_SECRET_NAME = re.compile(
    r"(key|token|secret|password|passwd|credentials?|signature|auth|authorization|cookie|jwt)$", re.I
)
_SCHEME = re.compile(r"(?:bearer|basic|token|api-?key) +(\S+)", re.I)
_URL = re.compile(r"[a-z][a-z0-9+.-]*://", re.I)

_known: tuple[str, ...] = ()  # Longest first, so a secret that holds another goes whole.
_in_json: tuple[str, ...] = ()
_as_keys: set[str] = set()  # Those that could not be one of our own field names.
_unshared: list[str] = []


def hide(value: str) -> None:
    """Blank `value` from now on, for the life of the process."""
    global _known, _in_json
    value = value.strip()
    if len(value) >= _SHORTEST and value not in _known:
        spellings = {value, quote(value, safe="", errors="replace"), json.dumps(value)[1:-1]}
        _known = tuple(sorted({*_known, *spellings}, key=len, reverse=True))
        _as_keys.update([] if re.fullmatch("[a-z_]+", value) else [value])
        _in_json = tuple(json.dumps(secret)[1:-1] for secret in _known)
        _unshared.append(value)


def new_secrets() -> list[Any]:
    """Return what this process has learned since it was last asked, as JSON data for `learn_secrets`.

    A child process calls this before each message to its parent. The list is nearly always empty.
    """
    return [_unshared.pop() for _ in range(len(_unshared))]


def learn_secrets(secrets: Sequence[Any]) -> None:
    """Take in what `new_secrets` returned in another process, before storing or printing its message."""
    for value in secrets:
        hide(value)


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def hide_environment() -> None:
    """An agent's exception may quote a key that the suite never mentions."""
    for name, value in os.environ.items():
        if is_secret_name(name) and len(value) >= 12:  # Shorter ones are stand-ins such as "ollama".
            hide(value)


def hide_in_url(url: str) -> str:
    """Hide a URL's password and keys, and return the URL without them."""
    parts = urlsplit(url)
    found, public = [parts.password or parts.username or ""], []
    for pair in parts.query.split("&"):
        name, _, value = pair.partition("=")
        if is_secret_name(name) or name in ("sig", "code"):
            found.append(value)
        else:
            public.append(pair)
    for value in found:
        for spelling in (value, unquote(value), unquote_plus(value)):
            hide(spelling)
    return urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], query="&".join(public)))


def hide_in_value(name: str, value: str) -> str:
    """Hide what is secret in a header, a variable or an option, and return what is not."""
    scheme = _SCHEME.fullmatch(value.strip())
    if is_secret_name(name) or (scheme and value.lower().startswith("bearer")):
        hide(scheme[1] if scheme else value)  # A server quotes the token without its "Bearer".
        if name.lower() == "cookie":
            for cookie in value.split(";"):
                hide(cookie.partition("=")[2])
        return MARK
    try:
        return hide_in_url(value) if _URL.match(value) else value
    except ValueError:
        hide(value)  # There is no telling where its password ends.
        return MARK


def hide_in_command(argv: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """Hide the secrets that a process is started with, and return the rest of its arguments and variables."""
    public = []
    for before, argument in zip(["", *argv], argv, strict=False):
        name, equals, value = argument.partition("=")
        if equals and not _URL.match(argument):
            public.append(f"{name}={hide_in_value(name, value)}")
        else:
            follows_option = before.startswith("-") and "=" not in before and not argument.startswith("-")
            public.append(hide_in_value(before if follows_option else "", argument))
    return [*public, *(f"{name}={hide_in_value(name, env[name])}" for name in sorted(env))]


def redact(text: str) -> str:
    for secret in _known:
        text = text.replace(secret, MARK)
    return text


_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def redacted_json(data: Any) -> str:
    """ASCII JSON with no secret in it. ASCII, so that NUL and lone surrogates survive SQLite."""
    text = _encode(data)
    return _encode(redact_data(data)) if _in_json and holds_secret(text) else text


def holds_secret(ascii_json: str) -> bool:
    return any(secret in ascii_json for secret in _in_json)


def redact_data(data: Any) -> Any:
    if isinstance(data, str):
        return redact(data)
    if isinstance(data, dict):
        # Short keys are field names, ours among them, and must stay readable.
        return {
            redact(key) if len(key) > 16 or key in _as_keys else key: redact_data(value)
            for key, value in data.items()
        }
    if isinstance(data, list | tuple):
        return [redact_data(item) for item in data]
    return MARK if str(data) in _known else data
