"""Every case of a suite, checked and with its id."""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass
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
from nofluke.core.secrets import redact_configured
from nofluke.loading.case_files import CaseFile, read_cases
from nofluke.loading.suites import LoadedSuite


@dataclass(slots=True)
class LoadedCase:
    id: str
    case: Case
    checks: list[Template[Grader]]  # The suite's, then its own.
    place: str | None


def load_cases(loaded: LoadedSuite, workspace: Workspace, recording: Recording | None) -> list[LoadedCase]:
    common = [parse_check(check, loaded.place("checks", i)) for i, check in enumerate(loaded.suite.checks)]
    cases: dict[str, LoadedCase] = {}
    for written, shared, place in _entries(loaded, workspace, recording):
        with placed(place):
            case = validated(Case, written)
            named = case.id is not None
            _complete(case, loaded)
            assert case.id is not None
            if case.id in cases:
                first = cases[case.id].place
                twins = f"duplicate id {case.id!r}" if named else "duplicate input, and so a duplicate id"
                raise NoflukeError(
                    f"{twins}{f', first at {first}' if first else ''}", "give each case an `id` of its own"
                )
            own = [
                parse_check(check, place_of(written, ["checks", i]) or place)
                for i, check in enumerate(case.checks)
            ]
            if not (checks := [*common, *shared, *own]):
                raise NoflukeError(
                    f"case {case.id!r} has no check, so it could never fail",
                    "add `checks:` to it or to the suite",
                )
            cases[case.id] = LoadedCase(case.id, case, checks, place)
            if len(cases) > limits.CASES:
                raise NoflukeError(f"the suite has over {limits.CASES:,} cases", "split it")
    if not cases:
        raise NoflukeError(
            "the suite has no cases", "add `cases:`, each with an `input`", loaded.place("cases")
        )
    return list(cases.values())


def _entries(
    loaded: LoadedSuite, workspace: Workspace, recording: Recording | None
) -> Iterator[tuple[Any, list[Template[Grader]], str | None]]:
    if recording and not loaded.suite.cases:
        for case_id, recorded in recording.cases.items():
            if recorded.disagrees_at:
                fix = "give them different cases, or check against $meta.expected, which is the row's own"
                raise NoflukeError(
                    f"the rows of case {case_id!r} differ in `expected`", fix, recorded.disagrees_at
                )
            yield recorded.written, [], place_of(recorded.written)
    for index, written in enumerate(loaded.suite.cases):
        place = loaded.place("cases", index)
        if not (isinstance(written, dict) and written.keys() & {"file", "columns"}):
            yield written, [], place
            continue
        with placed(place):
            entry = validated(CaseFile, written)
            shared = [parse_check(check, place) for check in entry.checks]
            for row in read_cases(entry, workspace):
                yield row, shared, place_of(row)


def _complete(case: Case, loaded: LoadedSuite) -> None:
    ways = [key for key in ("messages", "turns") if getattr(case, key) is not None]
    if len(ways := ["input"] * (case.input is not UNSET) + ways) > 1:
        raise NoflukeError(f"a case has both `{ways[0]}` and `{ways[1]}`", "keep one")
    if case.messages is not None:
        _check_messages(case)
    suite = loaded.suite
    case.id = case.id.strip() if case.id is not None else _id_from_input(case)
    case.tags = list(dict.fromkeys(tag.strip() for tag in case.tags))
    case.kind, case.vary = case.kind or suite.kind, case.vary or suite.vary
    if case.holdout is None:
        case.holdout = bool(suite.holdout) and int(digest(["holdout", case.id]), 16) / 16**16 < suite.holdout


def _check_messages(case: Case) -> None:
    for message in case.messages or []:
        if not isinstance(message.get("role"), str) or not message.keys() & {"content", "tool_calls"}:
            fix = "write it as {role: user, content: TEXT}"
            raise NoflukeError(f"a message needs `role` and `content`: {quoted(message, 80)}", fix)
        if isinstance(message.get("content"), int | float):
            raise NoflukeError(
                f"a message's content should be text: {quoted(message, 80)}", "put it in quotes"
            )
    if input_of(case) is UNSET:
        raise NoflukeError("`messages` has no user message", "add one: {role: user, content: TEXT}")


def _id_from_input(case: Case) -> str:
    """A few of the input's words, for people, and a hash of all of it."""
    asked = case.messages or case.turns or (case.variations or UNSET if case.input is UNSET else case.input)
    if asked is UNSET:
        raise NoflukeError(
            "this case has no input",
            "add `input:`, or in a file name its column with `columns: {input: NAME}`",
        )
    words = input_of(case) if case.messages or case.turns else asked
    text = normalize("NFC", redact_configured(text_of(to_data(words, lenient=True)))[:200]).lower()
    slug = "-".join(re.findall(r"[^\W_]+", text))[:24].strip("-")
    code = base64.b32encode(bytes.fromhex(digest(to_data(asked, lenient=True)))).decode().lower()[:9]
    return f"{slug}-{code}" if slug else code
