"""Turns a suite into a `Plan`. Every mistake that can be found before a call is refused here."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from nofluke.agents.kinds import is_recorded
from nofluke.agents.parse import parse_agent
from nofluke.agents.recorded import Recording
from nofluke.core.case import Case
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.parts import Template, Workspace, fingerprint
from nofluke.core.plan import Plan, Selection
from nofluke.core.protocols import Agent
from nofluke.core.secrets import hide_environment
from nofluke.files.python.loader import load_function, require_arguments, source_of
from nofluke.loading.attachments import show_judge_files
from nofluke.loading.case_planning import plan_cases
from nofluke.loading.cases import load_cases
from nofluke.loading.gate_validation import ADD_BASELINE, validate_gate
from nofluke.loading.judges import ask_where_scores_count, load_judge
from nofluke.loading.selection import select
from nofluke.loading.suites import Source, load_suite
from nofluke.loading.trial_counts import validate_trials, warn_of_unused_rows
from nofluke.loading.variants import agent_of, user_of

if TYPE_CHECKING:
    from nofluke.loading.baseline_plan import Baseline
    from nofluke.loading.users import SuiteUser


class Planner:
    """Reads a suite, with its agent, judge and cases, and then makes plans from it.

    Reading comes first because the suite names the baseline, which a plan needs. `with_agent` is False for
    grading stored answers: the agent's code is then not imported, and its API keys are not needed.
    """

    has_other_baseline = False  # True if the run is compared with a commit's.

    def __init__(self, source: Source, variant: str | None = None, *, with_agent: bool = True) -> None:
        hide_environment()
        self.loaded = loaded = load_suite(source)
        self.variant, self.with_agent = variant, with_agent
        self.reference_variant: str | None = None  # The variant that pairwise checks compare this one with.
        self.workspace = Workspace(loaded.folder, saves_state=loaded.suite.state is not None)
        self.workspace.data_files.extend(file for file in (loaded.path, loaded.base) if file)
        self.workspace.warnings.extend(loaded.warnings)
        with placed(loaded.place()):
            self.agent = self._parse_agent()
            self.recording = self._read_recording()
            load_judge(loaded.suite.judge, self.workspace, loaded.place("judge"))
            self.user = self._load_user()
            self.cases = load_cases(loaded, self.workspace, self.recording)
            show_judge_files(loaded.suite, self.cases, self.workspace, loaded.place("judge"))

    def plan(self, selection: Selection, baseline: "Baseline | None", *, alone: bool = True) -> Plan:
        """Return the plan for the selected cases.

        `alone` is False for one of several variants. These all get the same trials, even with `trials: auto`.
        """
        loaded, suite = self.loaded, self.loaded.suite
        with placed(loaded.place()):
            fixture = self._hook("fixture", "the case")
            state = self._hook("state", "what the fixture yielded")
            every_case = plan_cases(self, selection, baseline)  # A mistake in an unselected case counts too.
            validate_gate(loaded, every_case, has_baseline=baseline is not None or self.has_other_baseline)
            classification = None
            if suite.classification:
                from nofluke.loading.classes import classes_of

                classification = classes_of(self, every_case)
            ask_where_scores_count(every_case, suite)
            cases = select(every_case, selection)
            if self.with_agent:
                validate_trials(cases, loaded, selection, self.workspace)
        plan = Plan(
            name=loaded.name,
            variant=self.variant,
            suite=suite,
            path=loaded.path,
            kind=loaded.kind,
            workspace=self.workspace,
            selection=selection,
            cases=cases,
            fixture=fixture,
            state=state,
            classification=classification,
            fingerprints=self._shared_fingerprints(fixture, state),
        )
        is_auto = (selection.trials or suite.trials) == "auto"
        adaptive = is_auto and alone and self.with_agent and not self.recording
        if baseline:
            from_rows = bool(self.recording) and not suite.cases
            baseline.apply_to(plan, every_case, adaptive=adaptive, from_rows=from_rows)
        self._warn(plan, baseline, adaptive=adaptive)
        return plan

    def _parse_agent(self) -> Template[Agent] | None:
        written = agent_of(self.loaded, self.variant)
        if not self.with_agent and not is_recorded(written):  # A recording may supply the cases.
            return None
        keys = ("variants", self.variant) if self.variant else ("agent",)
        return parse_agent(written, self.loaded.place(*keys))

    def _load_user(self) -> "SuiteUser | None":
        written, place = user_of(self.loaded, self.variant)
        if written is None:
            return None
        if self.recording:
            fix = "remove `user`, or write `user: null` in this variant"
            raise NoflukeError("a recorded agent cannot answer a simulated user", fix, place)
        from nofluke.loading.users import SuiteUser

        return SuiteUser(written, self.workspace, place)

    def _read_recording(self) -> Recording | None:
        if self.agent is None or not self.agent.cls.is_recorded:
            return None
        if self.agent.roots:
            raise NoflukeError("a recording's name cannot be a reference", "name one file", self.agent.place)
        recording: Recording | None = self.agent.bind(self.workspace, Case()).recording()
        return recording

    def _hook(self, key: str, argument: str) -> Callable[..., Any] | None:
        """Load the suite's `fixture` or `state` function. `argument` describes what it is called with."""
        written = getattr(self.loaded.suite, key)
        if written is None or not self.with_agent:
            return None
        with placed(self.loaded.place(key)):
            if self.recording:
                raise NoflukeError(f"a recorded agent runs nothing, so `{key}` has no use", "remove it")
            function = load_function(written, self.workspace)
            require_arguments(function, f"`{key}` is called with one argument: {argument}", 1)
        return function

    def _shared_fingerprints(self, fixture: object, state: object) -> dict[str, str]:
        """Fingerprint the settings that all cases share, so that a resume can tell if one was edited."""
        settings: dict[str, Any] = {
            "fixture": fixture and source_of(fixture, whole_file=False),
            "state": state and source_of(state, whole_file=False),
            "timeout": float(self.loaded.suite.timeout),
            "gate": self.loaded.suite.gate,
        }
        if judge := self.workspace.judge:
            settings["judge"] = [judge.record["fingerprint"], judge.prompt]
        return {name: fingerprint(value) for name, value in settings.items()}

    def _warn(self, plan: Plan, baseline: "Baseline | None", *, adaptive: bool) -> None:
        """Warn about the parts of the suite that this run leaves unused."""
        warn, variants = self.workspace.warn, plan.suite.variants
        if baseline is None:
            if any(check.against_baseline for planned in plan.cases for check in planned.checks):
                warn(f"checks use $baseline, but there is none; {ADD_BASELINE}")
            elif adaptive:
                advice = "name a file in `gate.baseline`, and create it with `nofluke accept`"
                warn(f"`trials: auto` saves calls only against a baseline: {advice}")
        if variants and self.variant is None and not (baseline and baseline.renewing):
            warn(f"the plain agent ran; for variants, add --variant {' --variant '.join(variants)}")
        if self.recording:
            warn_of_unused_rows({case.id for case in self.cases}, self.recording, self.workspace)
