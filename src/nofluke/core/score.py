"""A score: what one check makes of one trace."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(kw_only=True, slots=True)
class Score:
    """Give `passed`, a `value` in 0..1, or both; the one left out follows from the other."""

    passed: bool | None = None
    value: float | None = None
    reason: str = ""


class CheckResult(NamedTuple):
    """A score as it is stored, under its check's name. `passed` and `value` are None if ungraded."""

    check: str
    passed: bool | None
    value: float | None
    reason: str
    judgements: Sequence[dict[str, Any]] = ()  # Each question to a judge: its raw replies, verdicts and cost.

    @property
    def status(self) -> str:
        """A check is skipped, and earns nothing, if it is costly and the trial has already failed."""
        if self.passed is None:
            return "ungraded" if self.value is None else "skipped"
        return "passed" if self.passed else "failed"
