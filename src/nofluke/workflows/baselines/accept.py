"""`nofluke accept`: bringing a suite's baseline up to date with as few calls as possible.

The supervisor may start a command again from the top, so nothing is written until every trial is stored.
"""

import shlex
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from nofluke.analysis.snapshots import CaseStats, RunSnapshot
from nofluke.core.data import count
from nofluke.core.errors import NoflukeError, placed
from nofluke.core.fingerprints import same_judge
from nofluke.core.plan import Plan, PlannedCase, Selection
from nofluke.files.text import shown
from nofluke.loading.baseline_file import FORMAT, BaselineEntry
from nofluke.loading.baseline_plan import Baseline
from nofluke.loading.planning import Planner, refuse_unknown_selection
from nofluke.reports.accepted import Accepted, Change
from nofluke.reports.result import Result
from nofluke.runner.budget import CostLimit
from nofluke.runner.loop import run_to_end
from nofluke.runner.progress import Job
from nofluke.runner.schedule import Watcher
from nofluke.store.store import Store
from nofluke.workflows.baselines.case_updates import CaseUpdate, UpdatePlanner, replay_of, with_saved_results
from nofluke.workflows.baselines.entries import OUTPUTS, describe_crashes, snapshot_to_save, without_crashed
from nofluke.workflows.baselines.find import plan_of_checks, store_flag
from nofluke.workflows.baselines.output_checks import GONE, OutputCheckGrader
from nofluke.workflows.baselines.save_run import left_out, warnings_on
from nofluke.workflows.baselines.saved_traces import TraceFinder, folder_of, keep_traces
from nofluke.workflows.baselines.write import file_to_update, key_of, write_baseline
from nofluke.workflows.dry_run import estimate
from nofluke.workflows.options import Options
from nofluke.workflows.records import new_run, relative_path
from nofluke.workflows.results import ratings_of, result_of, snapshot_with_examples
from nofluke.workflows.resume import refuse_changes
from nofluke.workflows.run import execute

_RUN_NAME = "accept"


