"""The check that waits for a person."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from nofluke.checks.base import AssertionResult, OutputCheck
from nofluke.checks.judge.judgement import keep_question, new_record
from nofluke.core.config import Name
from nofluke.core.errors import Ungraded
from nofluke.core.parts import fingerprint
from nofluke.core.protocols import Needs, TrialContext
from nofluke.core.questions import Question


@dataclass
class Human(OutputCheck):
    """Ungraded until a person answers the question with `nofluke label`. Yes is a pass."""

    key = "human"
    main = "question"
    question: Name
    _: KW_ONLY
    always: bool = False

    def identity(self) -> Any:
        return {**super().identity(), "always": None}

    def needs(self) -> Needs:
        return super().needs() | (Needs.NOTHING if self.always else Needs.SKIP_IF_FAILED)

    def questions(self) -> list[Question]:
        mark = fingerprint(self.written["question"])
        return [Question(by="person", text=self.question, rubric=mark, negated=self.negated)]

    async def test(self, context: TrialContext) -> AssertionResult:
        subject = await self.subject(context)
        keep_question(new_record(self.questions()[0].rubric, subject.value, context), self)
        raise Ungraded("waiting for a person's label; give it with `nofluke label`")
