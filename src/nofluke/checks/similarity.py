"""The `similar` check. Similar texts need not agree: "not" is only one word among many."""

import asyncio
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal
from unicodedata import normalize

from nofluke.checks.base import CheckContext, OutputCheck, negated
from nofluke.core import regexes
from nofluke.core.config import Name, Share
from nofluke.core.data import json_in, quoted, text_of
from nofluke.core.errors import NoflukeError
from nofluke.core.hints import OrReference, default
from nofluke.core.parts import Workspace
from nofluke.core.references import leaves
from nofluke.core.score import Score

__all__ = ["NotSimilar", "Similar"]

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_SIGN = r"(?:(?<![\w-])-(?=\d))?"  # The minus in -50, but not the dash in 10-20.
_WORD = rf"{_SIGN}(?:\d+(?:[.,]\d+)+|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+)|\p{{So}}"
_TOKEN = rf"(?V1)([[{_UNSPACED}]&&[\p{{L}}\p{{M}}]]+)|({_WORD})"


@dataclass
class Similar(OutputCheck):
    """Passes if the text's similarity to `to` is at least `min`, by shared keywords or by embeddings."""

    spreads = True
    to: Any
    _: KW_ONLY
    by: OrReference[Literal["keywords", "embedding"]] = default("keywords")
    min: OrReference[Share] = default(0.8)
    model: Name | None = None

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        self._text = _words_of(self.to)
        if not keywords(self._text):
            fix = "give `to` some text"
            raise NoflukeError(f"similar has no words to compare with: {quoted(self.to)}", fix)
        if self.by == "embedding":
            from nofluke.models.embeddings import Embedder

            key = "embedder", self.model
            self._embedder = workspace.once(key, lambda: Embedder(self.model, workspace.folder))
        elif self.model is not None:
            raise NoflukeError("`model` has no use with keywords", "add `by: embedding`")

    async def grade(self, context: CheckContext) -> Score:
        text, lacking = _words_of(context.output), ""
        if self.by == "embedding":
            likeness = 0.0
            if text.strip():
                likeness = await asyncio.to_thread(self._embedder.likeness, self._text, text)
        else:
            both = _parsed(self.to), _parsed(context.output)
            if all(isinstance(value, dict | list) for value in both):
                wanted, found = map(_keywords_by_field, both)
            else:
                wanted, found = keywords(self._text), keywords(text)
            # Dice's coefficient, so that padding costs as much as leaving out.
            likeness = 2 * len(wanted & found) / (len(wanted) + len(found) or 1)
            lacking = f"; it lacks {quoted(' '.join(sorted(wanted - found)), 80)}" if wanted - found else ""
        passed = likeness >= self.min - 1e-9
        shown = int(likeness * 100 + 1e-7) / 100  # Rounded down, so that a miss never prints as `min`.
        fact = f"{context.label} is {shown:.2f} like {quoted(self.to, 60)} by {self.by}"
        reason = fact if passed else f"{fact}, under {self.min:g}{lacking}"
        return Score(passed=passed, value=likeness, reason=reason)


def keywords(text: str) -> set[str]:
    """Return the words, numbers and emoji. A script that has no spaces gives its pairs of characters."""
    found: set[str] = set()
    for run, word in regexes.compiled(_TOKEN).findall(normalize("NFKC", text).casefold()):
        found.update([word] if word else (run[start : start + 2] for start in range(max(1, len(run) - 1))))
    return found


def _keywords_by_field(value: Any, field: str = "") -> set[str]:
    """Return each word with its field, so that swapping the values of two fields makes a difference."""
    if isinstance(value, dict):
        return {word for key, item in value.items() for word in _keywords_by_field(item, f"{field}{key}:")}
    if isinstance(value, list):
        return {word for item in value for word in _keywords_by_field(item, field)}
    return {field + word for word in keywords(_words_of(value))}


def _parsed(value: Any) -> Any:
    """Parse text only if all of it is JSON, since the prose around a code fence counts too."""
    parsed = json_in(value, fences=False) if isinstance(value, str) else None
    return parsed if isinstance(parsed, dict | list) else value


def _words_of(value: Any) -> str:
    """Return the value as text, without an object's keys, which every output would share."""
    return " ".join(text_of(leaf) for leaf in leaves(_parsed(value)) if leaf is not None)


NotSimilar = negated(Similar)
