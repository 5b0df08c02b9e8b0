"""Edits that make a right answer wrong: changing its numbers, and negating its claims."""

import json
import re
from collections.abc import Callable, Collection
from typing import Any

from nofluke.core.data import json_in
from nofluke.core.references import map_leaves

# Each digit moves far, so that no tolerance forgives it, and none becomes a leading zero.
_DIGITS = str.maketrans("0123456789", "5678912345")
_NUMBER = re.compile(r"(?P<list_marker>^ {0,8}\d{1,2}[.)] (?=\S))|\d+", re.M)

_SENTENCE = re.compile(r"(?:[^.!?\n]|[.!?](?=\S))+[.!?]?")
_VERBS = "is|are|was|were|am|has|have|had|does|do|did|will|would|can|could|should|must|may"
_VERB = re.compile(rf"\b(?:{_VERBS})\b|(?<=\w)['\u2019](?:ve|ll|re|m)\b")
_NEGATION = re.compile(r"\b(?:can['\u2019]t|cannot|won['\u2019]t)\b|n['\u2019]t\b| (?:not|never)\b", re.I)
_WITHOUT_NEGATION = {"can": "can", "won": "will"}  # By their first letters. Other negations just go.
_YES_OR_NO = re.compile(r"^\s*(yes|no|true|false)(?=\s*$|[,.!])", re.I)
_OPPOSITES = {"yes": "no", "no": "yes", "true": "false", "false": "true"}


def data_in(output: Any) -> Any:
    """Return the object or list that an output is, also as JSON text. Return None for any other output."""
    data = json_in(output) if isinstance(output, str) else output
    return data if isinstance(data, dict | list) else None


def written_like(output: Any, data: Any) -> Any:
    """Return `data` as JSON text if `output` is text."""
    return json.dumps(data, ensure_ascii=False) if isinstance(output, str) else data


def edited(output: Any, edit: Callable[[Any], Any], spared: Collection[str]) -> Any:
    """Return an output with each value in it edited, except in the `spared` fields. Its structure stays."""
    if (data := data_in(output)) is None:
        return edit(output)
    changed = map_leaves(edit, data)
    if isinstance(data, dict):
        changed |= {key: data[key] for key in spared if key in data}
    return output if changed == data else written_like(output, changed)


def with_other_numbers(value: Any) -> Any:
    if isinstance(value, str):
        return _NUMBER.sub(lambda match: match["list_marker"] or match[0].translate(_DIGITS), value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    digits, e, exponent = repr(value).partition("e")
    return type(value)(digits.translate(_DIGITS) + e + exponent)


def negated(value: Any) -> Any:
    """Return the opposite of a boolean or of English text."""
    if isinstance(value, bool):
        return not value
    if not isinstance(value, str) or not value.strip():
        return value
    text = _YES_OR_NO.sub(_opposite, value)
    text = _SENTENCE.sub(lambda sentence: _negated_sentence(sentence[0]), text)
    if text != value:
        return text
    return f"It is not true that {value}" if len(value.split()) > 3 else f"not {value}"


def _opposite(word: re.Match[str]) -> str:
    opposite = _OPPOSITES[word[1].lower()]
    return opposite.capitalize() if word[1][0].isupper() else opposite


def _negated_sentence(sentence: str) -> str:
    if sentence.endswith("?"):
        return sentence
    if _NEGATION.search(sentence):
        return _NEGATION.sub(lambda word: _WITHOUT_NEGATION.get(word[0][:3].lower(), ""), sentence, count=1)
    return _VERB.sub(lambda verb: f"{verb[0]} not", sentence, count=1)
