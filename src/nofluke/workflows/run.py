"""Runs suites, in two steps: `prepare` plans and validates everything, and `execute` runs the trials.

The modules for baselines, `--resume`, `--failed` and Dask are imported only by a run that uses them.
"""

from collections.abc import Sequence
from contextlib import AsyncExitStack

from nofluke.core.errors import NoflukeError
from nofluke.core.plan import Selection
from nofluke.files.descriptors import make_room_for
from nofluke.files.env_file import env_file
from nofluke.loading.planning import Planner
from nofluke.loading.selection import refuse_unknown_selection
from nofluke.loading.suites import Source
from nofluke.processes import recovery
from nofluke.reports.exports import check_targets
from nofluke.runner.budget import CostLimit
from nofluke.runner.progress import Job
from nofluke.runner.schedule import Scheduler, Watcher
from nofluke.runner.trials import MakeTrials, Trials
from nofluke.store.locks import claimed
from nofluke.store.store import Store
from nofluke.workflows.options import Options
from nofluke.workflows.records import new_run, store_new_run
from nofluke.workflows.results import files_of

Group = list[Job]  # A job for each variant of one suite. Their trials are interleaved. Usually there is one.


def prepare(sources: Sequence[Source], options: Options) -> list[Group]:
    """Return a group of jobs for each suite. No agent is called and nothing is written."""
    if options.against is not None:
        from nofluke.workflows.commits.against import refuse_other_flags

        refuse_other_flags(options)
    if options.resume:
        from nofluke.workflows.resume import resumed_jobs

        groups = [resumed_jobs(sources, options)]
    else:
        groups = _new_groups(sources, options)
    inputs = [path for group in groups for job in group for path in job.plan.workspace.data_files]
    check_targets(options.out, [*inputs, *files_of(options.baseline)])
    return groups


def _new_groups(sources: Sequence[Source], options: Options) -> list[Group]:
    if not sources:
        raise NoflukeError("no suite was named", "give a suite file; `nofluke init` writes one")
    if len(set(options.variant)) < len(options.variant):
        raise NoflukeError("a variant is named twice", "name each once")
    if options.baseline is not None and len(sources) > 1:
        problem = "--baseline names one run, but there are several suites"
        raise NoflukeError(problem, "give each its own `gate.baseline`")
    if options.replay and (len(sources) > 1 or len(options.variant) > 1 or options.race):
        problem = "--replay names one run, whose replies several suites or variants cannot share"
        raise NoflukeError(problem, "run one at a time")
    variants: Sequence[str | None] = options.variant or [None]
    if options.race:
        from nofluke.workflows.race import variants_to_race

        variants = variants_to_race(sources, options)
    suites = [[Planner(source, variant) for variant in variants] for source in sources]
    refuse_unknown_selection([planners[0] for planners in suites], options.selection)
    if not options.failed:
        return [new_group(planners, options.selection, options, may_replay=True) for planners in suites]
    from nofluke.workflows.failed_cases import select_failed

    failed = select_failed(suites, options)
    return [new_group(planners, selection, options, may_replay=True) for planners, selection in failed]


def new_group(
    planners: Sequence[Planner], selection: Selection, options: Options, *, may_replay: bool = False
) -> Group:
    """Plan a new run for each variant of a suite. All share a seed, and are compared with the first."""
    first, *others = planners
    if options.against is not None:
        from nofluke.workflows.commits.against import against_group

        return against_group(first, selection, options)
    env_file.use(first.workspace.folder)
    baseline = None
    if options.baseline or options.columns or first.loaded.suite.gate.baseline:
        from nofluke.workflows.baselines.find import find_baseline

        baseline = find_baseline(first, options)
    replays = may_replay and not options.no_replay and (options.replay or first.loaded.suite.gate.replay)
    if replays and not others:
        from nofluke.workflows.baselines.originals import plan_with_replay

        plan = plan_with_replay(first, selection, baseline, options)
    else:
        if replays:
            first.workspace.warn("variants cannot share recorded replies, so `gate.replay` was not applied")
        plan = first.plan(selection, baseline, alone=not others)
    reference = new_run(plan, options.store, options.seed, options.name)
    jobs = [Job(plan, reference)]
    for planner in others:
        planner.reference_variant = first.variant
        plan = planner.plan(selection, baseline, alone=False)
        run = new_run(plan, options.store, reference.seed, options.name)
        run.reference_run = reference.id
        jobs.append(Job(plan, run))
    if others:
        for job in jobs:
            job.run.group = [member.run.id for member in jobs]
    if options.race:
        from nofluke.workflows.race import enter_race

        enter_race(jobs, options)
    return jobs


def reported(group: Group) -> Group:
    """Return the jobs to report on. An earlier commit's run shows only in the comparison with it."""
    return [job for job in group if not job.run.is_of_commit] or group[-1:]


async def execute(
    groups: Sequence[Group], store: Store, options: Options, watcher: Watcher, budget: CostLimit | None = None
) -> None:
    """Run the groups one after another, storing each trial as it ends.

    A command that calls this more than once passes its own `budget`, so that `--max-cost` covers it all.
    """
    if budget is None and options.max_cost is not None:
        budget = CostLimit(options.max_cost)
    for group in groups:
        await _execute_group(group, store, options, watcher, budget)


async def _execute_group(
    group: Group, store: Store, options: Options, watcher: Watcher, budget: CostLimit | None
) -> None:
    env_file.use(group[0].plan.workspace.folder)
    _continue_after_crash(group, store)
    concurrency = options.concurrency or group[0].plan.suite.concurrency
    make_trials: MakeTrials = Trials
    async with AsyncExitStack() as stack:
        for around in filter(None, (job.plan.around for job in group)):
            await stack.enter_async_context(around())
        if options.dask is None:
            concurrency = make_room_for(concurrency)
        else:  # Connect before anything is stored, so that an unreachable cluster leaves no empty run.
            from nofluke.cluster import on_cluster

            cluster = on_cluster(options.dask, group, options.store, concurrency)
            make_trials = await stack.enter_async_context(cluster)
        for job in group:
            stack.enter_context(claimed(store, job.run))
            if job.stored:
                from nofluke.workflows.resume import reopen_run

                reopen_run(job.run, store, budget)
            else:
                store_new_run(job.run, job.plan, store)
                job.stored = True
        if budget:
            budget.pays_agent = any(planned.agent_calls for job in group for planned in job.plan.cases)
            if not budget.pays_agent and not group[0].run.judge:
                budget = None  # Nothing in this group costs money.
        await Scheduler(store, concurrency, watcher, budget, make_trials).run(group)


def _continue_after_crash(group: Group, store: Store) -> None:
    """If the supervisor has restarted this command, continue the runs that it began, instead of new ones."""
    if group[0].stored and group[0].run.is_of_commit:  # A search finds its own place again.
        return
    if (run_ids := recovery.recall("runs")) is None:
        recovery.remember("runs", [job.run.id for job in group])
        return
    from nofluke.workflows.resume import refuse_changes

    for job, run_id in zip(group, run_ids, strict=True):
        job.run, job.stored = store.find_run(run_id), True
        refuse_changes(job.run, job.plan, store, was_stopped=False)
