"""Checks made of other checks."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Annotated, Any, ClassVar

from pydantic import Field

from nofluke.checks.base import AssertionResult, Check, Missing
from nofluke.core.case import Case
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Needs, TrialContext
from nofluke.core.questions import Question


@dataclass
class Group(Check):
    main = "checks"
    settled_by: ClassVar[bool]  # One inner result of this kind decides the whole.
    checks: Annotated[list[Any], Field(min_length=1)]

    def needs(self) -> Needs:
        return Needs(reduce(or_, (check.needs() for check in self.checks)))

    def prepare(self, workspace: Workspace) -> None:
        if any(question.by == "person" or question.against for question in self.questions()):
            problem = f"`human`, or `pairwise` against a baseline or variant, cannot stand inside {self.key}"
            raise NoflukeError(problem, "make it a check of its own")
        if self.negated:
            for check in self.checks:
                check.invert()

    def invert(self) -> None:
        for check in self.checks:
            check.invert()

    def admit(self, case: Case) -> None:
        for check in self.checks:
            check.admit(case)

    def questions(self) -> list[Question]:
        return [replace(question, nested=True) for check in self.checks for question in check.questions()]

    async def test(self, context: TrialContext) -> AssertionResult:
        reasons: list[str] = []
        unknown: Ungraded | None = None
        missing = False
        for check in self.checks:
            try:
                score = await check.score(context)
            except Ungraded as error:
                unknown = error
                continue
            except Missing as error:
                if not self.settled_by:
                    raise
                missing = True
                reasons.append(str(error))
                continue
            if score.passed == self.settled_by:
                return self.settled_by, score.reason
            reasons.append(score.reason)
        if unknown and not (missing and self.negated):
            raise unknown
        if missing:
            raise Missing("; ".join(reasons))
        return not self.settled_by, "; ".join(reasons)


@dataclass
class AnyOf(Group):
    """Passes if at least one of these checks passes."""

    key = "any_of"
    settled_by = True


@dataclass
class AllOf(Group):
    """Passes if all of these checks pass."""

    key = "all_of"
    settled_by = False
