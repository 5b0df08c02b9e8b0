"""Keeping secrets out of whatever is stored or printed.

The `hide` functions learn secrets from the environment and from settings. The `redact` functions blank those,
and also any that the text gives away itself. Agents and checks always work with the real text.
"""

import json
import os
import re
import weakref
from binascii import a2b_base64, b2a_base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial, wraps
from itertools import islice
from typing import Any
from urllib.parse import unquote, unquote_plus, urlsplit, urlunsplit

from nofluke.core.known_secrets import KnownSecrets, Secret, Span
from nofluke.core.secret_names import (
    SHORTEST,
    STAND_INS,
    Kind,
    Source,
    is_ordinary,
    is_secret,
    is_words,
    kind_of,
)
from nofluke.core.secret_patterns import has_hint, secrets_in, secrets_in_field
from nofluke.core.trial import current_trial

MARK = "[secret]"

_LEARNED_AT_ONCE = 100  # From one text or trace. Any more are blanked only where they give themselves away.
_LASTING_VARIABLES = 100
_SETTINGS_DEPTH = 20
_OBJECT_DEPTH, _OBJECT_ITEMS = 3, 200
_SCHEME = r"(?i)(?:bearer|basic|token|api-?key) +(\S+)"
_HEADER = r"(?i)(?:\w+-[\w-]+|authorization|cookie)$"
_URL = r"(?i)[a-z][a-z0-9+.-]*://"
_IMAGE = r";base64,((?:iVBORw0KGg|/9j/|R0lGOD|UklGR)[A-Za-z0-9+/]{1000,}+=*)"  # PNG, JPEG, GIF or WebP.
_PDF_START = "JVBERi0"  # In base64.
_DOCUMENT = (
    rf"(?:data:(?:text/[\w.+-]{{1,40}}|application/json)(?:;[\w=.+-]{{1,80}}){{0,4}};base64,|(?={_PDF_START}))"
    r"([A-Za-z0-9+/]{16,}+=*)"
)

_known = KnownSecrets()
_assigned: set[str] = set()  # Variables that were set to a secret while this process ran.


def hide(value: str) -> None:
    """Blank `value` from now on. If a trial is running, it is forgotten some time after that has ended."""
    _learn(value, configured=True, lasting=current_trial.get() is None)


def _learn(value: str, *, configured: bool, lasting: bool, variable: tuple[str, str] | None = None) -> None:
    value = value.strip()
    if len(value) < SHORTEST or value.lower() in STAND_INS:
        return
    trial = current_trial.get()
    for spelling in (value, *(_in_base64(value) if configured else ())):
        secret = Secret(spelling, configured, *(variable or (None, None)))
        secret.trial = None if trial is None else weakref.ref(trial)
        _known.add(secret, lasting=lasting)


