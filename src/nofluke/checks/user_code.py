"""Running a check that a user or a plugin wrote, which may block, raise or return anything."""

import asyncio
import numbers
import traceback
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from nofluke.checks.context import CheckContext
from nofluke.core.data import clip, quoted, to_data
from nofluke.core.errors import Ungraded, describe
from nofluke.core.protocols import Needs
from nofluke.core.score import Score
from nofluke.files.python.dependencies import Dependencies

_REASON_CHARS = 2000


@dataclass
class UserCode:
    function: Callable[..., Any]
    name: str  # For a score that gives no reason.
    threshold: float = 0.5  # A number passes if it is at least this.

    async def grade(self, context: CheckContext) -> Score:
        """Call the function with copies of the trial's data, under the suite's timeout."""
        runner, checks = context.runner, context.case.checks
        context.output, context.trace = to_data(context.output), deepcopy(context.trace)
        context.case = deepcopy(context.case, {id(checks): checks})  # Not every check can be copied.
        try:
            async with asyncio.timeout(runner.timeout) as deadline:
                result = await runner.call(self.function, context)
        except AssertionError as error:
            line = traceback.extract_tb(error.__traceback__)[-1].line
            reason = clip(str(error) or line or "an assertion failed", _REASON_CHARS)
            return Score(passed=False, reason=reason)
        except Ungraded:
            raise
        except (Exception, SystemExit) as error:
            if deadline.expired():
                raise Ungraded(f"the check gave no answer in {runner.timeout:g} s") from None
            raise Ungraded(f"the check raised {describe(error)}") from None
        return self._as_score(result)

    def _as_score(self, result: Any) -> Score:
        score = result if isinstance(result, Score) else Score(value=result)
        passed, value = _from_numpy(score.passed), _from_numpy(score.value)
        if isinstance(value, bool) and passed is None:
            passed = value
        elif value is None and isinstance(passed, bool):
            value = passed
        is_share = isinstance(value, numbers.Real) and 0 <= float(value) <= 1
        if not (is_share and isinstance(passed, bool | None)):
            shown = repr(result) if isinstance(result, Score | float | None) else quoted(result, 60)
            raise Ungraded(f"the check returned {shown}; return True or False, a number in 0..1 or a Score")
        reason = f"{self.name} returned {value}"
        if passed is None:
            passed = float(value) >= self.threshold
            reason = f"{self.name} returned {float(value):g}; it passes from {self.threshold:g}"
        if score.reason:
            reason = clip(str(score.reason), _REASON_CHARS)
        return Score(passed=passed, value=float(value), reason=reason)


def needs_of(code: Dependencies) -> Needs:
    """Tell whether code may read the trial's folder or fixture, which are gone when a run is regraded."""
    needs = Needs.NOTHING
    if code.words & {"trial", "current"}:
        if "folder" in code.words:
            needs |= Needs.FOLDER
        if "fixture" in code.words:
            needs |= Needs.FIXTURE
    return needs


def _from_numpy(value: Any) -> Any:
    return value.item() if getattr(value, "shape", None) == () else value
