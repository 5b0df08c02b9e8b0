"""The scheduler: it decides which trial runs next, and runs `concurrency` of them at once."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from heapq import merge

from nofluke.core.plan import PlannedCase
from nofluke.core.results import TrialRecord
from nofluke.processes.board import RETIRING, board
from nofluke.processes.recovery import Retired, handover
from nofluke.runner.budget import CostLimit
from nofluke.runner.conditions import skip_unmet
from nofluke.runner.progress import DueTrial, Job, JobProgress, ReferenceVariant
from nofluke.runner.stalls import StallWatch
from nofluke.runner.sync_executor import SyncExecutor
from nofluke.runner.trials import MakeTrials, Trials
from nofluke.store.store import Store


class Watcher:
    """Receives a run's progress. This base class ignores it; the command's progress bar is a subclass."""

    def started(self, suite: str, done: int, total: int) -> None: ...

    def trial_finished(self, case: PlannedCase, trial: TrialRecord) -> None: ...

    def total_changed(self, by: int) -> None: ...

    def stopped(self) -> None: ...


@dataclass
class Scheduler:
    """Runs the trials of one job, or of several variants of one suite side by side."""

    store: Store
    concurrency: int
    watcher: Watcher
    budget: CostLimit | None
    make_trials: MakeTrials

    async def run(self, jobs: Sequence[Job]) -> None:
        """Run every trial that is not yet in the store. Finished ones are kept even if this is cancelled."""
        runs = [JobProgress(job, self.store, self.make_trials) for job in jobs]
        first, *others = runs
        for progress in others:
            workspace = progress.plan.workspace
            workspace.reference_trace = ReferenceVariant(self.store, first.run, first.is_coming)
            workspace.hosts, workspace.pace = first.plan.workspace.hosts, first.plan.workspace.pace
            if first.run.is_of_commit:  # That run is not reported, so its warnings are shown with this one.
                workspace.warnings = first.plan.workspace.warnings
        cases = [done for progress in runs for done in progress.done]
        total = sum(map(len, cases))
        self.watcher.started(first.run.suite, sum(map(sum, cases)), total)
        stalls = StallWatch(first.plan.suite.timeout)
        try:
            async with AsyncExitStack() as stack:
                if self.make_trials is Trials:  # A cluster's workers watch their own loops.
                    stack.enter_context(stalls)
                for progress in runs:
                    stack.enter_context(progress.writer)
                    await stack.enter_async_context(progress.plan.workspace.cleanup)
                await self._rerun_suspects(runs)
                finished = (
                    await self._race(jobs, runs)
                    and await self._run_stages(_not_dropped(runs))
                    and await (
                        self._grow_both(runs) if first.run.is_of_commit else self._add_auto_trials(first)
                    )
                )
            for progress in runs:
                progress.run.finished = progress.is_complete if progress.run.was_dropped else finished
        finally:
            self.watcher.stopped()
            stalled = stalls.warnings() if min(self.concurrency, total) > 1 else []
            for job in jobs:
                warnings = [*job.run.warnings, *job.plan.workspace.warnings, *stalled]
                job.run.warnings = list(dict.fromkeys(warnings))
                self.store.update_run(job.run)

    async def _rerun_suspects(self, runs: list[JobProgress]) -> None:
        """Run the trials that may have killed an earlier process, one at a time to find the culprit."""
        by_number = {progress.number: progress for progress in runs}
        with closing(SyncExecutor(alone=self.concurrency == 1)) as executor:
            for number, position, index in handover.blame.trials():
                progress = by_number.get(number)
                if progress is None or not progress.is_coming(position, index):
                    continue
                if progress.waits_for(runs[0], position, index):
                    continue  # It would wait for ever. It runs with the rest.
                if self.budget and not await self.budget.admit():
                    return
                await self._run_trial(progress, position, index, executor)
                progress.writer.flush()

    async def _race(self, jobs: Sequence[Job], runs: list[JobProgress]) -> bool:
        """In a race, run a few trials at a time, and drop the variants that fall clearly behind."""
        if not jobs[0].run.race and not jobs[0].rival:
            return True
        from nofluke.runner.race import Referee

        referee = Referee(jobs, self.store)
        self._cancel_dropped(runs)
        for trials in referee.looks_to_come():
            left = _not_dropped(runs)
            queues = [progress.pending(referee.positions, trials) for progress in left]
            if not await self._run_queue(_interleaved(queues), left):
                return False
            referee.look(trials)
            self._cancel_dropped(left)
        referee.name_finalists()
        return True

    def _cancel_dropped(self, runs: list[JobProgress]) -> None:
        """Take the trials that dropped variants will never get out of the progress bar's total."""
        cases = [done for progress in runs if progress.run.was_dropped for done in progress.done]
        self.watcher.total_changed(-sum(done.count(0) for done in cases))

    async def _run_stages(self, runs: list[JobProgress]) -> bool:
        """Run the cases stage by stage, since `when` needs the results of earlier ones."""
        for stage in sorted({planned.stage for progress in runs for planned in progress.plan.cases}):
            queues = []
            for progress in runs:
                positions = [at for at, planned in enumerate(progress.plan.cases) if planned.stage == stage]
                if stage:
                    skipped = skip_unmet(progress.plan, progress.run, self.store, positions)
                    progress.skipped |= skipped
                    self.watcher.total_changed(-sum(len(progress.done[at]) for at in skipped))
                queues.append(progress.pending([at for at in positions if at not in progress.skipped]))
            if not await self._run_queue(_interleaved(queues), runs):
                return False
        return True

    async def _add_auto_trials(self, progress: JobProgress) -> bool:
        """With `trials: auto`, run more trials until the comparison with the baseline is clear."""
        if not progress.run.rounds or progress.run.regraded_from:
            return True
        from nofluke.runner.auto import plan_more  # Only `trials: auto` needs the statistics this early.

        while (grown := plan_more(progress.run, self.store)) is not None:
            for position, trials in grown.items():
                more = trials - len(progress.done[position])
                self.watcher.total_changed(more)
                progress.done[position].extend(bytes(more))
            if not await self._run_queue(progress.pending(list(grown)), [progress]):
                return False
        return True

    async def _grow_both(self, runs: list[JobProgress]) -> bool:
        """With `trials: auto`, add trials to both sides of `--against` until the comparison is clear."""
        if not runs[0].run.rounds or runs[0].run.regraded_from:
            return True
        from nofluke.runner.interleaved import plan_more_for_both

        while plan_more_for_both(runs[0].run, runs[1].run, self.store):
            queues = []
            for progress in runs:
                for done, trials in zip(progress.done, self.store.planned_trials(progress.run), strict=True):
                    self.watcher.total_changed(trials - len(done))
                    done.extend(bytes(trials - len(done)))
                queues.append(progress.pending(sorted(set(range(len(progress.done))) - progress.skipped)))
            if not await self._run_queue(merge(*queues, key=lambda due: (due[2], due[1])), runs):
                return False
        return True

    async def _run_queue(self, queue: Iterator[DueTrial], runs: list[JobProgress]) -> bool:
        """Run every trial in the queue. Return False if `--max-cost` stopped it first."""
        await all_or_none([asyncio.create_task(self._work(queue)) for _ in range(self.concurrency)])
        for progress in runs:
            progress.writer.flush()
        is_drained = next(queue, None) is None
        if not is_drained and board.cells[RETIRING]:
            raise Retired
        return is_drained

    async def _work(self, queue: Iterator[DueTrial]) -> None:
        """Take trials from the queue, one after another. `concurrency` of these run at once."""
        budget = self.budget
        with closing(SyncExecutor(alone=self.concurrency == 1)) as executor:
            while budget is None or await budget.admit():
                if board.cells[RETIRING] or (due := next(queue, None)) is None:
                    if budget:
                        budget.leave()
                    return
                await self._run_trial(*due, executor)

    async def _run_trial(
        self, progress: JobProgress, position: int, index: int, executor: SyncExecutor
    ) -> None:
        charges = handover.blame.charges_of((progress.number, position, index))
        record = await progress.trials.run(position, index, executor, charges)
        progress.add(record, was_run=not charges)
        self.watcher.trial_finished(progress.plan.cases[position], record)
        if self.budget:
            self.budget.charge(record)


def _not_dropped(runs: list[JobProgress]) -> list[JobProgress]:
    return [progress for progress in runs if not progress.run.was_dropped]


def _interleaved(queues: list[Iterator[DueTrial]]) -> Iterator[DueTrial]:
    """Merge queues by index, then by case. On a tie the first variant leads, as others may wait for it."""
    return iter(merge(*queues, key=lambda due: (due[2], due[1])))


async def all_or_none(workers: list[asyncio.Task[None]]) -> None:
    """Wait for all the tasks, or cancel the rest at the first error and raise it unwrapped."""
    try:
        finished, _ = await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
        for worker in finished:
            worker.result()
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
