"""The `number` check."""

import re
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from typing import Any

from nofluke.checks.base import OutputCheck, negated
from nofluke.checks.context import CheckContext, Missing
from nofluke.checks.numerals import ARITHMETIC, last_number
from nofluke.core.data import UNSET, clip, quoted, text_of
from nofluke.core.errors import NoflukeError
from nofluke.core.parts import Workspace
from nofluke.core.score import Score

__all__ = ["NotNumber", "Number"]


@dataclass
class Number(OutputCheck):
    """Passes if the number in the output is within `tolerance` of `equals`, and between `min` and `max`.

    `relative_tolerance` is a share of `equals`. In prose, the last number counts, and the check fails
    if that cannot be read whole.
    """

    spreads = True
    equals: Any = UNSET
    _: KW_ONLY
    tolerance: Any = UNSET
    relative_tolerance: Any = UNSET
    min: Any = UNSET
    max: Any = UNSET

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        equals, tolerance, low, high = (_limit(self, name) for name in ("equals", "tolerance", "min", "max"))
        share = _limit(self, "relative_tolerance")
        if equals is None and (tolerance is not None or share is not None or (low is None and high is None)):
            raise NoflukeError("number has nothing to compare with", "give it `equals`, or `min` or `max`")
        if (tolerance or 0) < 0 or (low is not None and high is not None and low > high):
            fix = "keep `tolerance` above 0 and `min` below `max`"
            raise NoflukeError("no number could pass this check", fix)
        if share is not None and equals is not None:
            if not 0 <= share < 1:
                problem = f"`relative_tolerance` is {quoted(self.relative_tolerance)}"
                raise NoflukeError(problem, "write a share below 1, such as 0.02 or 2%")
            tolerance = max(tolerance or Decimal(0), ARITHMETIC.multiply(share, equals.copy_abs()))
        self._equals, self._tolerance, self._low, self._high = equals, tolerance, low, high

    def grade(self, context: CheckContext) -> Score:
        if isinstance(context.output, dict | list):
            raise Missing(
                f"{context.label} is not a number, so pick one with `at`: it is {quoted(context.output)}"
            )
        reading = last_number(text_of(context.output))
        if reading is None:
            raise Missing(f"{context.label} holds no number: it is {quoted(context.output)}")
        if (number := reading.value) is None:
            raise Missing(
                f"the last number in {context.label} cannot be read whole and unambiguously: "
                f"it is in {quoted(reading.written, 80)}"
            )
        subject = context.label if reading.is_all else f"the last number in {context.label}"
        fact = f"{subject} is {clip(reading.written, 40)}"
        if reading.written.replace(",", "") != _shown(number):
            fact += f", read as {_shown(number)}"
        if self._equals is not None and not self._is_near(number, self._equals):
            margin = f" ± {_shown(self._tolerance)}" if self._tolerance else ""
            return Score(passed=False, reason=f"{fact}, expected {_shown(self._equals)}{margin}")
        if self._low is not None and number < self._low:
            return Score(passed=False, reason=f"{fact}, expected at least {_shown(self._low)}")
        if self._high is not None and number > self._high:
            return Score(passed=False, reason=f"{fact}, expected at most {_shown(self._high)}")
        return Score(passed=True, reason=fact)

    def _is_near(self, number: Decimal, target: Decimal) -> bool:
        if not self._tolerance:
            return number == target
        return ARITHMETIC.subtract(number, target).copy_abs() <= self._tolerance


def _shown(number: Decimal) -> str:
    return str(number) if len(str(number)) <= 30 else f"{number:.15g}"


def _limit(check: Number, name: str) -> Decimal | None:
    """Read one of the check's fields as an exact number. Return None if it was not given."""
    value = getattr(check, name)
    if value is UNSET:
        return None
    text = (str(value) if isinstance(value, Decimal) else text_of(value)).strip()
    is_percentage = text.endswith("%")
    problem = f"number needs a number for `{name}`, but has {quoted(value)}"
    if is_percentage and name == "tolerance":
        fix = f"write an amount, or for a share of `equals`, `relative_tolerance: {clip(text, 20)}`"
        raise NoflukeError(problem, fix)
    reading = last_number(text.lstrip("+$€£¥₹").rstrip(" %€$"))
    # In a table with decimal commas, the 1.200 of another row would be misread, so they are refused here.
    has_decimal_comma = re.search(r",(?!\d\d,|\d{3}(?!\d))\d|(?<!\d)0,|\.\d+,", text)
    if reading is None or reading.value is None or not reading.is_all or has_decimal_comma:
        raise NoflukeError(problem, "write one such as 1234.5")
    return reading.value / 100 if is_percentage and name == "relative_tolerance" else reading.value


NotNumber = negated(Number)
