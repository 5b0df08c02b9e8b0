"""Checks on text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field, WrapValidator

from nofluke.checks.base import CheckContext, OutputCheck, negated, searchable_texts
from nofluke.checks.equality import Equality, folded
from nofluke.checks.typography import is_about_typography, plain, plain_pattern, without_look_alikes
from nofluke.core import regexes
from nofluke.core.cells import ListCell, cell_data, texts_in
from nofluke.core.config import LISTED, Count
from nofluke.core.data import count, quoted, text_of, to_data
from nofluke.core.errors import NoflukeError
from nofluke.core.hints import OrReference, typed_dataclass
from nofluke.core.parts import Workspace
from nofluke.core.references import Anything, Reference
from nofluke.core.score import Score

__all__ = ["Contains", "ContainsAny", "Equals", "MaxLength", "MinLength", "OneOf", "Regex"]
__all__ += ["NotContains", "NotContainsAny", "NotEquals", "NotMaxLength", "NotMinLength", "NotOneOf"]
__all__ += ["NotRegex"]


def _keeping_cells(value: Any, validate: Callable[[Any], list[str]]) -> list[str]:
    """Validate a text or a list of texts, and restore each ListCell that pydantic made plain text of."""
    texts = validate(value)
    given = value if isinstance(value, list) else [value] * len(texts)
    return [old if isinstance(old, ListCell) else new for old, new in zip(given, texts, strict=True)]


def expected_data(value: Any) -> Any:
    """Convert an expected value to JSON data, like the output that it is compared with."""
    if isinstance(value, dict):
        return {key: expected_data(item) for key, item in value.items()}
    if isinstance(value, list):
        return [expected_data(item) for item in value]
    return value if isinstance(value, Anything | float) else to_data(value, lenient=True)


FROM_CELL = BeforeValidator(cell_data)
AS_DATA = AfterValidator(expected_data)


@dataclass
class Equals(OutputCheck):
    """Passes if the output equals this value. Outer white space and Unicode normal form are ignored."""

    value: Annotated[Any, AS_DATA]

    def grade(self, context: CheckContext) -> Score:
        equality = Equality(self.ignore_case, self.forbids)
        reason = equality.difference(self.value, context.to_compare_with(self.value), context.label)
        return Score(passed=reason is None, reason=reason or f"{context.label} is {quoted(context.output)}")


@typed_dataclass()
class OneOf(OutputCheck):
    """Passes if the output equals one of these values."""

    values: OrReference[Annotated[list[Any], Field(min_length=1), FROM_CELL, AS_DATA]]

    def grade(self, context: CheckContext) -> Score:
        fact = f"{context.label} is {quoted(context.output)}"
        difference = Equality(self.ignore_case, self.forbids).difference
        if any(difference(value, context.to_compare_with(value), "") is None for value in self.values):
            return Score(passed=True, reason=fact)
        return Score(passed=False, reason=f"{fact}, expected one of {quoted(self.values)}")


@dataclass
class Contains(OutputCheck):
    """Passes if the output contains this text, or every text of a list. With `not_`, it may contain none."""

    one_is_enough: ClassVar[bool] = False
    text: Annotated[str | list[str], LISTED, WrapValidator(_keeping_cells)]

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        needles = self._needles()
        # A row of a table may have nothing to forbid.
        if not (needles or (self.text and self.negated)) or not all(needles):
            fix = "give the text to look for; if it comes from a case, fill in that case's value"
            raise NoflukeError(f"{self.key} has empty text, which would always be found", fix)

    @cached_property
    def _sought(self) -> list[tuple[str, str]]:
        return [(needle, _sought_form(needle, self.ignore_case)) for needle in self._needles()]

    def _needles(self) -> list[str]:
        return [needle for index in range(len(self.text)) for needle in self._needles_at(index)]

    def _needles_at(self, index: int) -> list[str]:
        """Return the items of a text that came from a cell with a list in it, or else the text alone."""
        text, source = self.text[index], self.written.get("text")
        source = source[index] if isinstance(source, list) else source
        # A recording's `meta` has been stored as JSON, and no longer shows that it came from a table.
        is_meta = isinstance(source, Reference) and source.root == "meta"
        return texts_in(text) if is_meta or isinstance(text, ListCell) else [text]

    def grade(self, context: CheckContext) -> Score:
        texts = searchable_texts(context.output)
        if self.ignore_case or not all(map(str.isascii, texts)):  # Search with and without typography.
            forms = {*texts, *map(plain, texts), *map(without_look_alikes, texts if self.forbids else [])}
            texts = [folded(form, self.ignore_case) for form in forms]
        found: list[str] = []
        absent: list[str] = []
        for needle, sought in self._sought:
            if any(sought in text for text in texts):
                found.append(needle)
            else:
                absent.append(needle)
        if found and (not absent or self.one_is_enough or self.negated):
            return Score(passed=True, reason=f"{context.label} contains {' and '.join(map(quoted, found))}")
        lacking = " or ".join(map(quoted, absent)) or "anything forbidden"
        reason = f"{context.label} does not contain {lacking}: it is {quoted(context.output)}"
        return Score(passed=False, reason=reason)


class ContainsAny(Contains):
    """Passes if the output contains at least one of these texts."""

    one_is_enough = True


@dataclass
class Regex(OutputCheck):
    """Passes if the pattern matches anywhere in the output."""

    pattern: str

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        written = folded(self.pattern, False)
        self._pattern = regexes.compiled(written, self.ignore_case)
        self._plain = regexes.compiled(plain_pattern(written), self.ignore_case)
        self._is_literal = is_about_typography(self._plain.pattern)

    async def grade(self, context: CheckContext) -> Score:
        written = [folded(text, False) for text in searchable_texts(context.output)]
        as_read = [text if text.isascii() else folded(plain(text), False) for text in written]
        searches = [(self._pattern, written), (self._plain, as_read)]
        # Only a forbidden pattern is searched for both with and without typography.
        if not self.forbids or searches[0] == searches[1]:
            searches = searches[:1] if self._is_literal else searches[1:]
        if self.forbids and (in_latin := list(map(without_look_alikes, as_read))) != as_read:
            searches.append((self._plain, in_latin))
        match = None
        for pattern, texts in searches:
            match = match or await regexes.first_match(pattern, texts)
        if match:
            reason = f"{context.label} has {quoted(match[0])}, matching /{self.pattern}/"
            return Score(passed=True, reason=reason)
        reason = f"{context.label} does not match /{self.pattern}/: it is {quoted(context.output)}"
        return Score(passed=False, reason=reason)


@typed_dataclass()
class MinLength(OutputCheck):
    """Passes if text has at least this many characters, or a list this many items."""

    length: OrReference[Count]

    def grade(self, context: CheckContext) -> Score:
        length, unit = min(_lengths(context))
        reason = f"{context.label} has {count(length, unit)}; the least is {self.length:,}"
        return Score(passed=length >= self.length, reason=reason)


@typed_dataclass()
class MaxLength(OutputCheck):
    """Passes if text has at most this many characters, or a list this many items."""

    length: OrReference[Count]

    def grade(self, context: CheckContext) -> Score:
        length, unit = max(_lengths(context))
        reason = f"{context.label} has {count(length, unit)}; the most is {self.length:,}"
        return Score(passed=length <= self.length, reason=reason)


def _sought_form(needle: str, ignore_case: bool) -> str:
    """Return the text without typography, unless it is only a symbol, such as a curly quote."""
    return folded(plain(needle) if any(map(str.isalnum, plain(needle))) else needle, ignore_case)


def _lengths(context: CheckContext) -> Iterator[tuple[int, str]]:
    """Yield the output's length and its unit. With `of: replies`, each reply is measured."""
    for value in context.output if context.label == "replies" else [context.matches or context.output]:
        if isinstance(value, list):
            yield len(value), "item"
        else:
            yield 0 if value is None else len(folded(text_of(value), False)), "character"


NotContains = negated(Contains)
NotContainsAny = negated(ContainsAny)
NotEquals = negated(Equals)
NotMaxLength = negated(MaxLength)
NotMinLength = negated(MinLength)
NotOneOf = negated(OneOf)
NotRegex = negated(Regex)
