"""Grades a run's `$baseline` checks again, against the outputs that are being saved from that run.

An agent that varies its phrasing does not always match its own outputs, and the gate must expect that.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from nofluke.analysis.check_stats import checks_of, patterns_of
from nofluke.analysis.ratings import ratings_in
from nofluke.analysis.snapshots import CaseStats, with_checks
from nofluke.checks.baseline import BestMatch
from nofluke.checks.parse import parse_check
from nofluke.core.case import Case
from nofluke.core.errors import NoflukeError
from nofluke.core.fingerprints import combined_fingerprint, same_content, same_judge
from nofluke.core.outcome import outcome_of
from nofluke.core.parts import Template, Workspace
from nofluke.core.patterns import count_grades, outcomes_of
from nofluke.core.plan import Plan, PlannedCase, PlannedCheck
from nofluke.core.protocols import Grader, Needs, TrialContext
from nofluke.core.results import CaseRecord, Graded, StatusCounts, Tally, TrialRecord
from nofluke.core.trial import Trial, current_trial
from nofluke.loading.binding import Binder
from nofluke.reports.result import Result
from nofluke.runner.budget import CostLimit, judge_costs
from nofluke.runner.grading import grade, not_asked
from nofluke.runner.schedule import all_or_none
from nofluke.runner.sync_executor import SyncExecutor
from nofluke.workflows.comparisons import judge_identity
from nofluke.workflows.records import from_store

NEEDS_LIVE_TRIAL = Needs.FOLDER | Needs.FIXTURE  # These are gone once a trial is over.
_CHECK_SECONDS = 120
_NO_OUTPUTS = BestMatch(template=Template(Grader, {}, None))  # type: ignore[type-abstract]


def count_by_check(stats: CaseStats, case: CaseRecord, trials: Iterable[TrialRecord]) -> None:
    """Set a case's counts from the grades of its trials."""
    tally = Tally(case)
    for trial in trials:
        count_grades(tally, trial.status, trial.grades)
    stats.checks, stats.patterns = checks_of(tally), patterns_of(tally)
    stats.outcomes = outcomes_of(stats.patterns)
    stats.common = stats.whole = stats.common_patterns = stats.whole_patterns = None


