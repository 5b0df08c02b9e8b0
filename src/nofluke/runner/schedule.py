"""Which trial comes next, and how many run at once."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from heapq import merge

from nofluke.core.plan import Plan, PlannedCase
from nofluke.core.results import RunRecord, TrialRecord
from nofluke.processes.board import RETIRING, board
from nofluke.processes.recovery import Retired, handover
from nofluke.runner.auto import plan_more
from nofluke.runner.budget import CostLimit
from nofluke.runner.conditions import skip_unmet
from nofluke.runner.reference_variant import ReferenceVariant
from nofluke.runner.sources import Sources
from nofluke.runner.stalls import StallWatch
from nofluke.runner.sync_executor import SyncExecutor
from nofluke.runner.trials import MakeTrials, Trials, run_number
from nofluke.store.answers import answers_of
from nofluke.store.store import Store
from nofluke.store.trials import finished_trials
from nofluke.store.writer import TrialWriter


@dataclass
class Job:
    """A plan and its run, which is in the store once `stored` is true."""

    plan: Plan
    run: RunRecord
    stored: bool = False


class Watcher:
    """Is told how a run goes. This one does nothing with it."""

    def started(self, suite: str, done: int, total: int) -> None: ...

    def trial_finished(self, case: PlannedCase, trial: TrialRecord) -> None: ...

    def total_changed(self, by: int) -> None: ...

    def stopped(self) -> None: ...


class _JobProgress:
    """Which trials of one run are still to do."""

    def __init__(self, job: Job, store: Store, make_trials: MakeTrials) -> None:
        self.plan, self.run, self.number = job.plan, job.run, run_number(job.run)
        self.trials, self.writer = make_trials(job.plan, job.run), TrialWriter(store, job.run)
        self.done = [bytearray(trials) for trials in store.planned_trials(job.run)]
        for position, index in finished_trials(store, job.run):
            self.done[position][index] = 1
        self.skipped: set[int] = set()
        answers = self.writer.take_up(answers_of(store, job.run))
        if isinstance(self.trials, Trials):
            self.trials.answers = answers
        self._store = store
        self._sources = None if any(map(any, self.done)) else Sources(job.plan)
        if self._sources:
            self._record_sources(self._sources.code())

    def add(self, trial: TrialRecord, *, was_run: bool) -> None:
        if self._sources and was_run:
            self._record_sources(self._sources.unchanged())
            self._sources = None
        self.writer.add(trial)
        self.done[trial.case][trial.index] = 1

    def _record_sources(self, hashes: dict[str, str]) -> None:
        if hashes != self.run.sources:
            self.run.sources = hashes
            self._store.update_run(self.run)

    def is_coming(self, position: int, index: int) -> bool:
        """Whether a trial has yet to finish. One that has is in the store when this returns."""
        if position not in self.skipped and self.done[position][index : index + 1] == b"\0":
            return True
        self.writer.flush()
        return False

    def waits_for(self, first: "_JobProgress", position: int, index: int) -> bool:
        """Whether a trial's pairwise check needs an answer that the first variant has yet to give."""
        planned = self.plan.cases[position]
        twins = (at for at, other in enumerate(first.plan.cases) if other.id == planned.id)
        waits = planned.needs_first_variant and self is not first
        return waits and any(first.is_coming(at, index) for at in twins)

    def pending(self, positions: list[int]) -> Iterator[tuple["_JobProgress", int, int]]:
        """One trial of every case, then the next, so that an outage or an early stop falls on all alike."""
        index = 0
        while positions := [position for position in positions if index < len(self.done[position])]:
            yield from ((self, position, index) for position in positions if not self.done[position][index])
            index += 1


