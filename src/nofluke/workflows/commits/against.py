"""`--against`: plans a run of the agent as it was at a commit, interleaved with one of it as it is now."""

from nofluke.core.errors import NoflukeError
from nofluke.core.plan import Plan, Selection
from nofluke.core.results import RunRecord
from nofluke.files.env_file import env_file
from nofluke.files.git.repository import Repository
from nofluke.loading.baseline_plan import Baseline
from nofluke.loading.planning import Planner
from nofluke.processes import recovery
from nofluke.processes.platform import require_posix
from nofluke.runner.progress import Job
from nofluke.workflows.baselines.find import find_baseline
from nofluke.workflows.commits.planners import CommitPlanner, TodaysPlanner, label_of
from nofluke.workflows.options import Options
from nofluke.workflows.records import new_run


def refuse_other_flags(options: Options) -> None:
    """Refuse the flags that cannot be combined with `--against`."""
    reasons = {
        "--baseline": (options.baseline, "the commit takes the baseline's place"),
        "--replay": (options.replay, "both sides must meet the model as it is now"),
        "--race": (options.race, "it compares one agent with its own past"),
        "--dask": (options.dask, "the commit is checked out on this machine only"),
        "a second --variant": (options.variant[1:], "it compares one agent with its own past"),
    }
    for flag, (value, why) in reasons.items():
        if value:
            raise NoflukeError(f"--against cannot be used with {flag}: {why}", "leave one of them out")


def against_group(planner: Planner, selection: Selection, options: Options) -> list[Job]:
    """Return the job of the commit that `--against` names, and then today's."""
    require_posix("--against")
    ref = str(options.against)
    commit = recovery.chosen("commit", Repository.around(planner.loaded.folder).resolve(ref))
    details = {"ref": ref, "commit": commit, "label": label_of(ref, commit), "variant": planner.variant}
    sides = [kind(planner.loaded, planner.variant, details) for kind in (CommitPlanner, TodaysPlanner)]
    return interleaved_jobs(sides[0], sides[1], selection, options)


def interleaved_jobs(
    before: TodaysPlanner, after: TodaysPlanner, selection: Selection, options: Options
) -> list[Job]:
    """Plan two runs that share a seed, and of which the second is compared with the first."""
    env_file.use(after.workspace.folder)
    baseline = baseline_for(after, options)
    old, new = before.plan(selection, baseline), after.plan(selection, baseline)
    second = new_side(new, options, options.seed, options.name)
    first = new_side(old, options, second.seed, None)
    second.reference_run = first.id
    first.group = second.group = [first.id, second.id]
    return [Job(old, first), Job(new, second)]


def new_side(plan: Plan, options: Options, seed: int | None, name: str | None) -> RunRecord:
    """Return the record of a run that has yet to start, with the commit whose agent it runs."""
    run = new_run(plan, options.store, seed, name)
    if run.kind and run.is_of_commit:
        run.git_commit = run.kind.details["commit"]
    return run


def baseline_for(planner: TodaysPlanner, options: Options) -> Baseline | None:
    return find_baseline(planner, options) if planner.uses_baseline else None
