"""Running a check that mentions `$baseline` against each output that the baseline saved."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from nofluke.checks.embedded import AmbiguousJson, find_in_output
from nofluke.core import limits, regexes
from nofluke.core.data import text_of
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.parts import Template
from nofluke.core.protocols import Grader, TrialContext
from nofluke.core.references import Reference, UnresolvedReference
from nofluke.core.score import Score
from nofluke.core.secrets import MARK, redact_configured, redact_data


@dataclass(kw_only=True)
class BestMatch(Grader):
    """Scores a trial by the saved output that it matches best."""

    key = main = "$baseline"
    template: Template[Grader]
    outputs: list[Any] = field(default_factory=list)
    is_pairwise: bool = False

    @property
    def _is_negated(self) -> bool:
        return getattr(self.template.cls, "negated", False)

    async def evaluate(self, context: TrialContext) -> Score:
        if not self.outputs:
            return Score(passed=True, value=1.0, reason="skipped: there is no output to compare with")
        if MARK not in str(self.outputs):
            return await self._best(context)
        # A key from the environment or the settings was blanked in the saved output, and so it is here.
        output = _without_configured_secrets(context.trace.output)
        score, blanked = await self._best_with(output, context), redact_data(context.trace.output)
        differs = score.passed == self._is_negated
        # Any other secret, such as a token from a tool, may or may not be the one that was saved.
        in_doubt = differs and blanked != output and not self.is_pairwise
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
        if self.is_pairwise:  # The best score would be against the weakest output, so take them in turn.
            turn = context.trial.index % len(self.outputs)
            score = await self._bound(self.outputs[turn], context).evaluate(context)
            for record in context.judgements:
                record["saved_output"] = turn
            return score
        scores = []
        for saved in self.outputs:
            check = self._bound(saved, context)
            scores.append(await check.evaluate(context))
            if check.questions() and scores[-1].passed != self._is_negated:
                break  # The result is known, and each further question would cost money.
        choose = min if self._is_negated else max  # With `not_`, it must match none of them.
        return choose(scores, key=lambda score: (score.passed, score.value))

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


def select_in_baseline(fields: dict[str, Any]) -> dict[str, Any]:
    """Apply a check's `at` and `extract` to `$baseline` too, as `{equals: $baseline, at: decision}` needs."""
    at, extract = fields.get("at"), fields.get("extract")

    def narrow(saved: Any) -> Any:
        try:
            found = [saved] if at is None else find_in_output(str(at), saved)
        except AmbiguousJson:
            found = []
        if found and extract is not None:
            pattern = regexes.compiled(str(extract), bool(fields.get("ignore_case")))
            with suppress(TimeoutError):
                last = list(pattern.finditer(text_of(found[-1]), timeout=limits.REGEX_SECONDS))[-1:]
                found = [regexes.extracted(match) for match in last]
        if not found:
            problem = "the saved output lacks what the check picks"
            raise UnresolvedReference("baseline", problem, "run `nofluke accept --all`")
        return found[0] if len(found) == 1 else found

    def is_bare(value: Any) -> bool:
        return isinstance(value, Reference) and (value.root, value.path) == ("baseline", ())

    if at is None and extract is None:
        return fields
    return {key: replace(value, narrow=narrow) if is_bare(value) else value for key, value in fields.items()}
