"""Checks on text."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WrapValidator

from nofluke.checks.base import AssertionResult, OutputCheck, Subject
from nofluke.checks.equality import difference, folded
from nofluke.checks.typography import is_about_typography, plain, plain_pattern
from nofluke.core import regexes
from nofluke.core.cells import ListCell, cell_data, texts_in
from nofluke.core.config import LISTED, Count
from nofluke.core.data import count, quoted, text_of, to_data
from nofluke.core.errors import NoflukeError
from nofluke.core.parts import Workspace
from nofluke.core.protocols import TrialContext
from nofluke.core.references import Anything, Reference

FROM_CELL = BeforeValidator(cell_data)


def _keeping_cells(value: Any, validate: Callable[[Any], list[str]]) -> list[str]:
    """Validate a text or a list of texts, which by itself would make plain text of a ListCell."""
    texts = validate(value)
    given = value if isinstance(value, list) else [value] * len(texts)
    return [old if isinstance(old, ListCell) else new for old, new in zip(given, texts, strict=True)]


def expected_data(value: Any) -> Any:
    """An expected value as JSON data, like the output that it will meet."""
    if isinstance(value, dict):
        return {key: expected_data(item) for key, item in value.items()}
    if isinstance(value, list):
        return [expected_data(item) for item in value]
    return value if isinstance(value, Anything | float) else to_data(value, lenient=True)


@dataclass
class Equals(OutputCheck):
    """Passes if the value is this one. Outer white space and Unicode normal form do not count."""

    key = "equals"
    main = "value"
    value: Any

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        self.value = expected_data(self.value)

    async def test(self, context: TrialContext) -> AssertionResult:
        subject = await self.subject(context)
        reason = difference(
            self.value,
            subject.against(self.value),
            subject.label,
            ignore_case=self.ignore_case,
            forbidden=self.forbids,
        )
        return reason is None, reason or f"{subject.label} is {quoted(subject.value)}"


@dataclass
class OneOf(OutputCheck):
    """Passes if the value equals one of these."""

    key = "one_of"
    main = "values"
    values: Annotated[list[Any], Field(min_length=1), FROM_CELL]

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        self.values = expected_data(self.values)

    async def test(self, context: TrialContext) -> AssertionResult:
        subject = await self.subject(context)
        fact = f"{subject.label} is {quoted(subject.value)}"
        if any(
            difference(
                value, subject.against(value), "", ignore_case=self.ignore_case, forbidden=self.forbids
            )
            is None
            for value in self.values
        ):
            return True, fact
        return False, f"{fact}, expected one of {quoted(self.values)}"


@dataclass
class Contains(OutputCheck):
    """Passes if this text, or every text of a list, is found. Negated, none may be found."""

    key = "contains"
    main = "text"
    text: Annotated[str | list[str], LISTED, WrapValidator(_keeping_cells)]

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        needles = [needle for index in range(len(self.text)) for needle in self._needles(index)]
        # A row of a table may have nothing to forbid.
        if not (needles or (self.text and self.negated)) or not all(needles):
            fix = "give the text to look for; if it comes from a case, fill in that case's value"
            raise NoflukeError(f"{self.key} has empty text, which would always be found", fix)
        self._sought = [(needle, _sought_form(needle, self.ignore_case)) for needle in needles]

    def _needles(self, index: int) -> list[str]:
        """Return the items of a text that came from a cell with a list in it, or else the text alone."""
        text, source = self.text[index], self.written.get("text")
        source = source[index] if isinstance(source, list) else source
        # A recording's `meta` has been stored as JSON, and no longer shows that it came from a table.
        is_meta = isinstance(source, Reference) and source.root == "meta"
        return texts_in(text) if is_meta or isinstance(text, ListCell) else [text]

    def one_is_enough(self) -> bool:
        return self.negated

    async def test(self, context: TrialContext) -> AssertionResult:
        subject = await self.subject(context)
        texts = subject.texts()
        if self.ignore_case or not all(map(str.isascii, texts)):  # Each as it is written, and as it is read.
            texts = [folded(form, self.ignore_case) for text in texts for form in {text, plain(text)}]
        found: list[str] = []
        absent: list[str] = []
        for needle, sought in self._sought:
            (found if any(sought in text for text in texts) else absent).append(needle)
        if found and (not absent or self.one_is_enough()):
            return True, f"{subject.label} contains {' and '.join(map(quoted, found))}"
        lacking = " or ".join(map(quoted, absent)) or "anything forbidden"
        return False, f"{subject.label} does not contain {lacking}: it is {quoted(subject.value)}"


@dataclass
class ContainsAny(Contains):
    """Passes if at least one of these texts is found."""

    key = "contains_any"

    def one_is_enough(self) -> bool:
        return True


@dataclass
class Regex(OutputCheck):
    """Passes if the pattern matches somewhere."""

    key = "regex"
    main = "pattern"
    pattern: str

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        written = folded(self.pattern, False)
        self._pattern = regexes.compiled(written, self.ignore_case)
        self._plain = regexes.compiled(plain_pattern(written), self.ignore_case)
        self._is_literal = is_about_typography(self._plain.pattern)

    async def test(self, context: TrialContext) -> AssertionResult:
        subject = await self.subject(context)
        written = [folded(text, False) for text in subject.texts()]
        as_read = [text if text.isascii() else folded(plain(text), False) for text in written]
        searches = [(self._pattern, written), (self._plain, as_read)]
        # What is forbidden is looked for both ways. Otherwise a second way would only be a second chance.
        if not self.forbids or searches[0] == searches[1]:
            searches = searches[:1] if self._is_literal else searches[1:]
        match = None
        for pattern, texts in searches:
            match = match or await regexes.first_match(pattern, texts)
        if match:
            return True, f"{subject.label} has {quoted(match[0])}, matching /{self.pattern}/"
        return False, f"{subject.label} does not match /{self.pattern}/: it is {quoted(subject.value)}"


@dataclass
class MinLength(OutputCheck):
    """Passes if text has at least this many characters, or a list this many items."""

    key = "min_length"
    main = "length"
    length: Count

    async def test(self, context: TrialContext) -> AssertionResult:
        subject = await self.subject(context)
        length, unit = min(_lengths(subject))
        return (
            length >= self.length,
            f"{subject.label} has {count(length, unit)}; the least is {self.length:,}",
        )


@dataclass
class MaxLength(OutputCheck):
    """Passes if text has at most this many characters, or a list this many items."""

    key = "max_length"
    main = "length"
    length: Count

    async def test(self, context: TrialContext) -> AssertionResult:
        subject = await self.subject(context)
        length, unit = max(_lengths(subject))
        return (
            length <= self.length,
            f"{subject.label} has {count(length, unit)}; the most is {self.length:,}",
        )


def _sought_form(needle: str, ignore_case: bool) -> str:
    """A mark with no word around it, such as a curly quote, is looked for as it is written."""
    return folded(plain(needle) if any(map(str.isalnum, plain(needle))) else needle, ignore_case)


def _lengths(subject: Subject) -> list[tuple[int, str]]:
    values = subject.value if subject.label == "replies" else [subject.matches or subject.value]
    return [
        (len(value), "item")
        if isinstance(value, list)
        else (0 if value is None else len(folded(text_of(value), False)), "character")
        for value in values
    ]
