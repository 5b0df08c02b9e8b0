"""A check written in Python."""

import asyncio
import numbers
import traceback
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from typing import Any

from nofluke.checks.base import AssertionResult, OutputCheck
from nofluke.core.case import Case
from nofluke.core.config import Share, given
from nofluke.core.data import clip, quoted, to_data
from nofluke.core.errors import Ungraded, describe
from nofluke.core.fingerprints import Revised, revised
from nofluke.core.live import Trial
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Needs, TrialContext
from nofluke.core.score import Score
from nofluke.core.trace import Trace
from nofluke.files.code import load_function, require_arguments, source_of
from nofluke.files.dependencies import dependencies_of


@dataclass(frozen=True)
class CheckContext:
    """What a Python check is given. All but `trial` are copies, which it may change freely."""

    output: Any
    trace: Trace
    case: Case
    trial: Trial


@dataclass
class Python(OutputCheck):
    """Calls a function, sync or async, with a CheckContext.

    It returns a bool, a number in 0..1 (which passes from `min` up) or a Score, or raises AssertionError.
    """

    key = "python"
    main = "function"
    function: Any
    _: KW_ONLY
    min: Share = 0.5

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        self._function = function = load_function(self.function, workspace)
        require_arguments(function, "a check is called with one argument, its context", 1)
        self._workspace = workspace

    @property
    def _code(self) -> tuple[Revised, set[str]]:
        """Return what stands for the function in a fingerprint, and the words that it and its helpers use."""

        def read() -> tuple[Any, Revised, set[str]]:
            found = dependencies_of(function)
            # The function is kept so that its id is not reused.
            return function, revised(source_of(function, whole_file=False), found.fingerprint), found.words

        function = self._function
        return self._workspace.once(("source", id(function)), read)[1:]

    @property
    def _source(self) -> Revised:
        return self._code[0]

    def default_name(self) -> str:
        name = getattr(self._function, "__name__", "")
        return self.key if not name.isidentifier() else f"not_{name}" if self.negated else name

    def needs(self) -> Needs:
        """Read off its source, so that `regrade` does not run it without what it reaches for."""
        source, words = self._code
        reached = words if words & {"trial", "current"} else set()
        needs = super().needs()
        for word, need in (("folder", Needs.FOLDER), ("fixture", Needs.FIXTURE)):
            needs |= need if word in reached or f"trial.{word}" in source else Needs.NOTHING
        return needs

    def identity(self) -> Any:
        return {**given(self), "function": self._source}

    async def test(self, context: TrialContext) -> AssertionResult:
        score = await self._plain_score(context)
        return bool(score.passed), score.reason

    async def score(self, context: TrialContext) -> Score:
        return await (super().score(context) if self.negated else self._plain_score(context))

    async def _plain_score(self, context: TrialContext) -> Score:
        subject = await self.subject(context)
        checks = context.case.checks  # Left out of the copy: they may hold objects that cannot be copied.
        case = deepcopy(context.case, {id(checks): checks})
        argument = CheckContext(to_data(subject.value), deepcopy(context.trace), case, context.trial)
        try:
            async with asyncio.timeout(context.timeout) as deadline:
                result = await context.call(self._function, argument)
        except AssertionError as error:
            line = traceback.extract_tb(error.__traceback__)[-1].line
            return Score(
                passed=False, value=0.0, reason=clip(str(error) or line or "an assertion failed", 2000)
            )
        except Ungraded:
            raise
        except (Exception, SystemExit) as error:
            if deadline.expired():
                raise Ungraded(f"the check gave no answer in {context.timeout:g} s") from None
            raise Ungraded(f"the check raised {describe(error)}") from None
        return self._as_score(result)

    def _as_score(self, result: Any) -> Score:
        score = result if isinstance(result, Score) else Score(value=result)
        passed, value = _plain(score.passed), _plain(score.value)
        if isinstance(value, bool) and passed is None:
            passed = value
        elif value is None and isinstance(passed, bool):
            value = passed
        if (
            not isinstance(value, numbers.Real)
            or not 0 <= float(value) <= 1
            or not isinstance(passed, bool | None)
        ):
            shown = (
                repr(result) if result is None or isinstance(result, Score | float) else quoted(result, 60)
            )
            raise Ungraded(f"the check returned {shown}; return True or False, a number in 0..1 or a Score")
        fact = (
            f"returned {value}"
            if passed is not None
            else f"returned {float(value):g}; it passes from {self.min:g}"
        )
        reason = clip(str(score.reason), 2000) if score.reason else f"{self.default_name()} {fact}"
        return Score(
            passed=float(value) >= self.min if passed is None else passed, value=float(value), reason=reason
        )


def _plain(value: Any) -> Any:
    """A numpy scalar as the Python value that it stands for."""
    return value.item() if getattr(value, "shape", None) == () else value