class Accept:
    """Reads the suite and its baseline, and works out what to do. That calls nothing and writes nothing."""

    def __init__(self, suite: str, options: Options, *, everything: bool, traces: bool) -> None:
        if everything and (options.case or options.tag):
            raise NoflukeError("--all measures every case", "leave out --all, or --case and --tag")
        self._suite, self._options, self._everything, self._traces = suite, options, everything, traces
        self._warnings: list[str] = []
        self._skipped: set[str] = set()  # The cases that `when` keeps from being measured.
        self._budget = None if options.max_cost is None else CostLimit(options.max_cost)
        self._is_complete, self._calls, self._watcher = True, 0, Watcher()
        planner = self._planner(with_agent=True)
        refuse_unknown_selection([planner], Selection(cases=options.case, tags=options.tag))
        self._file = file_to_update(self._target(planner))
        source = options.baseline and relative_path(self._file.path, options.store)
        self._baseline = Baseline(self._file.snapshot, source, store_flag(options.store), renewing=True)
        self._plan = self._planned(planner, self._baseline)
        with self._existing_store() as store:
            self._steps = self._decide(store)
            self._regrading = self._regrade_job()
            self._measuring = self._measure_job(store)

    def estimate(self) -> Accepted:
        estimates = [estimate(job, self._options.store) for job in self._jobs]
        due = [step.planned for step in self._steps.values() if step.entry is None]
        done = self._report(dry_run=True)
        done.calls = sum(one.calls for one in estimates)
        done.calls += sum(_calls(planned, planned.trials) for planned in due if _must_run_twice(planned))
        done.judge_calls = sum(one.judge_calls for one in estimates) + sum(
            planned.trials * question.calls * OUTPUTS
            for planned in due
            for check in planned.checks
            if check.against_baseline
            for question in check.questions
            if not question.against
        )
        done.cost = sum(one.cost or 0 for one in estimates) or None
        return done

    def carry_out(self, watcher: Watcher) -> Accepted:
        options, self._watcher = self._options, watcher
        with Store(options.store, create=True) if self._jobs else self._existing_store() as store:
            for job in self._jobs:
                assert store is not None
                if not self._run(job, store) or not self._take_entries(job, store):
                    stopped = Accepted(baseline=shown(self._file.path), calls=self._calls, is_complete=False)
                    return replace(stopped, run=job.run.id, to_finish=self.to_finish())
            return self._save(store)

    def to_finish(self) -> str:
        """Return the command that goes on from here, without calling the agent twice for one trial."""
        options, job = self._options, self._measuring
        flags = {"case": options.case, "tag": options.tag, "variant": options.variant}
        flags |= {"trials": [str(options.trials or "")], "baseline": [options.baseline or ""]}
        flags |= {"resume": [job.run.id] if job and job.stored else []}
        words = [
            word for name, values in flags.items() for one in values if one for word in (f"--{name}", one)
        ]
        words += ["--all"] * self._everything + ["--traces"] * self._traces + store_flag(options.store)
        return shlex.join(["nofluke", "accept", self._suite, *words])

    @property
    def _jobs(self) -> list[Job]:
        return [job for job in (self._regrading, self._measuring) if job]

    def _planner(self, *, with_agent: bool) -> Planner:
        """Each run needs a draft of its own, as its clients are closed when it ends."""
        return Planner(self._suite, next(iter(self._options.variant), None), with_agent=with_agent)

    def _planned(self, planner: Planner, baseline: Baseline) -> Plan:
        """Plan every case, with a fixed number of trials."""
        return planner.plan(Selection(trials=self._options.trials, holdout=True), baseline, alone=False)

    def _target(self, planner: Planner) -> Path:
        if self._options.baseline:
            return Path(self._options.baseline).absolute()
        with placed(planner.loaded.place("gate")):
            if planner.loaded.suite.gate.baseline is None:
                fix = f"add `baseline: {planner.loaded.name}.baseline.json` under `gate:`, and accept again"
                raise NoflukeError("the suite names no baseline file", fix)
        return planner.workspace.folder / planner.loaded.suite.gate.baseline

    def _existing_store(self) -> AbstractContextManager[Store | None]:
        return Store(self._options.store) if self._options.store.exists() else nullcontext()

    def _decide(self, store: Store | None) -> dict[str, CaseUpdate]:
        file, plan, options = self._file, self._plan, self._options
        found = self._baseline.entries({planned.id: planned.fingerprints for planned in plan.cases})
        if file.entries and not found and file.suite != plan.name and not self._everything:
            problem = (
                f"{shown(file.path)} is the baseline of {file.suite}, and shares no case with {plan.name}"
            )
            raise NoflukeError(problem, "give each suite a file of its own, or replace this one with --all")
        ids, tags = set(options.case), set(options.tag)
        chosen = {
            planned.id
            for planned in (plan.cases if ids or tags or self._everything else ())
            if (not ids or planned.id in ids) and (not tags or tags.intersection(planned.case.tags))
        }
        if (ids or tags) and not chosen:
            raise NoflukeError("no case is selected", "with both --case and --tag, a case must match both")
        self._warnings += [f"{error.problem}, so that entry was dropped" for error in file.damaged[:5]]
        judge = plan.workspace.judge.record if plan.workspace.judge else None
        steps = UpdatePlanner(
            TraceFinder(file.path, store), judge, self._judge_models(store), file.format < FORMAT
        )
        return {
            planned.id: steps.step_for(
                planned,
                file.entries[found[planned.id].id] if planned.id in found else None,
                afresh=planned.id in chosen,
            )
            for planned in plan.cases
        }

    def _judge_models(self, store: Store | None) -> list[str]:
        """Return the model versions behind the judge in the last run that was held to this very baseline."""
        judge, baseline = self._plan.workspace.judge, self._plan.baseline or {}
        for run in store.runs() if store and judge and baseline["digest"] else ():
            is_held = (run.baseline or {}).get("digest") == baseline["digest"] and run.name != _RUN_NAME
            if store and judge and is_held and run.judge and same_judge(run.judge, judge.record):
                return ratings_of(store, run, store.cases(run)).models
        return []

    def _job(self, plan: Plan, cases: list[PlannedCase]) -> Job:
        ids = [planned.id for planned in cases] if len(cases) < len(plan.cases) else []
        holdout = any(planned.case.holdout for planned in cases)
        plan = replace(plan, cases=cases, selection=replace(plan.selection, cases=ids, holdout=holdout))
        return Job(plan, new_run(plan, self._options.store, self._options.seed, _RUN_NAME))

    def _regrade_job(self) -> Job | None:
        if not any(step.trials for step in self._steps.values()):
            return None
        plan, cases = self._planned(self._planner(with_agent=False), self._baseline), []
        for planned in plan.cases:
            if saved := self._steps[planned.id].trials:
                agent, trials = replay_of(planned, saved), len(saved.trials)
                planned = replace(planned, agent=agent, trials=trials, fixed=saved.fixed, origin=saved.origin)
                cases.append(replace(planned, condition=None, stage=0))
        job = self._job(plan, cases)
        job.run.regraded_from = job.run.id  # Its answers may be of several runs, which this store may lack.
        return job

    def _measure_job(self, store: Store | None) -> Job | None:
        """A case that a `when` names is not run for its sake: its results in the baseline stand in."""
        steps = self._steps
        saved = {key: step.old.stats for key, step in steps.items() if step.old and not step.calls_agent}
        due: dict[str, PlannedCase] = {}
        for step in sorted(steps.values(), key=lambda step: step.planned.stage):
            condition = step.planned.condition and with_saved_results(step.planned.condition, saved)
            if not step.calls_agent:
                continue
            if condition and not (
                condition.case_ids <= due.keys() if condition.mentions else condition.holds({})
            ):
                self._skipped.add(step.planned.id)
                continue
            due[step.planned.id] = replace(
                step.planned, condition=condition if condition and condition.mentions else None
            )
        job = self._job(self._plan, [due[key] for key in steps if key in due]) if due else None
        if job and self._options.resume:
            with nullcontext(store) if store else Store(self._options.store) as opened:
                job.run, job.stored = opened.find_run(self._options.resume), True
                refuse_changes(job.run, job.plan, opened)
        return job

    def _run(self, job: Job, store: Store) -> bool:
        """Return whether the job finished."""
        try:
            run_to_end(execute([[job]], store, self._options, self._watcher, self._budget))
        except NoflukeError as error:
            error.fix = ". Then: ".join(filter(None, [error.fix, (job.stored and self.to_finish()) or None]))
            raise
        for planned, tally in zip(job.plan.cases, result_of(store, job.run).summary.tallies, strict=True):
            self._calls += _calls(planned, tally.outcomes.total)
            self._skipped.update([planned.id] * tally.case.skipped)
        self._warnings += job.run.warnings
        return job.run.finished

    def _take_entries(self, job: Job, store: Store) -> bool:
        """Give each of a finished job's cases its entry. Return False if the budget ran out first."""
        result = result_of(store, job.run)
        recount = OutputCheckGrader(
            result, lambda: plan_of_checks(self._planner(with_agent=False)), self._budget
        )
        snapshot = self._usable(snapshot_to_save(result, recount), result, recount)
        entries = {key: BaselineEntry(stats, job.run.id) for key, stats in snapshot.cases.items()}
        if twice := {
            key
            for key in snapshot.cases
            if _must_run_twice(self._steps[key].planned) and snapshot.cases[key].outputs
        }:
            plan = self._planned(self._planner(with_agent=True), Baseline(snapshot, None, []))
            again = self._job(plan, [replace(one, condition=None) for one in plan.cases if one.id in twice])
            again.run.warnings.clear()
            plan.workspace.warnings.clear()
            if not self._run(again, store):
                return False
            result = result_of(store, again.run)
            measured = snapshot_with_examples(store, again.run, result.summary.all_tallies)
            for key, stats in self._usable(measured, result, None).cases.items():
                entries[key] = BaselineEntry(
                    replace(stats, outputs=snapshot.cases[key].outputs), again.run.id
                )
                recount.left_out.pop(key, None)
        snapshot.cases = {key: entry.stats for key, entry in entries.items()}
        self._is_complete &= not recount.left_out.keys() & entries.keys()
        self._warnings += [*warnings_on(snapshot), *left_out(recount, snapshot)]
        for key, entry in entries.items():
            self._steps[key].entry = entry
        return True

    def _usable(
        self, snapshot: RunSnapshot, result: Result, recount: OutputCheckGrader | None
    ) -> RunSnapshot:
        """Return the cases that the run really measured. The others keep the entries that they had."""
        snapshot, crashed = without_crashed(snapshot, result)
        ungraded = [
            case
            for case in snapshot.cases.values()
            if case.outcomes.ungraded == case.outcomes.total and not (recount and case.id in recount.left_out)
        ]
        if crashed:
            self._warnings.append(f"{describe_crashes(crashed)}; those were not saved")
        if ungraded:
            self._warnings.append(
                f"no trial of {count(len(ungraded), 'case')} could be graded, so those were not saved; "
                f"`nofluke show {result.summary.run.id}` says why"
            )
        quarantine = result.summary.run.gate.get("quarantine") or {}
        self._is_complete &= all(case.id in quarantine for case in (*crashed, *ungraded))
        unsaved = {case.id for case in ungraded}
        cases = {
            key: case for key, case in snapshot.cases.items() if case.outcomes.total and key not in unsaved
        }
        return replace(snapshot, cases=cases)

    def _save(self, store: Store | None) -> Accepted:
        path, steps = self._file.path, self._steps.values()
        for step in steps:
            if step.entry is None and step.planned.id not in self._skipped:
                step.entry, step.kind = step.old and _left_as_it_was(step.old, step.planned), None
        entries = [step.entry for step in steps if step.entry]
        if not entries:
            raise NoflukeError(
                "no case could be measured, so there is no baseline", "; ".join(self._warnings)
            )
        if file_to_update(path).text != self._file.text:
            raise NoflukeError(f"{shown(path)} changed while accept ran", "run `nofluke accept` again")
        saved = write_baseline(self._file, self._plan.name, entries)
        changed = 0
        if self._keeps_traces:
            renamed = {
                s.planned.id: s.old.stats.id for s in steps if s.old and s.old.stats.id != s.planned.id
            }
            changed, missing = keep_traces(path, entries, store, renamed)
            if missing:
                self._warnings.append(
                    f"there are no traces of {count(len(missing), 'case')}, such as {missing[0]}; "
                    "`--case` or `--all` measures cases afresh, and keeps theirs"
                )
        if whole := [e for e in entries if not e.stats.checks and self._file.format < FORMAT]:
            self._warnings.append(
                f"the old file had no counts for each check of {count(len(whole), 'case')}, so the gate "
                "compares those as wholes; `--all` measures them afresh"
            )
        run = self._jobs[-1].run.id if self._jobs else None
        done = self._report(dry_run=False)
        return replace(done, saved=saved, calls=self._calls, run=run, traces_changed=changed)

    @property
    def _keeps_traces(self) -> bool:
        return self._traces or folder_of(self._file.path).is_dir()

    def _report(self, *, dry_run: bool) -> Accepted:
        steps, changes = self._steps.values(), []
        for step in steps:
            if step.planned.id in self._skipped:
                step.kind, step.reason = "removed" if step.old else None, "`when` skips it"
            if step.kind:
                changes.append(_change(step))
        followed = {step.old.stats.id for step in steps if step.old}
        changes += [
            Change(id=key, kind="removed", holdout=entry.stats.holdout)
            for key, entry in self._file.entries.items()
            if key not in followed
        ]
        warnings = [*self._plan.workspace.warnings, *self._warnings, *_blind_regrades(changes)]
        if self._skipped:
            warnings.append(
                f"`when` skipped {count(len(self._skipped), 'case')}, which the baseline will lack"
            )
        return Accepted(
            baseline=shown(self._file.path),
            dry_run=dry_run,
            is_complete=self._is_complete,
            changes=changes,
            unchanged=sum(step.kind is None and step.entry is not None for step in steps),
            traces=shown(folder_of(self._file.path)) if self._keeps_traces else None,
            traces_asked=self._traces,
            warnings=list(dict.fromkeys(warnings)),
        )


