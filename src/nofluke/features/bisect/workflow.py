"""Carries out a search. All its evidence is in stored runs, one for each commit, so it can resume."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from nofluke.core.plan import Plan, Selection
from nofluke.core.results import TrialRecord
from nofluke.features.bisect.ends import commits_between
from nofluke.features.bisect.search import Search
from nofluke.features.bisect.signals import Signal, clear_falls, signals_of
from nofluke.files.git.repository import Repository
from nofluke.loading.suites import load_suite
from nofluke.processes import recovery
from nofluke.reports.result import Result
from nofluke.runner.budget import CostLimit
from nofluke.runner.interleaved import grow
from nofluke.runner.progress import Job
from nofluke.runner.schedule import Watcher
from nofluke.stats.decision import MOST_TRIALS
from nofluke.store.store import Store
from nofluke.store.trials import trials_of_case
from nofluke.workflows.commits.against import baseline_for, new_side
from nofluke.workflows.commits.planners import CommitPlanner
from nofluke.workflows.commits.verification import CannotRun
from nofluke.workflows.options import Options
from nofluke.workflows.records import store_new_run
from nofluke.workflows.results import result_of
from nofluke.workflows.resume import reopen_run
from nofluke.workflows.run import execute

if TYPE_CHECKING:
    from nofluke.workflows.commits.agent import Version

_OPEN_VERSIONS = 4  # Each is a checkout and a process. The search keeps coming back to the same few.
_ROUNDS_TO_SKIP = 3  # A commit is skipped after so many rounds without a usable trial.


class OutOfMoney(Exception):
    """`--max-cost` has been reached."""


class Bisection:
    """One search, from the jobs of its good end and its bad end."""

    def __init__(self, ends: list[Job], store: Store, options: Options) -> None:
        self._ends, self._store, self._options = ends, store, options
        self._loaded = load_suite(str(ends[0].plan.path))
        self.repository = Repository.around(ends[0].plan.workspace.folder)
        self.commits = commits_between(self.repository, *(str(job.run.git_commit) for job in ends))
        self.runs = {0: ends[0].run, len(self.commits) - 1: ends[1].run}  # By position.
        self.signals: list[Signal] = []
        self.search: Search | None = None  # None until the ends are known to differ.
        self.skipped: dict[int, str] = {}  # Why, by position.
        self.is_stopped = False
        self._versions: dict[int, tuple[Version, AsyncExitStack]] = {}  # The one used last comes last.
        self._spent: dict[str, float] = {}  # By the id of a probe's run, or of the good end's for both ends.

    @property
    def id(self) -> str:
        return self._ends[1].run.id

    @property
    def is_stored(self) -> bool:
        return self._ends[1].stored

    def result_at(self, position: int) -> Result:
        return result_of(self._store, self.runs[position])

    def ends_result(self) -> Result:
        """Return the bad end's result, which has the comparison with the good end."""
        return self.result_at(len(self.commits) - 1)

    def trials_at(self, position: int, signal: Signal) -> list[TrialRecord]:
        run = self.runs[position]
        ids = [case.id for case in self._store.cases(run)]
        return list(trials_of_case(self._store, run, ids.index(signal.case)))

    async def carry_out(self, watcher: Watcher, on_round: Callable[["Bisection", int], None]) -> None:
        """Compare the ends and, if the bad one is worse, search. `on_round` gets the position just tried."""
        try:
            self._take_up_stored_runs()
            await self._compare_ends(watcher)
            if not self.signals:
                return
            self.search = search = Search(len(self.commits), len(self.signals))
            for stored in self.runs:
                self._record(search, stored)
            while (position := search.next_position()) is not None:
                await self._try(search, position)
                on_round(self, position)
        except OutOfMoney:
            self.is_stopped = True
        finally:
            while self._versions:
                await self._versions.popitem()[1][1].aclose()

    def _take_up_stored_runs(self) -> None:
        if not self.is_stored:
            return
        positions = {commit: position for position, commit in enumerate(self.commits)}
        for run in self._store.runs():
            if run.kind and run.kind.details.get("search") == self.id and not run.regraded_from:
                self.runs[positions[str(run.git_commit)]] = run
                reopen_run(run, self._store, budget := CostLimit(0))
                self._spent[run.id] = budget.spent

    async def _compare_ends(self, watcher: Watcher) -> None:
        """Run the ends. Unless a case has clearly regressed, use every trial before concluding anything."""
        runs = [job.run for job in self._ends]
        await self._run_ends(watcher)
        comparison = self.ends_result().summary.against_first
        assert comparison is not None
        if (rounds := runs[1].rounds) and not clear_falls(comparison):
            trials = {planned.id: MOST_TRIALS for planned in self._ends[0].plan.cases}
            if grow(runs, self._store, trials, [rounds[0], MOST_TRIALS, *rounds[2:]]):
                await self._run_ends(watcher)
                comparison = self.ends_result().summary.against_first
        if comparison and comparison.verdict == "worse":
            self.signals = signals_of(comparison)

    async def _run_ends(self, watcher: Watcher) -> None:
        for job, position in zip(self._ends, (0, len(self.commits) - 1), strict=True):
            if not job.run.finished:
                planner = self._planner(job.run.kind.details if job.run.kind else {})
                job.plan = await self._plan(planner, job.plan.selection, position)
        if not self.is_stored:
            for job in self._ends:
                store_new_run(job.run, job.plan, self._store)
                job.stored = True
            recovery.remember("search", self.id)
        await self._execute(self._ends, watcher)

    async def _try(self, search: Search, position: int) -> None:
        """Run one more trial of each watched case at a commit, or skip the commit."""
        try:
            await self._execute([await self._probe(position, search.rounds_at(position) + 1)], Watcher())
        except CannotRun as error:
            self.skipped[position] = error.cause
            search.skipped.add(position)
        else:
            self._record(search, position)

    async def _probe(self, position: int, trials: int) -> Job:
        commit, good = self.commits[position], self._ends[0].run
        assert good.kind is not None
        details = {"commit": commit, "label": commit[:8], "variant": good.kind.details["variant"]}
        selection = Selection(cases=[signal.case for signal in self.signals])
        plan = await self._plan(self._planner(details | {"search": self.id}), selection, position)
        if run := self.runs.get(position):
            grow([run], self._store, {planned.id: trials for planned in plan.cases}, None)
            return Job(plan, run, stored=True)
        plan.rounds = None
        for planned in plan.cases:
            planned.trials = planned.fixed = 1
        # With one seed for all, the first trial of every commit would have the same luck.
        run = self.runs[position] = new_side(plan, self._options, good.seed + position, None)
        run.group, run.warnings = [run.id], []
        store_new_run(run, plan, self._store)
        return Job(plan, run, stored=True)

    def _planner(self, details: dict[str, Any]) -> CommitPlanner:
        return CommitPlanner(self._loaded, details["variant"], details)

    async def _plan(self, planner: CommitPlanner, selection: Selection, position: int) -> Plan:
        """Return a plan whose agent is the commit's, checking that out unless it is open already."""
        plan = replace(planner.plan(selection, baseline_for(planner, self._options)), around=None)
        if position in self._versions:
            version, stack = self._versions.pop(position)
            version.answer_for(plan)
        else:
            if len(self._versions) == _OPEN_VERSIONS:
                await self._versions.pop(next(iter(self._versions)))[1].aclose()
            version, stack = planner.version(), AsyncExitStack()
            await stack.enter_async_context(version.opened(plan))
        self._versions[position] = version, stack
        return plan

    async def _execute(self, jobs: list[Job], watcher: Watcher) -> None:
        key, budget = jobs[0].run.id, None
        if self._options.max_cost is not None:
            elsewhere = sum(cost for run_id, cost in self._spent.items() if run_id != key)
            budget = CostLimit(self._options.max_cost - elsewhere)
        if not all(job.run.finished for job in jobs):
            await execute([jobs], self._store, self._options, watcher, budget)
        elif budget:
            for job in jobs:
                reopen_run(job.run, self._store, budget)
        self._spent[key] = budget.spent if budget else 0
        if not all(job.run.finished for job in jobs):
            raise OutOfMoney

    def _record(self, search: Search, position: int) -> None:
        trials = [self.trials_at(position, signal) for signal in self.signals]
        counts = [signal.count(own) for signal, own in zip(self.signals, trials, strict=True)]
        if position in (0, len(self.commits) - 1):
            search.record(position, counts)
            return
        run = self.runs[position]
        rounds = max(self._store.planned_trials(run)) - (not run.finished)
        search.record(position, counts, rounds)
        if rounds >= _ROUNDS_TO_SKIP and not any(usable for _, usable in counts):
            reasons = (trial.reason for own in trials for trial in own)
            self.skipped[position] = next(reasons, "the `when` of its cases did not hold")
            search.skipped.add(position)
