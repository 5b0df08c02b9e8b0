"""A judge's reply to its verdicts. Whatever is in doubt is refused, since a guess could pass a bad answer."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nofluke.checks.judge.lines import Answer, answers_in_lines, value_of
from nofluke.checks.judge.prompts import CLOSING, OPENING, Rubric
from nofluke.core.data import text_of
from nofluke.traces.reasoning import without_reasoning

_LONGEST = 100_000  # Characters.
_KEYS = {"criteria": ("score", "rating"), "pairwise": ("winner", "verdict", "better")}
_PASS_KEYS = ("pass", "passed", "verdict", "result", "agrees")
_REASON_KEYS = ("reason", "reasoning", "explanation", "evidence", "feedback")
_MARKER = re.compile(r"[<\[◁][\w/|:]*(think|thought|reasoning|scratchpad|channel|\|start)", re.I)
_START = re.compile(r'\{\s*"|\[\s*\{')


class Unreadable(Exception):
    """The message says what is wrong with the reply."""


@dataclass
class Verdicts:
    answers: list[Answer]  # One for each item of the rubric, or just one.
    feedback: str = ""


class _Quotes:
    """Tells what the judge may have copied from the graded text."""

    def __init__(self, material: str) -> None:
        self._lines = {_unordered(line) for line in [material, *material.split("\n")]}
        self._whole = _words(material)

    def __contains__(self, text: str) -> bool:
        words = _words(text)
        return _unordered(text) in self._lines or (words.count(" ") > 2 and words in self._whole)


def _unordered(text: str) -> str:
    """JSON may be quoted with its keys in another order."""
    return " ".join(sorted(_words(text).split()))


def _words(text: str) -> str:
    """Without punctuation, case or escapes, which change in quoting."""
    return " " + " ".join(re.findall(r"[^\W_]+", re.sub(r"\\+[nrt]", " ", text).casefold())) + " "


def read_reply(reply: str, rubric: Rubric, material: str) -> Verdicts:
    # A marker that the judge quotes from the graded text must not cut its reply in two.
    may_quote = _MARKER.search(material) and not _MARKER.match(reply.lstrip())
    text, quotes = reply if may_quote else without_reasoning(reply), _Quotes(material)
    if OPENING in text or CLOSING in text:  # It repeats the prompt. Only what follows that is its own.
        text = text.rpartition(CLOSING)[2] if CLOSING in text else ""
        if not text.strip(" \n'\"]}"):
            raise Unreadable("it only repeats the prompt")
    if not text.strip() or len(text) > _LONGEST:
        raise Unreadable("it is far too long" if text.strip() else "it is empty")
    found, prose, start = [], [], 0
    for begin, end, value in _json_values(text):
        prose.append(text[start:begin])
        start = end
        if text[begin:end] not in quotes and (pairs := _answers_in(value, rubric)):
            feedback = value.get("feedback") if isinstance(value, dict) else None
            found.append(Verdicts(_complete(pairs, rubric), text_of(feedback or "")))
    plain = list(answers_in_lines("\n".join([*prose, text[start:]]), rubric, quotes.__contains__))
    labelled = [pair for pair in plain if pair[1].labelled]
    if found:
        _complete([*(pair for one in found for pair in enumerate(one.answers)), *labelled], rubric)
        return found[-1]
    firm = [pair for pair in plain if pair[1].firm]
    if not firm:
        raise Unreadable("it holds no verdict of the judge's own")
    answers = _complete(firm, rubric)
    if not labelled and len(answers) == 1:  # With no label, nothing may speak against it.
        _complete(plain, rubric)
    return Verdicts(answers)


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs) and any(fields[key] != value for key, value in pairs):
        raise ValueError("a key has two values")
    return fields


_decode = json.JSONDecoder(strict=False, object_pairs_hook=_without_conflicts).raw_decode


def _json_values(text: str) -> Iterator[tuple[int, int, Any]]:
    position = 0
    while match := _START.search(text, position):
        try:
            value, position = _decode(text, match.start())
        except json.JSONDecodeError as error:
            if error.msg.startswith("Unterminated") or not re.search(r"[]}]", text[error.pos :]):
                raise Unreadable("it was cut off") from None
            position = match.start() + 1
        except (RecursionError, ValueError):
            raise Unreadable("its JSON cannot be read") from None
        else:
            yield match.start(), position, value


def _answers_in(value: Any, rubric: Rubric) -> list[tuple[int, Answer]]:
    """Each with its item's index. Empty if this JSON is something other than a verdict."""
    listed = value
    if isinstance(value, dict) and (rubric.items or not value.keys() & {*_verdict_keys(rubric)}):
        keys = ("items", "checklist", "criteria", "scores", "results")
        listed = next((value[key] for key in keys if isinstance(value.get(key), list | dict)), value)
    if isinstance(listed, dict):
        if any(str(key).lower() in _verdict_keys(rubric) for key in listed) and len(rubric.items) <= 1:
            return [(0, _answer(listed, rubric))]
        if rubric.form == "pairwise" and "winner" in listed:
            return [(0, _answer(listed, rubric))]
        named = [(_index(key, rubric), entry) for key, entry in listed.items()]
        return [(index, _answer(entry, rubric)) for index, entry in named if index is not None]
    answers = []
    for place, entry in enumerate(listed):
        names = [entry.get(key) for key in ("item", "criterion", "name")] if isinstance(entry, dict) else []
        index = next((i for name in names if (i := _index(name, rubric)) is not None), place)
        answers.append((index, _answer(entry, rubric)))
    return answers


def _verdict_keys(rubric: Rubric) -> tuple[str, ...]:
    return _KEYS.get(rubric.form, _PASS_KEYS)


def _index(name: Any, rubric: Rubric) -> int | None:
    with suppress(ValueError):
        return int(str(name)) - 1
    spellings = [(_words(item), _words(item.partition(": ")[0])) for item in rubric.items]
    return next((index for index, known in enumerate(spellings) if _words(str(name)) in known), None)


def _answer(entry: Any, rubric: Rubric) -> Answer:
    fields = {str(key).lower(): item for key, item in entry.items()} if isinstance(entry, dict) else None
    said = [entry] if fields is None else [fields[key] for key in _verdict_keys(rubric) if key in fields]
    values = {value_of(text_of(one), rubric) for one in said}
    if len(values - {None}) != 1 or value_of(text_of(said[0]), rubric) is None:
        raise Unreadable("a verdict is missing, or is not of the kind asked for")
    reason = next((text_of(fields[key]) for key in _REASON_KEYS if fields and fields.get(key)), "")
    return Answer(value_of(text_of(said[0]), rubric), reason)


def _complete(answers: list[tuple[int, Answer]], rubric: Rubric) -> list[Answer]:
    """Exactly one verdict for each item, within the scale."""
    size = 1 if rubric.form == "pairwise" else max(1, len(rubric.items))
    by_index: dict[int, Answer] = {}
    for index, answer in answers:
        if not 0 <= index < size:
            raise Unreadable(f"there is no item {index + 1}")
        if by_index.setdefault(index, answer).value != answer.value:
            raise Unreadable("it holds two verdicts that differ")
        low, high = rubric.scale
        if rubric.form == "criteria" and not low <= answer.value <= high:
            raise Unreadable(f"{answer.value:g} is not on the scale of {low:g} to {high:g}")
    if missing := [str(index + 1) for index in range(size) if index not in by_index]:
        raise Unreadable(f"it has no verdict on item {', '.join(missing)}")
    return [by_index[index] for index in range(size)]
