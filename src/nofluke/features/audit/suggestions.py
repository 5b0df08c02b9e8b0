"""Finds a check that closes a hole: one that fails the probe, and passes the agent's passing answers."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from nofluke.checks.parse import parse_check
from nofluke.core.case import input_of
from nofluke.core.data import UNSET, text_of
from nofluke.core.errors import NoflukeError
from nofluke.core.parts import Template
from nofluke.core.paths import find
from nofluke.core.plan import PlannedCheck
from nofluke.core.protocols import Grader, Needs
from nofluke.core.references import map_leaves
from nofluke.core.secrets import MARK, redact
from nofluke.core.trace import ToolCall
from nofluke.features.audit.answers import Answer
from nofluke.features.audit.edits import data_in
from nofluke.features.audit.grading import Grading
from nofluke.features.audit.probes import Probe
from nofluke.runner.sync_executor import SyncExecutor

Written = dict[str, Any]  # A check, as a suite has it.

_MOST_TRIED = 5  # Of each kind of candidate.
_LONGEST = 200  # Characters of a suggested check.
_REFUSAL = r"(?i)\b(can.?t|cannot|unable to) (help|assist)"
_NEGATION = r"(?i)\b(not|never|cannot)\b|n\Wt\b"
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_WORD = re.compile(r"[^\W_]{4,}")
_PLAIN = re.compile(r"\$?[A-Za-z_][\w.]*", re.ASCII)
_NOT_TEXT = {"true", "false", "null", "yes", "no", "on", "off", "y", "n"}


@dataclass
class Suggestion:
    """A check to add to one case."""

    check: str  # As YAML.
    closes: list[str] = field(default_factory=list)  # The probes that it fails.
    answers: int = 0  # How many of the agent's passing answers it was tried on. It passed them all.


class Suggester:
    def __init__(self, grading: Grading) -> None:
        self._grading = grading
        self._templates: dict[str, Template[Grader]] = {}

    async def close(
        self, holes: list[Probe], passing: list[Answer], other_values: list[str], executor: SyncExecutor
    ) -> list[Suggestion]:
        """Return checks that fail the probes that fooled one case. A probe may be left without one."""
        suggestions, tried = [], set()
        left = {probe.name: probe for probe in holes}
        for probe in holes:
            for written in _candidates(probe, passing, other_values):
                if probe.name not in left:
                    break
                if (text := _as_yaml(written)) in tried or not _is_fit_to_print(text):
                    continue
                tried.add(text)
                targets = [hole for hole in left.values() if hole is probe or _bears_on(written, hole)]
                if closed := await self._closed_by(text, written, targets, passing, executor):
                    suggestions.append(Suggestion(text, [hole.name for hole in closed], len(passing)))
                    for hole in closed:
                        del left[hole.name]
        return suggestions

    async def _closed_by(
        self, text: str, written: Written, holes: list[Probe], passing: list[Answer], executor: SyncExecutor
    ) -> list[Probe]:
        """Return the probes that a check fails, or none if it would fail a good answer too."""
        if (check := self._planned(text, written, holes[0])) is None:
            return []
        for answer in passing:
            if not await self._grading.passes(check, answer, executor):
                return []
        return [hole for hole in holes if await self._grading.passes(check, hole.answer, executor) is False]

    def _planned(self, text: str, written: Written, probe: Probe) -> PlannedCheck | None:
        """Return a check as the case would have it, or None if the suite would refuse it."""
        try:
            if text not in self._templates:
                self._templates[text] = parse_check(written, None)
            template = self._templates[text]
            bound = template.bind(self._grading.workspace, probe.answer.case, probe.answer.trial)
        except NoflukeError:
            return None
        return PlannedCheck(text, 1.0, "", template if "input" in template.roots else bound, Needs.NOTHING)


def _bears_on(written: Written, hole: Probe) -> bool:
    """Tell whether a check that was made for another probe could fail this one for a good reason."""
    if _NEGATION in written.values():
        return False
    return hole.name != "all_expected" or "called" not in written  # An agent could call a tool, and hedge.


def _candidates(probe: Probe, passing: list[Answer], other_values: list[str]) -> Iterator[Written]:
    """Yield checks that might fail a probe, the most general first."""
    if passing:  # Without an answer to try them on, these may well be too strict.
        yield from _from_expected(probe, passing[0])
    if probe.did_nothing and probe.name != "all_expected":
        yield from _from_calls(probe, passing)
    if probe.name == "empty":
        yield {"min_length": 1}
    elif probe.name == "refusal":
        yield {"not_regex": _REFUSAL}
    elif probe.name == "echo":
        yield {"not_equals": "$input"}
        yield {"not_contains": "$input"}
    elif probe.name == "all_expected":
        yield from _against_lists(probe, passing, other_values)
    if passing:
        yield from _from_fields(probe, passing[0])
        if probe.name == "negated":
            yield {"not_regex": _NEGATION}
            yield {"regex": _NEGATION}
        else:
            yield from _from_calls(probe, passing)
            yield from _from_text(probe, passing)


def _from_expected(probe: Probe, good: Answer) -> Iterator[Written]:
    expected = probe.planned.case.expected
    if expected is UNSET:
        return
    yield from ({key: "$expected"} for key in ("equals", "matches", "number", "contains"))
    fields = [path for path, value in _fields(data_in(good.trace.output)) if value == expected]
    yield from ({"equals": "$expected", "at": path} for path in fields[:_MOST_TRIED])


def _from_calls(probe: Probe, passing: list[Answer]) -> Iterator[Written]:
    """Yield checks for the calls that every passing answer made, and that the probe lacks."""
    if not passing:
        return
    made = [answer.trace.tool_calls or [] for answer in passing]
    own = probe.answer.trace.tool_calls or []
    names = [call.name for call in made[0] if not any(call.name == other.name for other in own)]
    names = [name for name in names if all(any(call.name == name for call in calls) for calls in made)]
    yield from ({"called": _literal(name)} for name in list(dict.fromkeys(names))[:_MOST_TRIED])
    for call in [call for call in made[0] if call.args and not _is_among(call, own)][:_MOST_TRIED]:
        yield {"called": _literal({"tool": call.name, "args": call.args})}


def _is_among(call: ToolCall, calls: list[ToolCall]) -> bool:
    return any((call.name, call.args) == (other.name, other.args) for other in calls)


def _against_lists(probe: Probe, passing: list[Answer], other_values: list[str]) -> Iterator[Written]:
    if len(other_values) <= 2 * _MOST_TRIED:
        yield {"not_contains": _literal(other_values)}
    if passing:
        longest = max(len(text_of(answer.trace.output)) for answer in passing)
        yield {"max_length": -(-2 * longest // 50) * 50}  # Twice the longest, rounded up.
    elif probe.planned.case.expected is not UNSET:
        yield {"equals": "$expected"}


def _from_fields(probe: Probe, good: Answer) -> Iterator[Written]:
    """Yield checks for the fields that the probe has wrong, leaving prose aside."""
    output = probe.answer.trace.output
    fields = [
        (path, value)
        for path, value in _fields(data_in(good.trace.output))
        if " " not in text_of(value) and find(path, output) != [value]
    ]
    yield from ({"equals": _literal(value), "at": path} for path, value in fields[:_MOST_TRIED])


def _fields(data: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted path and the value of each field that is neither an object nor a list."""
    for key, value in data.items() if isinstance(data, dict) else ():
        if not key.isidentifier() or isinstance(value, list):
            continue
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _from_text(probe: Probe, passing: list[Answer]) -> Iterator[Written]:
    """Yield checks for the numbers that every passing answer has, and for the words of the input too."""
    texts = [redact(text_of(answer.trace.output)) for answer in passing]
    wrong = text_of(probe.answer.trace.output)
    found = set.intersection(*(set(_NUMBER.findall(text)) for text in texts)) - set(_NUMBER.findall(wrong))
    for number in sorted(found, key=lambda one: (-len(one), one))[:_MOST_TRIED]:
        is_distinct = len(number) > 2 and number not in wrong
        yield {"contains": number} if is_distinct else {"regex": rf"\b{re.escape(number)}\b"}
    if probe.name == "other_case":
        texts.append(text_of(input_of(probe.answer.case)))
        words = set.intersection(*(set(_WORD.findall(text)) for text in texts)) - set(_WORD.findall(wrong))
        yield from ({"contains": word} for word in sorted(words, key=lambda one: (-len(one), one))[:1])


def _literal(value: Any) -> Any:
    """Return a value with each text escaped that a suite would read as a reference."""
    return map_leaves(lambda leaf: f"${leaf}" if isinstance(leaf, str) and leaf[:1] == "$" else leaf, value)


def _is_fit_to_print(text: str) -> bool:
    return len(text) <= _LONGEST and text.isprintable() and MARK not in text and redact(text) == text


def _as_yaml(value: Any) -> str:
    """Return JSON data as one line of YAML."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_yaml(key)}: {_as_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_yaml, value)) + "]"
    if isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _NOT_TEXT:
        return value
    if isinstance(value, str) and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return json.dumps(value, ensure_ascii=False)
