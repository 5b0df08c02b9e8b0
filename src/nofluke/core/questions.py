"""Checks that ask for an opinion, a judge's or a person's."""

from collections.abc import Awaitable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:
    from nofluke.core.protocols import TrialContext


@dataclass(kw_only=True, slots=True)
class Question:
    """One question that a check of a case asks."""

    by: Literal["judge", "person"]
    text: str  # As a person is to read it. Yes is a pass.
    rubric: str  # Its fingerprint, with references unresolved, so that many cases can share one.
    calls: int = 0  # Of the judge, in one trial.
    negated: bool = False
    against: Literal["baseline", "variant"] | None = (
        None  # Whose output a pairwise check sets this one against.
    )
    variant: str | None = None  # The name of that variant.
    nested: bool = False  # It is one part of a check, such as `any_of`.
    position: int = 0  # Of its check in the case.
    name: str = ""  # Its check's, numbered if the case has several of one name. Labels go by this.


@dataclass(slots=True)
class JudgeReply:
    text: str
    flaw: str | None  # Why the text is not a whole reply, such as that it was cut off.
    model: str | None  # The version that really answered.
    cost: float | None
    tokens: int | None


class Judging(Protocol):
    """Who judges for a suite."""

    prompt: str | None
    record: dict[str, Any]  # What a run keeps of it: `name`, `fingerprint` and `calibration`.

    def ask(self, prompt: str, schema: dict[str, Any], context: "TrialContext") -> Awaitable[JudgeReply]:
        """Raises Ungraded if there is no reply."""
