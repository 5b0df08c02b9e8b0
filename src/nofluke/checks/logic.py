"""Checks made of other checks."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Annotated, Any, ClassVar

from pydantic import Field

from nofluke.checks.base import Claim, Finding, Missing
from nofluke.core.case import Case
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.opinions import Opinion
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Context, Needs


@dataclass
class Group(Claim):
    main = "checks"
    settled_by: ClassVar[bool]  # One inner result of this kind decides the whole.
    checks: Annotated[list[Any], Field(min_length=1)]

    def needs(self) -> Needs:
        return Needs(reduce(or_, (check.needs() for check in self.checks)))

    def prepare(self, workspace: Workspace) -> None:
        if any(opinion.by == "person" or opinion.rival for opinion in self.opinions()):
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

    def opinions(self) -> list[Opinion]:
        return [replace(opinion, nested=True) for check in self.checks for opinion in check.opinions()]

    async def test(self, context: Context) -> Finding:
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
