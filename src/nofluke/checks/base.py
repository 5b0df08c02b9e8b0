"""The base classes of every check, whether it is built in, in a plugin or in a user's suite.

A check's `grade` says whether its statement holds. The base classes do the rest: they select the value
to look at, apply `not_`, and guard against a user's code.
"""

import dataclasses
import inspect
import os
import re
from abc import abstractmethod
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar, cast

from pydantic import AfterValidator

from nofluke.checks.context import CheckContext, Missing
from nofluke.checks.embedded import AmbiguousJson, find_in_output
from nofluke.checks.typography import plain
from nofluke.checks.user_code import UserCode, needs_of
from nofluke.core import limits, regexes
from nofluke.core.config import NUMERIC, Name, given, is_builtin
from nofluke.core.data import quoted, text_of
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.hints import OrReference, default
from nofluke.core.parts import Workspace
from nofluke.core.paths import compile_path, may_match_several
from nofluke.core.protocols import Grader, Needs, TrialContext
from nofluke.core.references import leaves
from nofluke.core.score import Score
from nofluke.files.folders import inner_path
from nofluke.files.python.dependencies import dependencies_of
from nofluke.files.python.loader import load_function, require_arguments

__all__ = ["Check", "CheckContext", "OutputCheck"]


class _FirstField:
    """A class attribute that gives the name of a dataclass's first positional field, or ""."""

    def __get__(self, instance: object, cls: Any) -> str:
        return next((field.name for field in dataclasses.fields(cls) if not field.kw_only), "")


def _not_zero(turn: int) -> int:
    if turn == 0:
        raise ValueError("should count from 1, or from -1 for the last")
    return turn


Turn = Annotated[int, NUMERIC, AfterValidator(_not_zero)]


@dataclass(kw_only=True)
class Check(Grader):
    """The base class of a check: a dataclass whose fields are its YAML schema, with a `grade` method."""

    main = cast(str, _FirstField())
    negated: ClassVar[bool] = False
    # True if a mapping under the check's key holds its fields. Otherwise it is the first field's value.
    spreads: ClassVar[bool] = False
    __pydantic_config__: ClassVar[Any] = {"arbitrary_types_allowed": True}

    turn: OrReference[Turn | None] = default(None)

    _narrows = True  # False if a user's class has a field of its own named `turn`.
    _inverted = False
    _user_code = cast(UserCode | None, None)  # Annotating these would make them fields.

    def __init_subclass__(cls) -> None:
        if not is_builtin(cls):
            _refuse_reserved_names(cls)
            cls.spreads = True
            if "turn" in inspect.get_annotations(cls):
                _keep_own_turn(cls)
        if "key" not in vars(cls):
            cls.key = key_of(cls)

    @abstractmethod
    def grade(self, context: CheckContext) -> Score | float | Awaitable[Score | float]:
        """Return a Score that says whether the check's statement holds. This may be an async method."""

    def prepare(self, workspace: Workspace) -> None:
        if not is_builtin(cls := type(self)):
            require_arguments(self.grade, "`grade` is called with one argument, its context", 1)
            self._user_code = UserCode(load_function(self.grade, workspace), self.key)
            code = partial(cast(Any, cls).grade, cls)  # The method and its class, without the fields' values.
            self._code = workspace.once(cls, lambda: dependencies_of(code))

    def needs(self) -> Needs:
        return Needs.NOTHING if self._user_code is None else needs_of(self._code)

    def identity(self) -> Any:
        fields = given(self)
        if self._user_code is None:
            return fields
        for name, value in fields.items():
            if not isinstance(value, str | int | float | list | dict | None):  # A function, or any object.
                fields[name] = dependencies_of(value).fingerprint
        return {**fields, "grade": self._code.fingerprint}

    @property
    def forbids(self) -> bool:
        """Whether it counts against the agent if the statement holds."""
        return self.negated != self._inverted

    def invert(self) -> None:
        """Note that this check is inside a negated group, which reverses its result."""
        self._inverted = not self._inverted

    async def select_output(self, context: CheckContext) -> None:
        """Replace `context.output` with the value that the check is about."""

    async def evaluate(self, context: TrialContext) -> Score:
        try:
            score = await self.score_or_missing(context)
        except Missing as missing:
            return Score(passed=False, value=0.0, reason=str(missing))
        if self.negated and score.passed and context.trace.is_cut_off:
            raise Ungraded("the reply was cut off at the token cap, so what it left out proves nothing")
        return score

    async def score_or_missing(self, runner: TrialContext) -> Score:
        """Grade the trial, or its `turn`. A group of checks calls this to see `Missing` for itself."""
        if self.turn is None or not self._narrows:
            return await self._grade_and_negate(runner)
        from nofluke.checks.turns import narrowed

        which = "the last turn" if self.turn == -1 else f"turn {self.turn}"
        with narrowed(runner, self.turn):
            try:
                score = await self._grade_and_negate(runner)
            except Missing as missing:
                raise Missing(f"in {which}, {missing}") from None
        score.reason = f"in {which}, {score.reason}"
        return score

    async def _grade_and_negate(self, runner: TrialContext) -> Score:
        """Call `grade` and apply `not_`."""
        context = CheckContext(runner.trace.output, runner.trace, runner.case, runner.trial)
        context.runner = runner
        await self.select_output(context)
        result: Any = (self._user_code or self).grade(context)
        score: Score = result if isinstance(result, Score) else await result
        if self.negated:
            reason = f"{score.reason}, which is not allowed" if score.passed else score.reason
            score = Score(passed=not score.passed, reason=reason)
        if score.value is None:
            score.value = 1.0 if score.passed else 0.0
        return score


