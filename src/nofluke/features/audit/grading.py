"""Grades answers outside a run. A check that cannot run, or may not, leaves its grade open."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, TypeVar

from nofluke.core import limits
from nofluke.core.case import Case
from nofluke.core.data import clip
from nofluke.core.errors import Ungraded, placed
from nofluke.core.outcome import outcome_of
from nofluke.core.plan import Plan, PlannedCase, PlannedCheck
from nofluke.core.protocols import Needs, TrialContext
from nofluke.core.questions import JudgeReply
from nofluke.core.results import Status
from nofluke.core.score import CheckResult
from nofluke.core.trial import current_trial
from nofluke.features.audit.answers import Answer
from nofluke.files.folders import copies_of, copy_in
from nofluke.files.python.loader import load_function
from nofluke.loading.planning import Planner
from nofluke.processes.activity import Activity
from nofluke.processes.board import FIXTURE
from nofluke.runner.fixtures import fixture_around, save_state
from nofluke.runner.folders import FolderOnDemand, off_loop
from nofluke.runner.grading import grade
from nofluke.runner.schedule import all_or_none
from nofluke.runner.sync_executor import SyncExecutor

T = TypeVar("T")

NOT_ASKED = "the judge was not asked"


@dataclass
class _AbsentJudge:
    """Stands in for the judge, so that a check goes as far as it can for free."""

    prompt: str | None
    record: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)

    def fingerprint_of(self, case: Case, *, about: Case, task: str) -> str:
        raise Ungraded(NOT_ASKED)

    async def ask(self, *_: Any, **__: Any) -> JudgeReply:
        raise Ungraded(NOT_ASKED)


class Grading:
    """Runs a suite's checks on answers. The judge is asked only after `bring_in_judge`."""

    def __init__(self, planner: Planner, plan: Plan, concurrency: int) -> None:
        self._suite, self._concurrency = plan.suite, concurrency
        self.workspace = plan.workspace
        self._judge = plan.workspace.judge
        self._fixture, self._state = (self._hook(planner, key) for key in ("fixture", "state"))
        self._numbers = count()
        if self._judge:
            self.workspace.judge = _AbsentJudge(self._judge.prompt)

    def _hook(self, planner: Planner, key: str) -> Callable[..., Any] | None:
        if (written := getattr(self._suite, key)) is None:
            return None
        with placed(planner.loaded.place(key)):
            return load_function(written, self.workspace)

    def bring_in_judge(self) -> None:
        self.workspace.judge = self._judge

    async def for_each(self, items: Iterable[T], work: Callable[[T, SyncExecutor], Awaitable[None]]) -> None:
        """Do some work on each item, as many at once as a run would have trials."""
        queue = iter(items)

        async def worker() -> None:
            executor = SyncExecutor()
            try:
                for item in queue:
                    await work(item, executor)
                    await asyncio.sleep(0)  # Most checks never wait, so Ctrl-C could not interrupt them.
            finally:
                executor.close()

        await all_or_none([asyncio.create_task(worker()) for _ in range(self._concurrency)])

    async def grade(
        self, planned: PlannedCase, answer: Answer, executor: SyncExecutor, *, did_nothing: bool = False
    ) -> Status:
        """Fill in the grades that an answer lacks, and return its status.

        One that `did_nothing` is graded with a new fixture and folder. Any other has lost its own.
        """
        if answer.status is not None:
            return answer.status
        for position, check in enumerate(planned.checks):
            if obstacle := _obstacle(check, did_nothing):
                answer.grades.setdefault(position, CheckResult(check.name, None, None, obstacle))
        if len(answer.grades) < len(planned.checks):
            await self._run_checks(planned, answer, executor, did_nothing)
        return status_of(answer)

    async def passes(self, check: PlannedCheck, answer: Answer, executor: SyncExecutor) -> bool | None:
        """Tell whether an answer passes one check that reads only its trace. None if that is unknown."""
        context = TrialContext(answer.case, answer.trial, self.workspace, executor, self._suite.timeout)
        context.trace = answer.trace
        return (await grade([check], context)).grades[0].passed

    async def _run_checks(
        self, planned: PlannedCase, answer: Answer, executor: SyncExecutor, did_nothing: bool
    ) -> None:
        trial = replace(answer.trial)
        context = TrialContext(
            answer.case, trial, self.workspace, executor, self._suite.timeout, answer.trace
        )
        current_trial.set(trial)
        activity = Activity((0, next(self._numbers), 0), context)
        checks = [_last_resort(check) for check in planned.checks]
        try:
            async with AsyncExitStack() as stack:
                if did_nothing:
                    await stack.enter_async_context(self._untouched(planned, context, executor, activity))
                if (await grade(checks, context, answer.grades)).status == "error":
                    answer.status = "error"
        except Ungraded as error:
            for position, check in enumerate(checks):
                answer.grades.setdefault(
                    position, CheckResult(check.name, None, None, clip(str(error), 2000))
                )
        finally:
            activity.end()

    @asynccontextmanager
    async def _untouched(
        self, planned: PlannedCase, context: TrialContext, executor: SyncExecutor, activity: Activity
    ) -> AsyncIterator[None]:
        """Set a trial up as a run would, and leave it as an agent that does nothing would."""
        needs = Needs.NOTHING
        for check in planned.checks:
            needs |= check.needs
        if self._state is None and not needs & (Needs.FOLDER | Needs.FIXTURE):
            yield
            return
        activity.begin(FIXTURE, limits.FIXTURE_SECONDS)
        async with FolderOnDemand(context.trial), AsyncExitStack() as around:
            if files := copies_of(planned.case.files, self.workspace):
                await off_loop(copy_in, files, await off_loop(lambda: context.trial.folder))
            if self._fixture:
                await around.enter_async_context(
                    fixture_around(self._fixture, context.case, context, executor)
                )
            around.callback(activity.begin, FIXTURE, limits.FIXTURE_SECONDS)
            if self._state:
                await save_state(self._state, context)
            yield


def _obstacle(check: PlannedCheck, did_nothing: bool) -> str | None:
    if check.skipped:
        return "it has no output to compare with"
    if any(question.against == "variant" for question in check.questions):
        return "it compares two variants"
    for need, what in ((Needs.FOLDER, "folder"), (Needs.FIXTURE, "fixture")):
        if need in check.needs and not did_nothing:
            return f"it needs the stored trial's {what}, which is gone"
    return None


def _last_resort(check: PlannedCheck) -> PlannedCheck:
    """Have a judge or a person asked only about an answer that no other check fails, despite `always`."""
    return replace(check, needs=check.needs | Needs.SKIP_IF_FAILED) if check.questions else check


def status_of(answer: Answer) -> Status:
    grades = list(answer.grades.values())
    return answer.status or outcome_of(grades, [1.0] * len(grades)).status


def waiting_for_judge(answer: Answer) -> list[int]:
    """Return the positions of the checks that only the judge can settle, if the answer may yet pass."""
    if status_of(answer) != "ungraded":
        return []
    return [position for position, result in answer.grades.items() if result.reason == NOT_ASKED]