def _in_base64(value: str) -> Iterator[str]:
    """Yield how `value` reads within longer base64, which depends on how many bytes come before it."""
    for before in range(3 if 8 <= len(value) <= 200 else 0):
        data = b" " * before + value.encode(errors="replace")
        yield b2a_base64(data).decode()[before and before + 1 : len(data) * 4 // 3]


def new_secrets() -> list[Any]:
    """Return what this process has learned since it was last asked, as JSON data for `learn_secrets`.

    A child process calls this before each message to its parent. The list is nearly always empty.
    """
    return [[secret.value, secret.configured, lasting] for secret, lasting in _known.take_unshared()]


def learn_secrets(secrets: Sequence[Any]) -> None:
    """Take in what `new_secrets` returned in another process, before storing or printing its message."""
    for value, configured, lasting in secrets:
        _known.add(Secret(value, configured), lasting=lasting)


@cache
def hide_environment() -> None:
    """Hide the secrets in the environment, and each that is put there later. Call it as a process starts."""
    putenv = os.putenv

    @wraps(putenv)
    def watched_putenv(name: Any, value: Any, /) -> None:
        putenv(name, value)
        _hide_assigned(os.fsdecode(name), os.fsdecode(value))

    # Each change to os.environ goes through here, so even a key that is soon removed again is seen.
    # An audit hook would see it too, but it runs for every id(), and halves the speed of deepcopy.
    os.putenv = watched_putenv
    for name, value in list(os.environ.items()):
        for secret in secrets_of_variable(name, value):
            _learn(secret, configured=True, lasting=True)


def _hide_assigned(name: str, value: str) -> None:
    secrets = secrets_of_variable(name, value)
    # The first value is likely the one key of the whole run. Later ones may be new in each trial.
    is_first = name not in _assigned and len(_assigned) < _LASTING_VARIABLES
    if secrets and is_first:
        _assigned.add(name)
    for secret in secrets:
        _learn(secret, configured=True, lasting=is_first, variable=(name, value))


def secrets_of_variable(name: str, value: str) -> list[str]:
    """Return the secrets in an environment variable or a setting: all of its value, parts, or none."""
    if name in ("PWD", "OLDPWD"):
        return []
    found = list(secrets_in(value, Source.SETTING))
    if kind := kind_of(name):
        found += secrets_in_field(kind, value, Source.SETTING)
    secrets = [secret for one in found for secret in one.values]
    if "webhook" in name.lower() and re.match(_URL, value):  # Whoever knows the path may post there.
        secrets += [part for part in value.split("/")[3:] if len(part) >= 12 and not is_words(part)]
    elif name in ("-u", "--user") or ("@" in value and re.search("(?i)url|dsn|conn", name)):
        login = re.fullmatch(r"([\w.@-]+):(?!//)(\S+)", value if name[0] == "-" else value.rpartition("@")[0])
        secrets += [login[2]] if login and login[1] != login[2] else []
    return secrets


def hide_in_settings(settings: Any, name: str = "", depth: int = _SETTINGS_DEPTH) -> None:
    """Hide the secrets at any depth of an agent's or a check's settings, such as `params` or `command`."""
    if isinstance(settings, str):
        for secret in secrets_of_variable(name, settings):
            hide(secret)
    elif depth <= 0 or settings is None or isinstance(settings, bool | float):
        return
    elif isinstance(settings, int):
        if kind_of(name) is Kind.PASSWORD:
            hide(str(settings))
    elif isinstance(settings, bytes):
        hide_in_settings(settings.decode(errors="replace") if kind_of(name) else "", name)
    elif isinstance(settings, dict | list | tuple):
        if depth <= _OBJECT_DEPTH and len(settings) > _OBJECT_ITEMS:
            return  # An object's data, such as the documents of an index.
        for inner, value in list(_named_items(settings, name)):
            hide_in_settings(value, inner, depth - 1)
    elif isinstance(settings, partial):
        hide_in_settings(settings.keywords, "", depth - 1)
    elif hasattr(type(settings), "get_secret_value"):  # pydantic's SecretStr.
        hide_in_settings(settings.get_secret_value(), "password", depth - 1)
    elif not callable(settings):
        # A client or a configuration object. It may lead to the whole program, so this goes only so far.
        hide_in_settings(_attributes(settings), "", min(depth - 1, _OBJECT_DEPTH))


def _attributes(thing: object) -> dict[str, Any]:
    """Return an object's own attributes, without running any of its properties."""
    state = object.__getstate__(thing)
    parts = state if isinstance(state, tuple) else (state,)  # The second has those in `__slots__`.
    return {name: value for part in parts if isinstance(part, dict) for name, value in part.items()}


def _named_items(data: Mapping[Any, Any] | Sequence[Any], name: str) -> Iterator[tuple[str, Any]]:
    """Yield each value in a mapping or a list, with the name that says most about it."""
    kind = kind_of(name) if name else None
    if isinstance(data, Mapping):
        label = data.get("name", data.get("key")) if "value" in data else None
        for key, value in data.items():
            own = label if key == "value" and isinstance(label, str) else str(key)
            # In `api_keys: {openai: X}`, X may be a key. In `credentials: {user: X}`, it is not.
            yield "key" if kind and not kind_of(own) and own not in ("id", "name", "user") else own, value
        return
    before = None
    for position, value in enumerate(data):
        is_option = isinstance(before, str) and before.startswith("-") and not re.search("[= ]", before)
        is_header = position == 1 and len(data) == 2 and isinstance(before, str) and re.match(_HEADER, before)
        if name == "auth" and position == 1 and len(data) == 2:  # As requests and httpx take a login.
            yield "password", value
        elif (is_option or is_header) and not (isinstance(value, str) and value.startswith("--")):
            yield str(before), value
        else:
            yield name, value
        before = value


def is_secret_name(name: str) -> bool:
    """Return whether a setting of this name is left out of fingerprints, so that its value may change.

    Stored fingerprints depend on this rule, so it must not change. It does not decide what is blanked.
    """
    endings = "key|token|secret|password|passwd|credentials?|signature|auth|authorization|cookie|jwt"
    return re.search(f"(?i)({endings})$", name) is not None


def hide_in_url(url: str) -> str:
    """Hide a URL's password and keys, and return the URL without them."""
    parts = urlsplit(url)
    user = parts.username or ""
    found, public = [parts.password or (user if is_secret(Kind.KEY, user, Source.SETTING) else "")], []
    for pair in parts.query.split("&"):
        name, _, value = pair.partition("=")
        if is_secret_name(name) or name in ("sig", "code"):
            found.append(value if kind_of(name) or name == "code" else "")
        else:
            public.append(pair)
    for value in found:
        for spelling in {value, unquote(value), unquote_plus(value)} - {""}:
            hide(spelling)
    return urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], query="&".join(public)))


