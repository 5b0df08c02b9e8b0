"""Planners for the runs of a superiority test: a suite with or without a skill, or with another prompt."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from nofluke.agents.kinds import kind_of
from nofluke.core.data import count
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.located import like
from nofluke.core.parts import Template, Workspace, fingerprint
from nofluke.core.plan import Plan, Selection
from nofluke.core.protocols import Agent
from nofluke.core.references import Reference, leaves
from nofluke.features.improve.blinding import blinded
from nofluke.features.improve.skill_evals import Evals, read_evals
from nofluke.features.improve.skills import Skill
from nofluke.features.improve.superiority import WITH
from nofluke.files.folders import Copies, contents_hash
from nofluke.files.prompts import prompt_text
from nofluke.files.text import shown
from nofluke.loading.baseline_plan import Baseline
from nofluke.loading.planning import Planner
from nofluke.loading.suites import LoadedSuite


class _SuperiorityPlanner(Planner):
    """Plans a run that is compared only with its control, and never with a baseline."""

    def plan(self, selection: Selection, baseline: Baseline | None, *, alone: bool = True) -> Plan:
        self.reference_variant = None  # Pairwise checks play no part.
        plan = super().plan(selection, baseline, alone=False)
        plan.baseline = None  # It was needed only for the outputs that `$baseline` reads.
        for planned in plan.cases:
            planned.baseline = None
        return plan


def _as_variant(loaded: LoadedSuite, variant: str, **changes: Any) -> LoadedSuite:
    return replace(loaded, suite=replace(loaded.suite, variants={variant: None}, **changes))


class PromptPlanner(_SuperiorityPlanner):
    """Plans a suite with `system` as its agent's system prompt, or with its own if that is None."""

    def __init__(
        self, loaded: LoadedSuite, variant: str, system: str | None, *, with_agent: bool = True
    ) -> None:
        # A better prompt need not reach the suite's pass rates yet, but it must meet the rest of the gate.
        guards = replace(loaded.suite.gate, pass_rate=None, pass_at_k=None, pass_all_k=None, tags={})
        super().__init__(_as_variant(loaded, variant, gate=guards), variant, with_agent=with_agent)
        if self.agent is None or not with_agent:
            return
        if not self.agent.cls.system_path(self.agent.fields):
            problem = f"this `{self.agent.cls.key}` agent has no system prompt to improve"
            fix = "use a model or agentbase agent, or a python one that takes `params: {system: TEXT}`"
            raise NoflukeError(problem, fix, self.agent.place)
        self.system = _system_of(self.agent, self.workspace) if system is None else system
        if system is not None:
            self.agent = _with_system(self.agent, system)

    def plan(self, selection: Selection, baseline: Baseline | None, *, alone: bool = True) -> Plan:
        plan = super().plan(selection, baseline)
        for planned in plan.cases:
            if planned.case.kind == "capability":  # This kind sets a pass rate too.
                planned.case = replace(planned.case, kind=None)
        return plan


