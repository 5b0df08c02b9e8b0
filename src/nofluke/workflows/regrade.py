"""`nofluke regrade`: grades the traces of an earlier run with the suite's present checks."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

from nofluke.core.data import count
from nofluke.core.errors import NoflukeError
from nofluke.core.fingerprints import USER, differs, match_cases, same_content
from nofluke.core.plan import Plan, PlannedCase, Selection
from nofluke.core.results import CaseRecord, RunRecord
from nofluke.loading.baseline_plan import Baseline
from nofluke.loading.other_tools import find_results
from nofluke.loading.planning import Planner
from nofluke.loading.run_kinds import handler_for
from nofluke.loading.suites import Source
from nofluke.loading.trial_counts import validate_trials
from nofluke.reports.exports import check_targets
from nofluke.runner.loop import run_to_end
from nofluke.runner.progress import Job, ReferenceVariant
from nofluke.runner.schedule import Watcher
from nofluke.runner.trials import origin_of
from nofluke.store.calls import trial_with_calls
from nofluke.store.records import selection_of
from nofluke.store.store import Store
from nofluke.workflows.baselines.find import find_baseline_again
from nofluke.workflows.kept_verdicts import JudgedCase, has_same_judge, unchanged_checks, verdicts_in
from nofluke.workflows.options import Options
from nofluke.workflows.records import new_run, suite_file_of
from nofluke.workflows.results import is_baseline_file, is_outcome_file, one_run
from nofluke.workflows.run import execute
from nofluke.workflows.stored_answers import StoredAnswers


def refuse_file(wanted: str) -> None:
    """Refuse to regrade a file of outcomes or a baseline file."""
    if find_results(wanted):
        raise NoflukeError(
            "regrade works on stored runs", "grade these results again with the tool that made them"
        )
    if is_outcome_file(wanted) or is_baseline_file(wanted):
        fix = f"to grade a file, write a suite with `agent: {{recorded: {wanted}}}`"
        raise NoflukeError("regrade works on stored runs", fix)


def prepare_regrade(
    store: Store, wanted: str, suite: Source | None, options: Options, *, rejudge: bool = False
) -> Job:
    """Plan the regrade of a run, as a new run. With `rejudge`, none of the judge's verdicts is kept.

    A later variant is compared with the first, which must be graded by the same checks. So once both are
    planned, the first is regraded here, as a run of its own.
    """
    earlier = one_run(store, wanted)
    if earlier.regraded_from and not earlier.finished:
        problem = f"run {earlier.id} is an unfinished regrade"
        raise NoflukeError(problem, f"use its source: {earlier.regraded_from}")
    if earlier.was_dropped and not earlier.finished:
        problem = f"run {earlier.id} was dropped from a race before it had all its trials"
        raise NoflukeError(problem, f"run it alone, with --variant {earlier.variant}")
    if earlier.rounds and not earlier.finished:  # The rounds still to come could find it worse.
        fix = f"finish it: nofluke run --resume {earlier.id}"
        raise NoflukeError(f"run {earlier.id} has not finished", fix)
    source = suite or suite_file_of(earlier, options.store, "name one with --suite, or `suite=` in Python")
    original = store.find_run(earlier.regraded_from) if earlier.regraded_from else earlier
    if not original.group or original.is_first_variant or original.race:
        return _regrade_job(store, earlier, original, source, options, rejudge)
    first = store.find_run(earlier.reference_run or original.group[0])
    job = _regrade_job(store, earlier, original, source, options, rejudge, reference_variant=first.variant)
    try:
        first_original = store.find_run(original.group[0])
        first_job = _regrade_job(store, first, first_original, source, replace(options, name=None), rejudge)
    except NoflukeError as error:
        error.fix = f"{earlier.variant} is compared with {first.variant}, so keep that variant as it ran"
        raise
    run_to_end(execute([[first_job]], store, options, Watcher()))
    job.run.reference_run = first_job.run.id
    job.plan.workspace.reference_trace = ReferenceVariant(store, first_job.run)
    return job


def _regrade_job(
    store: Store,
    earlier: RunRecord,
    original: RunRecord,
    source: Source,
    options: Options,
    rejudge: bool,
    reference_variant: str | None = None,
) -> Job:
    """Plan the regrade of `earlier`. `original` called the agent: it is `earlier`, or the source of it."""
    handler = handler_for(original)
    planner = handler.planner(source, options.store, with_agent=False)
    planner.reference_variant = reference_variant
    baseline = find_baseline_again(planner, earlier, options)
    records = store.cases(earlier)
    plan = planner.plan(_selection_today(planner, earlier, records, baseline), baseline)
    plan.rounds, plan.replay = earlier.rounds, earlier.replay
    check_targets(options.out, plan.workspace.data_files)
    unanswered = _use_stored_answers(plan, store, earlier, records)
    if len(unanswered) == len(plan.cases):
        raise NoflukeError(f"run {earlier.id} answered none of this suite's cases", "run the suite instead")
    if not rejudge:
        # A regrade skips the judge where another check fails, so the original may have more verdicts.
        _offer_verdicts(plan, store, [earlier] if original is earlier else [earlier, original])
    validate_trials(plan.cases, planner.loaded, plan.selection, plan.workspace)
    if unanswered:
        cases = count(len(unanswered), "new or reworded case")
        plan.workspace.warn(f"{cases}, such as {unanswered[0]}, had no stored answer and stayed ungraded")
    run = new_run(plan, options.store, earlier.seed, options.name)
    run.regraded_from, run.regraded_group, run.git_commit = original.id, original.group, earlier.git_commit
    run.race = original.race
    if handler.own_variants and original.group:
        run.kind = original.kind
    return Job(plan, run)


def _use_stored_answers(plan: Plan, store: Store, earlier: RunRecord, records: list[CaseRecord]) -> list[str]:
    """Give each case an agent that returns its stored trials. Return the ids of the cases that have none."""
    positions = {case.id: position for position, case in enumerate(records)}
    earlier_ids, unanswered = _earlier_ids(records, plan), []
    for planned in plan.cases:
        planned.agent = answers = StoredAnswers(planned, lambda index: None, [], earlier.id)
        position = positions.get(earlier_ids.get(planned.id, ""))
        if position is not None:
            case = records[position]
            planned.trials, planned.fixed, planned.origin = case.trials, case.fixed, origin_of(earlier, case)
            planned.followed = case.followed
        if position is None or not _same_input(case, planned):
            unanswered.append(planned.id)
            continue
        answers.trial_at = partial(trial_with_calls, store, earlier, position)
        answers.graded_by = case.check_fingerprints
        answers.edited = not same_content(case.fingerprints, planned.fingerprints)
    return unanswered


def _offer_verdicts(plan: Plan, store: Store, runs: list[RunRecord]) -> None:
    """Give each case's agent the trials of `runs` whose verdicts may be kept."""
    judged: defaultdict[str, list[JudgedCase]] = defaultdict(list)
    for run in runs:
        if not has_same_judge(run, plan):
            continue
        records = store.cases(run)
        positions = {case.id: position for position, case in enumerate(records)}
        earlier_ids = _earlier_ids(records, plan)
        for planned in plan.cases:
            if planned.id in earlier_ids and any(check.asks_judge for check in planned.checks):
                position = positions[earlier_ids[planned.id]]
                unchanged = unchanged_checks(records[position], planned)
                judged[planned.id].append(JudgedCase(store, run, position, unchanged))
    for planned in plan.cases:
        assert isinstance(planned.agent, StoredAnswers)
        if planned.id in judged:
            planned.agent.verdicts_at = partial(verdicts_in, judged[planned.id])


def _selection_today(
    planner: Planner, earlier: RunRecord, records: list[CaseRecord], baseline: Baseline | None
) -> Selection:
    """Return a run's selection, with the present ids of the cases that have been renamed."""
    selection = selection_of(earlier)
    if set(selection.cases) <= {case.id for case in planner.cases}:
        return selection
    earlier_ids = _earlier_ids(records, planner.plan(Selection(holdout=True), baseline))
    today = {old: new for new, old in earlier_ids.items()}
    return replace(selection, cases=[today.get(case_id, case_id) for case_id in selection.cases])


def _earlier_ids(records: list[CaseRecord], plan: Plan) -> dict[str, str]:
    """Return the id that each of the plan's cases had in the earlier run."""
    before = {case.id: case.fingerprints for case in records}
    return match_cases(before, {planned.id: planned.fingerprints for planned in plan.cases})


def _same_input(case: CaseRecord, planned: PlannedCase) -> bool:
    old, new = case.fingerprints, planned.fingerprints
    return ("input" in old) == ("input" in new) and not any(
        differs(old, new, part) for part in ("input", USER)
    )
