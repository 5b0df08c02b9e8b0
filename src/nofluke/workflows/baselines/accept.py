"""`nofluke accept`: brings a suite's baseline up to date, with as few agent calls as possible.

The supervisor may start a command again from the top, so nothing is written until every trial is stored.
"""

import os
import shlex
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from nofluke.core.data import count
from nofluke.core.errors import NoflukeError
from nofluke.core.fingerprints import same_judge
from nofluke.core.plan import Plan, PlannedCase, Selection
from nofluke.files.text import shown
from nofluke.loading.baseline_file import FORMAT, BaselineEntry, file_to_update, write_baseline
from nofluke.loading.baseline_plan import Baseline
from nofluke.loading.planning import Planner
from nofluke.loading.selection import refuse_unknown_selection
from nofluke.loading.suites import Source
from nofluke.reports.accepted import Accepted, BaselineChange
from nofluke.runner.budget import CostLimit
from nofluke.runner.loop import run_to_end
from nofluke.runner.progress import Job
from nofluke.runner.schedule import Watcher
from nofluke.store.store import Store
from nofluke.store.tallies import tallies_of
from nofluke.workflows.baselines.case_updates import CaseUpdate, UpdatePlanner, answers_from
from nofluke.workflows.baselines.entries import SAVED_OUTPUTS, NewEntries, entries_from, plan_for_grading
from nofluke.workflows.baselines.output_checks import NEEDS_LIVE_TRIAL
from nofluke.workflows.baselines.saved_traces import TraceFinder, folder_of, keep_traces
from nofluke.workflows.comparisons import ratings_of, snapshot_with_examples
from nofluke.workflows.dry_run import estimate
from nofluke.workflows.options import Options
from nofluke.workflows.records import new_run, relative_path
from nofluke.workflows.results import result_of
from nofluke.workflows.resume import refuse_changes
from nofluke.workflows.run import execute

_RUN_NAME = "accept"


