"""The check that text is like other text. Likeness is not agreement: "not" is one word among many."""

import asyncio
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal
from unicodedata import normalize

from nofluke.checks.base import AssertionResult, OutputCheck
from nofluke.core import regexes
from nofluke.core.config import Name, Share
from nofluke.core.data import json_in, quoted, text_of
from nofluke.core.errors import NoflukeError
from nofluke.core.parts import Workspace
from nofluke.core.protocols import TrialContext
from nofluke.core.references import leaves
from nofluke.core.score import Score

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_SIGN = r"(?:(?<![\w-])-(?=\d))?"  # Of -50, but not of 10-20.
_WORD = rf"{_SIGN}(?:\d+(?:[.,]\d+)+|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+)|\p{{So}}"
_TOKEN = rf"(?V1)([[{_UNSPACED}]&&[\p{{L}}\p{{M}}]]+)|({_WORD})"


@dataclass
class Similar(OutputCheck):
    """Passes if the text is at least `min` like `to`, by shared keywords or by embeddings."""

    key = "similar"
    main = "to"
    spreads = True
    to: Any
    _: KW_ONLY
    by: Literal["keywords", "embedding"] = "keywords"
    min: Share = 0.8
    model: Name | None = None

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        self._text = _words_of(self.to)
        if not keywords(self._text):
            raise NoflukeError(
                f"similar has no words to compare with: {quoted(self.to)}", "give `to` some text"
            )
        if self.by == "embedding":
            from nofluke.models.embeddings import Embedder

            self._embedder = workspace.once(
                ("embedder", self.model), lambda: Embedder(self.model, workspace.folder)
            )
        elif self.model is not None:
            raise NoflukeError("`model` has no use with keywords", "add `by: embedding`")

    async def test(self, context: TrialContext) -> AssertionResult:
        return (await self._measure(context))[:2]

    async def score(self, context: TrialContext) -> Score:
        if self.negated:
            return await super().score(context)
        passed, reason, likeness = await self._measure(context)
        return Score(passed=passed, value=likeness, reason=reason)

    async def _measure(self, context: TrialContext) -> tuple[bool, str, float]:
        subject = await self.subject(context)
        text, lacking = _words_of(subject.value), ""
        if self.by == "embedding":
            likeness = (
                await asyncio.to_thread(self._embedder.likeness, self._text, text) if text.strip() else 0.0
            )
        else:
            both = _parsed(self.to), _parsed(subject.value)
            if all(isinstance(value, dict | list) for value in both):
                wanted, found = map(_keywords_by_field, both)
            else:
                wanted, found = keywords(self._text), keywords(text)
            # Dice's coefficient, so that padding costs as much as leaving out.
            likeness = 2 * len(wanted & found) / (len(wanted) + len(found) or 1)
            lacking = f"; it lacks {quoted(' '.join(sorted(wanted - found)), 80)}" if wanted - found else ""
        passed = likeness >= self.min - 1e-9
        shown = int(likeness * 100 + 1e-7) / 100  # Rounded down, so that a miss never prints as the bar.
        fact = f"{subject.label} is {shown:.2f} like {quoted(self.to, 60)} by {self.by}"
        return passed, fact if passed else f"{fact}, under {self.min:g}{lacking}", likeness


def keywords(text: str) -> set[str]:
    """Words, numbers and emoji. A script that has no spaces gives its pairs of characters."""
    found: set[str] = set()
    for run, word in regexes.compiled(_TOKEN).findall(normalize("NFKC", text).casefold()):
        found.update([word] if word else (run[start : start + 2] for start in range(max(1, len(run) - 1))))
    return found


def _keywords_by_field(value: Any, field: str = "") -> set[str]:
    """A word counts only in its own field, or two fields that swapped their values would be alike."""
    if isinstance(value, dict):
        return {word for key, item in value.items() for word in _keywords_by_field(item, f"{field}{key}:")}
    if isinstance(value, list):
        return {word for item in value for word in _keywords_by_field(item, field)}
    return {field + word for word in keywords(_words_of(value))}


def _parsed(value: Any) -> Any:
    """Only text that is JSON from end to end, since the prose around a code fence counts too."""
    parsed = json_in(value, fences=False) if isinstance(value, str) else None
    return parsed if isinstance(parsed, dict | list) else value


def _words_of(value: Any) -> str:
    """An object's values without its keys, which every output would share."""
    return " ".join(text_of(leaf) for leaf in leaves(_parsed(value)) if leaf is not None)
