"""One trial, from its seed to its record."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Protocol

from nofluke.core import limits
from nofluke.core.data import clip, digest
from nofluke.core.errors import Ungraded
from nofluke.core.outcome import TrialResult
from nofluke.core.parts import Template
from nofluke.core.plan import Plan, PlannedCase
from nofluke.core.protocols import Needs, TrialContext
from nofluke.core.results import CaseRecord, RunRecord, TrialRecord
from nofluke.core.score import CheckResult
from nofluke.core.seeds import case_key, new_trial, random_bits
from nofluke.core.trace import is_blanked
from nofluke.core.trial import current_trial
from nofluke.files.diffs import add_diffs, originals_of
from nofluke.files.folders import changes, copy_in, snapshot
from nofluke.processes.activity import Activity
from nofluke.processes.board import AGENT, FIXTURE
from nofluke.processes.recovery import Charges
from nofluke.runner.answering import get_answer
from nofluke.runner.fixtures import fixture_around, save_state
from nofluke.runner.folders import FolderOnDemand, off_loop
from nofluke.runner.grading import grade
from nofluke.runner.sync_executor import SyncExecutor
from nofluke.runner.thread_safety import refusal, thread_error_in_tools
from nofluke.store.answers import Key, PendingTrial


class TrialSource(Protocol):
    async def run(
        self, position: int, index: int, executor: SyncExecutor, charges: Charges
    ) -> TrialRecord: ...


MakeTrials = Callable[[Plan, RunRecord], TrialSource]  # `Trials`, or a cluster's stand-in for it.


class Trials:
    """Makes the trials of one run."""

    def __init__(self, plan: Plan, run: RunRecord) -> None:
        self._plan = plan
        self._number = run_number(run)
        self._on_loop_thread = False
        self._origins = [origin_of(run, planned) for planned in plan.cases]
        self._records_calls = [planned.records_calls for planned in plan.cases]
        # The answers that an earlier sitting left ungraded, and those that are being graded now.
        self.answers: dict[Key, PendingTrial] | None = None

    async def run(self, position: int, index: int, executor: SyncExecutor, charges: Charges) -> TrialRecord:
        """Carry out a trial. A step in `charges` has ended a process, and is recorded without being run."""
        plan, planned, (origin, key, *_) = self._plan, self._plan.cases[position], self._origins[position]
        trial = new_trial(origin, key, index)
        turn = index + int(first_variation(self._origins[position], planned.fixed), 16)
        if planned.case.vary == "random":
            turn = random_bits(key, index) % 2**32
        variation = turn % len(planned.variations)
        case = planned.variations[variation]
        context = TrialContext(case, trial, plan.workspace, executor, plan.suite.timeout)
        current_trial.set(trial)
        executor.on_loop_thread = self._on_loop_thread and executor.alone
        activity = Activity((self._number, position, index), context)
        try:
            outcome = await self._outcome(position, context, executor, activity, charges)
        except Ungraded as error:
            outcome = TrialResult("ungraded", None, clip(str(error) or "the agent raised Ungraded", 2000), [])
            if context.trace.error is not None:  # A teardown that fails afterwards does not excuse the agent.
                outcome = TrialResult("error", 0.0, context.trace.error, [])
        finally:
            activity.end()
        fault = activity.thread_error or (outcome.status != "passed" and thread_error_in_tools(context.trace))
        if not fault:
            return TrialRecord(position, index, variation, *outcome, context.trace, context.stored_calls)
        if self.answers:
            self.answers.pop((position, index), None)
        if not executor.alone or executor.on_loop_thread:
            raise refusal(fault, planned.id, ran_alone=executor.alone)
        # With one trial at a time, the thread that imported the code is free to run it, as in a script.
        self._on_loop_thread = True
        return await self.run(position, index, executor, charges)

    async def _outcome(
        self,
        position: int,
        context: TrialContext,
        executor: SyncExecutor,
        activity: Activity,
        charges: Charges,
    ) -> TrialResult:
        plan, planned = self._plan, self._plan.cases[position]
        if AGENT in charges and _could_end_the_process(planned):
            return TrialResult("error", 0.0, charges[AGENT], [])
        if charges and min(charges) < 0:
            raise Ungraded(charges[min(charges)])
        grades = {
            step: CheckResult(planned.checks[step].name, None, None, why) for step, why in charges.items()
        }
        answer = self.answers.get((position, context.trial.index)) if self.answers else None
        if answer:
            answer.grades.update(grades)
        if answer and _can_be_finished(answer, planned):
            context.trace, context.stored_calls = answer.trace, answer.calls
            if original := planned.original_at and planned.original_at(context.trial.index):
                context.earlier_verdicts = original.verdicts
            return await grade(planned.checks, context, answer.grades)
        if plan.fixture is None and planned.files is None:
            if getattr(planned.agent, "is_recorded", False):  # A new folder would lack the agent's files.
                return await self._attempt(position, context, activity, grades)
            async with FolderOnDemand(context.trial):
                return await self._attempt(position, context, activity, grades)
        activity.begin(FIXTURE, limits.FIXTURE_SECONDS)
        async with FolderOnDemand(context.trial), AsyncExitStack() as around:
            if planned.files is not None:
                folder = await off_loop(lambda: context.trial.folder)  # Reading it makes it.
                await off_loop(copy_in, planned.files, folder)
            if plan.fixture is not None:
                # The agent can read what a fixture yields.
                case = planned.user.without_goal(context.case) if planned.user else context.case
                await around.enter_async_context(fixture_around(plan.fixture, case, context, executor))
            around.callback(activity.begin, FIXTURE, limits.FIXTURE_SECONDS)
            return await self._attempt(position, context, activity, grades)

    async def _attempt(
        self, position: int, context: TrialContext, activity: Activity, grades: dict[int, CheckResult]
    ) -> TrialResult:
        planned = self._plan.cases[position]
        assert planned.agent is not None
        activity.begin(AGENT, context.timeout)
        trial = context.trial
        before = await off_loop(snapshot, trial.made_folder) if trial.made_folder else {}
        originals = await off_loop(originals_of, before, trial.folder, planned.files) if before else {}
        if self._records_calls[position]:
            from nofluke.runner.recording import recording

            with recording(context, planned.original_at(trial.index) if planned.original_at else None):
                await get_answer(planned.agent, context, planned.user)
        else:
            await get_answer(planned.agent, context, planned.user)
        if trial.made_folder:
            context.trace.files = await off_loop(changes, before, trial.made_folder)
            if originals:
                await off_loop(add_diffs, context.trace.files, originals, trial.made_folder)
        if self._plan.state is not None and context.trace.error is None:
            activity.begin(FIXTURE, limits.FIXTURE_SECONDS)
            await save_state(self._plan.state, context)
        if self.answers is not None and not getattr(planned.agent, "is_recorded", False):
            self.answers[position, context.trial.index] = PendingTrial(
                context.trace, grades, context.stored_calls
            )
        return await grade(planned.checks, context, grades)


def origin_of(run: RunRecord, case: PlannedCase | CaseRecord) -> list[str]:
    """Return the run that called the agent for a case, and the key of its trials' seeds and wordings."""
    called, *keys = case.origin or ["", case_key(run.seed, case.id)]
    return [called or run.regraded_from or run.id, *keys]


def first_variation(origin: list[str], fixed: int | None) -> str:
    """Return the hexadecimal number from which a case's trials count through its variations."""
    if len(origin) > 2:
        return origin[2]
    # A few trials that always began with the first variation would not be a fair sample of them all.
    return origin[1] if fixed else "0"


def run_number(run: RunRecord) -> int:
    """Return what stands for a run in the key of a trial."""
    return int(digest(run.id), 16) >> 1


def _could_end_the_process(planned: PlannedCase) -> bool:
    kind = planned.agent.cls if isinstance(planned.agent, Template) else planned.agent
    return kind is not None and kind.in_process and not kind.is_recorded


def _can_be_finished(answer: PendingTrial, planned: PlannedCase) -> bool:
    """Not if a check that is left would miss the folder, the fixture, or a secret that was blanked out."""
    left = [check for position, check in enumerate(planned.checks) if position not in answer.grades]
    gone = Needs.FOLDER | Needs.FIXTURE
    return not left or not (is_blanked(answer.trace) or any(check.needs & gone for check in left))