C = TypeVar("C", bound=Check)


def negated(cls: type[C]) -> type[C]:
    """Return the `not_` form of a check class."""
    opposite = subclass_with_key(cls, f"not_{cls.key}", name=f"Not{cls.__name__}")
    opposite.negated, opposite.__doc__ = True, f"The opposite of {cls.__name__}."
    return opposite


def subclass_with_key(cls: type[C], key: str, *, name: str) -> type[C]:
    return type(name, (cls,), {"key": key, "__module__": cls.__module__})


def key_of(cls: type) -> str:
    """Return the default YAML key of a class: `max_words` for MaxWords."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower().strip("_")


def _refuse_reserved_names(cls: type) -> None:
    """Stop a user's class from replacing, by accident, an attribute that nofluke relies on."""
    fields = [name for name, hint in inspect.get_annotations(cls).items() if "ClassVar" not in str(hint)]
    for name in [*fields, *(vars(cls).keys() - {"key", "grade"})]:
        is_taken = name == "key" or hasattr(Check, name)
        if is_taken and not name.startswith("_") and name not in ("name", "weight", "turn"):
            raise TypeError(f"{cls.__name__}.{name} has a name that its base class uses; rename it")


def _keep_own_turn(cls: type[Check]) -> None:
    """Leave `turn` to a user's class that declares it. A dataclass would move it ahead of the rest."""
    cls._narrows = False
    if not isinstance(own := vars(cls).get("turn", dataclasses.MISSING), dataclasses.Field):
        is_first = next(iter(inspect.get_annotations(cls))) == "turn"
        cast(Any, cls).turn = dataclasses.field(default=own, kw_only=not is_first)


@dataclass(kw_only=True)
class OutputCheck(Check):
    """A check of the output, or of the part that `of`, `in_file`, `at` and `extract` select."""

    at: Name | None = None
    extract: str | None = None
    of: OrReference[Literal["output", "replies", "state"]] = default("output")
    in_file: Name | None = None
    ignore_case: OrReference[bool] = default(False)

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        if self.in_file is not None:
            inner_path(self.in_file)
            if self.of != "output":
                raise NoflukeError("a check has both `of` and `in_file`", "keep one")
        if self.turn is not None and self._narrows and (self.in_file is not None or self.of == "state"):
            problem = "files and state are saved only at the end of a trial, so this check cannot have `turn`"
            raise NoflukeError(problem, "remove `turn`")
        if self.at is not None:
            compile_path(self.at)
        if self.extract is not None:
            regexes.compiled(self.extract, self.ignore_case)
        if self.of == "state" and not workspace.saves_state:
            fix = 'add `state: "file.py:fn"` to the suite'
            raise NoflukeError("this check has `of: state`, but no state is saved", fix)

    def needs(self) -> Needs:
        needs = super().needs()
        return needs if self.in_file is None else needs | Needs.FOLDER | Needs.AGENTS_FILES

    async def select_output(self, context: CheckContext) -> None:
        if self.in_file is None:
            context.label, context.output = self.of, getattr(context.trace, self.of)
        else:
            context.label, context.output = self.in_file, _read_file(self.in_file, context.trial.folder)
        if self.at is not None:
            found = _values_at(self.at, context)
            context.label, context.output = self.at, found[0] if len(found) == 1 else found
            context.matches = found if may_match_several(self.at) else None
        if self.extract is not None:
            context.output = await _extract(self.extract, self.ignore_case, context)
            context.label, context.matches = f"the text extracted from {context.label}", None


def searchable_texts(value: Any) -> list[str]:
    """Return the value as text, and then each text inside it, since JSON escapes quotes and line breaks."""
    if isinstance(value, dict | list):
        return [text_of(value), *(leaf for leaf in leaves(value) if isinstance(leaf, str))]
    return [text_of(value)]


def _values_at(path: str, context: CheckContext) -> list[Any]:
    value = context.output
    try:
        found = find_in_output(path, value)
    except AmbiguousJson as problem:
        raise Missing(f"{context.label} {problem}: it is {quoted(value)}") from None
    if found:
        return found
    is_object = isinstance(value, Mapping) and value
    outline = f"an object with {quoted(', '.join(value))[1:-1]}" if is_object else quoted(value)
    raise Missing(f"{context.label} has no {path!r}: it is {outline}")


async def _extract(pattern: str, ignore_case: bool, context: CheckContext) -> str:
    whole, *inner = searchable_texts(context.output)
    compiled, texts = regexes.compiled(pattern, ignore_case), [*reversed(inner), whole]
    match = await regexes.last_match(compiled, texts)
    text = regexes.extracted(match) if match else None
    # Typography may have hidden the last match. If it did not, the text is kept as it was written.
    if (plain_texts := list(map(plain, texts))) != texts:
        match = await regexes.last_match(compiled, plain_texts)
        if match and (text is None or plain(text) != regexes.extracted(match)):
            text = regexes.extracted(match)
    if text is None:
        raise Missing(f"nothing in {context.label} matches /{pattern}/: it is {quoted(context.output)}")
    return text


def _read_file(name: str, folder: Path | None) -> str:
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
