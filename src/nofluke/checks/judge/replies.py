"""Reading the verdicts in a judge's reply. An unclear reply is refused: a guess could pass a bad answer."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nofluke.checks.judge.lines import ItemVerdict, value_of, verdicts_in_lines
from nofluke.checks.judge.prompts import CLOSING, OPENING, SUPPORTED, UNSUPPORTED, Rubric
from nofluke.core.data import text_of
from nofluke.traces.reasoning import without_reasoning

_LONGEST = 100_000  # Characters.
_KEYS = {
    "criteria": ("score", "rating"),
    "pairwise": ("winner", "verdict", "better"),
    "grounded_in": ("verdict", "supported"),
}
_CLAIM_KEYS = ("item", "sentence", "claim", "statement")
_PASS_KEYS = ("pass", "passed", "verdict", "result", "agrees")
_REASON_KEYS = ("reason", "reasoning", "explanation", "evidence", "feedback")
_MARKER = re.compile(r"[<\[◁][\w/|:]*(think|thought|reasoning|scratchpad|channel|\|start)", re.I)
_START = re.compile(r'\{\s*"|\[\s*\{')


class Unreadable(Exception):
    """The judge's reply gives no clear verdict. The message says why."""


@dataclass
class Verdicts:
    items: list[ItemVerdict]  # One for each item of the rubric, or just one.
    feedback: str = ""


class _Quotes:
    """The graded text, for telling whether the judge copied a phrase from it."""

    def __init__(self, material: str) -> None:
        self._lines = {_unordered(line) for line in [material, *material.split("\n")]}
        self._whole = _words(material)

    def __contains__(self, text: str) -> bool:
        words = _words(text)
        return _unordered(text) in self._lines or (words.count(" ") > 2 and words in self._whole)


def _unordered(text: str) -> str:
    """Return the words sorted, since JSON may be quoted with its keys in another order."""
    return " ".join(sorted(_words(text).split()))


def _words(text: str) -> str:
    """Return the text without punctuation, case or escapes, which may change when it is quoted."""
    return " " + " ".join(re.findall(r"[^\W_]+", re.sub(r"\\+[nrt]", " ", text).casefold())) + " "


def read_reply(reply: str, rubric: Rubric, material: str) -> Verdicts:
    """Return the verdicts in a reply, in JSON or in words. Those copied from `material` do not count."""
    # A marker that the judge quotes from the graded text must not cut its reply in two.
    may_quote = _MARKER.search(material) and not _MARKER.match(reply.lstrip())
    text, quotes = reply if may_quote else without_reasoning(reply), _Quotes(material)
    if OPENING in text or CLOSING in text:  # It repeats the prompt. Only what follows that is its own.
        text = text.rpartition(CLOSING)[2] if CLOSING in text else ""
        if not text.strip(" \n'\"]}"):
            raise Unreadable("it only repeats the prompt")
    if not text.strip():
        raise Unreadable("it is empty")
    if len(text) > _LONGEST:
        raise Unreadable("it is far too long")
    found, prose, start = [], [], 0
    for begin, end, value in _json_values(text):
        prose.append(text[start:begin])
        start = end
        if text[begin:end] not in quotes and (pairs := _verdicts_in(value, rubric)):
            feedback = value.get("feedback") if isinstance(value, dict) else None
            found.append(Verdicts(_one_per_item(pairs, rubric), text_of(feedback or "")))
    plain = list(verdicts_in_lines("\n".join([*prose, text[start:]]), rubric, quotes.__contains__))
    labelled = [pair for pair in plain if pair[1].labelled]
    if found:  # Every JSON verdict and every labelled one must agree.
        _one_per_item([*(pair for one in found for pair in enumerate(one.items)), *labelled], rubric)
        return found[-1]
    firm = [pair for pair in plain if pair[1].firm]
    if not firm:
        raise Unreadable("it holds no verdict of the judge's own")
    verdicts = _one_per_item(firm, rubric)
    if not labelled and len(verdicts) == 1:  # An unlabelled verdict must not be contradicted at all.
        _one_per_item(plain, rubric)
    return Verdicts(verdicts)


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs) and any(fields[key] != value for key, value in pairs):
        raise ValueError("a key has two values")
    return fields


_decode = json.JSONDecoder(strict=False, object_pairs_hook=_without_conflicts).raw_decode


def _json_values(text: str) -> Iterator[tuple[int, int, Any]]:
    """Yield the start, the end and the value of each JSON object or list in the text."""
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


