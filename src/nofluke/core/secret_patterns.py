"""Finding the secrets that a text gives away itself, such as `Bearer X` or the password in a URL."""

import re
import string
from binascii import a2b_base64
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote

from nofluke.core.secret_names import Kind, Source, is_secret, is_stand_in, is_words, kind_of


class Found(NamedTuple):
    """Where a secret stands in a text, and the values to look out for elsewhere because of it."""

    start: int
    end: int
    values: tuple[str, ...]


# Text with none of these, in lower case, has nothing to find. That is nearly all text, so it must be quick.
_NAME_HINTS = ("key", "token", "secret", "pass", "pwd", "auth", "cookie", "credential", "jwt", "sig")
_ISSUER_HINTS = ("sk-", "k_live_", "ghp_", "gho_", "ghs_", "_pat_", "xox", "akia", "aiza", "hf_", "eyj")
_HINTS = (*_NAME_HINTS, *_ISSUER_HINTS, "bearer", "basic ", "@", "curl ")

_NAME_CHARS = string.ascii_letters + string.digits + "_-"
_QUOTE = r"""(?:\\{0,15}["']|&quot;|&#x27;|&#3[49];|%22)"""
_NAMED = (
    rf"(?P<name>(?:{'|'.join(_NAME_HINTS)})[\w-]{{0,30}}+)(?P<closed>{_QUOTE})?"
    r"(?P<sign> ?(?:=>|=(?!=)|:(?![:/])|%3[ad]) {0,8}|, ?| +)"
    rf"(?P<quote>{_QUOTE})?(?P<scheme>(?:bearer|basic|token|api-?key)(?: +|%20))?"
)
# A `&`, `;` or `,` may be part of a password, unless another `name=` follows it.
_VALUE_END = r"""[\s"'`<>\\]|[&;,][\w .-]{1,30}=|&(?:amp|quot|#x?\d+);|%2[26]|\Z"""
_LOGIN = (
    r"""://(?P<user>[^\s/:@"<>\[?#]{0,200}+)"""
    r"""(?::(?P<password>[^\s/"<>]{1,500}|(?!\d{1,5}\b)[^\s"<>@]{1,100}))?@(?=[\w\[/])"""
)
_CURL_LOGIN = r"""\s(?:-u|--user)[ =]["']?(?P<user>[\w.@-]{1,200}):(?P<password>[^\s"'\\]+)"""
_BEARER = r"bearer(?: +|%20)([\w.~+/=-]*[\w=])"
_BASIC = r"basic +([a-z0-9+/]{8,}={0,2})"
_ISSUED = (
    r"sk-[\w-]{20,}|[sr]k_live_\w{16,}|gh[pos]_\w{30,}|github_pat_\w{30,}|xox[abps]-[\w-]{20,}"
    r"|AKIA[A-Z0-9]{16}\b|AIza[\w-]{35}|hf_[A-Za-z0-9]{30,}|eyJ[\w-]{8,}+(?:\.[\w-]{8,}+){0,2}"
)
_PRIVATE_KEY = r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----\s*((?:[\w+/=\s]|\\+[nr/])*+)"


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.A)


def has_hint(text: str) -> bool:
    """Return False if `text`, or the data that it is the JSON of, cannot give a secret away."""
    lowered = text.lower().replace("_tokens", "")
    for hint in _HINTS:  # noqa: SIM110 (twice as quick as any(), and every trial comes here)
        if hint in lowered:
            return True
    return False


def secrets_in(text: str, source: Source = Source.PROSE) -> Iterator[Found]:
    """Yield each secret that `text` gives away. They may overlap, and come in no order."""
    if not has_hint(text):
        return
    # Positions must agree with `text`, and a few letters outside ASCII get longer in lower case.
    lowered = text.lower() if text.isascii() else text.encode("ascii", "replace").decode().lower()
    yield from _named(text, lowered, source)
    if "@" in text:
        yield from _logins(text, _LOGIN)
    if "curl " in text:
        yield from _logins(text, _CURL_LOGIN)
    if "bearer" in lowered or "basic " in lowered:
        yield from _schemes(text, lowered, source)
    if any(hint in lowered for hint in _ISSUER_HINTS):
        yield from _issued(text)
    if "PRIVATE KEY" in text:
        for match in _compiled(_PRIVATE_KEY).finditer(text):
            if lines := re.findall(r"(?<!\\)[\w+/=]{32,}", match[1]):
                yield Found(*match.span(1), tuple(lines))


