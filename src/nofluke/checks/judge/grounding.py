"""The `grounded_in` form of the judge check, which holds each claim of an answer against a context."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from nofluke.checks.context import CheckContext
from nofluke.checks.judge.claims import answer_data, sentences_in
from nofluke.checks.judge.judgement import Judgement
from nofluke.checks.judge.prompts import NO_CLAIM, SUPPORTED, UNSUPPORTED, material_of
from nofluke.checks.judge.sources import ELSEWHERE, Source, overlap
from nofluke.core.data import clip, count, quoted, text_of
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.score import Score

_MOST_SENTENCES = 200
_MOST_CHARS = 2_000_000  # Of the answer and its context together.
_QUOTED_CLAIMS = 5
_SEPARATE = "point `at` to the answer alone, and `grounded_in` to the context alone"


@dataclass(kw_only=True)
class Grounding:
    """What a check requires of an answer's claims, and where their context is."""

    sources: list[Source]
    threshold: float
    allow_no_claims: bool
    at: str | None  # Where in the output the answer is.
    is_whole_output: bool  # Nothing selects the answer, so it may have other things beside it.

    def __post_init__(self) -> None:
        if self.paths and self.is_whole_output:
            problem = f"the output holds the context, {self.paths[0]!r}, so it would be graded against itself"
            fix = f"add `at:` with the path of the answer, or if the context is elsewhere, write {ELSEWHERE}"
            raise NoflukeError(problem, fix)
        for path in self.paths:
            outer, inner = sorted([path, self.at or ""], key=len)
            if self.at and (outer in ("$", inner) or inner.startswith((f"{outer}.", f"{outer}["))):
                raise NoflukeError(f"the answer, {self.at!r}, and its context, {path!r}, overlap", _SEPARATE)

    @property
    def paths(self) -> list[str]:
        return [source.value for source in self.sources if source.kind == "path"]

    def question(self) -> str:
        """Return the question as a person is to read it."""
        share = "every claim" if self.threshold == 1 else f"at least {self.threshold * 100:g}% of the claims"
        without = f"If it makes no claim, as in a refusal, say {'yes' if self.allow_no_claims else 'no'}."
        return f"Does the context support {share} in the output? {without}"

    async def grade(self, judgement: Judgement, context: CheckContext, blocks: dict[str, str]) -> Score:
        """Have the judge rule on each sentence. `blocks` are what it would see in any other form."""
        evidence, record = self._evidence(context), judgement.record
        if len(evidence) + len(blocks["output"]) > _MOST_CHARS:
            raise Ungraded(f"the answer and its context are over the limit of {_MOST_CHARS:,} characters")
        record["context"] = evidence
        if not (sentences := self._sentences(context)):
            return Score(passed=False, value=0.0, reason=f"{context.label} is empty")
        numbered = "\n".join(f"Item {number}: {text}" for number, text in enumerate(sentences, 1))
        shown = {"context": evidence or "(empty)", **blocks, "items": numbered}
        material = material_of(context.case, context.trace, shown)
        material.values["context"] = shown["context"]
        await replace(judgement, rubric=replace(judgement.rubric, items=sentences)).ask(material)
        for item in record["items"]:
            if item["verdict"] == SUPPORTED and not evidence:  # The judge went by what it knows.
                item |= {"verdict": UNSUPPORTED, "reason": "the context is empty"}
            if item["verdict"] != NO_CLAIM:
                item["passed"] = item["verdict"] == SUPPORTED
        score = self._score(record["items"], context, has_evidence=bool(evidence))
        if score.passed and context.trace.is_cut_off:
            raise Ungraded("the reply was cut off at the token cap, so the rest of its claims are unknown")
        return score

    def _evidence(self, context: CheckContext) -> str:
        for path in self.paths:
            if self.at is not None and overlap(self.at, path, context.trace.output):
                raise Ungraded(f"the answer, {self.at!r}, and its context, {path!r}, overlap; {_SEPARATE}")
        case, trace = context.case, context.trace
        return "\n\n".join(text for source in self.sources for text in source.passages(case, trace))

    def _sentences(self, context: CheckContext) -> list[str]:
        answer = answer_data(context.output)
        parts = answer if isinstance(answer, list) else [answer]
        if self.is_whole_output and any(isinstance(part, dict) for part in parts):
            # Sources that it quotes beside a refusal would pass for supported claims.
            fix = "point `at` to the answer, or write `at: $` if every field is a claim"
            raise Ungraded(f"the output has fields, and is {quoted(answer, 60)}; {fix}")
        sentences = list(islice(sentences_in(answer), _MOST_SENTENCES + 1))
        if len(sentences) > _MOST_SENTENCES:
            raise Ungraded(f"{context.label} is over the limit of {_MOST_SENTENCES} sentences")
        return sentences

    def _score(self, items: list[dict[str, Any]], context: CheckContext, *, has_evidence: bool) -> Score:
        # A repeated claim counts once, or repeating it would outweigh an invented one.
        claims = {item["item"] for item in items if item["verdict"] != NO_CLAIM}
        unsupported = {item["item"]: item["reason"] for item in items if item["verdict"] == UNSUPPORTED}
        if not claims:
            allowed = "" if self.allow_no_claims else "; `allow_no_claims: true` would accept that"
            reason = f"{context.label} makes no claim: it is {quoted(text_of(context.output))}{allowed}"
            return Score(passed=self.allow_no_claims, value=float(self.allow_no_claims), reason=reason)
        supported = len(claims) - len(unsupported)
        value = supported / len(claims)
        passed = value >= self.threshold - 1e-9
        fact = f"{supported} of {count(len(claims), 'claim')} supported"
        if not passed and self.threshold < 1:
            fact += f", under {self.threshold:g}"
        facts = [fact if has_evidence else f"{fact}, as the context is empty"]
        for claim, why in islice(unsupported.items(), _QUOTED_CLAIMS):
            because = f" ({clip(why, 120)})" if why and has_evidence else ""
            facts.append(f"unsupported: {quoted(claim, 200)}{because}")
        if len(unsupported) > _QUOTED_CLAIMS:
            facts.append(f"and {len(unsupported) - _QUOTED_CLAIMS} more")
        return Score(passed=passed, value=value, reason="; ".join(facts))
