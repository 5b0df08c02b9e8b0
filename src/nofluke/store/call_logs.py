"""The stored form of a trial's model calls: compressed JSON, with no secret in it."""

import json
import re
import zlib
from contextlib import suppress
from typing import Any

from nofluke.core import limits
from nofluke.core.call_log import CallLog, Layout, LoggedCall, RawReply
from nofluke.core.data import digest
from nofluke.core.secrets import MARK, may_hold_secret, redact, redact_data
from nofluke.store.replay_key import sealed
from nofluke.store.reply_secrets import holds_secret

_BASE64 = re.compile(r'(?<=[,"])[A-Za-z/][A-Za-z0-9+/]{1000,}+=*')
_NOT_KEPT = "[not kept]"
_UNPACKED_BYTES = 8 * limits.RECORDED_REPLY_CHARS  # JSON's escapes take up to six bytes a character.


def packed(log: CallLog) -> bytes:
    """Return a log in its stored form."""
    try:
        return compressed(log_to_data(log))
    except RecursionError:  # It is nested too deeply to search for secrets.
        return compressed({"withheld": True})


def compressed(data: Any) -> bytes:
    return zlib.compress(json.dumps(data, separators=(",", ":")).encode())


def unpacked(stored: bytes) -> CallLog | None:
    """Return the log that `packed` stored, or None if it is damaged."""
    with suppress(zlib.error, ValueError):
        return log_from_data(json.loads(zlib.decompressobj().decompress(stored, _UNPACKED_BYTES)))
    return None


def is_withheld(stored: bytes) -> bool:
    """Tell whether a stored log has lost its replies, without unpacking it."""
    with suppress(zlib.error):
        return zlib.decompressobj().decompress(stored, 16).startswith(b'{"withheld"')
    return False


def log_to_data(log: CallLog) -> dict[str, Any]:
    """Return a log as JSON data. If any reply cannot be kept exactly as it was, none is."""
    replies = [call.reply for call in log.calls if call.reply]
    is_too_large = sum(len(reply.body) for reply in replies) > limits.RECORDED_REPLY_CHARS
    if log.withheld or is_too_large or any(map(holds_secret, replies)):
        return {"withheld": True}
    parts, blanked = _parts_to_keep(log)
    calls = [_call_to_data(call, blanked) for call in log.calls]
    return {"calls": calls, "parts": parts, "timed_out": log.timed_out}


def _call_to_data(call: LoggedCall, blanked: set[int]) -> dict[str, Any]:
    target = redact(call.target)
    # With the rest of the request beside it, a plain hash would confirm a guess at what was blanked.
    has_secret = MARK in target or (bool(blanked) and _uses_any(call.layout, blanked))
    return {
        "key": sealed(call.key) if has_secret else call.key,
        "target": target,
        "layout": _layout_to_data(call.layout),
        "started": round(call.started, 4),
        "seconds": round(call.seconds, 4),
        "reply": call.reply,
        "abandoned": call.abandoned,
    }


def _uses_any(layout: Layout, parts: set[int]) -> bool:
    fields = (value if isinstance(value, list) else [value] for value in layout.values())
    return not all(map(parts.isdisjoint, fields))


def log_from_data(data: Any) -> CallLog | None:
    """Read what `log_to_data` returned. Return None if it is damaged."""
    with suppress(LookupError, TypeError, ValueError, AttributeError, RecursionError):
        if data.get("withheld"):
            return CallLog(withheld=True)
        parts = [json.dumps(part) for part in data["parts"]]
        calls = [_call_from_data(call, len(parts)) for call in data["calls"]]
        return CallLog(calls, parts, timed_out=bool(data["timed_out"]))
    return None


def _call_from_data(data: dict[str, Any], parts: int) -> LoggedCall:
    numbers, layout = range(parts), Layout()
    for name, value in data["layout"].items():
        if isinstance(value, list):
            layout[name] = [number for start, stop in value for number in numbers[start:stop]]
        else:
            layout[name] = numbers[value]
    reply = _reply_from_data(*data["reply"]) if data["reply"] else None
    started, seconds = float(data["started"]), float(data["seconds"])
    if not 0 <= started + seconds < 1e9:
        raise ValueError("not a time")
    abandoned = bool(data.get("abandoned"))
    return LoggedCall(str(data["key"]), str(data["target"]), layout, started, seconds, reply, abandoned)


def _reply_from_data(body: Any, content_type: Any, status: Any = 200) -> RawReply:
    if status != 200 and status not in range(400, 500):
        raise ValueError("not the status of a reply or a refusal")
    return RawReply(str(body), str(content_type), int(status))


def _layout_to_data(layout: Layout) -> dict[str, Any]:
    return {name: _ranges(value) if isinstance(value, list) else value for name, value in layout.items()}


def _ranges(numbers: list[int]) -> list[list[int]]:
    """Write consecutive numbers as a start and a stop, so that a long history takes no more room."""
    ranges: list[list[int]] = []
    for number in numbers:
        if ranges and ranges[-1][1] == number:
            ranges[-1][1] += 1
        else:
            ranges.append([number, number + 1])
    return ranges


def _parts_to_keep(log: CallLog) -> tuple[list[Any], set[int]]:
    """Return the requests' parts, and the numbers of those that held a secret.

    They serve only to show a difference, since requests match by key.
    """
    room, parts, blanked = limits.RECORDED_REQUEST_CHARS, [], set()
    names: dict[int, str] = {}
    for call in log.calls:
        names |= {number: name for name, number in call.layout.items() if isinstance(number, int)}
    for number, text in enumerate(log.parts):
        text = _BASE64.sub(lambda match: f"{match[0][:8]}... (hash {digest(match[0])})", text)
        room -= len(text)
        name, part = names.get(number, ""), json.loads(text)
        if may_hold_secret(f'"{name}":{text}'):
            (safe,) = redact_data({name: part}, learn=False).values()
            if safe != part:
                blanked.add(number)
            part = safe
        parts.append(part if room >= 0 else _NOT_KEPT)
    return parts, blanked
