"""Loading a suite's cases: validating each, giving it an id, and attaching its checks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from nofluke.agents.recorded import Recording
from nofluke.checks.parse import parse_check
from nofluke.core import limits
from nofluke.core.case import Case, input_of
from nofluke.core.config import validated
from nofluke.core.data import UNSET, digest, quoted, text_of, to_data
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.located import place_of
from nofluke.core.parts import Template, Workspace
from nofluke.core.protocols import Grader
from nofluke.core.secrets import redact_repeatably
from nofluke.loading.batches import in_batches
from nofluke.loading.case_files import CaseFile, read_cases
from nofluke.loading.suites import LoadedSuite

# A case as it was written, the checks of the suite and of its file, and its place.
_Entry = tuple[Any, list[Template[Grader]], str | None]

_WORD = re.compile(r"[^\W_]+")
_NO_INPUT = {"input": UNSET, "messages": None, "turns": None}
_BASE32 = "abcdefghijklmnopqrstuvwxyz234567"


@dataclass(slots=True)
class LoadedCase:
    id: str
    case: Case
    checks: list[Template[Grader]]  # The suite's, then its own. Cases may share one list.
    place: str | None


def load_cases(loaded: LoadedSuite, workspace: Workspace, recording: Recording | None) -> list[LoadedCase]:
    common = [parse_check(check, loaded.place("checks", i)) for i, check in enumerate(loaded.suite.checks)]
    if loaded.suite.classification:
        from nofluke.loading.classes import class_check

        common.append(class_check(loaded))
    cases: dict[str, LoadedCase] = {}
    entries = in_batches(_entries(loaded, common, workspace, recording))
    for case, (written, checks, place) in in_batches((_case_of(entry), entry) for entry in entries):
        with placed(place):
            named = case.id is not None
            _fill_defaults(case, loaded)
            assert case.id is not None
            if case.id in cases:
                first = cases[case.id].place
                problem = f"duplicate id {case.id!r}" if named else "duplicate input, and so a duplicate id"
                where = f", first at {first}" if first else ""
                raise NoflukeError(problem + where, "give each case an `id` of its own")
            if case.checks:
                checks = checks + _own_checks(case, written, place)
            if not checks:
                problem = f"case {case.id!r} has no check, so it could never fail"
                raise NoflukeError(problem, "add `checks:` to it or to the suite")
            cases[case.id] = LoadedCase(case.id, case, checks, place)
            if len(cases) > limits.CASES:
                raise NoflukeError(f"the suite has over {limits.CASES:,} cases", "split it")
    if not cases:
        fix = "add `cases:`, each with an `input`"
        raise NoflukeError("the suite has no cases", fix, loaded.place("cases"))
    return list(cases.values())


def _case_of(entry: _Entry) -> Case:
    written, _, place = entry
    with placed(place):
        return validated(Case, written)


def _own_checks(case: Case, written: Any, place: str | None) -> list[Template[Grader]]:
    return [
        parse_check(check, place_of(written, ["checks", i]) or place) for i, check in enumerate(case.checks)
    ]


def _entries(
    loaded: LoadedSuite, common: list[Template[Grader]], workspace: Workspace, recording: Recording | None
) -> Iterator[_Entry]:
    if recording and not loaded.suite.cases:
        for case_id, recorded in recording.cases.items():
            if recorded.disagrees_at:
                fix = "give them different cases, or check against $meta.expected, which is the row's own"
                problem = f"the rows of case {case_id!r} differ in `expected`"
                raise NoflukeError(problem, fix, recorded.disagrees_at)
            yield recorded.written, common, place_of(recorded.written)
    for index, written in enumerate(loaded.suite.cases):
        place = loaded.place("cases", index)
        if not (isinstance(written, dict) and written.keys() & {"file", "columns"}):
            yield written, common, place
            continue
        with placed(place):
            entry = validated(CaseFile, written)
            shared = common + [parse_check(check, place) for check in entry.checks]
            for row in read_cases(entry, workspace):
                yield row, shared, place_of(row)


def _fill_defaults(case: Case, loaded: LoadedSuite) -> None:
    given = [key for key, default in _NO_INPUT.items() if getattr(case, key) is not default]
    if len(given) > 1:
        raise NoflukeError(f"a case has both `{given[0]}` and `{given[1]}`", "keep one")
    if case.messages is not None:
        _check_messages(case)
    suite = loaded.suite
    case.id = case.id.strip() if case.id is not None else _id_from_input(case)
    case.tags = _distinct_tags(*case.tags)
    case.kind, case.vary = case.kind or suite.kind, case.vary or suite.vary
    if case.holdout is None:
        case.holdout = bool(suite.holdout) and int(digest(["holdout", case.id]), 16) / 16**16 < suite.holdout


@lru_cache(maxsize=1024)
def _distinct_tags(*tags: str) -> list[str]:
    """Return the tags without spaces or repeats. Cases with the same tags share the list."""
    return list(dict.fromkeys(map(str.strip, tags)))


def _check_messages(case: Case) -> None:
    for message in case.messages or []:
        if not isinstance(message.get("role"), str) or not message.keys() & {"content", "tool_calls"}:
            fix = "write it as {role: user, content: TEXT}"
            raise NoflukeError(f"a message needs `role` and `content`: {quoted(message, 80)}", fix)
        if isinstance(message.get("content"), int | float):
            problem = f"a message's content should be text: {quoted(message, 80)}"
            raise NoflukeError(problem, "put it in quotes")
    if input_of(case) is UNSET:
        raise NoflukeError("`messages` has no user message", "add one: {role: user, content: TEXT}")


def _id_from_input(case: Case) -> str:
    """Make an id from the first words of the input, to be readable, and a hash of all of it."""
    asked = case.messages or case.turns or case.input
    if asked is UNSET:
        asked = case.variations
        if not asked:
            fix = "add `input:`, or in a file name its column with `columns: {input: NAME}`"
            raise NoflukeError("this case has no input", fix)
    data = to_data(asked, lenient=True)
    words = to_data(input_of(case), lenient=True) if case.messages or case.turns else data
    text = normalize("NFC", redact_repeatably(text_of(words))[:200]).lower()
    slug = "-".join(_WORD.findall(text))[:24].strip("-")
    bits = int(digest(data), 16)
    code = "".join([_BASE32[bits >> shift & 31] for shift in range(59, 14, -5)])  # The first 9 digits.
    return f"{slug}-{code}" if slug else code
