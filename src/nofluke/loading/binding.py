"""Binding each check and agent to each case, so that a bad suite is refused before any call."""

from collections.abc import Callable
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
from nofluke.core.questions import Question
from nofluke.core.references import VALIDATION_TRIAL, StandIn, UnresolvedReference
from nofluke.core.trial import Trial
from nofluke.loading.reported_context import context_stand_ins

_VARYING = {"input", "messages"}  # The references that differ between the variations of a case.
_MOST_SHARED = 10_000  # Bound checks to remember. Past this many, few cases are likely to share one.


def names_the_folder(template: Template[P]) -> bool:
    return "trial" in template.roots and any(
        (reference.root, reference.path) == ("trial", ("folder",)) for reference in template.references
    )


def _needs(template: Template[Grader], samples: list[Grader]) -> Needs:
    # With no sample to ask, a folder is the safe guess.
    guess = Needs.NOTHING if template.roots == {"meta"} else Needs.FOLDER
    needs = samples[0].needs() if samples else guess
    if template.from_fixture:
        needs |= Needs.FIXTURE
    return needs | Needs.FOLDER if names_the_folder(template) else needs


def _sharing_key(template: Template[Grader], case: Case) -> tuple[int, str | None] | None:
    """Return a key that is the same for cases that can share a bound check, as those with one label can."""
    if not template.roots:
        return id(template), None
    if template.roots == {"expected"} and type(case.expected) is str:
        return id(template), case.expected
    return None


def _is_caused_by_stand_in(error: NoflukeError, bind: Callable[[Trial], object]) -> bool:
    """Tell a false alarm from a real mistake, which is reported in the same way with any stand-in."""
    try:
        bind(replace(VALIDATION_TRIAL, fixture=StandIn("0.6093417725")))
    except NoflukeError as second:
        return second.problem != error.problem
    return True


