"""Compares fingerprints: the hashes that tell whether a case, a check or a judge is the same in two runs.

Format 1 computed some of them differently: line ends counted, and only a Python check's own text did. Where
that gives another value than today's, a case carries both, the old one under `former NAME`.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from nofluke.core.data import digest

Fingerprints = Mapping[str, str]
_Content = tuple[str | None, ...]

USER = "simulated user"  # Only a case that has one carries this fingerprint.
CASE_CONTENT = ("input", "expected value", "meta", USER)  # With its checks, these make a case what it is.
_FORMER = "former "


class Fingerprint(NamedTuple):
    now: str
    former: str  # As format 1 computed it.


class Revised(str):
    """A text that is fingerprinted as it stands in format 1, and by its `now` attribute today."""

    now: str


def revised(former: str, now: str) -> Revised:
    text = Revised(former)
    text.now = now
    return text


def with_former(fingerprints: Mapping[str, Fingerprint | None]) -> dict[str, str]:
    """Return fingerprints in the form that a case carries. One that is None is unknown, and is left out."""
    carried = {name: one.now for name, one in fingerprints.items() if one}
    for name, one in fingerprints.items():
        if one and one.former != one.now:
            carried[_FORMER + name] = one.former
    return carried


def combined_fingerprint(checks: Iterable[str]) -> str:
    """Return the fingerprint of a case's checks as a whole, from the fingerprint of each."""
    return digest(sorted(checks))


def imported_fingerprint(tool: str, content: Any) -> str:
    """Return the fingerprint of a case's input as another tool recorded it."""
    return f"{tool}:{digest(content)}"


def _are_comparable(old: Fingerprints, new: Fingerprints) -> bool:
    """Tell whether one tool made both. If not, they differ even for one case, and only its id can match."""
    return old.get("input", "").rpartition(":")[0] == new.get("input", "").rpartition(":")[0]


def without_former(fingerprints: Fingerprints) -> dict[str, str]:
    """Return the fingerprints without their former values."""
    return {name: value for name, value in fingerprints.items() if not name.startswith(_FORMER)}


def only(fingerprints: Fingerprints, parts: tuple[str, ...]) -> dict[str, str]:
    """Return the fingerprints of some parts, with their former values."""
    return {name: value for name, value in fingerprints.items() if name.removeprefix(_FORMER) in parts}


def differs(old: Fingerprints, new: Fingerprints, name: str) -> bool:
    """Tell whether one part of a case was edited. False if either fingerprint is unknown."""
    if old.get(name) == new.get(name) or not _are_comparable(old, new):
        return False
    if name == USER and "input" in old and "input" in new:  # Adding or removing a user is an edit too.
        return True
    if name not in old or name not in new:
        return False
    return old[name] not in (new[name], new.get(_FORMER + name)) and old.get(_FORMER + name) != new[name]


def same_content(old: Fingerprints, new: Fingerprints) -> bool:
    """Tell whether two cases are the same apart from their checks."""
    return not any(differs(old, new, name) for name in CASE_CONTENT)


def same_judge(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Tell whether two judges have the same settings, whichever model version answered for them."""
    key = "content" if "content" in old and "content" in new else "fingerprint"
    return bool(old.get(key) == new.get(key))


def match_cases(before: Mapping[str, Fingerprints], after: Mapping[str, Fingerprints]) -> dict[str, str]:
    """Return, for each id of `after`, the id that the case had in `before`. A new case is left out.

    Cases are matched by id, unless their content has moved to another id, which counts as a rename.
    """
    matched = {key: key for key, new in after.items() if key in before and same_content(before[key], new)}
    taken = set(matched)
    for parts in ((*CASE_CONTENT, "checks"), CASE_CONTENT):  # Prefer a case that has the same checks too.
        old_ids: defaultdict[_Content, list[str]] = defaultdict(list)
        for key in sorted(before.keys() - taken, reverse=True):
            for content in _contents(before[key], parts):
                old_ids[content].append(key)
        if not old_ids:
            continue
        for key in sorted(after.keys() - matched.keys()):
            # Format 1 had no fingerprint of `meta`.
            without_meta = {name: value for name, value in after[key].items() if not name.endswith("meta")}
            for content in (*_contents(after[key], parts), *_contents(without_meta, parts)):
                alike = old_ids.get(content, [])
                while alike and alike[-1] in taken:
                    alike.pop()
                if alike:
                    matched[key] = alike.pop()
                    taken.add(matched[key])
                    break
    edited = (after.keys() & before.keys()) - matched.keys() - taken
    return matched | {key: key for key in edited}


def _contents(fingerprints: Fingerprints, parts: tuple[str, ...]) -> list[_Content]:
    """Return the keys that identify a case, today and in format 1. A case with no input has none."""
    if "input" not in fingerprints:
        return []
    today = tuple(fingerprints.get(name) for name in parts)
    return [today, tuple(fingerprints.get(_FORMER + name, fingerprints.get(name)) for name in parts)]
