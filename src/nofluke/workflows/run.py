"""Running suites."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext

from nofluke.core.errors import NoflukeError
from nofluke.core.plan import Selection
from nofluke.files.descriptors import make_room_for
from nofluke.files.env_file import env_file
from nofluke.loading.planning import Planner, refuse_unknown_selection
from nofluke.loading.run_kinds import handler_for
from nofluke.loading.suites import Source
from nofluke.processes import recovery
from nofluke.reports.exports import check_targets
from nofluke.runner.budget import CostLimit, judge_costs
from nofluke.runner.progress import Job
from nofluke.runner.schedule import Scheduler, Watcher
from nofluke.runner.trials import MakeTrials, Trials
from nofluke.store.locks import claimed
from nofluke.store.store import Store
from nofluke.store.tallies import tallies_of
from nofluke.store.trials import grades_of
from nofluke.workflows.baselines.find import baseline_for
from nofluke.workflows.options import Options
from nofluke.workflows.records import case_record, new_run, suite_file_of
from nofluke.workflows.resume import failed_selection, refuse_changes, resumed_plan

Group = list[Job]  # One suite's variants, whose trials are interleaved. Usually there is just the one job.


def prepare(sources: Sequence[Source], options: Options) -> list[Group]:
    """Read and check every suite. No agent is called and nothing is written."""
    groups = [_resumed(sources, options)] if options.resume else _new(sources, options)
    check_targets(
        options.out, [path for group in groups for job in group for path in job.plan.workspace.data_files]
    )
    return groups


def _new(sources: Sequence[Source], options: Options) -> list[Group]:
    if not sources:
        raise NoflukeError("no suite was named", "give a suite file; `nofluke init` writes one")
    if len(set(options.variant)) < len(options.variant):
        raise NoflukeError("a variant is named twice", "name each once")
    if options.baseline is not None and len(sources) > 1:
        raise NoflukeError(
            "--baseline names one run, but there are several suites", "give each its own `gate.baseline`"
        )
    selection = Selection(
        cases=options.case, tags=options.tag, trials=options.trials, holdout=options.holdout
    )
    variants: Sequence[str | None] = options.variant or [None]
    suites = [[Planner(source, variant) for variant in variants] for source in sources]
    refuse_unknown_selection([planners[0] for planners in suites], selection)
    selections: list[Selection | None] = [selection] * len(suites)
    if options.failed:
        with Store(options.store) as store:
            selections = [failed_selection(planners[0], selection, store) for planners in suites]
        if not any(selections):
            raise NoflukeError(
                "no case failed in the last run, so --failed selects nothing", "leave out --failed"
            )
    return [
        _group(planners, chosen, options)
        for planners, chosen in zip(suites, selections, strict=True)
        if chosen
    ]


def _group(planners: list[Planner], selection: Selection, options: Options) -> Group:
    env_file.use(planners[0].workspace.folder)
    baseline = baseline_for(planners[0], options.baseline, options.store, options.columns)
    jobs: Group = []
    for planner in planners:
        planner.reference_variant = planners[0].variant if jobs else None
        plan = planner.plan(selection, baseline, alone=len(planners) == 1)
        jobs.append(
            Job(plan, new_run(plan, options.store, jobs[0].run.seed if jobs else options.seed, options.name))
        )
    for job in jobs if len(jobs) > 1 else ():
        job.run.group = [other.run.id for other in jobs]
        job.run.reference_run = None if job is jobs[0] else jobs[0].run.id
    return jobs


def _resumed(sources: Sequence[Source], options: Options) -> Group:
    if len(sources) > 1 or options.failed:
        raise NoflukeError(
            "--resume continues one run as it was", "name at most one suite, and leave out --failed"
        )
    with Store(options.store) as store:
        named = store.find_run(str(options.resume))
        how_else = "resume it with nofluke.run(suite, resume=...)"
        source = sources[0] if sources else suite_file_of(named, options.store, how_else)
        runs = [store.find_run(run_id) for run_id in named.group or [named.id]]
        if options.variant and options.variant != [run.variant for run in runs]:
            raise NoflukeError(
                f"--variant has changed since run {named.id} started", "leave it out: a run keeps its own"
            )
        jobs: Group = []
        for run in runs:
            planner = handler_for(run).planner(source, options.store)
            planner.reference_variant = runs[0].variant if jobs else None
            jobs.append(Job(resumed_plan(planner, run, store, options), run, stored=True))
        return jobs


async def execute(
    groups: Sequence[Group], store: Store, options: Options, watcher: Watcher, budget: CostLimit | None = None
) -> None:
    """Carry out the jobs. A command that has more to pay for passes its own `budget`."""
    budget = budget or (None if options.max_cost is None else CostLimit(options.max_cost))
    for group in groups:
        env_file.use(group[0].plan.workspace.folder)
        _take_over(group, store)
        concurrency = options.concurrency or group[0].plan.suite.concurrency
        if options.dask is None:
            concurrency = make_room_for(concurrency)
        async with AsyncExitStack() as stack:
            # First, so that a cluster that cannot be reached leaves no empty run.
            make_trials = await stack.enter_async_context(_trials_for(group, options, concurrency))
            for job in group:
                stack.enter_context(claimed(store, job.run))
                if job.stored:
                    _take_up(job, store, budget)
                else:
                    _store(job, store)
            spends = not all(
                getattr(planned.agent, "replays", False) for job in group for planned in job.plan.cases
            )
            if budget:
                budget.pays_agent = spends
            kept = budget if spends or group[0].run.judge else None
            await Scheduler(store, concurrency, watcher, kept, make_trials).run(group)


def _take_over(group: Group, store: Store) -> None:
    """If an earlier process of this command began these runs, go on with them in place of new ones."""
    if (run_ids := recovery.recall("runs")) is None:
        recovery.remember("runs", [job.run.id for job in group])
        return
    for job, run_id in zip(group, run_ids, strict=True):
        job.run, job.stored = store.find_run(run_id), True
        refuse_changes(job.run, job.plan, store, was_stopped=False)


def _trials_for(group: Group, options: Options, concurrency: int) -> AbstractAsyncContextManager[MakeTrials]:
    if options.dask is None:
        return nullcontext(Trials)
    from nofluke.cluster import on_cluster

    return on_cluster(options.dask, group, options.store, concurrency)


def _take_up(job: Job, store: Store, budget: CostLimit | None) -> None:
    # Another process may have moved the run on between our reading it and our claiming it.
    latest = store.find_run(job.run.id)
    job.run.rounds, job.run.finished = latest.rounds, latest.finished
    job.run.warnings = list(dict.fromkeys([*latest.warnings, *job.run.warnings]))
    store.update_run(job.run)  # A store that cannot be written to is found out before any call.
    if budget:  # The limit is on the whole run, not on each sitting.
        for tally in tallies_of(store, job.run).whole:
            budget.spent += tally.sums["cost"].total
            budget.priced += tally.sums["cost"].known
        for graded in grades_of(store, job.run) if job.run.judge else ():
            budget.spent += sum(cost or 0 for cost in judge_costs(graded.grades))


def _store(job: Job, store: Store) -> None:
    if any(planned.case.holdout for planned in job.plan.cases):
        earlier = [run for run in store.runs() if run.suite == job.run.suite and run.id not in job.run.group]
        job.run.holdout_look = 1 + max((run.holdout_look for run in earlier), default=0)
    store.add_run(job.run, [case_record(planned) for planned in job.plan.cases])
    job.stored = True