@dataclass
class OutputCheckGrader:
    """Replaces the counts of cases with those that they get against their newly saved outputs."""

    result: Result
    # Plans the run's suite, without its agent. With no plan, a check that needs a judge or `meta` cannot run.
    load_plan: Callable[[], Plan | None]
    budget: CostLimit | None
    left_out: dict[str, str] = field(default_factory=dict)  # Why a check could not run, by case id.

    async def grade_cases(self, cases: list[tuple[int, CaseStats, set[int]]]) -> None:
        """Grade these cases. Each has its position, its stats, and the trials whose output was unique."""
        queue = iter(cases)
        workers = min(self._plan.suite.concurrency, len(cases)) if self._plan else 1
        async with self._workspace.cleanup:
            await all_or_none([asyncio.create_task(self._work(queue)) for _ in range(workers)])

    @cached_property
    def _plan(self) -> Plan | None:
        """Return the suite's plan, or None if it is unavailable or its judge has changed since the run."""
        plan, recorded = self.load_plan(), self.result.summary.run.judge
        judge = plan and plan.workspace.judge
        return None if judge and recorded and not same_judge(recorded, judge.record) else plan

    @cached_property
    def _planned(self) -> dict[str, PlannedCase]:
        return {planned.id: planned for planned in self._plan.cases} if self._plan else {}

    @cached_property
    def _workspace(self) -> Workspace:
        if self._plan:
            return self._plan.workspace
        path, store = self.result.summary.run.path, self.result.store.path
        return Workspace(from_store(path, store).parent if path and store else Path())

    async def _work(self, queue: Iterator[tuple[int, CaseStats, set[int]]]) -> None:
        with closing(SyncExecutor()) as executor:
            for position, stats, unique in queue:
                await self._grade_case(position, stats, unique, executor)

    async def _grade_case(
        self, position: int, stats: CaseStats, unique: set[int], executor: SyncExecutor
    ) -> None:
        case = self.result.summary.tallies[position].case
        planned = self._planned.get(case.id)
        if planned and not same_content(case.fingerprints, planned.fingerprints):
            planned = None
        stored = [Case(id=case.id, input=one, expected=case.expected) for one in case.variations]
        variations = planned.variations if planned else stored
        due = [at for at in case.baseline_checks if at not in case.pairwise_checks]
        checks = {at: self._bind(case, at, planned, variations[0], stats.outputs) for at in due}
        bound = {at: check for at, check in checks.items() if check}
        trials = list(self.result.trials(position))[: case.fixed]
        for trial in (trial for trial in trials if trial.grades):
            variation = variations[trial.variation]
            await self._grade_trial(trial, bound, variation, trial.index in unique, executor)
        weights = [bound[at].weight if at in bound else weight for at, weight in enumerate(case.weights)]
        skipped = [check.name for check in bound.values() if check.skipped]
        count_by_check(stats, replace(case, weights=weights, skipped_checks=skipped), trials)
        if self._workspace.judge and any(check.questions for check in bound.values()):
            ratings = ratings_in([case], (Graded(0, trial.index, trial.grades) for trial in trials))
            stats.judge = judge_identity(self._workspace.judge.record, ratings) or stats.judge
        if len(bound) < len(checks):
            _keep_only(stats, [at for at in range(len(case.checks)) if at in bound or at not in checks])
        if stats.outcomes.passed == stats.outcomes.total:
            stats.failure = None

    def _bind(
        self, case: CaseRecord, at: int, planned: PlannedCase | None, variation: Case, outputs: list[Any]
    ) -> PlannedCheck | None:
        """Return the check at position `at`, bound to these outputs, or None if it cannot run."""
        if not outputs:
            return PlannedCheck(case.checks[at], 0.0, "", _NO_OUTPUTS, Needs.NOTHING, skipped=True)
        wanted, present = case.check_fingerprints[at], planned.checks if planned else []
        today = (one.check for one in present if wanted in (one.fingerprint, one.former))
        try:
            if isinstance(found := next(today, None), BestMatch):
                template = found.template
            else:
                template = parse_check(case.baseline_forms[case.baseline_checks.index(at)], None)
            check = Binder(self._workspace, True, None).check_against_baseline(template, variation, outputs)
        except NoflukeError as error:
            self.left_out[case.id] = error.problem
            return None
        if check.needs & NEEDS_LIVE_TRIAL:
            self.left_out[case.id] = "it needs the trial's folder or fixture, which is gone"
            return None
        return check

    async def _grade_trial(
        self,
        trial: TrialRecord,
        checks: dict[int, PlannedCheck],
        case: Case,
        is_unique: bool,
        executor: SyncExecutor,
    ) -> None:
        """Replace the trial's grades for `checks`, and work out its status again."""
        live = Trial(self.result.summary.run.id, trial.index, trial.index)
        current_trial.set(live)
        seconds = self._plan.suite.timeout if self._plan else _CHECK_SECONDS
        context = TrialContext(case, live, self._workspace, executor, seconds, trial.trace)
        record = self.result.case_of(trial)
        ignored = {*checks, *record.baseline_checks, *(question.position for question in record.questions)}
        has_failed = any(one.passed is False for at, one in enumerate(trial.grades) if at not in ignored)
        context.carried = {
            position: not_asked(check)
            for position, check in enumerate(checks.values())
            if has_failed and Needs.SKIP_IF_FAILED in check.needs and not check.skipped
        }
        # An output that only this trial gave would match itself, and prove nothing.
        due = [_without_output(trial.trace.output, one) if is_unique else one for one in checks.values()]
        if self.budget and self.budget.spent >= self.budget.limit and any(check.questions for check in due):
            problem = "--max-cost ran out before the checks against $baseline were measured"
            raise NoflukeError(problem, "give a higher limit")
        grades = (await grade(due, context)).grades
        if self.budget:
            self.budget.spent += sum(filter(None, judge_costs(grades)))
        for at, new in zip(checks, grades, strict=True):
            trial.grades[at] = new
        trial.status = outcome_of(trial.grades, record.weights).status


def _keep_only(stats: CaseStats, positions: list[int]) -> None:
    """Leave the other checks out of an entry. The gate then treats them as new ones."""
    if positions:
        kept = with_checks(stats, positions)
        stats.checks, stats.patterns, stats.outcomes = kept.checks, kept.patterns, kept.outcomes
    else:
        stats.checks, stats.patterns, stats.outcomes = [], {}, StatusCounts(ungraded=stats.outcomes.total)
    stats.fingerprints = {
        name: value for name, value in stats.fingerprints.items() if not name.endswith("checks")
    }
    stats.fingerprints["checks"] = combined_fingerprint(check.fingerprint for check in stats.checks)


def _without_output(output: Any, check: PlannedCheck) -> PlannedCheck:
    assert isinstance(check.check, BestMatch)
    others = [saved for saved in check.check.outputs if saved != output]
    return replace(check, check=replace(check.check, outputs=others)) if others else check
