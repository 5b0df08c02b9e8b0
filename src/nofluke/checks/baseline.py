"""A check that mentions `$baseline`, tried against each output that the baseline saved."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from nofluke.checks.embedded import Unclear, find_in_output
from nofluke.core import limits, regexes
from nofluke.core.data import text_of
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.parts import Template
from nofluke.core.protocols import Grader, TrialContext
from nofluke.core.references import Reference
from nofluke.core.score import Score
from nofluke.core.secrets import MARK, redact_configured, redact_data


@dataclass(kw_only=True)
class BestMatch(Grader):
    key = main = "$baseline"
    template: Template[Grader]
    outputs: list[Any] = field(default_factory=list)
    duels: bool = False  # It is a pairwise judge.

    async def evaluate(self, context: TrialContext) -> Score:
        if not self.outputs:
            return Score(passed=True, value=1.0, reason="skipped: there is no output to compare with")
        if MARK not in str(self.outputs):
            return await self._best(context)
        # A key from the environment or the settings was blanked in the saved output, and so it is here.
        output = _without_configured_secrets(context.trace.output)
        score, blanked = await self._best_with(output, context), redact_data(context.trace.output)
        differs = score.passed == getattr(self.template.cls, "negated", False)
        # Any other secret, such as a token from a tool, may or may not be the one that was saved.
        in_doubt = differs and blanked != output and not self.duels
        if in_doubt and (await self._best_with(blanked, context)).passed != score.passed:
            raise Ungraded(
                "the outputs are alike apart from a secret, which the baseline does not keep; "
                "compare only the rest, with `at` or `extract`"
            )
        return score

    async def _best_with(self, output: Any, context: TrialContext) -> Score:
        trace = context.trace
        context.trace = replace(trace, output=output)
        try:
            return await self._best(context)
        finally:
            context.trace = trace

    async def _best(self, context: TrialContext) -> Score:
        if self.duels:  # The best match would be the weakest rival, so the trials take them in turn.
            turn = context.trial.index % len(self.outputs)
            score = await self._bound(self.outputs[turn], context).evaluate(context)
            for record in context.judgements:
                record["saved_output"] = turn
            return score
        negated, scores = getattr(self.template.cls, "negated", False), []
        for saved in self.outputs:
            check = self._bound(saved, context)
            scores.append(await check.evaluate(context))
            if (
                check.questions() and scores[-1].passed != negated
            ):  # Settled, and each further one is paid for.
                break
        # Negated, it must match none of them.
        return (min if negated else max)(scores, key=lambda score: (score.passed, score.value))

    def _bound(self, saved: Any, context: TrialContext) -> Grader:
        try:
            return self.template.bind(context.workspace, context.case, context.trial, saved)
        except NoflukeError as error:
            raise Ungraded(error.problem) from None


def _without_configured_secrets(data: Any) -> Any:
    if isinstance(data, dict):
        return {redact_configured(key): _without_configured_secrets(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_without_configured_secrets(item) for item in data]
    if type(data) is int and redact_configured(str(data)) == MARK:
        return MARK
    return redact_configured(data) if isinstance(data, str) else data


def narrowing_baseline(fields: dict[str, Any]) -> dict[str, Any]:
    """In `{equals: $baseline, at: decision}`, it is the saved decision that is meant."""
    at, extract = fields.get("at"), fields.get("extract")

    def narrow(saved: Any) -> Any:
        try:
            found = [saved] if at is None else find_in_output(str(at), saved)
        except Unclear:
            found = []
        if found and extract is not None:
            pattern = regexes.compiled(str(extract), bool(fields.get("ignore_case")))
            with suppress(TimeoutError):
                last = list(pattern.finditer(text_of(found[-1]), timeout=limits.REGEX_SECONDS))[-1:]
                found = [regexes.extracted(match) for match in last]
        if not found:
            raise NoflukeError("the saved output lacks what the check picks", "run `nofluke accept --all`")
        return found[0] if len(found) == 1 else found

    def is_bare(value: Any) -> bool:
        return isinstance(value, Reference) and (value.root, value.path) == ("baseline", ())

    if at is None and extract is None:
        return fields
    return {key: replace(value, narrow=narrow) if is_bare(value) else value for key, value in fields.items()}
