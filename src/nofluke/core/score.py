"""The result of one check in one trial: as the check returns it, and as it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(kw_only=True, slots=True)
class Score:
    """What a check returns. Give `passed`, a `value` in 0..1, or both; either follows from the other."""

    passed: bool | None = None
    value: float | None = None
    reason: str = ""


@dataclass(kw_only=True, slots=True)
class DetailedScore(Score):
    """A built-in check's failure, with what a summary counts: the label given, or the wrong fields."""

    detail: Sequence[str]


class CheckResult(NamedTuple):
    """What is stored for a check: its name, and its score or the reason why it has none."""

    check: str
    passed: bool | None  # None if it is ungraded or skipped.
    value: float | None  # None if it is ungraded, and 0 if it is skipped.
    reason: str
    judgements: Sequence[dict[str, Any]] = ()  # Each question to a judge: its raw replies, verdicts and cost.
    detail: Sequence[str] = ()  # That of a DetailedScore.
    printed: str = ""  # The output of the commands that the check ran.

    @property
    def status(self) -> str:
        """One of "passed", "failed", "ungraded", or "skipped" for a costly check of a failed trial."""
        if self.passed is None:
            return "ungraded" if self.value is None else "skipped"
        return "passed" if self.passed else "failed"
