"""The drafts of a contest: a suite with or without a skill, or with another system prompt."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from nofluke.agents.kinds import kind_of
from nofluke.core.data import count
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.parts import Template, fingerprint
from nofluke.core.plan import Plan, Selection
from nofluke.core.protocols import Agent
from nofluke.features.improve.blinding import blinded
from nofluke.features.improve.skill_evals import Evals, read_evals
from nofluke.features.improve.skills import Skill
from nofluke.features.improve.superiority import WITH
from nofluke.features.improve.system_prompt import system_of, takes_system, with_system
from nofluke.files.folders import Copies, contents_hash
from nofluke.files.text import shown
from nofluke.loading.baseline_plan import Baseline
from nofluke.loading.planning import Planner
from nofluke.loading.suites import LoadedSuite


class _SuperiorityPlanner(Planner):
    def plan(self, selection: Selection, baseline: Baseline | None, *, alone: bool = True) -> Plan:
        """The other side is the yardstick here. A baseline only lends its outputs to `$baseline`."""
        plan = super().plan(selection, baseline, alone=False)
        plan.baseline = None
        for planned in plan.cases:
            planned.baseline = None
        return plan


def _with_side(loaded: LoadedSuite, side: str, **changes: Any) -> LoadedSuite:
    return replace(loaded, suite=replace(loaded.suite, variants={side: None}, **changes))


class PromptPlanner(_SuperiorityPlanner):
    """The suite with `system` for its agent's system prompt, or with its own if that is None."""

    def __init__(
        self, loaded: LoadedSuite, side: str, system: str | None, *, with_agent: bool = True
    ) -> None:
        # A better prompt need not reach the suite's targets yet, but it may not break its guards.
        guards = replace(loaded.suite.gate, pass_rate=None, pass_at_k=None, pass_all_k=None, tags={})
        super().__init__(_with_side(loaded, side, gate=guards), side, with_agent=with_agent)
        if self.agent is None or not with_agent:
            return
        if not takes_system(self.agent):
            raise NoflukeError(
                f"this `{self.agent.cls.key}` agent has no system prompt to improve",
                "use a model or agentbase agent, or a python one that takes `params: {system: TEXT}`",
                self.agent.place,
            )
        self.system = system_of(self.agent, self.workspace) if system is None else system
        if system is not None:
            self.agent = with_system(self.agent, system)

    def plan(self, selection: Selection, baseline: Baseline | None, *, alone: bool = True) -> Plan:
        plan = super().plan(selection, baseline)
        for planned in plan.cases:
            if planned.case.kind == "capability":  # A target too.
                planned.case = replace(planned.case, kind=None)
        return plan


class SkillPlanner(_SuperiorityPlanner):
    """The suite's cases and the skill's evals. The two sides differ in nothing but the skill."""

    def __init__(
        self, loaded: LoadedSuite, side: str, skill: Skill, install_at: str | None, *, with_agent: bool = True
    ) -> None:
        self._skill, self._files, self._home = skill, Copies(), skill.home(install_at)
        kind = kind_of(loaded.suite.agent)
        remote = (kind.remote or kind.replays) if kind else isinstance(loaded.suite.agent, dict)
        evals = read_evals(skill.evals_file, has_folder=not remote) if skill.evals_file else Evals()
        self.eval_ids = evals.ids
        _refuse_unfit_suite(loaded, skill, evals)
        named = _with_side(loaded, side, name=skill.name, cases=[*loaded.suite.cases, *evals.cases])
        super().__init__(named, side, with_agent=with_agent)
        for case in self.cases:
            if case.id in evals.ids:  # An eval has no such data for the suite's checks to read.
                case.checks = [check for check in case.checks if not check.roots & {"expected", "meta"}]
        self.workspace.warnings += evals.warnings
        self.workspace.data_files += filter(None, [skill.evals_file, skill.path])
        if self.agent is None or not with_agent:
            return
        with placed(self.agent.place):
            if takes_system(self.agent):
                self._put_in_prompt(self.agent, install_at)
            elif self.agent.cls.remote or self.agent.cls.replays:
                problem = f"there is no way to give a skill to this `{self.agent.cls.key}` agent"
                raise NoflukeError(problem, "use a model, agentbase, command or python agent")
            else:
                self._put_in_folder(install_at)

    def _put_in_folder(self, install_at: str | None) -> None:
        skill = self._skill
        self._files = skill.copies(install_at, self._suite_files())
        if self.loaded.path and self.workspace.folder.resolve() == skill.path.resolve():
            self.workspace.warn(
                "the agent gets the files beside the suite, as part of the skill; move it to evals/"
            )
        if os.path.exists(own := Path.home() / ".claude" / "skills" / skill.name):
            self.workspace.warn(f"Claude Code will find {own} on both sides; move it away for this test")

    def _put_in_prompt(self, agent: Template[Agent], install_at: str | None) -> None:
        skill, own = self._skill, system_of(agent, self.workspace)
        if install_at is not None:
            raise NoflukeError("this agent gets the skill in its system prompt", "leave out --install-at")
        if skill.text in own:
            raise NoflukeError("`system` holds the skill already, so both sides would have it", "take it out")
        if unseen := len(skill.copies(None, self._suite_files())) - 1:
            self.workspace.warn(
                f"this agent gets only SKILL.md, not the skill's {count(unseen, 'other file')}"
            )
        if self.variant == WITH:
            self.agent = with_system(agent, f"{own.rstrip()}\n\n{skill.text}".lstrip())

    def _suite_files(self) -> list[Path]:
        """They hold the answers, and may lie in the skill's folder."""
        folder, root = self.workspace.folder.resolve(), self._skill.path.resolve()
        files = [path for path in self.workspace.data_files if path != self._skill.path]
        return [*files, folder] if root in folder.parents else files

    def plan(self, selection: Selection, baseline: Baseline | None, *, alone: bool = True) -> Plan:
        plan = super().plan(selection, baseline)
        # A listing shows a hidden folder such as .claude by that name alone.
        top = self._home.split("/")[0]
        marks = {"SKILL.md"} if top == "." else {self._home, *[top] * top.startswith(".")}
        for planned in plan.cases:
            is_eval = planned.id in self.eval_ids
            planned.checks = [
                blinded(check, marks, shows_work=is_eval and check is planned.checks[-1])
                for check in planned.checks
            ]
        if not self._files:
            return plan
        plan.fingerprints["skill"] = fingerprint(contents_hash(self._files, self.workspace))
        skill = self._skill.path.resolve()
        for planned in plan.cases:
            own = planned.files or {}
            if any(skill.is_relative_to(source.resolve()) for source in own.values()):
                problem = f"the `files` of case {planned.id!r} hold the skill, so both sides would have it"
                raise NoflukeError(problem, "test a copy of the skill, and take it out of those files")
            # After the fingerprints are taken: the skill is part of the agent, not of the input.
            planned.files = own | self._files if self.variant == WITH else own
        return plan


def _refuse_unfit_suite(loaded: LoadedSuite, skill: Skill, evals: Evals) -> None:
    if not evals.cases and not loaded.suite.cases:
        fix = f"add evals to {shown(skill.path / 'evals/evals.json')}, or " * skill.is_folder
        raise NoflukeError("there is no case to try the skill on", f"{fix}add `cases:` here", loaded.place())
    if evals.cases and loaded.suite.judge is None:
        problem = "the skill's evals need a judge, and the suite has none"
        raise NoflukeError(problem, 'add `judge: {model: "openai:NAME"}`', loaded.place())