def _calls(planned: PlannedCase, trials: int) -> int:
    return 0 if getattr(planned.agent, "replays", False) else trials * len(planned.case.turns or [1])


def _must_run_twice(planned: PlannedCase) -> bool:
    """Tell whether a check against `$baseline` needs a live trial, and so one that follows the saved ones."""
    live = (check for check in planned.checks if check.against_baseline and check.needs & GONE)
    return any(live) and not planned.case.holdout


def _left_as_it_was(old: BaselineEntry, planned: PlannedCase) -> BaselineEntry:
    """Return the old entry of a case that could not be measured, under the case's present id."""
    holdout = bool(planned.case.holdout)
    stats: CaseStats = replace(old.stats, id=planned.id, holdout=holdout)
    return old if key_of(stats) == old.stats.id else BaselineEntry(stats, old.run)


def _change(step: CaseUpdate) -> Change:
    old = step.old.stats if step.old else None
    is_measured = step.kind not in ("renamed", "upgraded", "removed")
    return Change(
        id=step.planned.id,
        kind=step.kind or "upgraded",
        holdout=bool(step.planned.case.holdout),
        reason=step.reason,
        renamed_from=old.id if old and old.id != step.planned.id and not old.holdout else None,
        before=old.outcomes if old and is_measured and step.entry else None,
        after=step.entry.stats.outcomes if step.entry and is_measured else None,
    )


def _blind_regrades(changes: list[Change]) -> list[str]:
    """A check that is edited to follow a change in the agent fails the traces from before that change."""
    dead = [
        change.id
        for change in changes
        if change.kind == "regraded" and not change.holdout
        if change.before and change.before.passed and change.after and not change.after.passed
    ]
    if not dead:
        return []
    return [
        f"no saved trace of {count(len(dead), 'case')} passes today's checks; if the agent has changed too, "
        f"measure afresh, as with --case {shlex.quote(dead[0])}"
    ]
