"""`--resume`: continues an interrupted run, provided that its suite has not changed."""

from collections.abc import Iterator, Sequence

from nofluke.core.errors import NoflukeError
from nofluke.core.fingerprints import differs, without_former
from nofluke.core.plan import Plan, PlannedCase
from nofluke.core.results import CaseRecord, RunRecord
from nofluke.loading.run_kinds import handler_for
from nofluke.loading.suites import Source
from nofluke.runner.budget import CostLimit, judge_costs
from nofluke.runner.progress import Job
from nofluke.runner.sources import edited_files
from nofluke.store.records import selection_of
from nofluke.store.store import Store
from nofluke.store.tallies import tallies_of
from nofluke.store.trials import grades_of
from nofluke.workflows.baselines.find import find_baseline_again
from nofluke.workflows.options import Options
from nofluke.workflows.records import suite_file_of


def resumed_jobs(sources: Sequence[Source], options: Options) -> list[Job]:
    """Plan the run that `--resume` names again, together with the variants that ran with it."""
    if len(sources) > 1 or options.failed:
        fix = "name at most one suite, and leave out --failed"
        raise NoflukeError("--resume continues one run as it was", fix)
    with Store(options.store) as store:
        named = store.find_run(str(options.resume))
        how_else = "resume it with nofluke.run(suite, resume=...)"
        source = sources[0] if sources else suite_file_of(named, options.store, how_else)
        if named.regraded_from:
            fix = f"start it again: nofluke regrade {named.regraded_from}"
            raise NoflukeError(f"run {named.id} is a regrade", fix)
        runs = [store.find_run(run_id) for run_id in named.group or [named.id]]
        _refuse_other_flags(named, [run.variant for run in runs if not run.is_of_commit], options)
        jobs: list[Job] = []
        for run in runs:
            planner = handler_for(run).planner(source, options.store)
            planner.reference_variant = runs[0].variant if jobs else None
            baseline = find_baseline_again(planner, run, options)
            plan = planner.plan(selection_of(run), baseline, alone=not run.group)
            refuse_changes(run, plan, store)
            if run.replay:
                from nofluke.workflows.baselines.originals import follow_again

                follow_again(plan, run, store)
            jobs.append(Job(plan, run, stored=True))
        return jobs


def reopen_run(run: RunRecord, store: Store, budget: CostLimit | None) -> None:
    """Bring a stored run up to date once it is locked, and charge the budget with what it has spent."""
    latest = store.find_run(run.id)  # Another process may have continued it before the lock was taken.
    run.rounds, run.race, run.finished = latest.rounds, latest.race, latest.finished
    run.warnings = list(dict.fromkeys([*latest.warnings, *run.warnings]))
    store.update_run(run)  # If the store cannot be written to, this fails before any call is paid for.
    if budget is None:
        return
    for tally in tallies_of(store, run).whole:
        budget.spent += tally.sums["cost"].total
        budget.priced += tally.sums["cost"].known
        budget.spent += tally.user.known_cost if tally.user else 0
        if tally.replay:
            budget.credit(min(tally.replay.cost, budget.spent))
    if run.judge:
        budget.spent += sum(cost or 0 for one in grades_of(store, run) for cost in judge_costs(one.grades))


def refuse_changes(run: RunRecord, plan: Plan, store: Store, *, was_stopped: bool = True) -> None:
    """Refuse a plan whose trials would not mean what the run's earlier ones did.

    If the run never stopped, only code files count: the agent itself probably wrote any other that changed.
    """
    files = [f"the file {name} changed" for name in edited_files(run, plan, only_code=not was_stopped)]
    if changes := list(dict.fromkeys([*_changes(run, store.cases(run), plan), *files])):
        more = f"; and {len(changes) - 5:,} more" if len(changes) > 5 else ""
        problem = f"the suite has changed since run {run.id} started: {'; '.join(changes[:5])}{more}"
        raise NoflukeError(problem, "undo that, or start a new run")


def _refuse_other_flags(run: RunRecord, variants: list[str | None], options: Options) -> None:
    selection, defaults = selection_of(run), Options()
    stored: dict[str, object] = {"variant": variants, "case": selection.cases, "tag": selection.tags}
    stored |= {"trials": selection.trials, "holdout": selection.holdout, "seed": run.seed, "name": run.name}
    if run.replay and options.no_replay:
        raise NoflukeError(f"run {run.id} started with replay", "leave out --no-replay: a run keeps its own")
    if options.replay not in (None, *(run.replay or {}).values()):
        raise NoflukeError(
            f"--replay has changed since run {run.id} started", "leave it out: a run keeps its own"
        )
    stored["against"] = run.kind and run.kind.details.get("ref")
    stored["race"] = run.race is not None
    for flag, value in stored.items():
        if getattr(options, flag) not in (getattr(defaults, flag), value):
            problem = f"--{flag} has changed since run {run.id} started"
            raise NoflukeError(problem, "leave it out: a run keeps its own")


def _changes(run: RunRecord, stored: list[CaseRecord], plan: Plan) -> Iterator[str]:
    for name, fingerprint in run.fingerprints.items():
        if plan.fingerprints.get(name) != fingerprint:
            yield f"the {name} changed"
    if (run.baseline or {}).get("digest") != (plan.baseline or {}).get("digest"):
        yield "the baseline changed"
    old, new = {case.id: case for case in stored}, {planned.id: planned for planned in plan.cases}
    yield from (f"case {case_id} was removed" for case_id in old if case_id not in new)
    yield from (f"case {case_id} was added" for case_id in new if case_id not in old)
    for case_id in filter(new.__contains__, old):
        for part in _changed_parts(old[case_id], new[case_id]):
            yield "the agent changed" if part == "agent" else f"the {part} of case {case_id} changed"
    if old.keys() == new.keys() and list(old) != list(new):
        yield "the order of the cases changed"


def _changed_parts(old: CaseRecord, new: PlannedCase) -> list[str]:
    before, after = old.fingerprints, new.fingerprints
    if "tools" in after and "meta" in before:  # Release 0.1.0 had no `LoadedSuite.meta_fingerprint`.
        before = {name.replace("meta", "tools"): value for name, value in before.items()}
    parts = sorted(without_former(before).keys() ^ without_former(after).keys())
    parts += [name for name in sorted(without_former(before)) if differs(before, after, name)]
    known_as = ([check.fingerprint for check in new.checks], [check.former for check in new.checks])
    is_same = {
        "trials": (old.fixed or old.trials) == new.trials,
        "tags": old.tags == new.case.tags,
        "kind": old.kind == new.case.kind,
        "checks": old.checks == [check.name for check in new.checks] and old.check_fingerprints in known_as,
    }
    return parts + [part for part, same in is_same.items() if not same]