@dataclass
class Binder:
    """Binds the templates of one suite. A "sample" is a template bound to a case, for validation."""

    workspace: Workspace
    has_fixture: bool
    recording: Recording | None
    reference_variant: str | None = None  # The first variant, if this is one of the later ones.
    variant: str | None = None
    expects_outputs: bool = True  # False if checks against `$baseline` are to be measured afterwards.
    case_keys: set[str] | None = None  # Of all the cases' `meta`, if the agent can add to it with a Trace.
    _constant: dict[int, Any] = field(default_factory=dict)  # An agent that is the same for every case.
    _shared: dict[object, tuple[Template[Grader], PlannedCheck]] = field(default_factory=dict)

    def check(self, template: Template[Grader], variations: list[Case]) -> PlannedCheck:
        """Return the planned check for the variations of one case."""
        key = _sharing_key(template, variations[0])
        if key in self._shared:
            planned = self._shared[key][1]
        else:
            planned = self._plan_check(template, variations)
            if key and (not template.roots or len(self._shared) < _MOST_SHARED):
                self._shared[key] = template, planned  # The template is kept so that its id is not reused.
        if planned.questions and isinstance(planned.check, Grader):
            with placed(template.place):
                for case in variations:
                    planned.check.admit(case)
        return planned

    def _plan_check(self, template: Template[Grader], variations: list[Case]) -> PlannedCheck:
        per_trial = self._is_per_trial(template, variations)
        if self.recording and "meta" in template.roots:  # Each recorded row brings its own `meta`.
            per_trial, first = True, self.recording.trace(str(variations[0].id), 0)
            variations = [replace(case, meta={**case.meta, **first.meta}) for case in variations if first]
        elif self.case_keys is not None and (later := context_stand_ins(template, self.case_keys)):
            per_trial, variations = True, [replace(case, meta=case.meta | later) for case in variations]
        samples = self.samples(template, variations)
        name, weight = str(template.fields.get("name") or template.cls.key), 1.0
        questions: tuple[Question, ...] = ()
        if samples:
            sample = samples[0]
            name, weight = sample.name or sample.default_name(), sample.weight
            questions = tuple(sample.questions())
        now, former = content_fingerprint(samples or template)
        check, needs = template if per_trial else samples[0], _needs(template, samples)
        planned = PlannedCheck(name, weight, now, check, needs, questions=questions, former=former)
        planned.sample = samples[0] if samples else None
        wanted = questions[0].variant if questions else None  # The variant that `pairwise` compares with.
        if not wanted or wanted == self.reference_variant:
            return planned
        if self.reference_variant is not None:
            reference = self.reference_variant
            problem = f"`pairwise` is against the variant {wanted!r}, but {reference!r} is the first"
            raise NoflukeError(problem, f"start with --variant {wanted}", template.place)
        if self.variant != wanted:
            self.workspace.warn(f"`pairwise` was skipped; it needs --variant {wanted} and then another")
        return replace(planned, weight=0.0, check=BestMatch(template=template), skipped=True)

    def check_against_baseline(
        self, template: Template[Grader], case: Case, outputs: list[Any]
    ) -> PlannedCheck:
        """Return the planned check for a template that mentions `$baseline`."""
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
            sample = self._sample_without_outputs(template, case)
            if self.expects_outputs:
                self.workspace.warn(
                    "checks against $baseline were skipped where it has no saved output for them"
                )
        name = str(template.fields.get("name") or template.cls.key)
        weight = sample.weight if sample and usable else 0.0
        needs = _needs(template, [sample]) if sample else Needs.NOTHING
        questions = tuple(sample.questions()) if sample else ()
        is_pairwise = any(question.against for question in questions)
        check = BestMatch(template=template, outputs=usable, is_pairwise=is_pairwise)
        now, former = content_fingerprint(template)
        return PlannedCheck(name, weight, now, check, needs, True, not usable, questions, former)

    def _sample_without_outputs(self, template: Template[Grader], case: Case) -> Grader | None:
        """Bind a check with a stand-in for `$baseline`, to find the mistakes that are the check's own."""

        def bind(trial: Trial) -> Grader:
            return template.bind(self.workspace, case, trial, str(trial.fixture))

        try:
            return bind(VALIDATION_TRIAL)
        except NoflukeError as error:
            lacks_output = isinstance(error, UnresolvedReference) and error.root == "baseline"
            if lacks_output or _is_caused_by_stand_in(error, bind):
                return None
            raise

    def agent(self, template: Template[Agent], variations: list[Case]) -> tuple[Agent | Template[Agent], str]:
        """Return the agent for the variations of one case, and its fingerprint."""
        if template.roots or id(template) not in self._constant:
            samples = self.samples(template, variations)
            self._constant[id(template)] = samples, fingerprint(samples or template)
        samples, agent_fingerprint = self._constant[id(template)]
        agents = samples if template.roots else samples * len(variations)
        for agent, case in zip(agents, variations, strict=False):
            agent.admit(case)
        per_turn = variations[0].turns is not None and bool(template.roots & _VARYING)
        if per_turn or self._is_per_trial(template, variations):
            return template, agent_fingerprint
        return samples[0], agent_fingerprint

    def _is_per_trial(self, template: Template[P], variations: list[Case]) -> bool:
        return "trial" in template.roots or (len(variations) > 1 and bool(template.roots & _VARYING))

    def samples(self, template: Template[P], variations: list[Case]) -> list[P]:
        """Return a sample for each variation that matters, or none if that takes a real fixture's value."""
        from_fixture = template.from_fixture
        if from_fixture and not self.has_fixture:
            problem = f"{from_fixture[0]} would come from a fixture, but there is none"
            fix = "use $trial.id, $trial.index or $trial.seed, or give the suite a `fixture`"
            raise NoflukeError(problem, fix, from_fixture[0].place)
        cases = variations if template.roots & _VARYING else variations[:1]

        def bind(trial: Trial) -> list[P]:
            return [template.bind(self.workspace, case, trial) for case in cases]

        try:
            return bind(VALIDATION_TRIAL)
        except NoflukeError as error:
            if from_fixture and _is_caused_by_stand_in(error, bind):
                return []
            if template.roots and not isinstance(error, UnresolvedReference):  # That one names the case.
                error.problem += f" (in case {cases[0].id!r})"
            raise
