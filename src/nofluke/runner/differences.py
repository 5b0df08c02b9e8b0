"""Finds where a request first differs from the recorded one, to say why a trial went live."""

import json
from itertools import zip_longest
from os.path import commonprefix
from typing import Any

from nofluke.core.call_log import CallLog, LoggedCall
from nofluke.core.data import UNSET
from nofluke.store.replay_key import is_sealed

_BEFORE, _AFTER = 30, 50  # Characters shown around the first one that differs.


def difference_of(old_log: CallLog, old: LoggedCall | None, new_log: CallLog, number: int) -> dict[str, Any]:
    """Return the `call`'s number, the `place` in it, and the `recorded` and `new` text there.

    Both logs are as they were stored, so that no secret is shown. `old` is None if no recorded call was left.
    """
    new = new_log.calls[number]
    found = {"call": number + 1, "place": None, "recorded": None, "new": None}
    if old is None:
        return found | {"place": "one more call than was recorded"}
    before = {"address": old.target, **old_log.request_of(old)}
    after = {"address": new.target, **new_log.request_of(new)}
    if first := _first_difference(before, after, ""):
        place, recorded, now = first
        return found | {"place": place.lstrip("."), **_excerpts(_text(recorded), _text(now))}
    if is_sealed(old.key):
        return found | {"place": "a secret in it, or else NOFLUKE_REPLAY_KEY is not the one that recorded it"}
    return found | {"place": "a secret, or a part that was too large to keep"}


def _first_difference(old: Any, new: Any, place: str) -> tuple[str, Any, Any] | None:
    if isinstance(old, dict) and isinstance(new, dict):
        inner = [(old.get(key, UNSET), new.get(key, UNSET), f"{place}.{key}") for key in old | new]
    elif isinstance(old, list) and isinstance(new, list):
        pairs = zip_longest(old, new, fillvalue=UNSET)
        inner = [(one, other, f"{place}[{index}]") for index, (one, other) in enumerate(pairs)]
    else:
        inner = []
    for one in inner:
        if found := _first_difference(*one):
            return found
    return None if type(old) is type(new) and _text(old) == _text(new) else (place, old, new)


def _text(value: Any) -> str:
    if value is UNSET:
        return "(nothing)"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _excerpts(recorded: str, new: str) -> dict[str, str]:
    same = len(commonprefix([recorded, new]))  # noqa: RUF071  These are texts, not paths.
    start, stop = max(0, same - _BEFORE), same + _AFTER

    def excerpt(text: str) -> str:
        return ("..." if start else "") + text[start:stop] + ("..." if text[stop:] else "")

    return {"recorded": excerpt(recorded), "new": excerpt(new)}
