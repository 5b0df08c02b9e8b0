"""Plans the two runs of `nofluke skill`: the skill's evals without the skill, and with it."""

import os
from pathlib import Path

from nofluke.core.errors import NoflukeError
from nofluke.core.results import RunKind
from nofluke.features.improve.planners import SkillPlanner
from nofluke.features.improve.skills import Skill, read_skill
from nofluke.features.improve.superiority import WITH, WITHOUT
from nofluke.files.text import shown
from nofluke.loading.selection import refuse_unknown_selection
from nofluke.loading.suites import Source, load_suite
from nofluke.reports.exports import check_targets
from nofluke.workflows.options import Options
from nofluke.workflows.records import relative_path
from nofluke.workflows.run import Group, new_group


def prepare_skill(
    path: Path, suite: Source | None, install_at: str | None, options: Options, benchmark: Path | None = None
) -> Group:
    """Validate everything, and return the two jobs. `benchmark` is where benchmark.json will be written."""
    if benchmark and benchmark.suffix.lower() != ".json":
        raise NoflukeError(f"cannot write a benchmark to {shown(benchmark)}", "end its name in .json")
    skill, targets = read_skill(path), [*options.out, benchmark] if benchmark else options.out
    if target := next(filter(skill.would_hold, [*targets, options.store]), None):
        problem = f"{shown(target)} would become part of the skill, and show the agent its evals"
        raise NoflukeError(problem, "write it under evals/, or outside the skill")
    loaded = load_suite(suite or _own_suite(skill))
    planners = [SkillPlanner(loaded, variant, skill, install_at) for variant in (WITHOUT, WITH)]
    refuse_unknown_selection(planners[:1], options.selection)
    group = new_group(planners, options.selection, options)
    details = {"name": skill.name, "install_at": install_at, "evals": planners[0].eval_ids}
    for job in group:
        job.run.kind = RunKind("skill", relative_path(skill.path, options.store), details)
    check_targets(targets, planners[0].workspace.data_files)
    return group


def _own_suite(skill: Skill) -> Path:
    path = skill.path / "evals" / "nofluke.yaml"
    if not os.path.exists(path):
        alternative = f", or write {shown(path)}" if skill.is_folder else ""
        fix = f"pass --suite FILE, with `agent:` and `judge:`{alternative}"
        raise NoflukeError("no suite says which agent is to use the skill", fix)
    return path
