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
from nofluke.core.protocols import Agent, Grader, Needs
from nofluke.core.references import STAND_IN, VALIDATION_TRIAL


def names_the_folder(template: Template[P]) -> bool:
    return any(
        (reference.root, reference.path) == ("trial", ("folder",)) for reference in template.references
    )


def _needs(template: Template[Grader], samples: list[Grader]) -> Needs:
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
    reference_variant: str | None = None  # The first variant, if this is one of the later ones.
    variant: str | None = None
    expects_outputs: bool = True  # False if checks against `$baseline` are to be measured afterwards.
    _constant: dict[int, Any] = field(default_factory=dict)  # What is the same for every case, by template.

    def check(self, template: Template[Grader], variations: list[Case]) -> PlannedCheck:
        planned = self._check(template, variations)
        for case in variations if planned.questions and isinstance(planned.check, Grader) else ():
            with placed(template.place):
                planned.check.admit(case)  # type: ignore[union-attr]
        return planned

    def _check(self, template: Template[Grader], variations: list[Case]) -> PlannedCheck:
        if id(template) in self._constant:
            return self._constant[id(template)][1]  # type: ignore[no-any-return]
        per_trial = self._is_per_trial(template, variations)
        if self.recording and "meta" in template.roots:
            per_trial = True
            first = self.recording.trace(str(variations[0].id), 0)
            variations = (
                [replace(case, meta={**case.meta, **first.meta}) for case in variations] if first else []
            )
        samples = self._validate(template, variations)
        if samples:
            name, weight = samples[0].name or samples[0].default_name(), samples[0].weight
        else:
            name, weight = str(template.fields.get("name") or template.cls.key), 1.0
        mark, former = content_fingerprint(samples or template)
        check, questions = template if per_trial else samples[0], samples[0].questions() if samples else []
        needs = _needs(template, samples)
        planned = PlannedCheck(name, weight, mark, check, needs, questions=questions, former=former)
        if (
            reference_variant := getattr(samples and samples[0], "variant", None)
        ) and reference_variant != self.reference_variant:
            planned = self._without_reference(planned, template, reference_variant)
        if not template.roots:
            self._constant[id(template)] = (
                template,
                planned,
            )  # The template is kept so that its id is not reused.
        return planned

    def _without_reference(
        self, planned: PlannedCheck, template: Template[Grader], reference_variant: str
    ) -> PlannedCheck:
        if self.reference_variant is not None:
            problem = f"`pairwise` is against the variant {reference_variant!r}, but {self.reference_variant!r} is the first"
            raise NoflukeError(problem, f"start with --variant {reference_variant}", template.place)
        if self.variant != reference_variant:
            self.workspace.warn(
                f"`pairwise` was skipped; it needs --variant {reference_variant} and then another"
            )
        return replace(planned, weight=0.0, check=BestMatch(template=template), skipped=True)

    def check_against_baseline(
        self, template: Template[Grader], case: Case, outputs: list[Any]
    ) -> PlannedCheck:
        usable, sample, unfit = [], None, None
        for saved in outputs:
            try:
                sample = template.bind(self.workspace, case, VALIDATION_TRIAL, saved)
                usable.append(saved)
            except NoflukeError as error:  # One saved output may lack the field that the check wants.
                unfit = error
        if unfit and not usable:
            problem = f"this check fits no saved output of case {case.id!r}: {unfit.problem}"
            fix = f"correct it, or run `nofluke accept --all`. It has {quoted(outputs[0], 200)}"
            raise NoflukeError(problem, fix, template.place)
        if sample is None:
            try:  # To find any mistake that is the check's own.
                sample = template.bind(self.workspace, case, VALIDATION_TRIAL, STAND_IN)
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
        questions = sample.questions() if sample else []
        check = BestMatch(template=template, outputs=usable, duels=any(one.against for one in questions))
        mark, former = content_fingerprint(template)
        return PlannedCheck(name, weight, mark, check, needs, True, not usable, questions, former)

    def agent(self, template: Template[Agent], variations: list[Case]) -> tuple[Agent | Template[Agent], str]:
        """The agent for a case, and its fingerprint."""
        if template.roots or id(template) not in self._constant:
            samples = self._validate(template, variations if template.roots else variations[:1])
            self._constant[id(template)] = samples, fingerprint(samples or template)
        samples, mark = self._constant[id(template)]
        for sample, case in zip(
            samples if template.roots else samples * len(variations), variations, strict=False
        ):
            sample.admit(case)
        per_turn = variations[0].turns is not None and bool(template.roots & {"input", "messages"})
        return template if per_turn or self._is_per_trial(template, variations) else samples[0], mark

    def _is_per_trial(self, template: Template[P], variations: list[Case]) -> bool:
        return "trial" in template.roots or (
            len(variations) > 1 and bool(template.roots & {"input", "messages"})
        )

    def _validate(self, template: Template[P], variations: list[Case]) -> list[P]:
        for reference in template.references:
            if reference.needs_fixture and not self.has_fixture:
                fix = "use $trial.id, $trial.index or $trial.seed, or give the suite a `fixture`"
                raise NoflukeError(
                    f"{reference} would come from a fixture, but there is none", fix, reference.place
                )
        if not template.roots & {"input", "messages"}:
            variations = variations[:1]
        try:
            return [template.bind(self.workspace, case, VALIDATION_TRIAL) for case in variations]
        except NoflukeError as error:
            if STAND_IN in error.problem:
                return []
            if template.roots and f"case {variations[0].id!r}" not in error.problem:
                error.problem += f" (in case {variations[0].id!r})"
            raise