def hide_in_value(name: str, value: str) -> str:
    """Hide what is secret in a header, a variable or an option, and return what belongs in a fingerprint."""
    hide_in_settings(value, name)
    scheme = re.fullmatch(_SCHEME, value.strip())
    if is_secret_name(name) or (scheme and value.lower().startswith("bearer")):
        if scheme:
            hide(scheme[1])  # A server quotes the token without its "Bearer".
        elif (kind := kind_of(name)) and not is_ordinary(kind, value):
            hide(value)
        return MARK
    try:
        return hide_in_url(value) if re.match(_URL, value) else value
    except ValueError:
        hide(value)  # There is no telling where its password ends.
        return MARK


def hide_in_command(argv: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """Hide the secrets that a process is started with, and return the rest of its arguments and variables."""
    public = []
    for before, argument in zip(["", *argv], argv, strict=False):
        name, equals, value = argument.partition("=")
        if equals and not re.match(_URL, argument):
            public.append(f"{name}={hide_in_value(name, value)}")
        else:
            follows_option = before.startswith("-") and "=" not in before and not argument.startswith("-")
            public.append(hide_in_value(before if follows_option else "", argument))
    return [*public, *(f"{name}={hide_in_value(name, env[name])}" for name in sorted(env))]


def redact(text: str) -> str:
    """Return `text` with each secret replaced by MARK."""
    return _Redaction().text(text) if may_hold_secret(text) else text


def redact_configured(text: str) -> str:
    """Blank only the secrets of the environment and the settings, for a text that must stay the same."""
    return _blanked(text, _known.spans(text, configured_only=True))


def redact_repeatably(text: str) -> str:
    """Also blank the secrets that `text` gives away. What trials have shown plays no part."""
    if not may_hold_secret(text):
        return text
    found = [(one.start, one.end) for one in secrets_in(text)]
    return _blanked(text, [*found, *_known.spans(text, configured_only=True)])


def pdf_holds_secret(content: bytes) -> bool:
    from nofluke.core.pdf_text import text_of_pdf

    return _holds_secret(text_of_pdf(content))


def _holds_secret(text: str) -> bool:
    """Tell whether a document's text has a secret, also one that a line break has cut in two."""
    return any(secrets_in(text)) or bool(_known.spans(text) or _known.spans(text.replace("\n", "")))


def _documents_with_secrets(text: str) -> list[Span]:
    """Return where `text` has a PDF or a text file in base64 that holds a secret."""
    if _PDF_START not in text and "data:text/" not in text and "data:application/json" not in text:
        return []
    return [found.span(1) for found in re.finditer(_DOCUMENT, text) if _holds_secret(_text_in(found[1]))]


@lru_cache(maxsize=256)  # Every trial of a case has the same ones.
def _text_in(encoded: str) -> str:
    from nofluke.core.pdf_text import text_of_pdf

    try:
        content = a2b_base64(encoded + "==")
    except ValueError:
        return ""
    return text_of_pdf(content) if encoded.startswith(_PDF_START) else content.decode(errors="replace")


def redact_data(data: Any, *, learn: bool = True) -> Any:
    """Return a copy of JSON data in which each secret is replaced by MARK.

    With `learn`, a secret that the data gives away is also blanked wherever it turns up later.
    """
    if not learn:
        return _Redaction(room=0).data(data)
    redaction = _Redaction()
    blanked = redaction.data(data)
    # A token in a tool's arguments may also stand in the output, which came before it.
    return _Redaction(room=0).data(data) if redaction.room < _LEARNED_AT_ONCE else blanked


# What json.dumps makes anew for each call, which takes longer than encoding a short trace.
_pieces_of = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, json.JSONEncoder().default, json.encoder.encode_basestring_ascii, None, ":", ",", False, False, True
)


