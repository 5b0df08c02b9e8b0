"""The `human` check, which waits for a person's label."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from nofluke.checks.base import CheckContext, OutputCheck, negated
from nofluke.checks.judge.judgement import new_record
from nofluke.core.config import Name
from nofluke.core.errors import Ungraded
from nofluke.core.hints import OrReference, default
from nofluke.core.parts import fingerprint
from nofluke.core.protocols import Needs
from nofluke.core.questions import Question
from nofluke.core.score import Score

__all__ = ["Human", "NotHuman"]


@dataclass
class Human(OutputCheck):
    """Stays ungraded until a person answers the question with `nofluke label`. Yes is a pass."""

    question: Name
    _: KW_ONLY
    always: OrReference[bool] = default(False)

    def identity(self) -> Any:
        return {**super().identity(), "always": None}

    def needs(self) -> Needs:
        return super().needs() | (Needs.NOTHING if self.always else Needs.SKIP_IF_FAILED)

    def questions(self) -> list[Question]:
        rubric = fingerprint(self.written["question"])
        return [Question(by="person", text=self.question, rubric=rubric, negated=self.negated)]

    def grade(self, context: CheckContext) -> Score:
        new_record(self, self.questions()[0].rubric, context)
        raise Ungraded("waiting for a person's label; give it with `nofluke label`")


NotHuman = negated(Human)
