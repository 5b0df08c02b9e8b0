"""Telling whether a case, a check or a judge is the same one in two runs.

Files of format 1 hold fingerprints that counted line ends, and only a Python check's own text.
Where that gives another value than today's, a case also carries it, under `former NAME`.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from nofluke.core.data import digest

Fingerprints = Mapping[str, str]
_Content = tuple[str | None, ...]

CASE_CONTENT = ("input", "expected value", "meta")  # With its checks, these make a case what it is.
_FORMER = "former "


class Fingerprint(NamedTuple):
    now: str
    former: str  # As format 1 computed it.


class Revised(str):
    """A text that format 1 fingerprints as it stands, and that is fingerprinted by `now` today."""

    now: str


def revised(former: str, now: str) -> Revised:
    text = Revised(former)
    text.now = now
    return text


def with_former(fingerprints: Mapping[str, Fingerprint | None]) -> dict[str, str]:
    """Return the fingerprints as a case carries them. One that is None is not known, and is left out."""
    known = {name: fingerprint for name, fingerprint in fingerprints.items() if fingerprint}
    former = {
        _FORMER + name: fingerprint.former
        for name, fingerprint in known.items()
        if fingerprint.former != fingerprint.now
    }
    return {name: fingerprint.now for name, fingerprint in known.items()} | former


def combined_fingerprint(checks: Iterable[str]) -> str:
    """Return the fingerprint of a case's checks as a whole, from the fingerprint of each."""
    return digest(sorted(checks))


def without_former(fingerprints: Fingerprints) -> dict[str, str]:
    """Return the fingerprints without their former values."""
    return {name: fingerprint for name, fingerprint in fingerprints.items() if not name.startswith(_FORMER)}


def only(fingerprints: Fingerprints, parts: tuple[str, ...]) -> dict[str, str]:
    """Return the fingerprints of some parts, with their former values."""
    return {
        name: fingerprint for name, fingerprint in fingerprints.items() if name.removeprefix(_FORMER) in parts
    }


def differs(old: Fingerprints, new: Fingerprints, name: str) -> bool:
    """Tell whether one part of a case was edited. A part that either side does not know was not."""
    if name not in old or name not in new:
        return False
    return old[name] not in (new[name], new.get(_FORMER + name)) and old.get(_FORMER + name) != new[name]


def same_content(old: Fingerprints, new: Fingerprints) -> bool:
    """Tell whether two cases are the same apart from their checks."""
    return not any(differs(old, new, name) for name in CASE_CONTENT)


def same_judge(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Tell whether two judges are set up alike. Which version of a model answered is not looked at."""
    key = "content" if "content" in old and "content" in new else "fingerprint"
    return bool(old.get(key) == new.get(key))


def match_cases(before: Mapping[str, Fingerprints], after: Mapping[str, Fingerprints]) -> dict[str, str]:
    """Return, for each id of `after`, the id that the case had in `before`. A new case is left out.

    A case keeps its id unless its question has moved to another id: then it was renamed.
    """
    matched = {key: key for key, new in after.items() if key in before and same_content(before[key], new)}
    taken = set(matched)
    for parts in ((*CASE_CONTENT, "checks"), CASE_CONTENT):
        waiting: defaultdict[_Content, list[str]] = defaultdict(list)
        for key in sorted(before.keys() - taken, reverse=True):
            for content in _contents(before[key], parts):
                waiting[content].append(key)
        for key in sorted(after.keys() - matched.keys()) if waiting else ():
            without_meta = {
                name: fingerprint for name, fingerprint in after[key].items() if not name.endswith("meta")
            }
            for content in (*_contents(after[key], parts), *_contents(without_meta, parts)):
                alike = waiting.get(content, [])
                while alike and alike[-1] in taken:
                    alike.pop()
                if alike:
                    matched[key] = alike.pop()
                    taken.add(matched[key])
                    break
    return matched | {key: key for key in (after.keys() & before.keys()) - matched.keys() - taken}


def _contents(fingerprints: Fingerprints, parts: tuple[str, ...]) -> list[_Content]:
    """Return what a case is known by, today and in format 1. Without its input, it cannot be recognised."""
    prefixes = ("", _FORMER) if "input" in fingerprints else ()
    return [
        tuple(fingerprints.get(prefix + name, fingerprints.get(name)) for name in parts)
        for prefix in prefixes
    ]
