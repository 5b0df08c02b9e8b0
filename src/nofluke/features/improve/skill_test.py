"""Running a skill's evals with the skill and without it."""

import os
from collections.abc import Sequence
from pathlib import Path

from nofluke.core.errors import NoflukeError
from nofluke.core.plan import Selection
from nofluke.core.results import RunKind
from nofluke.features.improve.jobs import contest_group
from nofluke.features.improve.planners import SkillPlanner
from nofluke.features.improve.skills import Skill, read_skill
from nofluke.features.improve.superiority import WITH, WITHOUT
from nofluke.files.text import shown
from nofluke.loading.planning import refuse_unknown_selection
from nofluke.loading.suites import Source, load_suite
from nofluke.reports.exports import check_targets
from nofluke.workflows.options import Options
from nofluke.workflows.records import relative_path
from nofluke.workflows.run import Group


def prepare_skill(
    path: Path, suite: Source | None, install_at: str | None, options: Options, targets: Sequence[Path] = ()
) -> Group:
    """Read and check it all, as `prepare` does. `targets` are further files that will be written."""
    skill = read_skill(path)
    for target in filter(skill.would_hold, [*options.out, *targets, options.store]):
        problem = f"{shown(target)} would become part of the skill, and show the agent its evals"
        raise NoflukeError(problem, "write it under evals/, or outside the skill")
    loaded = load_suite(suite or _own_suite(skill))
    planners = [SkillPlanner(loaded, side, skill, install_at) for side in (WITHOUT, WITH)]
    selection = Selection(
        cases=options.case, tags=options.tag, trials=options.trials, holdout=options.holdout
    )
    refuse_unknown_selection(planners[:1], selection)
    details = {"name": skill.name, "install_at": install_at, "evals": planners[0].eval_ids}
    contest = RunKind("skill", relative_path(skill.path, options.store), details)
    group = contest_group([(planner, contest) for planner in planners], selection, options)
    check_targets([*options.out, *targets], planners[0].workspace.data_files)
    return group


def _own_suite(skill: Skill) -> Path:
    path = skill.path / "evals" / "nofluke.yaml"
    if not os.path.exists(path):
        fix = "pass --suite FILE, with `agent:` and `judge:`" + f", or write {shown(path)}" * skill.is_folder
        raise NoflukeError("no suite says which agent is to use the skill", fix)
    return path
