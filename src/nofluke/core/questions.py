"""The questions that checks put to a judge or a person, and the interface of a judge."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

from nofluke.core.case import Case
from nofluke.core.trial import Caller, Trial


@dataclass(kw_only=True, slots=True)
class Question:
    """One question that a check of a case asks."""

    by: Literal["judge", "person"]
    text: str  # As a person is to read it. Yes is a pass.
    rubric: str  # A fingerprint of the question with references unresolved, which many cases can share.
    calls: int = 0  # How many calls to the judge it takes in one trial.
    negated: bool = False
    against: Literal["baseline", "variant"] | None = None  # The other output of a pairwise check.
    variant: str | None = None  # The name of that variant.
    nested: bool = False  # It is one part of a check, such as `any_of`.
    position: int = 0  # The position of its check in the case.
    name: str = ""  # The check's name, numbered if the case repeats it. Labels refer to this.


@dataclass(slots=True)
class JudgeReply:
    text: str
    flaw: str | None  # Why the text is not a whole reply, such as that it was cut off.
    model: str | None  # The version that really answered.
    cost: float | None
    tokens: int | None
    inputs: dict[str, str | None]  # A hash of what the judge's own code may have read. None marks an output.


class Judging(Protocol):
    """A suite's judge, as the checks see it."""

    prompt: str | None
    record: dict[str, Any]  # What a run stores about it: `name`, `fingerprint` and `calibration`.
    inputs: dict[str, str]  # The present hash of each file, folder and variable that its code may read.

    def fingerprint_of(self, case: Case, *, about: Case, task: str) -> str:
        """Return a hash of who the judge is, and of all that `ask` would send it."""

    async def ask(
        self,
        case: Case,
        trial: Trial,
        call: Caller,
        timeout: float,
        *,
        about: Case | None = None,
        task: str = "",
    ) -> JudgeReply:
        """Return the judge's reply to the input of `case`. Raise Ungraded if there is none.

        The judge also gets the `files` of the case that it is asked `about`, and the images and PDFs that are
        data URLs in `task`, which is the part of the input that says what the agent was asked.
        """
