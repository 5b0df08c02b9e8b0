"""Asking the judge about one trial, and recording its replies, verdicts and cost."""

from dataclasses import dataclass
from typing import Any

from nofluke.checks.context import CheckContext
from nofluke.checks.judge.lines import ItemVerdict
from nofluke.checks.judge.prompts import CLOSING, Material, Rubric, material_of, output_fields, prompt_for
from nofluke.checks.judge.replies import Unreadable, Verdicts, read_reply
from nofluke.core.case import Case
from nofluke.core.data import clip, digest, quoted, to_data
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.protocols import Grader, TrialContext
from nofluke.core.questions import JudgeReply
from nofluke.core.references import Reference, leaves
from nofluke.core.trace import Trace
from nofluke.core.verdicts import KeptVerdict

_VERDICT_FIELDS = {
    "checklist": "passed",
    "criteria": "score",
    "reference": "passed",
    "pairwise": "winner",
    "grounded_in": "verdict",
}
_PAIRWISE_VALUES = {"won": 1.0, "tied": 0.5, "lost": 0.0}


def new_record(check: Grader, rubric_fingerprint: str, context: CheckContext) -> dict[str, Any]:
    """Start the stored record of a question. It is attached at once, so that a failed call's cost is kept."""
    record: dict[str, Any] = {"rubric": rubric_fingerprint, "passed": None, "items": [], "replies": []}
    record |= {"model": None, "cost": 0.0, "tokens": 0}
    if context.output is not context.trace.output:
        record["subject"] = to_data(context.output, lenient=True)
    # A case stores its question once, so a question that may differ between trials is stored with each.
    if any(isinstance(leaf, Reference) and leaf.root != "expected" for leaf in leaves(dict(check.written))):
        record["question"] = check.questions()[0].text
    context.runner.judgements = (*context.runner.judgements, record)
    return record


@dataclass
class Judgement:
    """The calls to the judge that one check makes in one trial."""

    rubric: Rubric
    threshold: float
    custom_prompt: str | None
    context: TrialContext
    record: dict[str, Any]

    async def ask(self, material: Material) -> None:
        """Add the judge's verdicts to the record's `items`, or those that it gave when asked the same."""
        if self.custom_prompt:
            judged = material.blocks.get("output", "")
            material.values |= output_fields(self.custom_prompt, judged, self.context.trace.output)
        try:
            prompt = prompt_for(self.rubric, material, self.custom_prompt)
        except NoflukeError as error:
            raise Ungraded(error.problem) from None
        question = self._fingerprint(prompt, material)
        self.record.setdefault("asked", []).append(question)
        if kept := self._earlier_verdict(question):
            verdicts = self._keep(kept)
        else:
            verdicts = await self._ask_afresh(prompt, material)
        form = self.rubric.form
        names = [form] if form in ("reference", "pairwise") else self.rubric.items
        self.record["items"] += [
            {"item": name, _VERDICT_FIELDS[form]: verdict.value, "reason": verdict.reason}
            for name, verdict in zip(names, verdicts.items, strict=True)
        ]
        if verdicts.feedback:
            self.record["feedback"] = verdicts.feedback

    def _fingerprint(self, prompt: str, material: Material) -> str:
        """Return a hash of the judge, all that it is shown, and what turns its reply into a verdict."""
        judge, task = self.context.workspace.judge, material.blocks.get("task", "")
        assert judge is not None
        shown = judge.fingerprint_of(self._case(prompt), about=self.context.case, task=task)
        return digest([shown, self.record["rubric"], self.threshold])

    def _earlier_verdict(self, question: str) -> KeptVerdict | None:
        earlier, judge = self.context.earlier_verdicts, self.context.workspace.judge
        assert judge is not None
        kept = earlier.find(question, self.record["rubric"]) if earlier else None
        return kept if kept and kept.had_inputs(judge.inputs) else None

    def _keep(self, kept: KeptVerdict) -> Verdicts:
        earlier, field = kept.judgement, _VERDICT_FIELDS[self.rubric.form]
        self.record |= {"kept": True, "replies": list(earlier["replies"]), "model": earlier["model"]}
        if "inputs" in earlier:
            self.record["inputs"] = earlier["inputs"]
        self._warn_of_own_judge(earlier["model"])
        items = [ItemVerdict(item[field], item["reason"]) for item in kept.items]
        return Verdicts(items, earlier.get("feedback", ""))

    async def _ask_afresh(self, prompt: str, material: Material) -> Verdicts:
        """Ask the judge. An unreadable reply is retried once."""
        try:
            return await self._attempt(prompt, material)
        except Unreadable as first:
            prompt = prompt.removesuffix(CLOSING) + f"An earlier reply could not be used: {first}. {CLOSING}"
        try:
            return await self._attempt(prompt, material)
        except Unreadable as error:
            reply = quoted(self.record["replies"][-1], 80)
            raise Ungraded(f"the judge's reply could not be read, twice: {error}: {reply}") from None

    async def compare(self, own: str, other: str) -> tuple[float, str]:
        """Return the value of `own` against `other`, and the reason. The judge sees them in both orders."""
        outcome, why = "tied", "they are the same"
        if own.strip() != other.strip():
            places = "BA" if int(digest(["order", self.context.trial.seed]), 16) % 2 else "AB"
            first, second = [await self._compare_as(place, own, other) for place in places]
            why = "the two orders gave different verdicts"
            if first == second:
                item = self.record["items"][0]
                outcome, why = first, f"{item['item']}: {clip(item['reason'], 400) or 'no reason given'}"
        self.record |= {"outcome": outcome, "other": other}
        return _PAIRWISE_VALUES[outcome], f"{outcome} against {quoted(other, 60)} ({why})"

    async def _compare_as(self, place: str, own: str, other: str) -> str:
        a, b = (own, other) if place == "A" else (other, own)
        await self.ask(material_of(self.context.case, Trace(), {"output A": a, "output B": b}))
        item = self.record["items"][-1]
        item["item"] = f"with this output as {place}"
        return {"tie": "tied", place: "won"}.get(item["winner"], "lost")

    async def _attempt(self, prompt: str, material: Material) -> Verdicts:
        context, judge = self.context, self.context.workspace.judge
        assert judge is not None
        case, task = self._case(prompt), material.blocks.get("task", "")
        reply = await judge.ask(
            case, context.trial, context.call, context.timeout, about=context.case, task=task
        )
        self._record_reply(reply)
        if reply.flaw:
            raise Unreadable(reply.flaw)
        return read_reply(reply.text, self.rubric, material.text)

    def _case(self, prompt: str) -> Case:
        """The prompt is the judge's input, and `$meta.schema` is the JSON Schema of its reply."""
        return Case(id=self.context.case.id, input=prompt, meta={"schema": self.rubric.schema()})

    def _record_reply(self, reply: JudgeReply) -> None:
        record = self.record
        record["replies"].append(clip(reply.text, 100_000))
        record["model"] = reply.model or record["model"]
        if reply.inputs:
            record["inputs"] = reply.inputs
        for name, more in (("cost", reply.cost), ("tokens", reply.tokens)):
            record[name] = None if record[name] is None or more is None else record[name] + more
        self._warn_of_own_judge(reply.model)

    def _warn_of_own_judge(self, model: str | None) -> None:
        if model is not None and model == self.context.trace.model:
            self.context.workspace.warn(
                f"{model} judged its own answers, and models tend to favour those; use another judge"
            )