def secrets_in_field(kind: Kind, value: str, source: Source) -> Iterator[Found]:
    """Yield the secrets in the whole value of a field or a variable, whose name is of this kind."""
    start, end = len(value) - len(value.lstrip()), len(value.rstrip())
    if kind is Kind.COOKIES and "=" in value.rstrip("="):
        for cookie in _compiled(r"=([^;\s]+)").finditer(value):
            if is_secret(kind, cookie[1], source) and not re.fullmatch(r"[a-z.]*\.[a-z]+", cookie[1][:99]):
                yield Found(*cookie.span(1), (cookie[1],))
        return
    if scheme := _compiled(r"(?i)(?:bearer|basic|token|api-?key) +(?=\S+\s*$)").match(value, start):
        kind, start, source = Kind.KEY, scheme.end(), Source.SETTING  # There is no doubt left.
    if is_secret(kind, secret := value[start:end], source):
        # A variable may list several keys. A sentence in a `password` field may be only a complaint.
        parts = secret.split(",") if kind is not Kind.PASSWORD and "," in secret else []
        whole = [] if " " in secret and source is not Source.SETTING else [secret]
        yield Found(start, end, (*whole, *(part for part in parts if is_secret(kind, part, source))))


def _named(text: str, lowered: str, source: Source) -> Iterator[Found]:
    """Yield the values of `name=X`, `"name": "X"`, `Name: X` and `--name X`."""
    position = bare_end = 0
    while match := _compiled(_NAMED).search(lowered, position):
        position, start, sign = match.end("name"), match.end(), match["sign"].strip()
        lead = text[max(0, match.start() - 40) : match.start()]
        before = lead.rstrip(_NAME_CHARS)
        name = (lead[len(before) :] + text[match.start() : position])[before.endswith("\\") :]
        is_option = name.startswith("-")
        if (sign in ("", ",") and not is_option) or (kind := kind_of(name)) is None:
            continue
        in_query = before.endswith(("?", "&", ";")) and match["sign"] == "="
        is_assigned = in_query or (name.isupper() and match["sign"] == "=") or bool(match["scheme"])
        end = _closing_quote(lowered, match["quote"], start) if match["quote"] else None
        if end is not None:
            # In `input("Password: ") + "x"`, the quote after the name does not open a value.
            is_assigned = bool(match["closed"]) or lowered[start : start + 1] not in " ),"
        elif kind is Kind.COOKIES and sign == ":":
            end = _first(r"""["'\n]|\\[nr]|\Z""", lowered, start)
            is_assigned = "=" in text[start:end]
        else:
            if bare_end <= start:  # Or else `key=key=key=` would be read to its end again and again.
                bare_end = _first(_VALUE_END, lowered, start)
            end = bare_end
            while end > max(start, bare_end - 8) and text[end - 1] in ".,;:)]}":
                end -= 1
        if match["scheme"] or (kind is Kind.SIGNATURE and in_query):
            kind = Kind.KEY if match["scheme"] else Kind.UNSURE
        trust = source if source is Source.SETTING or not is_assigned else Source.FIELD
        if source is Source.SETTING and not (is_assigned or is_option or sign == "=" or "-" in name):
            trust = Source.PROSE  # A prompt among the settings.
        if kind is Kind.COOKIES:
            position = max(position, end)
        elif not is_secret(kind, text[start : min(end, start + 200)], trust):
            continue
        for found in secrets_in_field(kind, text[start:end], trust):
            position = end
            decoded = [unquote(value) for value in found.values if in_query and "%" in value]
            yield Found(start + found.start, start + found.end, (*found.values, *decoded))


def _first(pattern: str, text: str, start: int) -> int:
    match = _compiled(pattern).search(text, start)
    return match.start() if match else len(text)


def _closing_quote(text: str, quote: str, start: int) -> int | None:
    end = _first(rf"(?<!\\){re.escape(quote)}|\n", text, start)
    return end if text.startswith(quote, end) else None


def _logins(text: str, pattern: str) -> Iterator[Found]:
    for match in _compiled(pattern).finditer(text):
        user, password = match["user"], match["password"]
        if password and password != user and not is_stand_in(password):
            yield Found(*match.span("password"), (password, unquote(password)))
        elif not password and len(user) >= 12 and not is_words(user) and not is_stand_in(user):
            yield Found(*match.span("user"), (user,))  # As in https://TOKEN@host.


def _schemes(text: str, lowered: str, source: Source) -> Iterator[Found]:
    for match in _compiled(_BEARER).finditer(lowered):
        token, is_all = text[match.start(1) : match.end(1)], match.span() == (0, len(text))
        if is_secret(Kind.KEY, token, Source.FIELD if is_all and source is Source.PROSE else source):
            yield Found(*match.span(1), (token,))
    for match in _compiled(_BASIC).finditer(lowered):
        encoded = text[match.start(1) : match.end(1)]
        try:
            login = a2b_base64(encoded, strict_mode=True).decode()
        except ValueError:
            continue
        if ":" in login and login.isprintable():
            user, _, password = login.partition(":")
            yield Found(*match.span(1), (encoded, password or user))


def _issued(text: str) -> Iterator[Found]:
    """Yield the keys whose issuer gives them a form of their own."""
    for match in _compiled(_ISSUED).finditer(text):
        before = text[max(0, match.start() - 3) : match.start()]
        in_a_word = before[-1:].isalnum() and not re.search(r"\\[nrt]$|%..$", before)  # As in "task-".
        is_other_json = match[0].startswith("eyJ") and match[0].count(".") < 2  # Such as a page's cursor.
        if not (in_a_word or is_other_json or is_words(match[0])):
            yield Found(*match.span(), (match[0],))
