"""Trying each check and agent against each case, so that a bad suite is refused before any call."""

from dataclasses import dataclass, field, replace
from typing import Any

from nofluke.agents.recorded import Recording
from nofluke.checks.baseline import BestMatch
from nofluke.core.case import Case
from nofluke.core.data import quoted
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.parts import P, Template, Workspace, content_fingerprint, fingerprint
from nofluke.core.plan import PlannedCheck
from nofluke.core.protocols import Agent, Check, Needs
from nofluke.core.references import REHEARSAL, STAND_IN


def names_the_folder(template: Template[P]) -> bool:
    return any(
        (reference.root, reference.path) == ("trial", ("folder",)) for reference in template.references
    )


def _needs(template: Template[Check], samples: list[Check]) -> Needs:
    # With no sample to ask, a folder is the safe guess.
    needs = samples[0].needs() if samples else Needs.FOLDER if template.roots != {"meta"} else Needs.NOTHING
    if any(reference.needs_fixture for reference in template.references):
        needs |= Needs.FIXTURE
    return needs | Needs.FOLDER if names_the_folder(template) else needs


@dataclass
class Binder:
    workspace: Workspace
    has_fixture: bool
    recording: Recording | None
    rival: str | None = None  # The first variant, if this is one of the later ones.
    variant: str | None = None
    expects_outputs: bool = True  # False if checks against `$baseline` are to be measured afterwards.
    _constant: dict[int, Any] = field(default_factory=dict)  # What is the same for every case, by template.

    def check(self, template: Template[Check], wordings: list[Case]) -> PlannedCheck:
        planned = self._check(template, wordings)
        for case in wordings if planned.opinions and isinstance(planned.check, Check) else ():
            with placed(template.place):
                planned.check.admit(case)  # type: ignore[union-attr]
        return planned

    def _check(self, template: Template[Check], wordings: list[Case]) -> PlannedCheck:
        if id(template) in self._constant:
            return self._constant[id(template)][1]  # type: ignore[no-any-return]
        per_trial = self._is_per_trial(template, wordings)
        if self.recording and "meta" in template.roots:
            per_trial = True
            first = self.recording.trace(str(wordings[0].id), 0)
            wordings = [replace(case, meta={**case.meta, **first.meta}) for case in wordings] if first else []
        samples = self._rehearse(template, wordings)
        if samples:
            name, weight = samples[0].name or samples[0].default_name(), samples[0].weight
        else:
            name, weight = str(template.fields.get("name") or template.cls.key), 1.0
        mark, former = content_fingerprint(samples or template)
        check, opinions = template if per_trial else samples[0], samples[0].opinions() if samples else []
        needs = _needs(template, samples)
        planned = PlannedCheck(name, weight, mark, check, needs, opinions=opinions, former=former)
        if (rival := getattr(samples and samples[0], "variant", None)) and rival != self.rival:
            planned = self._without_rival(planned, template, rival)
        if not template.roots:
            self._constant[id(template)] = (
                template,
                planned,
            )  # The template is kept so that its id is not reused.
        return planned

    def _without_rival(self, planned: PlannedCheck, template: Template[Check], rival: str) -> PlannedCheck:
        if self.rival is not None:
            problem = f"`pairwise` is against the variant {rival!r}, but {self.rival!r} is the first"
            raise NoflukeError(problem, f"start with --variant {rival}", template.place)
        if self.variant != rival:
            self.workspace.warn(f"`pairwise` was skipped; it needs --variant {rival} and then another")
        return replace(planned, weight=0.0, check=BestMatch(template=template), skipped=True)

    def check_against_baseline(
        self, template: Template[Check], case: Case, outputs: list[Any]
    ) -> PlannedCheck:
        usable, sample, unfit = [], None, None
        for saved in outputs:
            try:
                sample = template.bind(self.workspace, case, REHEARSAL, saved)
                usable.append(saved)
            except NoflukeError as error:  # One saved output may lack the field that the check wants.
                unfit = error
        if unfit and not usable:
            problem = f"this check fits no saved output of case {case.id!r}: {unfit.problem}"
            fix = f"correct it, or run `nofluke accept --all`. It has {quoted(outputs[0], 200)}"
            raise NoflukeError(problem, fix, template.place)
        if sample is None:
            try:  # To find any mistake that is the check's own.
                sample = template.bind(self.workspace, case, REHEARSAL, STAND_IN)
            except NoflukeError as error:
                if not any(word in error.problem for word in (STAND_IN, "$baseline", "saved output")):
                    raise
            if self.expects_outputs:
                self.workspace.warn(
                    "checks against $baseline were skipped where it has no saved output for them"
                )
        name = str(template.fields.get("name") or template.cls.key)
        weight = sample.weight if sample and usable else 0.0
        needs = _needs(template, [sample]) if sample else Needs.NOTHING
        opinions = sample.opinions() if sample else []
        check = BestMatch(template=template, outputs=usable, duels=any(one.rival for one in opinions))
        mark, former = content_fingerprint(template)
        return PlannedCheck(name, weight, mark, check, needs, True, not usable, opinions, former)

    def agent(self, template: Template[Agent], wordings: list[Case]) -> tuple[Agent | Template[Agent], str]:
        """The agent for a case, and its fingerprint."""
        if template.roots or id(template) not in self._constant:
            samples = self._rehearse(template, wordings if template.roots else wordings[:1])
            self._constant[id(template)] = samples, fingerprint(samples or template)
        samples, mark = self._constant[id(template)]
        for sample, case in zip(
            samples if template.roots else samples * len(wordings), wordings, strict=False
        ):
            sample.admit(case)
        per_turn = wordings[0].turns is not None and bool(template.roots & {"input", "messages"})
        return template if per_turn or self._is_per_trial(template, wordings) else samples[0], mark

    def _is_per_trial(self, template: Template[P], wordings: list[Case]) -> bool:
        return "trial" in template.roots or (
            len(wordings) > 1 and bool(template.roots & {"input", "messages"})
        )

    def _rehearse(self, template: Template[P], wordings: list[Case]) -> list[P]:
        for reference in template.references:
            if reference.needs_fixture and not self.has_fixture:
                fix = "use $trial.id, $trial.index or $trial.seed, or give the suite a `fixture`"
                raise NoflukeError(
                    f"{reference} would come from a fixture, but there is none", fix, reference.place
                )
        if not template.roots & {"input", "messages"}:
            wordings = wordings[:1]
        try:
            return [template.bind(self.workspace, case, REHEARSAL) for case in wordings]
        except NoflukeError as error:
            if STAND_IN in error.problem:
                return []
            if template.roots and f"case {wordings[0].id!r}" not in error.problem:
                error.problem += f" (in case {wordings[0].id!r})"
            raise
