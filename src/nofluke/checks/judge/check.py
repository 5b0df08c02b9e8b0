"""The check that asks a judge."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated, Any, Literal

from nofluke.checks.base import AssertionResult, OutputCheck, Subject
from nofluke.checks.judge.judgement import Judgement, keep_question
from nofluke.checks.judge.pairs import judge_pair
from nofluke.checks.judge.prompts import (
    VERSION,
    Form,
    Rubric,
    calls_text,
    check_prompt,
    check_slots,
    material_of,
)
from nofluke.core.case import Case, input_of
from nofluke.core.config import NUMERIC, STRUCTURED
from nofluke.core.data import UNSET, clip, quoted, text_of
from nofluke.core.errors import NoflukeError
from nofluke.core.parts import Workspace, fingerprint
from nofluke.core.protocols import Needs, TrialContext
from nofluke.core.questions import Question
from nofluke.core.references import Reference
from nofluke.core.score import Score
from nofluke.core.secrets import MARK, redact
from nofluke.core.trace import Trace
from nofluke.files.prompts import prompt_text

_MOST_ITEMS = 100
_Number = Annotated[float, NUMERIC]


@dataclass
class Judge(OutputCheck):
    """Asks the suite's judge, in one of four forms: `checklist`, `criteria`, `reference` or `pairwise`."""

    key = "judge"
    main = "checklist"
    spreads = True
    checklist: Annotated[Any, STRUCTURED] = UNSET
    criteria: Annotated[Any, STRUCTURED] = UNSET
    reference: Any = UNSET
    pairwise: Any = UNSET
    scale: tuple[_Number, _Number] | None = None
    min: _Number | None = None
    prompt: Any = None
    tool_calls: bool = False
    always: bool = False

    def prepare(self, workspace: Workspace) -> None:
        super().prepare(workspace)
        if workspace.judge is None:
            raise NoflukeError("this check needs a judge", 'add `judge: {model: "openai:NAME"}` to the suite')
        form = self._form()
        listed = self.checklist if form == "checklist" else self.criteria
        self._rubric = Rubric(form, () if listed is UNSET else _items(listed), self.scale or (1, 10))
        self._threshold = self._checked_threshold()
        self._prompt = prompt_text(self.prompt, "prompt", workspace) or workspace.judge.prompt
        check_prompt(self._prompt or "", form)
        rival = self.written.get("pairwise")
        is_variant = isinstance(rival, dict) and list(rival) == ["variant"]
        self.variant = text_of(self.pairwise["variant"]) if is_variant else None
        is_baseline = isinstance(rival, Reference) and rival.root == "baseline"
        self._against: Literal["baseline", "variant"] | None = (
            "variant" if is_variant else "baseline" if is_baseline else None
        )
        if self._against and (self.in_file or (self.of != "output" and not is_variant)):
            raise NoflukeError("the other side has saved only its output", "remove `in_file` and `of`")
        self._mark = rubric_of(self.written, workspace)

    def _form(self) -> Form:
        known: tuple[Form, ...] = ("pairwise", "checklist", "criteria", "reference")
        forms = [form for form in known if getattr(self, form) is not UNSET]
        if forms == ["pairwise", "criteria"]:  # They say what "better" means.
            forms.pop()
        if len(forms) != 1:
            problem = f"has both `{forms[0]}` and `{forms[1]}`" if forms else "does not say what to judge"
            raise NoflukeError(f"this judge check {problem}", f"give it one of: {', '.join(sorted(known))}")
        if forms == ["reference"] and (self.reference is None or not text_of(self.reference).strip()):
            raise NoflukeError("the judge's `reference` is empty", "give the answer that is correct")
        if forms == ["pairwise"] and (self.negated or self.tool_calls):
            raise NoflukeError("`pairwise` takes neither `not_` nor `tool_calls`", "remove that")
        return forms[0]

    def _checked_threshold(self) -> float:
        form = self._rubric.form
        if (self.scale and form != "criteria") or (
            self.min is not None and form in ("checklist", "reference")
        ):
            raise NoflukeError(
                f"`scale` and `min` have no use with `{form}`", "use `criteria`, or remove them"
            )
        low, high = self._rubric.scale if form == "criteria" else (0, 1)
        if not low < high < 1e9:
            raise NoflukeError("`scale` should be the lowest score, then the highest", "write scale: [1, 10]")
        threshold = (
            (low + (high - low) * 2 / 3 if form == "criteria" else 0.5) if self.min is None else self.min
        )
        if not low <= threshold <= high:
            raise NoflukeError(f"`min` is {threshold:g}", f"put it between {low:g} and {high:g}")
        return threshold

    def identity(self) -> Any:
        return {**super().identity(), "always": None, "prompt": self.prompt and self._prompt}

    def admit(self, case: Case) -> None:
        if self._prompt is not None and input_of(case) is not UNSET:
            check_slots(self._prompt, material_of(case, Trace(), {}))

    def needs(self) -> Needs:
        return super().needs() | (Needs.NOTHING if self.always else Needs.SKIP_IF_FAILED)

    def questions(self) -> list[Question]:
        rubric = self._rubric
        low, high = rubric.scale
        question = {
            "checklist": f"Is {'any' if self.negated else 'all'} of this true of the output?",
            "criteria": f"From {low:g} to {high:g}, does the output average {self._threshold:.3g} or more on this?",
            "reference": f"Does the output agree with this?\n{text_of(self.reference)}",
            "pairwise": f"Is the output {'better than' if self._threshold > 0.5 else 'as good as'} the other one?",
        }[rubric.form] + "".join(f"\n- {item}" for item in rubric.items)
        return [
            Question(
                by="judge",
                text=question,
                rubric=self._mark,
                calls=1 + (rubric.form == "pairwise"),
                negated=self.negated,
                against=self._against,
                variant=self.variant,
            )
        ]

    async def test(self, context: TrialContext) -> AssertionResult:
        return (await self._judged(context))[:2]

    async def score(self, context: TrialContext) -> Score:
        if self.negated:
            return await super().score(context)
        passed, reason, value = await self._judged(context)
        return Score(passed=passed, value=value, reason=reason)

    async def _judged(self, context: TrialContext) -> tuple[bool, str, float]:
        subject = await self.subject(context)
        judgement = Judgement(self._rubric, self._mark, self._prompt, context, subject.value)
        keep_question(judgement.record, self)
        form = self._rubric.form
        if form == "pairwise":
            passed, reason, value = await self._paired(judgement, text_of(subject.value), context)
        else:
            blocks = {"output": text_of(subject.value)}
            if self.tool_calls:
                blocks = {"tool calls": calls_text(context.trace), **blocks}
            if form == "reference":
                blocks["reference"] = text_of(self.reference)
            await judgement.ask(material_of(context.case, context.trace, blocks))
            passed, reason, value = (self._scored if form == "criteria" else self._ticked)(judgement.record)
        judgement.record |= {"passed": passed, "reason": clip(reason, 2000)}
        return passed, judgement.record["reason"], value

    def _ticked(self, record: dict[str, Any]) -> tuple[bool, str, float]:
        items = record["items"]
        # Negated, it means none of them, as `not_contains` does.
        holds = (any if self.negated else all)(item["passed"] for item in items)
        telling = [item for item in items if item["passed"] == holds]
        if self._rubric.form == "reference":
            fact = f"the output {'agrees' if holds else 'does not agree'} with {quoted(self.reference, 60)}"
            return holds, _because(fact, items[0]["reason"]), float(holds)
        facts = [_because(f"{'' if holds else 'not '}met: {i['item']}", i["reason"]) for i in telling]
        return holds, "; ".join(facts), fmean(item["passed"] for item in items)

    def _scored(self, record: dict[str, Any]) -> tuple[bool, str, float]:
        (low, high), items = self._rubric.scale, record["items"]
        mean = fmean(item["score"] for item in items)
        passed, weakest = mean >= self._threshold - 1e-9, min(items, key=lambda item: item["score"])
        fact = f"scored {mean:.4g} of {high:g}" + ("" if passed else f", under {self._threshold:.4g}")
        if len(items) > 1:
            fact += f"; lowest is {weakest['item'].partition(': ')[0]}, {weakest['score']:g}"
        said = " ".join(dict.fromkeys(filter(None, [weakest["reason"], record.get("feedback")])))
        return passed, _because(fact, said), (mean - low) / (high - low)

    async def _paired(self, judgement: Judgement, own: str, context: TrialContext) -> tuple[bool, str, float]:
        other = text_of(self.pairwise)
        if self.variant is not None:
            find = context.workspace.reference_trace
            rival = await find(str(context.case.id), context.trial.index) if find else None
            if rival is None:
                return True, f"skipped: variant {self.variant} has no passing answer in this trial", 0.5
            other = text_of((await self.narrowed(Subject(self.of, getattr(rival, self.of)))).value)
        if MARK in other:  # It was blanked when it was stored, and that must not tell the two apart.
            own = redact(own)
        value, reason = await judge_pair(judgement, own, other, context)
        return value >= self._threshold, reason, value


def rubric_of(written: Mapping[str, Any], workspace: Workspace) -> str:
    """The fingerprint of what the judge is asked."""
    assert workspace.judge is not None
    prompt = written.get("prompt")
    if not isinstance(prompt, Reference):
        prompt = prompt_text(prompt, "prompt", workspace) or workspace.judge.prompt
    asked = {key: value for key, value in written.items() if key not in ("name", "weight", "always")}
    return fingerprint([VERSION, {**asked, "prompt": prompt}])


def _because(fact: str, reason: str) -> str:
    return f"{fact} ({clip(reason, 400)})" if reason else fact


def _items(listed: Any) -> list[str]:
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
