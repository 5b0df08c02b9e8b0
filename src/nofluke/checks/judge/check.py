"""The `judge` check, which asks a model or another agent to grade the output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated, Any, Literal

from nofluke.checks.base import CheckContext, OutputCheck, negated
from nofluke.checks.judge import prompts
from nofluke.checks.judge.grounding import Grounding
from nofluke.checks.judge.judgement import Judgement, new_record
from nofluke.checks.judge.prompts import Form, Rubric, calls_text, material_of
from nofluke.checks.judge.sources import sources_of
from nofluke.core.case import Case, input_of
from nofluke.core.config import NUMERIC, STRUCTURED
from nofluke.core.data import UNSET, clip, quoted, text_of
from nofluke.core.errors import NoflukeError
from nofluke.core.hints import Accepts, OrReference, default
from nofluke.core.parts import Workspace, fingerprint
from nofluke.core.protocols import Needs
from nofluke.core.questions import Question
from nofluke.core.references import Reference
from nofluke.core.score import Score
from nofluke.core.secrets import MARK, redact
from nofluke.core.trace import Trace
from nofluke.files.prompts import prompt_text

__all__ = ["Judge", "NotJudge"]

_MOST_ITEMS = 100
_Number = Annotated[float, NUMERIC]


class NoJudge(NoflukeError):
    """A check asks for a judge, but none is set up."""


@dataclass
class Judge(OutputCheck):
    """Asks the suite's judge, by a `checklist`, `criteria` or `reference`, or `pairwise` or `grounded_in`."""

    spreads = True
    checklist: Annotated[Any, STRUCTURED] = UNSET
    criteria: Annotated[Any, STRUCTURED] = UNSET
    reference: Any = UNSET
    pairwise: Any = UNSET
    scale: Accepts[tuple[_Number, _Number] | None, Sequence[float | str] | None] = default(None)
    min: OrReference[_Number | None] = default(None)
    prompt: Any = None
    tool_calls: OrReference[bool] = default(False)
    always: OrReference[bool] = default(False)
    grounded_in: Any = UNSET
    allow_no_claims: OrReference[bool] = default(False)

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        if workspace.judge is None:
            raise NoJudge("this check needs a judge", 'add `judge: {model: "openai:NAME"}` to the suite')
        form = self._form()
        listed = self.checklist if form == "checklist" else self.criteria
        self._rubric = Rubric(form, () if listed is UNSET else _items(listed), self.scale or (1, 10))
        self._threshold = self._checked_threshold()
        self.grounding = self._grounding() if form == "grounded_in" else None
        self._prompt = prompt_text(self.prompt, "prompt", workspace) or workspace.judge.prompt
        prompts.validate_custom(self._prompt or "", form)
        other = self.written.get("pairwise")
        self._against: Literal["baseline", "variant"] | None = None
        self.variant: str | None = None
        if isinstance(other, dict) and list(other) == ["variant"]:
            self._against, self.variant = "variant", text_of(self.pairwise["variant"])
        elif isinstance(other, Reference) and other.root == "baseline":
            self._against = "baseline"
        if self._against and (self.in_file or (self.of != "output" and self._against == "baseline")):
            raise NoflukeError("only the output is saved to compare with", "remove `in_file` and `of`")
        self._fingerprint = rubric_of(self.written, workspace)

    def _form(self) -> Form:
        known: tuple[Form, ...] = ("pairwise", "checklist", "criteria", "reference", "grounded_in")
        forms = [form for form in known if getattr(self, form) is not UNSET]
        if forms == ["pairwise", "criteria"]:  # Here the criteria say what "better" means.
            forms.pop()
        if len(forms) != 1:
            problem = f"has both `{forms[0]}` and `{forms[1]}`" if forms else "does not say what to judge"
            raise NoflukeError(f"this judge check {problem}", f"give it one of: {', '.join(sorted(known))}")
        if forms == ["reference"] and (self.reference is None or not text_of(self.reference).strip()):
            raise NoflukeError("the judge's `reference` is empty", "give the answer that is correct")
        if forms == ["pairwise"] and (self.negated or self.tool_calls):
            raise NoflukeError("`pairwise` takes neither `not_` nor `tool_calls`", "remove that")
        if forms == ["grounded_in"] and self.negated:
            raise NoflukeError("`grounded_in` does not take `not_`", "write `judge:`")
        if forms != ["grounded_in"] and self.allow_no_claims:
            raise NoflukeError("`allow_no_claims` goes with `grounded_in`", "remove it")
        return forms[0]

    def _grounding(self) -> Grounding:
        in_output = self.in_file is None and self.of != "state"
        sources = sources_of(self.grounded_in, self.written["grounded_in"])
        # `extract` searches all of the output, and so could pick a piece of a context that is in it.
        is_picked = self.at is not None or (self.extract and all(one.kind != "path" for one in sources))
        return Grounding(
            sources=sources,
            threshold=self._threshold,
            allow_no_claims=self.allow_no_claims,
            at=self.at if in_output else None,
            is_whole_output=in_output and not is_picked,
        )

    def _checked_threshold(self) -> float:
        form = self._rubric.form
        is_yes_or_no = form in ("checklist", "reference")
        if (self.scale and form != "criteria") or (self.min is not None and is_yes_or_no):
            if form == "grounded_in":
                raise NoflukeError(
                    "`scale` has no use with `grounded_in`", "give `min` as a share of the claims"
                )
            fix = "use `criteria`, or remove them"
            raise NoflukeError(f"`scale` and `min` have no use with `{form}`", fix)
        low, high = self._rubric.scale if form == "criteria" else (0, 1)
        if not low < high < 1e9:
            raise NoflukeError("`scale` should be the lowest score, then the highest", "write scale: [1, 10]")
        usual = low + (high - low) * 2 / 3 if form == "criteria" else 0.5 if form == "pairwise" else 1
        threshold = usual if self.min is None else self.min
        if not low <= threshold <= high:
            raise NoflukeError(f"`min` is {threshold:g}", f"put it between {low:g} and {high:g}")
        return threshold

    def identity(self) -> Any:
        return {**super().identity(), "always": None, "prompt": self.prompt and self._prompt}

    def admit(self, case: Case) -> None:
        if self._prompt is not None and input_of(case) is not UNSET:
            material = material_of(case, Trace(), {})
            material.values |= {"context": ""} if self.grounding else {}
            prompts.validate_for_case(self._prompt, material)

    def needs(self) -> Needs:
        return super().needs() | (Needs.NOTHING if self.always else Needs.SKIP_IF_FAILED)

    def questions(self) -> list[Question]:
        question = Question(
            by="judge",
            text="\n- ".join([self._question_for_a_person(), *self._rubric.items]),
            rubric=self._fingerprint,
            calls=2 if self._rubric.form == "pairwise" else 1,
            negated=self.negated,
            against=self._against,
            variant=self.variant,
        )
        return [question]

    def _question_for_a_person(self) -> str:
        form, (low, high) = self._rubric.form, self._rubric.scale
        if self.grounding:
            return self.grounding.question()
        if form == "checklist":
            return f"Is {'any' if self.negated else 'all'} of this true of the output?"
        if form == "criteria":
            return f"From {low:g} to {high:g}, does the output average {self._threshold:.3g} or more on this?"
        if form == "reference":
            return f"Does the output agree with this?\n{text_of(self.reference)}"
        return f"Is the output {'better than' if self._threshold > 0.5 else 'as good as'} the other one?"

    async def grade(self, context: CheckContext) -> Score:
        form, record = self._rubric.form, new_record(self, self._fingerprint, context)
        judgement = Judgement(self._rubric, self._threshold, self._prompt, context.runner, record)
        if form == "pairwise":
            score = await self._compare(judgement, context)
        elif self.grounding:
            score = await self.grounding.grade(judgement, context, self._blocks(context))
        else:
            await judgement.ask(material_of(context.case, context.trace, self._blocks(context)))
            score = self._mean_score(record) if form == "criteria" else self._yes_or_no(record["items"])
        score.reason = clip(score.reason, 2000)
        record |= {"passed": score.passed, "reason": score.reason}
        return score

    def _blocks(self, context: CheckContext) -> dict[str, str]:
        blocks = {"tool calls": calls_text(context.trace)} if self.tool_calls else {}
        blocks["output"] = text_of(context.output)
        if self._rubric.form == "reference":
            blocks["reference"] = text_of(self.reference)
        return blocks

    def _yes_or_no(self, items: list[dict[str, Any]]) -> Score:
        verdicts = [item["passed"] for item in items]
        holds = any(verdicts) if self.negated else all(verdicts)  # With `not_`, no item may be true.
        if self._rubric.form == "reference":
            fact = f"the output {'agrees' if holds else 'does not agree'} with {quoted(self.reference, 60)}"
            return Score(passed=holds, reason=_because(fact, items[0]["reason"]))
        word = "met" if holds else "not met"
        facts = [_because(f"{word}: {one['item']}", one["reason"]) for one in items if one["passed"] == holds]
        return Score(passed=holds, value=fmean(verdicts), reason="; ".join(facts))

    def _mean_score(self, record: dict[str, Any]) -> Score:
        (low, high), items = self._rubric.scale, record["items"]
        mean = fmean(item["score"] for item in items)
        passed, weakest = mean >= self._threshold - 1e-9, min(items, key=lambda item: item["score"])
        fact = f"scored {mean:.4g} of {high:g}" + ("" if passed else f", under {self._threshold:.4g}")
        if len(items) > 1:
            fact += f"; lowest is {weakest['item'].partition(': ')[0]}, {weakest['score']:g}"
        comments = " ".join(dict.fromkeys(filter(None, [weakest["reason"], record.get("feedback")])))
        return Score(passed=passed, value=(mean - low) / (high - low), reason=_because(fact, comments))

    async def _compare(self, judgement: Judgement, context: CheckContext) -> Score:
        own, other = text_of(context.output), text_of(self.pairwise)
        if self.variant is not None:
            find = context.runner.workspace.reference_trace
            trace = await find(str(context.case.id), context.trial.index) if find else None
            if trace is None:
                reason = f"skipped: variant {self.variant} has no passing answer in this trial"
                return Score(passed=True, value=0.5, reason=reason)
            reference = CheckContext(trace.output, trace, context.case, context.trial)
            await self.select_output(reference)
            other = text_of(reference.output)
        if MARK in other:  # A secret was blanked when it was stored, which must not tell the two apart.
            own = redact(own)
        value, reason = await judgement.compare(own, other)
        return Score(passed=value >= self._threshold, value=value, reason=reason)


