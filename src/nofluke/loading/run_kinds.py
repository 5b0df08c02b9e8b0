"""The table of the kinds of run that features add, and what each kind must provide."""

from pathlib import Path
from pkgutil import resolve_name

from nofluke.analysis.run_rules import RunRules
from nofluke.core.errors import NoflukeError
from nofluke.core.results import RunRecord
from nofluke.loading.planning import Planner
from nofluke.loading.suites import Source

# The handler for each `RunKind.name`. Its module is imported only when such a run is read.
RUN_KINDS = {
    "against": "nofluke.workflows.commits.planners:AgainstRun",
    "commit": "nofluke.workflows.commits.planners:CommitRun",
    "skill": "nofluke.features.improve.kinds:SkillRun",
    "prompt": "nofluke.features.improve.kinds:PromptRun",
    "tuning": "nofluke.features.improve.kinds:TuningRun",
    "prompt_spec": "nofluke.features.prompt_spec.loading:PromptSpecRun",
}


class RunHandler(RunRules):
    """Plans a stored run again. This class handles an ordinary run, and each kind of run extends it."""

    def suite(self, path: Path, kind_path: Path | None) -> Source:
        """Return the run's suite, given where its file and its `RunKind.path` are now."""
        return path

    def planner(self, source: Source, store: Path, *, with_agent: bool = True) -> Planner:
        """Return a planner that is set up as the run's own was."""
        return Planner(source, self.run.variant, with_agent=with_agent)


def handler_for(run: RunRecord) -> RunHandler:
    if run.kind is None:
        return RunHandler(run)
    if run.kind.name not in RUN_KINDS:
        raise NoflukeError(f"run {run.id} is of an unknown kind, {run.kind.name!r}", "upgrade nofluke")
    handler: type[RunHandler] = resolve_name(RUN_KINDS[run.kind.name])
    return handler(run)
