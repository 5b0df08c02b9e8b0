"""Suites to plans."""

from collections.abc import Callable, Sequence
from typing import Any

from nofluke.agents.kinds import replays
from nofluke.agents.parse import parse_agent
from nofluke.agents.recorded import Recording
from nofluke.core.case import Case, input_of, variations_of
from nofluke.core.config import given
from nofluke.core.data import UNSET
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.fingerprints import Fingerprint, combined_fingerprint, with_former
from nofluke.core.parts import Template, Workspace, content_fingerprint, fingerprint
from nofluke.core.plan import Plan, PlannedCase, PlannedCheck, Selection
from nofluke.core.protocols import Agent, Needs
from nofluke.core.secrets import hide_environment
from nofluke.files.code import load_function, require_arguments, source_of
from nofluke.files.folders import Copies, contents_hash, copies_of
from nofluke.loading import trial_counts as counts
from nofluke.loading.baseline_plan import Baseline, hold_to_baseline
from nofluke.loading.binding import Binder, names_the_folder
from nofluke.loading.cases import LoadedCase, load_cases
from nofluke.loading.judges import ask_where_scores_count, load_judge
from nofluke.loading.selection import conditions_of, refuse_unknown_names, select, stages_of
from nofluke.loading.suites import LoadedSuite, Source, load_suite
from nofluke.loading.variants import agent_of


