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
from nofluke.runner.budget import Budget
from nofluke.runner.conditions import skip_unmet
from nofluke.runner.lane import Lane
from nofluke.runner.rivals import Rival
from nofluke.runner.sources import Sources
from nofluke.runner.stalls import StallWatch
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


class _Ledger:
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

    def waits_for(self, first: "_Ledger", position: int, index: int) -> bool:
        """Whether a trial's pairwise check needs an answer that the first variant has yet to give."""
        planned = self.plan.cases[position]
        twins = (at for at, other in enumerate(first.plan.cases) if other.id == planned.id)
        waits = planned.needs_first_variant and self is not first
        return waits and any(first.is_coming(at, index) for at in twins)

    def pending(self, positions: list[int]) -> Iterator[tuple["_Ledger", int, int]]:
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
    budget: Budget | None
    make_trials: MakeTrials = Trials

    async def run(self, jobs: Sequence[Job]) -> None:
        """Run every trial that the store lacks, taking the jobs in turn. What has finished is always kept."""
        ledgers = [_Ledger(job, self.store, self.make_trials) for job in jobs]
        for ledger in ledgers[1:]:
            ledger.plan.workspace.rival = Rival(self.store, ledgers[0].run, ledgers[0].is_coming)
            ledger.plan.workspace.hosts = ledgers[0].plan.workspace.hosts
        marks = [done for ledger in ledgers for done in ledger.done]
        self.watcher.started(jobs[0].run.suite, sum(map(sum, marks)), sum(map(len, marks)))
        stalls = StallWatch(jobs[0].plan.suite.timeout)
        try:
            async with AsyncExitStack() as stack:
                if self.make_trials is Trials:  # A cluster's workers watch their own loops.
                    stack.enter_context(stalls)
                for ledger in ledgers:
                    stack.enter_context(ledger.writer)
                    await stack.enter_async_context(ledger.plan.workspace.cleanup)
                await self._settle_blame(ledgers)
                finished = await self._run_stages(ledgers) and await self._top_up(ledgers[0])
            for job in jobs:
                job.run.finished = finished
        finally:
            self.watcher.stopped()
            stalled = stalls.warnings() if min(self.concurrency, sum(map(len, marks))) > 1 else []
            for job in jobs:
                warnings = [*job.run.warnings, *job.plan.workspace.warnings, *stalled]
                job.run.warnings = list(dict.fromkeys(warnings))
                self.store.update_run(job.run)

    async def _settle_blame(self, ledgers: list[_Ledger]) -> None:
        """Run the suspects for an earlier process's death one at a time, so that the next has just one."""
        by_number = {ledger.number: ledger for ledger in ledgers}
        with closing(Lane(alone=self.concurrency == 1)) as lane:
            for number, position, index in handover.blame.trials():
                ledger = by_number.get(number)
                if ledger is None or not ledger.is_coming(position, index):
                    continue
                if ledger.waits_for(ledgers[0], position, index):
                    continue  # It would wait for ever. It runs with the rest.
                if self.budget and not await self.budget.admit():
                    return
                await self._run_trial(ledger, position, index, lane)
                ledger.writer.flush()

    async def _run_stages(self, ledgers: list[_Ledger]) -> bool:
        for stage in sorted({planned.stage for ledger in ledgers for planned in ledger.plan.cases}):
            queues = []
            for ledger in ledgers:
                positions = [
                    position for position, planned in enumerate(ledger.plan.cases) if planned.stage == stage
                ]
                skipped = skip_unmet(ledger.plan, ledger.run, self.store, positions) if stage else set()
                ledger.skipped |= skipped
                self.watcher.total_changed(-sum(len(ledger.done[position]) for position in skipped))
                queues.append(ledger.pending([position for position in positions if position not in skipped]))
            # The first variant's trial starts before the others' same one, which may wait for its answer.
            if not await self._drain(merge(*queues, key=lambda due: (due[2], due[1])), ledgers):
                return False
        return True

    async def _top_up(self, ledger: _Ledger) -> bool:
        while (
            ledger.run.rounds
            and not ledger.run.regraded_from
            and (grown := plan_more(ledger.run, self.store)) is not None
        ):
            for position, trials in grown.items():
                self.watcher.total_changed(more := trials - len(ledger.done[position]))
                ledger.done[position].extend(bytes(more))
            if not await self._drain(ledger.pending(list(grown)), [ledger]):
                return False
        return True

    async def _drain(self, queue: Iterator[tuple[_Ledger, int, int]], ledgers: list[_Ledger]) -> bool:
        """False if the budget ran out first."""
        await all_or_none([asyncio.create_task(self._work(queue)) for _ in range(self.concurrency)])
        for ledger in ledgers:
            ledger.writer.flush()
        is_drained = next(queue, None) is None
        if not is_drained and board.cells[RETIRING]:
            raise Retired
        return is_drained

    async def _work(self, queue: Iterator[tuple[_Ledger, int, int]]) -> None:
        budget = self.budget
        with closing(Lane(alone=self.concurrency == 1)) as lane:
            while budget is None or await budget.admit():
                if board.cells[RETIRING] or (due := next(queue, None)) is None:
                    if budget:
                        budget.leave()
                    return
                await self._run_trial(*due, lane)

    async def _run_trial(self, ledger: _Ledger, position: int, index: int, lane: Lane) -> None:
        charges = handover.blame.charges_of((ledger.number, position, index))
        record = await ledger.trials.run(position, index, lane, charges)
        ledger.add(record, was_run=not charges)
        self.watcher.trial_finished(ledger.plan.cases[position], record)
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
