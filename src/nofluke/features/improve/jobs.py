"""The jobs of a contest."""

from collections.abc import Sequence

from nofluke.core.plan import Selection
from nofluke.core.results import RunKind
from nofluke.loading.planning import Planner
from nofluke.runner.progress import Job
from nofluke.workflows.baselines.find import baseline_for
from nofluke.workflows.options import Options
from nofluke.workflows.records import new_run
from nofluke.workflows.run import Group


def contest_group(sides: Sequence[tuple[Planner, RunKind]], selection: Selection, options: Options) -> Group:
    """Each side is a draft, and the `contest` that its run keeps. The first is the yardstick."""
    baseline = baseline_for(sides[0][0], None, options.store)
    jobs: Group = []
    for planner, contest in sides:
        plan = planner.plan(selection, baseline)
        run = new_run(plan, options.store, jobs[0].run.seed if jobs else options.seed, options.name)
        run.kind = contest
        jobs.append(Job(plan, run))
    for job in jobs if len(jobs) > 1 else ():
        job.run.group = [other.run.id for other in jobs]
    return jobs