class Accept:
    """One `nofluke accept`. Creating it works out what each case needs, but calls and writes nothing.

    It then takes at most two jobs: one grades saved trials again, and the other calls the agent.
    """

    def __init__(self, suite: Source, options: Options, *, everything: bool, traces: bool) -> None:
        if everything and (options.case or options.tag):
            raise NoflukeError("--all measures every case", "leave out --all, or --case and --tag")
        self._suite, self._options, self._everything, self._traces = suite, options, everything, traces
        self._warnings: list[str] = []
        self._skipped: set[str] = set()  # The cases that `when` keeps from being measured.
        self._budget = None if options.max_cost is None else CostLimit(options.max_cost)
        self._is_complete, self._calls, self._watcher = True, 0, Watcher()
        planner = self._planner(with_agent=True)
        refuse_unknown_selection([planner], options.selection)
        self._file = file_to_update(self._target(planner))
        source = options.baseline and relative_path(self._file.path, options.store)
        self._baseline = Baseline(
            self._file.snapshot, source=source, store_flag=options.store_flag, renewing=True
        )
        self._plan = self._plan_all(planner, self._baseline)
        with self._existing_store() as store:
            self._updates = self._plan_updates(store)
        self._jobs = [job for job in (self._regrading_job(), self._measuring_job()) if job]

    def estimate(self) -> Accepted:
        """Return what would change, and how many calls that would take."""
        estimates = [estimate(job, self._options.store) for job in self._jobs]
        calls, judge_calls = sum(one.calls for one in estimates), sum(one.judge_calls for one in estimates)
        for planned in (update.planned for update in self._updates.values() if update.entry is None):
            if _must_run_twice(planned):
                calls += planned.trials * planned.agent_calls
            questions = [one for check in planned.checks if check.against_baseline for one in check.questions]
            judge_calls += planned.trials * SAVED_OUTPUTS * sum(q.calls for q in questions if not q.against)
        cost = sum(one.cost or 0 for one in estimates) or None
        return replace(self._report(), dry_run=True, calls=calls, judge_calls=judge_calls, cost=cost)

    def carry_out(self, watcher: Watcher) -> Accepted:
        """Run the jobs and write the baseline. If `--max-cost` stops a job, nothing is written."""
        self._watcher = watcher
        with Store(self._options.store, create=True) if self._jobs else self._existing_store() as store:
            for job in self._jobs:
                assert store is not None
                if not self._run(job, store) or not self._take_entries(job, store):
                    stopped = Accepted(baseline=shown(self._file.path), calls=self._calls, is_complete=False)
                    return replace(stopped, run=job.run.id, to_finish=self.to_finish())
            return self._save(store)

    def to_finish(self) -> str:
        """Return the command that continues from here, without calling the agent twice for one trial."""
        begun = [job.run.id for job in self._jobs if job.stored and not job.run.regraded_from]
        if not isinstance(self._suite, str | os.PathLike):  # No command can name a Suite object.
            return "call nofluke.accept again" + "".join(f", with resume={run_id!r}" for run_id in begun)
        options, words = self._options, ["nofluke", "accept", os.fspath(self._suite)]
        flags = {"--case": options.case, "--tag": options.tag, "--variant": options.variant}
        flags |= {"--trials": [str(options.trials or "")], "--baseline": [options.baseline or ""]}
        for flag, values in {**flags, "--resume": begun}.items():
            for value in filter(None, values):
                words += [flag, value]
        words += [flag for flag, is_on in (("--all", self._everything), ("--traces", self._traces)) if is_on]
        return shlex.join(words + options.store_flag)

    def _planner(self, *, with_agent: bool) -> Planner:
        """Return a new planner. Each job needs its own, as its clients are closed when the job ends."""
        return Planner(self._suite, next(iter(self._options.variant), None), with_agent=with_agent)

    def _plan_all(self, planner: Planner, baseline: Baseline) -> Plan:
        return planner.plan(Selection(trials=self._options.trials, holdout=True), baseline, alone=False)

    def _target(self, planner: Planner) -> Path:
        if self._options.baseline:
            return Path(self._options.baseline).absolute()
        if planner.loaded.suite.gate.baseline is None:
            fix = f"add `baseline: {planner.loaded.name}.baseline.json` under `gate:`, and accept again"
            raise NoflukeError("the suite names no baseline file", fix, planner.loaded.place("gate"))
        return planner.workspace.folder / planner.loaded.suite.gate.baseline

    def _existing_store(self) -> AbstractContextManager[Store | None]:
        return Store(self._options.store) if self._options.store.exists() else nullcontext()

    def _plan_updates(self, store: Store | None) -> dict[str, CaseUpdate]:
        file, plan, selection = self._file, self._plan, self._options.selection
        found = self._baseline.entries({planned.id: planned.fingerprints for planned in plan.cases})
        if file.entries and not found and file.suite != plan.name and not self._everything:
            problem = f"{shown(file.path)} is the baseline of {file.suite}"
            fix = "give each suite a file of its own, or replace this one with --all"
            raise NoflukeError(f"{problem}, and shares no case with {plan.name}", fix)
        selected = set()
        if selection.cases or selection.tags or self._everything:
            selected = selection.matching(plan.cases)
        self._warnings += [f"{error.problem}, so that entry was dropped" for error in file.damaged[:5]]
        judge = plan.workspace.judge.record if plan.workspace.judge else None
        planner = UpdatePlanner(TraceFinder(file.path, store), judge, self._judge_models(store), file.format)
        old = {case_id: file.entries[stats.id] for case_id, stats in found.items()}
        return {one.id: planner.update_for(one, old.get(one.id), one.id in selected) for one in plan.cases}

    def _judge_models(self, store: Store | None) -> list[str]:
        """Return the model versions that the judge answered with in the last run against this baseline."""
        judge, digest = self._plan.workspace.judge, (self._plan.baseline or {}).get("digest")
        if not (store and judge and digest):
            return []
        for run in store.runs():
            used_it = (run.baseline or {}).get("digest") == digest and run.name != _RUN_NAME
            if used_it and run.judge and same_judge(run.judge, judge.record):
                return ratings_of(store, run, store.cases(run)).models
        return []

    def _job(self, plan: Plan, cases: list[PlannedCase]) -> Job:
        ids = [planned.id for planned in cases] if len(cases) < len(plan.cases) else []
        holdout = any(planned.case.holdout for planned in cases)
        plan = replace(plan, cases=cases, selection=replace(plan.selection, cases=ids, holdout=holdout))
        return Job(plan, new_run(plan, self._options.store, self._options.seed, _RUN_NAME))

    def _regrading_job(self) -> Job | None:
        if not any(update.trials for update in self._updates.values()):
            return None
        plan, cases = self._plan_all(self._planner(with_agent=False), self._baseline), []
        for planned in plan.cases:
            if saved := self._updates[planned.id].trials:
                agent, trials = answers_from(planned, saved), len(saved.trials)
                planned = replace(planned, agent=agent, trials=trials, fixed=saved.fixed, origin=saved.origin)
                cases.append(replace(planned, condition=None, stage=0))
        job = self._job(plan, cases)
        job.run.regraded_from = job.run.id  # The answers may come from several runs that this store lacks.
        return job

    def _measuring_job(self) -> Job | None:
        """Return the job that calls the agent. A `when` reads the baseline for cases that need no calls."""
        updates = self._updates
        saved = {key: one.old.results() for key, one in updates.items() if one.old and not one.calls_agent}
        due: dict[str, PlannedCase] = {}
        to_measure = [update.planned for update in updates.values() if update.calls_agent]
        for planned in sorted(to_measure, key=lambda planned: planned.stage):
            condition = planned.condition and planned.condition.given(saved)
            if condition is None or (not condition.mentions and condition.holds({})):
                due[planned.id] = replace(planned, condition=None)
            elif condition.mentions and condition.case_ids <= due.keys():
                due[planned.id] = replace(planned, condition=condition)
            else:
                self._skipped.add(planned.id)
        if not due:
            return None
        job = self._job(self._plan, [due[key] for key in updates if key in due])
        if self._options.resume:
            with Store(self._options.store) as store:
                job.run, job.stored = store.find_run(self._options.resume), True
                refuse_changes(job.run, job.plan, store)
        return job

    def _run(self, job: Job, store: Store) -> bool:
        """Run a job, and return whether it finished."""
        try:
            run_to_end(execute([[job]], store, self._options, self._watcher, self._budget))
        except NoflukeError as error:
            if job.stored:
                error.fix = ". Then: ".join(filter(None, [error.fix, self.to_finish()]))
            raise
        for planned, tally in zip(job.plan.cases, result_of(store, job.run).summary.tallies, strict=True):
            self._calls += tally.user.turns if tally.user else planned.agent_calls * tally.outcomes.total
            if tally.case.skipped:
                self._skipped.add(planned.id)
        self._warnings += job.run.warnings
        return job.run.finished

    def _take_entries(self, job: Job, store: Store) -> bool:
        """Give each case of a finished job its new entry. Return False if `--max-cost` ran out first."""
        result = result_of(store, job.run)
        new = entries_from(result, lambda: plan_for_grading(self._planner(with_agent=False)), self._budget)
        self._drop_ungraded(new)
        with_outputs = [key for key, entry in new.entries.items() if entry.stats.outputs]
        twice = {key for key in with_outputs if _must_run_twice(self._updates[key].planned)}
        if twice and not self._run_again(twice, new, store):
            return False
        if new.left_out.keys() & new.entries.keys():
            self._is_complete = False
        self._warnings += new.warnings()
        for key, entry in new.entries.items():
            self._updates[key].entry = entry
        return True

    def _run_again(self, ids: set[str], new: NewEntries, store: Store) -> bool:
        """Run some cases against their newly saved outputs, and put those counts in their entries."""
        plan = self._plan_all(self._planner(with_agent=True), Baseline(new.snapshot))
        plan.workspace.warnings.clear()  # The first job gave them.
        job = self._job(plan, [replace(one, condition=None) for one in plan.cases if one.id in ids])
        if not self._run(job, store):
            return False
        second = NewEntries(snapshot_with_examples(store, job.run, tallies_of(store, job.run)), job.run, {})
        self._drop_ungraded(second)
        new.crashed += second.crashed
        for key, entry in second.entries.items():
            outputs = new.entries[key].stats.outputs
            new.entries[key] = BaselineEntry(replace(entry.stats, outputs=outputs), entry.run)
            new.left_out.pop(key, None)
        return True

    def _drop_ungraded(self, new: NewEntries) -> None:
        """Drop the entries in which no trial was graded, so that those cases keep their old ones."""
        outcomes = {
            key: entry.stats.outcomes for key, entry in new.entries.items() if key not in new.left_out
        }
        ungraded = [key for key, counts in outcomes.items() if counts.ungraded == counts.total]
        for key in ungraded:
            del new.entries[key]
        if ungraded:
            self._warnings.append(
                f"no trial of {count(len(ungraded), 'case')} could be graded, so those were not saved; "
                f"`nofluke show {new.run.id}` says why"
            )
        if {*ungraded, *(case.id for case in new.crashed)} - self._plan.suite.gate.quarantine.keys():
            self._is_complete = False

    def _save(self, store: Store | None) -> Accepted:
        path = self._file.path
        for key, update in self._updates.items():
            if update.entry is None and key not in self._skipped:
                update.keep_old_entry()
        entries = [update.entry for update in self._updates.values() if update.entry]
        if not entries:
            problem = "no case could be measured, so there is no baseline"
            raise NoflukeError(problem, "; ".join(self._warnings))
        if file_to_update(path).text != self._file.text:
            raise NoflukeError(f"{shown(path)} changed while accept ran", "run `nofluke accept` again")
        saved = write_baseline(self._file, self._plan.name, entries)
        traces_changed = self._save_traces(entries, store) if self._keeps_traces else 0
        if self._file.format < FORMAT and (whole := sum(not entry.stats.checks for entry in entries)):
            self._warnings.append(
                f"the old file had no counts for each check of {count(whole, 'case')}, so the gate "
                "compares those only as whole cases; `--all` measures them again"
            )
        run = self._jobs[-1].run.id if self._jobs else None
        return replace(self._report(), saved=saved, calls=self._calls, run=run, traces_changed=traces_changed)

    @property
    def _keeps_traces(self) -> bool:
        return self._traces or folder_of(self._file.path).is_dir()

    def _save_traces(self, entries: list[BaselineEntry], store: Store | None) -> int:
        old_ids = {key: update.old.stats.id for key, update in self._updates.items() if update.old}
        renamed = {key: old_id for key, old_id in old_ids.items() if old_id != key}
        changed, missing = keep_traces(self._file.path, entries, store, renamed)
        if missing:
            self._warnings.append(
                f"there are no traces of {count(len(missing), 'case')}, such as {missing[0]}; "
                "`--case` or `--all` measures cases again, and keeps their traces"
            )
        return changed

    def _report(self) -> Accepted:
        updates = self._updates.values()
        for update in (self._updates[key] for key in self._skipped):
            update.kind = "removed" if update.old else None
            update.reason = "`when` skips it"
        changes = [update.change(update.kind) for update in updates if update.kind]
        still_there = {update.old.stats.id for update in updates if update.old}
        for key, entry in self._file.entries.items():
            if key not in still_there:
                changes.append(BaselineChange(id=key, kind="removed", holdout=entry.stats.holdout))
        warnings = [*self._plan.workspace.warnings, *self._warnings]
        if broken := [change.id for change in changes if _regrade_broke(change)]:
            warnings.append(
                f"no saved trace of {count(len(broken), 'case')} passes today's checks; if the agent has "
                f"changed too, measure again, as with --case {shlex.quote(broken[0])}"
            )
        if self._skipped:
            cases = count(len(self._skipped), "case")
            warnings.append(f"`when` skipped {cases}, which the baseline will lack")
        return Accepted(
            baseline=shown(self._file.path),
            is_complete=self._is_complete,
            changes=changes,
            unchanged=sum(update.kind is None and update.entry is not None for update in updates),
            traces=shown(folder_of(self._file.path)) if self._keeps_traces else None,
            traces_asked=self._traces,
            warnings=list(dict.fromkeys(warnings)),
        )


def _must_run_twice(planned: PlannedCase) -> bool:
    """Tell whether a check against `$baseline` needs a live trial, run after the outputs are saved."""
    needs_live = any(check.against_baseline and check.needs & NEEDS_LIVE_TRIAL for check in planned.checks)
    return needs_live and not planned.case.holdout


def _regrade_broke(change: BaselineChange) -> bool:
    """Tell whether no saved trial passes any more, as when a check was edited to follow a changed agent."""
    if change.kind != "regraded" or change.holdout or not change.before or not change.after:
        return False
    return change.before.passed > 0 and change.after.passed == 0
