"""Reading the body of a provider's error. Providers disagree on status codes, so the body often decides."""

import re
from collections.abc import Iterator
from typing import Any

from nofluke.core.data import clip, structured, text_of

_MESSAGE_KEYS = ("error", "errors", "Error", "base_resp", "message", "Message", "detail", "msg", "status_msg")
_CODE_KEYS = ("code", "Code", "type", "status", "reason", "limit_source", "quotaId")
_DELAY_KEYS = ("retryDelay", "retry_delay", "retryAfter", "retry_after", "retry_after_seconds")
_ECHO_KEYS = ("input", "flagged_input", "failed_generation")  # These quote the request or the model.
_DEPTH = 12
_REJECTED = re.compile(r"unsupported|not (supported|permitted|allowed)|unknown|unrecognized|remov", re.I)

_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600}
_AMOUNT = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|mil|s|m|h)[a-z]*", re.I)
_DELAY = re.compile(rf"(?:retry|try again|wait)(?: in| after| for)? ((?:{_AMOUNT.pattern} ?)+)", re.I)


class ErrorBody:
    """The codes and message in an error's body. `sent` is the request, which the message may quote."""

    def __init__(self, body: Any, sent: str = "") -> None:
        self._fields = list(_fields_in(body, _DEPTH))
        self._sent = sent
        # A gateway may keep the original provider's message in `raw`.
        self._text = " ".join([message_of(body), *(message_of(v) for k, v in self._fields if k == "raw")])
        self._codes = " ".join(str(value) for key, value in self._fields if key in _CODE_KEYS)
        self.is_web_page = isinstance(body, str) and bool(re.match(r"\s*<(!doctype html|html)", body, re.I))

    def has_code(self, pattern: str) -> bool:
        return re.search(pattern, self._codes, re.I) is not None

    def mentions(self, pattern: str) -> bool:
        """Search the message, ignoring matches that the request has too: a case may be about a bad key."""
        return any(found[0] not in self._sent for found in re.finditer(pattern, self._text, re.I))

    def rejects_field(self, field: str) -> bool:
        """Tell whether the message names a field of the request as one that should not be there."""
        return bool(_REJECTED.search(self._text) and re.search(rf"\b{re.escape(field)}\b", self._text))

    def has_field(self, name: str) -> bool:
        return any(key == name for key, _ in self._fields)

    def delay(self) -> float:
        """Return the longest wait that the body asks for, in seconds, or 0."""
        written = [f"{value}s" for key, value in self._fields if key in _DELAY_KEYS]
        written += [found[1] for found in _DELAY.finditer(self._text)]
        return max(map(_seconds_in, written), default=0.0)


def message_of(body: Any) -> str:
    """Return the message in an error's body, on one line."""
    data = body
    for _ in range(_DEPTH):
        data = structured(data)
        if isinstance(data, list) and data and isinstance(data[0], dict) and "error" in data[0]:
            data = data[0]  # Gemini wraps its error in a list.
        if not isinstance(data, dict) or not (key := next(filter(data.get, _MESSAGE_KEYS), None)):
            break
        # Some put the status's name under `error`, and the message beside it.
        is_label = isinstance(data[key], str) and isinstance(data.get("message"), str) and data["message"]
        data = f"{data[key]}: {data['message']}" if is_label and key != "message" else data[key]
    return clip(" ".join(text_of("" if data is None else data).split()), 400)


def describe_status(host: str, status: int, message: str) -> str:
    return f"{host} answered {status}: {message}" if message else f"{host} answered {status}"


def _fields_in(data: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield the key and value of every scalar in nested data."""
    if not depth or not isinstance(data := structured(data), list | dict):
        return
    pairs = data.items() if isinstance(data, dict) else [("", item) for item in data]
    for key, value in pairs:
        if not isinstance(value, list | dict | None):
            yield key, value
        if key not in _ECHO_KEYS:
            yield from _fields_in(value, depth - 1)


def _seconds_in(duration: str) -> float:
    return sum(float(amount) * _SECONDS[unit.lower()] for amount, unit in _AMOUNT.findall(duration))