class Planner:
    """A suite with its cases read, before any are selected."""

    def __init__(self, source: Source, variant: str | None = None, *, with_agent: bool = True) -> None:
        """Without the agent, nothing of it is imported and none of its keys are needed."""
        hide_environment()
        self.loaded: LoadedSuite = load_suite(source)
        suite, path = self.loaded.suite, self.loaded.path
        self.workspace = Workspace(self.loaded.folder, saves_state=suite.state is not None)
        self.workspace.data_files.extend(file for file in (path, self.loaded.base) if file)
        self.workspace.warnings.extend(self.loaded.warnings)
        self.variant, self.with_agent = variant, with_agent
        self.reference_variant: str | None = None  # The first variant, if this is one of the later ones.
        self.agent: Template[Agent] | None = None
        self.recording: Recording | None = None
        with placed(self.loaded.place()):
            written = agent_of(self.loaded, variant)
            if with_agent or replays(written):
                self.agent = parse_agent(
                    written, self.loaded.place(*(("variants", variant) if variant else ("agent",)))
                )
            if self.agent and self.agent.cls.replays:
                if self.agent.roots:
                    raise NoflukeError(
                        "a recording's name cannot be a reference", "name one file", self.agent.place
                    )
                self.recording = self.agent.bind(self.workspace, Case()).recording()
            load_judge(suite.judge, self.workspace, self.loaded.place("judge"))
            self.cases = load_cases(self.loaded, self.workspace, self.recording)

    def plan(self, selection: Selection, baseline: Baseline | None, *, alone: bool = True) -> Plan:
        """`alone` is false for one of several variants, which all get the same trials."""
        loaded, suite = self.loaded, self.loaded.suite
        with placed(loaded.place()):
            if baseline is None and given(suite.gate.drift):
                raise NoflukeError(
                    "`drift` needs a baseline",
                    "add `baseline: FILE` to the gate, and run `nofluke accept`",
                    loaded.place("gate", "drift"),
                )
            fixture, state = (
                self._hook("fixture", "the case"),
                self._hook("state", "what the fixture yielded"),
            )
            everything = self._planned_cases(selection, baseline)
            counts.refuse_idle_gates(everything, loaded)
            ask_where_scores_count(everything, suite)
            chosen = select(self.cases, {c.id: c.condition for c in everything if c.condition}, selection)
            cases = [planned for planned in everything if planned.id in chosen]
            if self.with_agent:
                counts.refuse_too_few_trials(cases, loaded, selection.trials)
                counts.refuse_too_many_trials(cases, loaded)
                counts.warn_of_thin_evidence(cases, self.workspace)
        hooks = {
            name: hook and source_of(hook, whole_file=False)
            for name, hook in (("fixture", fixture), ("state", state))
        }
        shared: dict[str, Any] = {**hooks, "timeout": float(suite.timeout), "gate": suite.gate}
        if judge := self.workspace.judge:
            shared["judge"] = [judge.record["fingerprint"], judge.prompt]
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
            fingerprints={name: fingerprint(value) for name, value in shared.items()},
        )
        ids = {case.id for case in self.cases}
        auto = (selection.trials or suite.trials) == "auto" and self.with_agent and not self.recording
        if baseline is not None:
            hold_to_baseline(plan, baseline, everything, adaptive=auto and alone)
            assert plan.baseline is not None
            plan.baseline["from_rows"] = bool(self.recording) and not suite.cases
        elif any(check.against_baseline for planned in cases for check in planned.checks):
            advice = "add `baseline: FILE` to the gate, and run `nofluke accept`"
            self.workspace.warn(f"checks use $baseline, but there is none; {advice}")
        elif auto and alone:
            advice = "name a file in `gate.baseline`, and create it with `nofluke accept`"
            self.workspace.warn(f"`trials: auto` saves calls only against a baseline: {advice}")
        if suite.variants and self.variant is None and not (baseline and baseline.renewing):
            self.workspace.warn(
                f"the plain agent ran; for variants, add --variant {' --variant '.join(suite.variants)}"
            )
        if self.recording:
            counts.warn_of_unused_rows(ids, self.recording, self.workspace)
        return plan

    def _hook(self, key: str, argument: str) -> Callable[..., Any] | None:
        written = getattr(self.loaded.suite, key)
        if written is None or not self.with_agent:
            return None
        with placed(self.loaded.place(key)):
            if self.recording:
                raise NoflukeError(f"a recorded agent runs nothing, so `{key}` has no use", "remove it")
            function = load_function(written, self.workspace)
            require_arguments(function, f"`{key}` is called with one argument: {argument}", 1)
        return function

    def _planned_cases(self, selection: Selection, baseline: Baseline | None) -> list[PlannedCase]:
        conditions = conditions_of(self.cases)
        stages = stages_of(self.cases, conditions)
        binder = Binder(
            self.workspace,
            self.loaded.suite.fixture is not None,
            self.recording,
            self.reference_variant,
            self.variant,
        )
        binder.expects_outputs = not (baseline and baseline.renewing)
        asked, outputs, planned = {loaded.id: self._question(loaded) for loaded in self.cases}, {}, []
        if baseline and any("baseline" in check.roots for loaded in self.cases for check in loaded.checks):
            outputs = baseline.outputs({key: question for key, (_, _, question) in asked.items()})
        for loaded in self.cases:
            with placed(loaded.place):
                case, saved = loaded.case, outputs.get(loaded.id, [])
                variations, copies, question = asked[loaded.id]
                checks = [
                    binder.check_against_baseline(template, variations[0], saved)
                    if "baseline" in template.roots
                    else binder.check(template, variations)
                    for template in loaded.checks
                ]
                if not any(check.weight or check.skipped for check in checks):
                    raise NoflukeError(
                        f"every check of case {loaded.id!r} has weight 0", "give one a weight above 0"
                    )
                agent, mark = (
                    binder.agent(self.agent, variations) if self.agent and self.with_agent else (None, None)
                )
                marks = question | with_former({"checks": _fingerprint_of_all(checks)})
                marks |= {
                    name: one for name, one in (("agent", mark), ("when", case.when)) if one is not None
                }
                planned.append(
                    PlannedCase(
                        id=loaded.id,
                        case=case,
                        variations=variations,
                        trials=counts.trials_for(case, self.loaded, selection.trials, self.recording),
                        checks=checks,
                        agent=agent,
                        files=copies if self._needs_folder(copies, checks) else None,
                        fingerprints=marks,
                        condition=conditions.get(loaded.id),
                        stage=stages.get(loaded.id, 0),
                    )
                )
        return planned

    def _question(self, loaded: LoadedCase) -> tuple[list[Case], Copies, dict[str, str]]:
        """Return a case's wordings, its files, and the fingerprints of all but its checks."""
        with placed(loaded.place):
            variations, copies = variations_of(loaded.case), copies_of(loaded.case.files, self.workspace)
            marks = {
                "input": self._input_fingerprint(variations, copies),
                "expected value": content_fingerprint(loaded.case.expected),
                self.loaded.meta_fingerprint: content_fingerprint(loaded.case.meta),
            }
        return variations, copies, with_former(marks)

    def _needs_folder(self, copies: Copies, checks: list[PlannedCheck]) -> bool:
        if self.agent is None or not self.with_agent:
            return False
        kind = self.agent.cls
        for check in checks:
            if Needs.AGENTS_FILES in check.needs and (kind.remote or kind.replays):
                problem = f"the check {check.name} looks at files, but a `{kind.key}` agent leaves none"
                raise NoflukeError(problem, "check the output instead")
        # Other trials get a folder when they ask for it, but these agents must have theirs from the start.
        cannot_ask = kind.replays or bool(self.agent.fields.get("isolate"))
        checked = cannot_ask and any(Needs.FOLDER in check.needs for check in checks)
        return bool(copies) or checked or kind.needs_folder or names_the_folder(self.agent)

    def _input_fingerprint(self, variations: list[Case], copies: Copies) -> Fingerprint | None:
        case = variations[0]
        if self.recording and not self.loaded.suite.cases:
            # A transcript's first message is no case's input: a simulated user words it anew each time.
            first = self.recording.trace(str(case.id), 0)
            if first and "input" not in first.meta:
                return None
        if input_of(case) is UNSET:
            return None
        asked = [variation.messages or variation.turns or variation.input for variation in variations]
        return content_fingerprint(
            [asked, case.vary if len(asked) > 1 else None, contents_hash(copies, self.workspace)]
        )


def _fingerprint_of_all(checks: list[PlannedCheck]) -> Fingerprint:
    now, former = [check.fingerprint for check in checks], [check.former for check in checks]
    mark = combined_fingerprint(now)
    return Fingerprint(mark, mark if now == former else combined_fingerprint(former))


def refuse_unknown_selection(planners: Sequence[Planner], selection: Selection) -> None:
    """A selected id or tag must be in at least one of the suites."""
    with placed(planners[0].loaded.place() if len(planners) == 1 else None):
        refuse_unknown_names(selection, [case for planner in planners for case in planner.cases])
