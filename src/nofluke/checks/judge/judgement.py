"""One trial's questions to the judge for one rubric, and the record that is kept of them."""

from typing import Any

from nofluke.checks.judge.prompts import Material, Rubric, asked_again, output_fields, prompt_for
from nofluke.checks.judge.replies import Unreadable, Verdicts, read_reply
from nofluke.core.data import clip, quoted, to_data
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.protocols import Grader, TrialContext
from nofluke.core.questions import JudgeReply
from nofluke.core.references import Reference, leaves

_FIELDS = {"criteria": "score", "pairwise": "winner"}


def new_record(rubric: str, subject: Any, context: TrialContext) -> dict[str, Any]:
    """It joins the grade at once, so that what was paid for is kept even if no verdict comes."""
    record: dict[str, Any] = {"rubric": rubric, "passed": None, "items": [], "replies": []}
    record |= {"model": None, "cost": 0.0, "tokens": 0}
    if subject is not context.trace.output:
        record["subject"] = to_data(subject, lenient=True)
    context.judgements = (*context.judgements, record)
    return record


def keep_question(record: dict[str, Any], check: Grader) -> None:
    """A case keeps one question for a person to label by, but a reference may differ from trial to trial."""
    if any(isinstance(leaf, Reference) and leaf.root != "expected" for leaf in leaves(dict(check.written))):
        record["question"] = check.questions()[0].text


class Judgement:
    def __init__(
        self, rubric: Rubric, mark: str, prompt: str | None, context: TrialContext, subject: Any
    ) -> None:
        self._rubric, self._prompt, self._context = rubric, prompt, context
        self.record = new_record(mark, subject, context)

    async def ask(self, material: Material) -> None:
        """Adds the verdicts to the record's `items`. A reply that cannot be read is asked for again, once."""
        if self._prompt:
            judged = material.blocks.get("output", "")
            material.values |= output_fields(self._prompt, judged, self._context.trace.output)
        try:
            prompt = prompt_for(self._rubric, material, self._prompt)
        except NoflukeError as error:
            raise Ungraded(error.problem) from None
        try:
            verdicts = await self._attempt(prompt, material)
        except Unreadable as first:
            try:
                verdicts = await self._attempt(asked_again(prompt, str(first)), material)
            except Unreadable as error:
                said = quoted(self.record["replies"][-1], 80)
                raise Ungraded(f"the judge's reply could not be read, twice: {error}: {said}") from None
        names = self._rubric.items if self._rubric.form in ("checklist", "criteria") else [self._rubric.form]
        self.record["items"] += [
            {"item": name, _FIELDS.get(self._rubric.form, "passed"): answer.value, "reason": answer.reason}
            for name, answer in zip(names, verdicts.answers, strict=True)
        ]
        self.record |= {"feedback": verdicts.feedback} if verdicts.feedback else {}

    async def _attempt(self, prompt: str, material: Material) -> Verdicts:
        judge = self._context.workspace.judge
        assert judge is not None
        reply = await judge.ask(prompt, self._rubric.schema(), self._context)
        self._note(reply)
        if reply.flaw:
            raise Unreadable(reply.flaw)
        return read_reply(reply.text, self._rubric, material.text)

    def _note(self, reply: JudgeReply) -> None:
        record = self.record
        record["replies"].append(clip(reply.text, 100_000))
        record["model"] = reply.model or record["model"]
        for name, more in (("cost", reply.cost), ("tokens", reply.tokens)):
            record[name] = None if record[name] is None or more is None else record[name] + more
        if reply.model is not None and reply.model == self._context.trace.model:
            self._context.workspace.warn(
                f"{reply.model} judged its own answers, and models tend to favour those; use another judge"
            )
