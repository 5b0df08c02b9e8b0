"""Tracks which trials of a run have finished, and stores each one as it does."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import inf

from nofluke.core.errors import Ungraded
from nofluke.core.plan import Plan
from nofluke.core.results import RunRecord, TrialRecord
from nofluke.core.trace import Trace
from nofluke.runner.sources import Sources
from nofluke.runner.trials import MakeTrials, Trials, run_number
from nofluke.store.answers import answers_of
from nofluke.store.store import Store
from nofluke.store.trials import finished_trials, one_trial
from nofluke.store.writer import TrialWriter

DueTrial = tuple["JobProgress", int, int]  # With the case's position and the trial's index.


@dataclass
class Job:
    """A plan and the run that carries it out. The run is in the store once `stored` is true."""

    plan: Plan
    run: RunRecord
    stored: bool = False
    rival: RunRecord | None = None  # A finished run of the same cases. This one stops if it falls behind it.


class JobProgress:
    """The state of one job while it runs. It starts from the store, so a resumed run needs nothing else."""

    def __init__(self, job: Job, store: Store, make_trials: MakeTrials) -> None:
        self.plan, self.run, self.number = job.plan, job.run, run_number(job.run)
        self.trials = make_trials(job.plan, job.run)
        self.writer = TrialWriter(store, job.run)
        # For each case, one byte for each planned trial: 1 once it has finished.
        self.done = [bytearray(trials) for trials in store.planned_trials(job.run)]
        for position, index in finished_trials(store, job.run):
            self.done[position][index] = 1
        self.skipped: set[int] = set()  # The positions of the cases that `when` ruled out.
        pending = self.writer.take_up(answers_of(store, job.run))
        if isinstance(self.trials, Trials):
            self.trials.answers = pending
        self._store = store
        self._sources = None if any(map(any, self.done)) else Sources(job.plan)
        if self._sources:
            self._record_sources(self._sources.code())

    def add(self, trial: TrialRecord, *, was_run: bool) -> None:
        """Store a finished trial. `was_run` is false if it was only charged with an earlier crash."""
        if self._sources and was_run:
            self._record_sources(self._sources.unchanged())
            self._sources = None
        self.writer.add(trial)
        self.done[trial.case][trial.index] = 1

    def _record_sources(self, hashes: dict[str, str]) -> None:
        if hashes != self.run.sources:
            self.run.sources = hashes
            self._store.update_run(self.run)

    @property
    def is_complete(self) -> bool:
        return all(map(all, self.done))

    def is_coming(self, position: int, index: int) -> bool:
        """Tell whether a trial has yet to finish. If it has finished, make sure that it is in the store."""
        trials = self.done[position]
        if position not in self.skipped and index < len(trials) and not trials[index]:
            return True
        self.writer.flush()
        return False

    def waits_for(self, first: "JobProgress", position: int, index: int) -> bool:
        """Tell whether a trial's pairwise check needs an answer that the first variant has yet to give."""
        planned = self.plan.cases[position]
        if self is first or not planned.needs_first_variant:
            return False
        same_case = (at for at, other in enumerate(first.plan.cases) if other.id == planned.id)
        return any(first.is_coming(at, index) for at in same_case)

    def pending(self, positions: list[int], up_to: float = inf) -> Iterator[DueTrial]:
        """Yield the unfinished trials of these cases: the first of every case, then the second, and so on.

        In this order, an outage or an early stop affects all cases alike. No case goes past `up_to` trials.
        """
        index = 0
        while index < up_to and (positions := [at for at in positions if index < len(self.done[at])]):
            yield from ((self, position, index) for position in positions if not self.done[position][index])
            index += 1


@dataclass
class ReferenceVariant:
    """Finds the first variant's answers, which the other variants' pairwise checks compare with."""

    store: Store
    run: RunRecord
    is_coming: Callable[[int, int], bool] = lambda position, index: False  # Started, and not yet stored.

    def __post_init__(self) -> None:
        self._positions = {case.id: position for position, case in enumerate(self.store.cases(self.run))}

    async def __call__(self, case_id: str, index: int) -> Trace | None:
        """Wait for the first variant's trial, and return its trace. Return None if that trial failed.

        A failed answer needs no pairwise result, since the pass rates already count it.
        """
        if (position := self._positions.get(case_id)) is None:
            return None
        while self.is_coming(position, index):
            await asyncio.sleep(0.02)
        trial = one_trial(self.store, self.run, position, index)
        if trial is not None and trial.status == "ungraded" and not trial.grades:
            raise Ungraded(f"variant {self.run.variant} gave no answer to compare with")
        return trial.trace if trial and trial.status in ("passed", "ungraded") else None