class SkillPlanner(_SuperiorityPlanner):
    """Plans a suite's cases and a skill's evals. The two variants differ in nothing but the skill."""

    def __init__(
        self,
        loaded: LoadedSuite,
        variant: str,
        skill: Skill,
        install_at: str | None,
        *,
        with_agent: bool = True,
    ) -> None:
        self._skill, self._files, self._home = skill, Copies(), skill.home(install_at)
        kind = kind_of(loaded.suite.agent)
        remote = (kind.remote or kind.is_recorded) if kind else isinstance(loaded.suite.agent, dict)
        evals = read_evals(skill.evals_file, has_folder=not remote) if skill.evals_file else Evals()
        self.eval_ids = evals.ids
        _refuse_unfit_suite(loaded, skill, evals)
        named = _as_variant(loaded, variant, name=skill.name, cases=[*loaded.suite.cases, *evals.cases])
        super().__init__(named, variant, with_agent=with_agent)
        for case in self.cases:
            if case.id in evals.ids:  # An eval has no `expected` or `meta` for the suite's checks to read.
                case.checks = [check for check in case.checks if not check.roots & {"expected", "meta"}]
        self.workspace.warnings += evals.warnings
        self.workspace.data_files += filter(None, [skill.evals_file, skill.path])
        if self.agent is None or not with_agent:
            return
        with placed(self.agent.place):
            if self.agent.cls.system_path(self.agent.fields):
                self._put_in_prompt(self.agent, install_at)
            elif self.agent.cls.remote or self.agent.cls.is_recorded:
                problem = f"there is no way to give a skill to this `{self.agent.cls.key}` agent"
                raise NoflukeError(problem, "use a model, agentbase, command or python agent")
            else:
                self._put_in_folder(install_at)

    def _put_in_folder(self, install_at: str | None) -> None:
        skill = self._skill
        self._files = skill.copies(install_at, self._suite_files())
        if self.loaded.path and self.workspace.folder.resolve() == skill.path.resolve():
            problem = "the agent gets the files beside the suite, as part of the skill"
            self.workspace.warn(f"{problem}; move it to evals/")
        if os.path.exists(own := Path.home() / ".claude" / "skills" / skill.name):
            self.workspace.warn(f"Claude Code will find {own} in both runs; move it away for this test")

    def _put_in_prompt(self, agent: Template[Agent], install_at: str | None) -> None:
        skill, own = self._skill, _system_of(agent, self.workspace)
        if install_at is not None:
            raise NoflukeError("this agent gets the skill in its system prompt", "leave out --install-at")
        if skill.text in own:
            raise NoflukeError("`system` holds the skill already, so both runs would have it", "take it out")
        if unseen := len(skill.copies(None, self._suite_files())) - 1:
            others = count(unseen, "other file")
            self.workspace.warn(f"this agent gets only SKILL.md, not the skill's {others}")
        if self.variant == WITH:
            self.agent = _with_system(agent, f"{own.rstrip()}\n\n{skill.text}".lstrip())

    def _suite_files(self) -> list[Path]:
        """Return the suite's own files, which hold the answers and may be inside the skill's folder."""
        folder, root = self.workspace.folder.resolve(), self._skill.path.resolve()
        files = [path for path in self.workspace.data_files if path != self._skill.path]
        return [*files, folder] if root in folder.parents else files

    def plan(self, selection: Selection, baseline: Baseline | None, *, alone: bool = True) -> Plan:
        plan = super().plan(selection, baseline)
        top = self._home.split("/")[0]
        giveaways = {"SKILL.md"} if top == "." else {self._home}
        if top != "." and top.startswith("."):  # A listing shows a folder such as .claude by that name alone.
            giveaways.add(top)
        for planned in plan.cases:
            is_eval = planned.id in self.eval_ids
            planned.checks = [
                blinded(check, giveaways, shows_work=is_eval and check is planned.written_checks[-1])
                for check in planned.checks
            ]
        if not self._files:
            return plan
        plan.fingerprints["skill"] = fingerprint(contents_hash(self._files, self.workspace))
        skill = self._skill.path.resolve()
        for planned in plan.cases:
            own = planned.files or {}
            if any(skill.is_relative_to(source.resolve()) for source in own.values()):
                problem = f"the `files` of case {planned.id!r} hold the skill, so both runs would have it"
                raise NoflukeError(problem, "test a copy of the skill, and take it out of those files")
            # Added after the case was fingerprinted, since the skill belongs to the agent.
            planned.files = own | self._files if self.variant == WITH else own
        return plan


def _refuse_unfit_suite(loaded: LoadedSuite, skill: Skill, evals: Evals) -> None:
    if not evals.cases and not loaded.suite.cases:
        fix = "add `cases:` here"
        if skill.is_folder:
            fix = f"add evals to {shown(skill.path / 'evals/evals.json')}, or {fix}"
        raise NoflukeError("there is no case to try the skill on", fix, loaded.place())
    if evals.cases and loaded.suite.judge is None:
        problem = "the skill's evals need a judge, and the suite has none"
        raise NoflukeError(problem, 'add `judge: {model: "openai:NAME"}`', loaded.place())


def _system_of(agent: Template[Agent], workspace: Workspace) -> str:
    """Return the text of the agent's system prompt, or "" if the suite gives it none."""
    path = agent.cls.system_path(agent.fields)
    written: Any = agent.fields
    for key in path:
        written = written.get(key) if isinstance(written, dict) else None
    with placed(agent.place):
        if any(isinstance(leaf, Reference) for leaf in leaves(written)):
            raise NoflukeError("`system` differs from case to case", "give every case the same one")
        return prompt_text(written, ".".join(path), workspace) or ""


def _with_system(agent: Template[Agent], text: str) -> Template[Agent]:
    """Return the agent with `text` as its system prompt. A `$input` or `${NAME}` in it stays plain text."""
    return replace(agent, fields=_with_value(agent.fields, agent.cls.system_path(agent.fields), text))


def _with_value(fields: Any, path: tuple[str, ...], value: str) -> Any:
    if not path:
        return value
    fields = fields if isinstance(fields, dict) else {}
    return like(fields, {**fields, path[0]: _with_value(fields.get(path[0]), path[1:], value)})
