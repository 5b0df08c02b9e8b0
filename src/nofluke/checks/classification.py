"""The check that a suite's `classification` adds to every case, and the rule for when two labels are one."""

import re
from dataclasses import dataclass
from math import isnan
from typing import Annotated, Any

from nofluke.checks.base import CheckContext, OutputCheck
from nofluke.checks.equality import folded
from nofluke.checks.text import AS_DATA, FROM_CELL
from nofluke.checks.typography import plain_quotes_and_spaces
from nofluke.core import limits
from nofluke.core.data import clip, quoted, text_of
from nofluke.core.errors import NoflukeError
from nofluke.core.parts import Workspace
from nofluke.core.score import DetailedScore, Score
from nofluke.core.secrets import redact

_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0")  # As pandas writes a column that has a gap.
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


def label_of(value: Any) -> str:
    """Return a value as a label is shown: as text, without outer white space."""
    text = folded(text_of(value), ignore_case=False).strip()
    return _BOOLEANS.get(text, text)


def class_key(label: str, ignore_case: bool) -> str:
    """Return what the spellings of one class have in common."""
    whole = _WHOLE_NUMBER.fullmatch(label)
    return whole[1] if whole else folded(plain_quotes_and_spaces(label), ignore_case)


@dataclass
class HasClass(OutputCheck):
    """Passes if the output is this class. A failure records the label that the agent gave instead."""

    key = "classification"
    value: Annotated[Any, FROM_CELL, AS_DATA]

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        self.label = label_of(self.value)
        if isinstance(self.value, dict | list):
            fix = "give each case one label; to take it from a field, write `expected: $expected.NAME`"
            raise NoflukeError(f"a class is one label, but this is {quoted(self.value, 60)}", fix)
        is_gap = isinstance(self.value, float) and isnan(self.value)  # An empty cell of a DataFrame.
        if self.value is None or is_gap or not self.label:
            raise NoflukeError(
                "the expected class is empty", "fill it in; for no class, use a label such as `none`"
            )
        if len(self.label) > limits.LABEL_CHARS:
            problem = f"the class {quoted(self.label, 60)} is over {limits.LABEL_CHARS} characters"
            raise NoflukeError(problem, "point `classification.expected` at the label")
        if redact(self.label) != self.label:
            raise NoflukeError("the expected class holds a secret", "use a made-up label in its place")

    def grade(self, context: CheckContext) -> Score:
        given, fact = label_of(context.output), f"{context.label} is {quoted(context.output)}"
        if class_key(given, self.ignore_case) == class_key(self.label, self.ignore_case):
            return Score(passed=True, reason=fact)
        kept = clip(given, limits.LABEL_CHARS + 1)  # Longer than any class, so that a cut one matches none.
        return DetailedScore(passed=False, reason=f"{fact}, expected {quoted(self.label)}", detail=[kept])
