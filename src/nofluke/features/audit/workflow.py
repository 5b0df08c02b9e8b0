"""Plans an audit: which cases it covers, and where the agent's own answers come from."""

from collections.abc import Callable
from contextlib import ExitStack

from nofluke.core.errors import NoflukeError
from nofluke.core.plan import Plan, PlannedCase, Selection
from nofluke.core.results import RunRecord
from nofluke.features.audit.answers import Answers, RecordedAnswers, RunAnswers
from nofluke.features.audit.auditor import Auditor
from nofluke.features.audit.findings import CaseFindings, CheckFindings, Findings
from nofluke.features.audit.grading import Grading
from nofluke.loading.planning import Planner
from nofluke.loading.selection import refuse_unknown_selection
from nofluke.loading.suites import Source
from nofluke.processes.recovery import handover
from nofluke.runner.loop import run_to_end
from nofluke.store.store import Store
from nofluke.workflows.baselines.find import find_baseline
from nofluke.workflows.commits.planners import TodaysPlanner
from nofluke.workflows.options import Options
from nofluke.workflows.records import names_cases, relative_path
from nofluke.workflows.results import is_baseline_file, is_outcome_file, one_run


def audit(
    suite: Source, wanted: str | None, options: Options, *, judge: bool, announce: Callable[[str], None]
) -> Findings:
    """Grade wrong answers with a suite's checks. Without `wanted`, the suite's latest run is used, if any."""
    if handover.blame.trials():  # Trying again would end this process as it did the last.
        problem = "a check, the fixture or the judge ended or blocked the process that ran it"
        raise NoflukeError(problem, "have it return or raise, also for an empty answer")
    if wanted and (is_outcome_file(wanted) or is_baseline_file(wanted)):
        fix = f"to audit a file's answers, write a suite with `agent: {{recorded: {wanted}}}`"
        raise NoflukeError("audit takes a stored run", fix)
    with ExitStack() as stack:
        store = stack.enter_context(Store(options.store)) if wanted or options.store.exists() else None
        run = one_run(store, wanted) if store and wanted else None
        variant = options.variant[0] if options.variant else None
        planner = Planner(suite, variant, with_agent=False)
        if run and variant is None and run.variant in planner.loaded.suite.variants:
            planner = Planner(suite, run.variant, with_agent=False)
        refuse_unknown_selection([planner], options.selection)
        plan = _plan(planner, options)
        # A recording has the latest answers itself, but not what a judge or a person made of them.
        has_questions = any(check.questions for planned in plan.cases for check in planned.checks)
        if store and not run and (has_questions or not planner.recording):
            run = _latest_run(store, plan, options)
        answers: Answers | None = RecordedAnswers(planner.recording) if planner.recording else None
        if store and run:
            answers = RunAnswers(store, run, plan.cases)
        found = _audit(planner, plan, answers, options, announce if judge else None)
    if run and found.agent.total:
        found.run = run.id
    elif run and wanted:
        raise NoflukeError(f"run {run.id} answered none of these cases", "name a run of this suite, or none")
    return found


def _plan(planner: Planner, options: Options) -> Plan:
    """Plan every case that is not held out."""
    if all(loaded.case.holdout for loaded in planner.cases):
        raise NoflukeError(
            "every case is held out, and an audit would show them", "audit a suite with others"
        )
    plan = planner.plan(Selection(), find_baseline(planner, options))
    plan.cases = [planned for planned in plan.cases if not planned.case.holdout]  # A `when` may name one.
    plan.workspace.warnings.clear()  # They are about running the suite.
    return plan


def _latest_run(store: Store, plan: Plan, options: Options) -> RunRecord | None:
    """Return the newest finished run of a suite file, and if possible one that had all its cases."""
    path = relative_path(plan.path, options.store)
    runs = [run for run in store.runs() if path and (run.path, run.variant) == (path, plan.variant)]
    todays = (run for run in runs if run.kind is None or run.kind.name == TodaysPlanner.kind_name)
    return min((run for run in todays if run.finished), key=names_cases, default=None)


def _audit(
    planner: Planner,
    plan: Plan,
    answers: Answers | None,
    options: Options,
    announce: Callable[[str], None] | None,
) -> Findings:
    """Audit the selected cases. The judge is asked only if there is a way to `announce` its calls."""
    quarantine = plan.suite.gate.quarantine
    pool = [planned for planned in plan.cases if planned.id not in quarantine]
    places = {loaded.id: [check.place for check in loaded.checks] for loaded in planner.cases}
    grading = Grading(planner, plan, options.concurrency or plan.suite.concurrency)
    auditor = Auditor(grading, pool, _selected(pool, options.selection), places, answers)

    async def carry_out() -> tuple[list[CaseFindings], list[CheckFindings]]:
        async with plan.workspace.cleanup:
            await auditor.grade_for_free()
            if announce:
                await auditor.ask_judge(options.max_cost, announce)
            return await auditor.conclude()

    cases, checks = run_to_end(carry_out())
    return Findings(
        suite=plan.name,
        run=None,
        cases=cases,
        checks=checks,
        judge=auditor.judge,
        gate_rate=plan.suite.gate.pass_rate,
        held_out=len(planner.cases) - len(plan.cases),
        quarantined=len(plan.cases) - len(pool),
        warnings=plan.workspace.warnings,
    )


def _selected(pool: list[PlannedCase], selection: Selection) -> list[PlannedCase]:
    tags = {tag for planned in pool for tag in planned.case.tags}
    has_no_tagged_case = bool(selection.tags) and tags.isdisjoint(selection.tags)
    if not pool or has_no_tagged_case or set(selection.cases) - {planned.id for planned in pool}:
        raise NoflukeError("an audit leaves out held-out and quarantined cases", "select others")
    ids = selection.matching(pool)
    return [planned for planned in pool if planned.id in ids]
