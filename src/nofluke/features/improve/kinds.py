"""The kinds of run that `nofluke skill` and `nofluke optimize` store (see loading/run_kinds.py)."""

from collections.abc import Sequence
from pathlib import Path

from nofluke.analysis.gates import GateResult
from nofluke.analysis.run_rules import JointReport
from nofluke.analysis.snapshots import RunSnapshot
from nofluke.analysis.summary import Summary
from nofluke.features.improve.planners import PromptPlanner, SkillPlanner
from nofluke.features.improve.report import details_of, joint_report
from nofluke.features.improve.skills import read_skill
from nofluke.features.improve.superiority import SuperiorityTest
from nofluke.loading.planning import Planner
from nofluke.loading.run_kinds import RunHandler
from nofluke.loading.suites import Source, load_suite
from nofluke.workflows.records import from_store


class _SuperiorityRun(RunHandler):
    own_variants = True

    def compare(self, first: RunSnapshot, this: RunSnapshot) -> SuperiorityTest:
        assert self.run.kind is not None
        return SuperiorityTest(first, this, self.run.kind.name)

    def gate_results(self) -> list[GateResult]:
        if self.run.is_first_variant:
            return [GateResult("passed", "this run is only the control, and is held to no gate")]
        if ending := details_of(self.run).get("ending"):  # The search stopped here, with no prompt to test.
            return [GateResult(*ending)]
        return []

    def joint_report(self, summaries: Sequence[Summary]) -> JointReport | None:
        if len(summaries) != 2 and "ending" not in details_of(self.run):
            return None  # One run of a pair, or a round after which the search went on.
        return joint_report(summaries)


class SkillRun(_SuperiorityRun):
    """A run of a skill's evals, with the skill or without it. `RunKind.path` is the skill."""

    def planner(self, source: Source, store: Path, *, with_agent: bool = True) -> Planner:
        assert self.run.kind is not None and self.run.kind.path is not None
        skill, variant = read_skill(from_store(self.run.kind.path, store)), str(self.run.variant)
        install_at = details_of(self.run)["install_at"]
        return SkillPlanner(load_suite(source), variant, skill, install_at, with_agent=with_agent)


class PromptRun(_SuperiorityRun):
    """A run of the held-out cases, with the original system prompt or the proposed one."""

    def planner(self, source: Source, store: Path, *, with_agent: bool = True) -> Planner:
        variant, system = str(self.run.variant), details_of(self.run)["system"]
        return PromptPlanner(load_suite(source), variant, system, with_agent=with_agent)


class TuningRun(PromptRun):
    """A run of the tuning cases with one prompt, in one round of the search."""

    def gate_results(self) -> list[GateResult]:
        reason = "a run on the tuning cases only ranks prompts, and decides nothing"
        return super().gate_results() or [GateResult("undecided", reason)]