def rubric_of(written: Mapping[str, Any], workspace: Workspace) -> str:
    """Return the fingerprint of what the judge is asked."""
    assert workspace.judge is not None
    prompt = written.get("prompt")
    if not isinstance(prompt, Reference):
        prompt = prompt_text(prompt, "prompt", workspace) or workspace.judge.prompt
    asked = {key: value for key, value in written.items() if key not in ("name", "weight", "always")}
    return fingerprint([prompts.VERSION, {**asked, "prompt": prompt}])


def _because(fact: str, reason: str) -> str:
    return f"{fact} ({clip(reason, 400)})" if reason else fact


def _items(listed: Any) -> list[str]:
    """Return the statements of a checklist or the criteria, each as one line of text."""
    if isinstance(listed, Mapping):
        listed = [{name: text} for name, text in listed.items()]
    items = []
    for item in listed if isinstance(listed, list | tuple) else [listed]:
        if isinstance(item, Mapping) and len(item) == 1:  # YAML reads `- tone: is warm` as a mapping.
            ((name, text),) = item.items()
            item = f"{name}: {text_of(text)}" if text else str(name)
        if not isinstance(item, str) or not item.strip():
            raise NoflukeError(f"an item for the judge is {quoted(item, 60)}", "write a statement, as text")
        items.append(" ".join(item.split()))
    if not 1 <= len(items) <= _MOST_ITEMS:
        raise NoflukeError(f"the judge is given {len(items)} items", f"give it 1 to {_MOST_ITEMS}")
    return items


NotJudge = negated(Judge)