@dataclass
class Scheduler:
    store: Store
    concurrency: int
    watcher: Watcher
    budget: CostLimit | None
    make_trials: MakeTrials = Trials

    async def run(self, jobs: Sequence[Job]) -> None:
        """Run every trial that the store lacks, taking the jobs in turn. What has finished is always kept."""
        progresses = [_JobProgress(job, self.store, self.make_trials) for job in jobs]
        for progress in progresses[1:]:
            progress.plan.workspace.reference_trace = ReferenceVariant(
                self.store, progresses[0].run, progresses[0].is_coming
            )
            progress.plan.workspace.hosts = progresses[0].plan.workspace.hosts
        marks = [done for progress in progresses for done in progress.done]
        self.watcher.started(jobs[0].run.suite, sum(map(sum, marks)), sum(map(len, marks)))
        stalls = StallWatch(jobs[0].plan.suite.timeout)
        try:
            async with AsyncExitStack() as stack:
                if self.make_trials is Trials:  # A cluster's workers watch their own loops.
                    stack.enter_context(stalls)
                for progress in progresses:
                    stack.enter_context(progress.writer)
                    await stack.enter_async_context(progress.plan.workspace.cleanup)
                await self._settle_blame(progresses)
                finished = await self._run_stages(progresses) and await self._top_up(progresses[0])
            for job in jobs:
                job.run.finished = finished
        finally:
            self.watcher.stopped()
            stalled = stalls.warnings() if min(self.concurrency, sum(map(len, marks))) > 1 else []
            for job in jobs:
                warnings = [*job.run.warnings, *job.plan.workspace.warnings, *stalled]
                job.run.warnings = list(dict.fromkeys(warnings))
                self.store.update_run(job.run)

    async def _settle_blame(self, progresses: list[_JobProgress]) -> None:
        """Run the suspects for an earlier process's death one at a time, so that the next has just one."""
        by_number = {progress.number: progress for progress in progresses}
        with closing(SyncExecutor(alone=self.concurrency == 1)) as executor:
            for number, position, index in handover.blame.trials():
                progress = by_number.get(number)
                if progress is None or not progress.is_coming(position, index):
                    continue
                if progress.waits_for(progresses[0], position, index):
                    continue  # It would wait for ever. It runs with the rest.
                if self.budget and not await self.budget.admit():
                    return
                await self._run_trial(progress, position, index, executor)
                progress.writer.flush()

    async def _run_stages(self, progresses: list[_JobProgress]) -> bool:
        for stage in sorted({planned.stage for progress in progresses for planned in progress.plan.cases}):
            queues = []
            for progress in progresses:
                positions = [
                    position for position, planned in enumerate(progress.plan.cases) if planned.stage == stage
                ]
                skipped = skip_unmet(progress.plan, progress.run, self.store, positions) if stage else set()
                progress.skipped |= skipped
                self.watcher.total_changed(-sum(len(progress.done[position]) for position in skipped))
                queues.append(
                    progress.pending([position for position in positions if position not in skipped])
                )
            # The first variant's trial starts before the others' same one, which may wait for its answer.
            if not await self._drain(merge(*queues, key=lambda due: (due[2], due[1])), progresses):
                return False
        return True

    async def _top_up(self, progress: _JobProgress) -> bool:
        while (
            progress.run.rounds
            and not progress.run.regraded_from
            and (grown := plan_more(progress.run, self.store)) is not None
        ):
            for position, trials in grown.items():
                self.watcher.total_changed(more := trials - len(progress.done[position]))
                progress.done[position].extend(bytes(more))
            if not await self._drain(progress.pending(list(grown)), [progress]):
                return False
        return True

    async def _drain(
        self, queue: Iterator[tuple[_JobProgress, int, int]], progresses: list[_JobProgress]
    ) -> bool:
        """False if the budget ran out first."""
        await all_or_none([asyncio.create_task(self._work(queue)) for _ in range(self.concurrency)])
        for progress in progresses:
            progress.writer.flush()
        is_drained = next(queue, None) is None
        if not is_drained and board.cells[RETIRING]:
            raise Retired
        return is_drained

    async def _work(self, queue: Iterator[tuple[_JobProgress, int, int]]) -> None:
        budget = self.budget
        with closing(SyncExecutor(alone=self.concurrency == 1)) as executor:
            while budget is None or await budget.admit():
                if board.cells[RETIRING] or (due := next(queue, None)) is None:
                    if budget:
                        budget.leave()
                    return
                await self._run_trial(*due, executor)

    async def _run_trial(
        self, progress: _JobProgress, position: int, index: int, executor: SyncExecutor
    ) -> None:
        charges = handover.blame.charges_of((progress.number, position, index))
        record = await progress.trials.run(position, index, executor, charges)
        progress.add(record, was_run=not charges)
        self.watcher.trial_finished(progress.plan.cases[position], record)
        if self.budget:
            self.budget.charge(record)


async def all_or_none(workers: list[asyncio.Task[None]]) -> None:
    """Like a TaskGroup, but the first error comes out as itself."""
    try:
        finished, _ = await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
        for worker in finished:
            worker.result()
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
