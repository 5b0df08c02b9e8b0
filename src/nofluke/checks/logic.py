"""Checks that combine other checks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Annotated, Any, ClassVar

from pydantic import Field

from nofluke.checks.base import Check, negated
from nofluke.checks.context import CheckContext, Missing
from nofluke.core.case import Case
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.hints import Accepts, CheckLike, typed_dataclass
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Needs
from nofluke.core.questions import Question
from nofluke.core.score import Score

__all__ = ["AllOf", "AnyOf", "NotAllOf", "NotAnyOf"]


@typed_dataclass()
class CheckGroup(Check):
    decided_by: ClassVar[bool]  # One inner check with this result decides the group.
    checks: Accepts[Annotated[list[Any], Field(min_length=1)], Sequence[CheckLike]]

    def needs(self) -> Needs:
        return Needs(reduce(or_, (check.needs() for check in self.checks)))

    def prepare(self, workspace: Workspace) -> None:
        if any(question.by == "person" or question.against for question in self.questions()):
            problem = f"`human`, or `pairwise` against a baseline or variant, cannot stand inside {self.key}"
            raise NoflukeError(problem, "make it a check of its own")
        if self.negated:
            self.invert()

    def invert(self) -> None:
        for check in self.checks:
            check.invert()

    def admit(self, case: Case) -> None:
        for check in self.checks:
            check.admit(case)

    def questions(self) -> list[Question]:
        return [replace(question, nested=True) for check in self.checks for question in check.questions()]

    async def grade(self, context: CheckContext) -> Score:
        reasons: list[str] = []
        ungraded: Ungraded | None = None
        is_missing = False
        for check in self.checks:
            try:
                score = await check.score_or_missing(context.runner)
            except Ungraded as error:
                ungraded = error
            except Missing as error:
                if not self.decided_by:
                    raise
                is_missing = True
                reasons.append(str(error))
            else:
                if score.passed == self.decided_by:
                    return Score(passed=self.decided_by, reason=score.reason)
                reasons.append(score.reason)
        # A missing value fails `not_any_of`, whatever the result of the ungraded check.
        if ungraded and not (is_missing and self.negated):
            raise ungraded
        if is_missing:
            raise Missing("; ".join(reasons))
        return Score(passed=not self.decided_by, reason="; ".join(reasons))


class AnyOf(CheckGroup):
    """Passes if at least one of these checks passes."""

    decided_by = True


class AllOf(CheckGroup):
    """Passes if all of these checks pass."""

    decided_by = False


NotAllOf = negated(AllOf)
NotAnyOf = negated(AnyOf)
