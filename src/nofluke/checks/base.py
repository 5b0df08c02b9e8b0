"""What the built-in checks share: negation, and finding the value to look at."""

import os
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

from nofluke.checks.embedded import Unclear, find_in_output
from nofluke.checks.typography import plain
from nofluke.core import limits, regexes
from nofluke.core.config import Name
from nofluke.core.data import quoted, text_of
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.parts import Workspace
from nofluke.core.paths import compile_path, may_match_several
from nofluke.core.protocols import Grader, Needs, TrialContext
from nofluke.core.references import leaves
from nofluke.core.score import Score
from nofluke.files.folders import inner_path

AssertionResult = tuple[bool, str]  # Whether the claim holds, and the fact that shows it.


class Missing(Exception):
    """There is nothing to test. That fails the check, negated or not."""


@dataclass(kw_only=True)
class Check(Grader):
    """A check that a statement holds, or with `not_`, that it does not."""

    negated: ClassVar[bool] = False
    spreads: ClassVar[bool] = False  # Whether a mapping under the key holds the check's fields.

    _inverted = False

    @property
    def forbids(self) -> bool:
        """Whether it counts against the agent if the statement holds."""
        return self.negated != self._inverted

    def invert(self) -> None:
        """Note that a negated group around this check turns its result round."""
        self._inverted = not self._inverted

    @abstractmethod
    async def test(self, context: TrialContext) -> AssertionResult: ...

    async def evaluate(self, context: TrialContext) -> Score:
        try:
            score = await self.score(context)
        except Missing as missing:
            return Score(passed=False, value=0.0, reason=str(missing))
        if self.negated and score.passed and context.trace.is_cut_off:
            raise Ungraded("the reply was cut off at the token cap, so what it left out proves nothing")
        return score

    async def score(self, context: TrialContext) -> Score:
        holds, fact = await self.test(context)
        passed = holds != self.negated
        reason = f"{fact}, which is not allowed" if holds and self.negated else fact
        return Score(passed=passed, value=float(passed), reason=reason)


C = TypeVar("C", bound=Check)


def negated(cls: type[C]) -> type[C]:
    members = {"key": f"not_{cls.key}", "negated": True, "__doc__": f"The opposite of {cls.__name__}."}
    return type(f"Not{cls.__name__}", (cls,), {**members, "__module__": "nofluke.checks"})


@dataclass(slots=True)
class Subject:
    """The value that a check looks at."""

    label: str
    value: Any
    matches: list[Any] | None = None  # For a path that could match several values, even if one did.

    def texts(self) -> list[str]:
        """Where to search. In JSON a quote or a line break is escaped, so each text inside counts too."""
        if isinstance(self.value, dict | list):
            return [text_of(self.value), *(leaf for leaf in leaves(self.value) if isinstance(leaf, str))]
        return [text_of(self.value)]

    def against(self, expected: Any) -> Any:
        return self.matches if self.matches and isinstance(expected, list) else self.value


@dataclass(kw_only=True)
class OutputCheck(Check):
    """A claim about the output, or about what `of`, `in_file`, `at` and `extract` pick."""

    at: Name | None = None
    extract: str | None = None
    of: Literal["output", "replies", "state"] = "output"
    in_file: Name | None = None
    ignore_case: bool = False

    def prepare(self, workspace: Workspace) -> None:
        if self.in_file is not None:
            inner_path(self.in_file)
            if self.of != "output":
                raise NoflukeError("a check has both `of` and `in_file`", "keep one")
        if self.at is not None:
            compile_path(self.at)
        if self.extract is not None:
            regexes.compiled(self.extract, self.ignore_case)
        if self.of == "state" and not workspace.saves_state:
            raise NoflukeError(
                "this check has `of: state`, but no state is saved", 'add `state: "file.py:fn"` to the suite'
            )

    def needs(self) -> Needs:
        return Needs.NOTHING if self.in_file is None else Needs.FOLDER | Needs.AGENTS_FILES

    async def subject(self, context: TrialContext) -> Subject:
        if self.in_file is None:
            return await self.narrowed(Subject(self.of, getattr(context.trace, self.of)))
        return await self.narrowed(Subject(self.in_file, _text_in_folder(self.in_file, context)))

    async def narrowed(self, subject: Subject) -> Subject:
        if self.at is not None:
            try:
                found = find_in_output(self.at, subject.value)
            except Unclear as unclear:
                raise Missing(f"{subject.label} {unclear}: it is {quoted(subject.value)}") from None
            if not found:
                raise Missing(f"{subject.label} has no {self.at!r}: it is {_outline(subject.value)}")
            matches = found if may_match_several(self.at) else None
            subject = Subject(self.at, found[0] if len(found) == 1 else found, matches)
        if self.extract is not None:
            subject = await self._extracted(subject, self.extract)
        return subject

    async def _extracted(self, subject: Subject, pattern: str) -> Subject:
        whole, *inner = subject.texts()
        compiled, texts = regexes.compiled(pattern, self.ignore_case), [*reversed(inner), whole]
        match = await regexes.last_match(compiled, texts)
        text = regexes.extracted(match) if match else None
        # Typography may have hidden the last match. If it did not, the text is kept as it was written.
        if (as_read := list(map(plain, texts))) != texts:
            match = await regexes.last_match(compiled, as_read)
            if match and (text is None or plain(text) != regexes.extracted(match)):
                text = regexes.extracted(match)
        if text is None:
            raise Missing(f"nothing in {subject.label} matches /{pattern}/: it is {quoted(subject.value)}")
        return Subject(f"the text extracted from {subject.label}", text)


def _text_in_folder(name: str, context: TrialContext) -> str:
    folder = context.trial.folder
    assert folder is not None
    path = Path(os.path.realpath(folder / name))
    try:
        if not path.is_relative_to(folder):
            raise Missing(f"{name} is a link that leads out of the trial's folder")
        if not path.is_file():
            raise Missing(f"there is no file {name} in the trial's folder")
        if path.stat().st_size > limits.TRACE_CHARS:
            raise Missing(f"{name} is over the limit of {limits.TRACE_CHARS // limits.MB} MB")
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise Missing(f"{name} cannot be read as UTF-8 text: {type(error).__name__}") from None


def _outline(value: Any) -> str:
    if isinstance(value, Mapping) and value:
        return f"an object with {quoted(', '.join(value))[1:-1]}"
    return quoted(value)
