"""Plans the runs of `--against` and `nofluke bisect`, and plans them again for a resume or a regrade."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from nofluke.analysis.gates import GateResult
from nofluke.analysis.interleaved import InterleavedComparison
from nofluke.analysis.snapshots import RunSnapshot
from nofluke.core.data import digest
from nofluke.core.errors import NoflukeError
from nofluke.core.parts import fingerprint
from nofluke.core.plan import Plan, Selection
from nofluke.core.results import COMMIT_KIND, RunKind
from nofluke.loading.planning import Planner
from nofluke.loading.run_kinds import RunHandler
from nofluke.loading.suites import Source
from nofluke.loading.trial_counts import fewest_trials
from nofluke.stats.decision import Method, first_rounds
from nofluke.workflows.commits.loading import refuse_other_kinds

if TYPE_CHECKING:
    from nofluke.loading.baseline_plan import Baseline
    from nofluke.workflows.commits.agent import Version


def label_of(ref: str, commit: str) -> str:
    """Return the name of a commit in reports, such as main@1a2b3c4d."""
    return commit[:8] if commit.startswith(ref) else f"{ref}@{commit[:8]}"


class TodaysPlanner(Planner):
    """Plans today's side of a comparison with a commit. `details` are those of its `RunKind`."""

    kind_name = "against"
    has_other_baseline = True

    def __init__(
        self, source: Source, variant: str | None, details: dict[str, Any], *, with_agent: bool = True
    ) -> None:
        super().__init__(source, variant, with_agent=with_agent)
        self.details = details
        if self.loaded.kind or self.loaded.warnings or self.loaded.base:
            fix = "write it as a nofluke suite, with `agent` and `cases`"
            raise NoflukeError("a file of this format cannot be run as it was at a commit", fix)
        if self.agent and with_agent:
            refuse_other_kinds(self.agent.cls)

    @property
    def uses_baseline(self) -> bool:
        """Tell whether a check needs the baseline's outputs. Otherwise the commit takes its place."""
        return any("baseline" in check.roots for case in self.cases for check in case.checks)

    def plan(self, selection: Selection, baseline: "Baseline | None", *, alone: bool = True) -> Plan:
        self.reference_variant = None  # The other side is no variant, so no pairwise check can name it.
        if baseline and not baseline.source and not self.uses_baseline:  # It is the one that the gate names.
            baseline = None
        plan = super().plan(selection, baseline, alone=False)
        plan.kind = RunKind(self.kind_name, details=self.details)
        if (selection.trials or plan.suite.trials) == "auto" and self.with_agent and not plan.baseline:
            _set_first_round(plan)
        return plan


class CommitPlanner(TodaysPlanner):
    """Plans a run of the agent as it was at `details["commit"]`."""

    kind_name = COMMIT_KIND

    def plan(self, selection: Selection, baseline: "Baseline | None", *, alone: bool = True) -> Plan:
        plan = super().plan(selection, baseline)
        plan.variant = self.details["label"]
        if self.with_agent:
            agent = digest([self.details["commit"], fingerprint(plan.suite.checkout)])
            for planned in plan.cases:
                planned.fingerprints["agent"] = agent
            plan.around = lambda: self.version().opened(plan)
        return plan

    def version(self) -> "Version":
        from nofluke.workflows.commits.agent import Version  # Reading a stored run needs no POSIX system.

        return Version(self.loaded, self.variant, self.details["commit"], self.details["label"])


def _set_first_round(plan: Plan) -> None:
    first = first_rounds(len(plan.cases))
    plan.rounds = [first, first, int(Method.SEQUENTIAL)]
    for planned in plan.cases:
        planned.trials = planned.fixed = max(first, fewest_trials(planned, plan.suite.gate))


class AgainstRun(RunHandler):
    """Today's side of `--against`. Its first variant is the run of the commit."""

    first_is_baseline = True
    _planner = TodaysPlanner

    def compare(self, first: RunSnapshot, this: RunSnapshot) -> InterleavedComparison:
        return InterleavedComparison(first, this, among=2 if self.run.baseline else 1)

    def planner(self, source: Source, store: Path, *, with_agent: bool = True) -> Planner:
        assert self.run.kind is not None
        details = self.run.kind.details
        return self._planner(source, details["variant"], details, with_agent=with_agent)


class CommitRun(AgainstRun):
    """A run of the agent as it was at a commit."""

    own_variants = True
    _planner = CommitPlanner

    def gate_results(self) -> list[GateResult]:
        return [GateResult("undecided", f"this is the agent as it was at {self.run.variant}, not today's")]