def _encode(data: Any) -> str:
    return "".join(_pieces_of(data, 0))


def redacted_json(data: Any) -> str:
    """Return ASCII JSON with no secret in it. ASCII, so that NUL and lone surrogates survive SQLite."""
    text = _encode(data)
    if not may_hold_secret(text):
        return text
    if ";base64," not in text:
        return _encode(redact_data(data))
    # In an image, the patterns are slow, and what they find is chance. So it is set aside meanwhile.
    images: list[str] = []
    mark = f"#{os.urandom(8).hex()}#"

    def set_aside(image: re.Match[str]) -> str:
        if _known.by_value and _known.spans(image[1]):
            return image[0]
        images.append(image[1])
        return f";base64,{mark}{len(images) - 1}#"

    text = _encode(redact_data(json.loads(re.sub(_IMAGE, set_aside, text))))
    return re.sub(rf"{mark}(\d+)#", lambda place: images[int(place[1])], text)


def may_hold_secret(text: str) -> bool:
    """Return False, quickly, if there is no secret in `text` or in the data that it is the JSON of."""
    if len(text) < SHORTEST:
        return False
    if has_hint(text) or (_known.by_value and _known.may_be_in(text)):
        return True
    return bool(_documents_with_secrets(text))


@dataclass(slots=True)
class _Redaction:
    """One pass over a text or some data. It learns the secrets that it finds, while it has room."""

    room: int = _LEARNED_AT_ONCE

    def text(self, text: str, kind: Kind | None = None) -> str:
        found = [*secrets_in(text), *(secrets_in_field(kind, text, Source.FIELD) if kind else ())]
        if found:
            for value in islice((value for one in found for value in one.values), self.room):
                self.room -= 1
                _learn(value, configured=False, lasting=False)
        known = _known.spans(text) if _known.by_value else []
        return _blanked(
            text, [*known, *_documents_with_secrets(text), *((one.start, one.end) for one in found)]
        )

    def data(self, data: Any, name: str = "") -> Any:
        if isinstance(data, str):
            kind = kind_of(name)
            return self.text(data, kind) if kind or may_hold_secret(data) else data
        if isinstance(data, dict):
            values = [self.data(value, inner) for inner, value in _named_items(data, name)]
            return dict(zip(map(self._key, data), values, strict=True))
        if isinstance(data, list | tuple):
            return [self.data(value, inner) for inner, value in _named_items(data, name)]
        if type(data) is int and kind_of(name) is Kind.PASSWORD and data > 999:
            return self.text(str(data), Kind.PASSWORD)
        return MARK if str(data) in _known.by_value else data

    def _key(self, key: Any) -> Any:
        # Short keys in lower case are field names, ours among them, and must stay readable.
        if not isinstance(key, str) or (len(key) <= 18 and key.islower() and key.replace("_", "").isalpha()):
            return key
        return self.text(key) if may_hold_secret(key) else key


def _blanked(text: str, spans: list[Span]) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done and end > start:
            pieces += [text[done:start], MARK]
        done = max(done, end) if end > start else done
    return "".join(pieces) + text[done:] if pieces else text