def _verdicts_in(value: Any, rubric: Rubric) -> list[tuple[int, ItemVerdict]]:
    """Return each verdict in a JSON value with the index of its item. Other JSON gives none."""
    listed = value
    if isinstance(value, dict) and (rubric.items or not value.keys() & {*_verdict_keys(rubric)}):
        keys: tuple[str, ...] = ("items", "checklist", "criteria", "scores", "results")
        if rubric.form == "grounded_in":
            keys += ("claims", "sentences", "verdicts")
        listed = next((value[key] for key in keys if isinstance(value.get(key), list | dict)), value)
    if isinstance(listed, dict):
        has_verdict = any(str(key).lower() in _verdict_keys(rubric) for key in listed)
        if (has_verdict and len(rubric.items) <= 1) or (rubric.form == "pairwise" and "winner" in listed):
            only = _claim_index(listed, 0, rubric) if rubric.form == "grounded_in" else 0
            return [(only, _read_entry(listed, rubric))]
        named = [(_index(key, rubric), entry) for key, entry in listed.items()]
        return [(index, _read_entry(entry, rubric)) for index, entry in named if index is not None]
    verdicts = []
    for place, entry in enumerate(listed):
        names = [entry.get(key) for key in ("item", "criterion", "name")] if isinstance(entry, dict) else []
        index = next((i for name in names if (i := _index(name, rubric)) is not None), place)
        if rubric.form == "grounded_in" and isinstance(entry, dict):
            index = _claim_index(entry, index, rubric)
        verdicts.append((index, _read_entry(entry, rubric)))
    return verdicts


def _claim_index(entry: dict[str, Any], place: int, rubric: Rubric) -> int:
    """Return the index of the sentence that an entry rules on, which is `place` if it names none."""
    names = [entry[key] for key in _CLAIM_KEYS if key in entry]
    for name in names:
        # Equal sentences, and those that share a label, are told apart by their place.
        if isinstance(name, str) and place in range(len(rubric.items)) and name == rubric.items[place]:
            return place
        if (index := _index(name, rubric)) is not None:
            return index
    if names:  # A claim that the judge worded itself may stand in for a worse one.
        raise Unreadable("it rules on a claim that is not one of the numbered items")
    return place


def _verdict_keys(rubric: Rubric) -> tuple[str, ...]:
    return _KEYS.get(rubric.form, _PASS_KEYS)


def _index(name: Any, rubric: Rubric) -> int | None:
    with suppress(ValueError):
        return int(str(name)) - 1
    spellings = [(_words(item), _words(item.partition(": ")[0])) for item in rubric.items]
    return next((index for index, known in enumerate(spellings) if _words(str(name)) in known), None)


def _read_entry(entry: Any, rubric: Rubric) -> ItemVerdict:
    fields = {str(key).lower(): item for key, item in entry.items()} if isinstance(entry, dict) else None
    words = [entry] if fields is None else [fields[key] for key in _verdict_keys(rubric) if key in fields]
    if rubric.form == "grounded_in" and fields and isinstance(holds := fields.get("supported"), bool):
        words[-1] = SUPPORTED if holds else UNSUPPORTED
    values = [value_of(text_of(word), rubric) for word in words]
    if len(set(values) - {None}) != 1 or values[0] is None:
        raise Unreadable("a verdict is missing, or is not of the kind asked for")
    reason = next((text_of(fields[key]) for key in _REASON_KEYS if fields and fields.get(key)), "")
    return ItemVerdict(values[0], reason)


def _one_per_item(verdicts: list[tuple[int, ItemVerdict]], rubric: Rubric) -> list[ItemVerdict]:
    """Return one verdict for each item. Raise if any is missing, contradicted or off the scale."""
    size = 1 if rubric.form == "pairwise" else max(1, len(rubric.items))
    by_index: dict[int, ItemVerdict] = {}
    for index, verdict in verdicts:
        if not 0 <= index < size:
            raise Unreadable(f"there is no item {index + 1}")
        if by_index.setdefault(index, verdict).value != verdict.value:
            raise Unreadable("it holds two verdicts that differ")
        low, high = rubric.scale
        if rubric.form == "criteria" and not low <= verdict.value <= high:
            raise Unreadable(f"{verdict.value:g} is not on the scale of {low:g} to {high:g}")
    if missing := [str(index + 1) for index in range(size) if index not in by_index]:
        raise Unreadable(f"it has no verdict on item {', '.join(missing)}")
    return [by_index[index] for index in range(size)]
