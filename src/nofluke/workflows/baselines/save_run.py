"""`nofluke baseline`: saves a run that has already finished as a baseline file."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from nofluke.analysis.snapshots import RunSnapshot, masked
from nofluke.core.data import count
from nofluke.core.errors import NoflukeError
from nofluke.core.plan import Plan
from nofluke.core.results import RunRecord
from nofluke.files.columns import Columns
from nofluke.files.text import shown
from nofluke.loading.baseline_file import (
    BaselineEntry,
    BaselineFile,
    file_to_update,
    holds_baseline,
    key_of,
    read_baseline_file,
    write_baseline,
)
from nofluke.loading.run_kinds import handler_for
from nofluke.reports.result import Result
from nofluke.store.calls import replayed_calls
from nofluke.workflows.baselines.entries import ENOUGH_TRIALS, entries_from, plan_for_grading
from nofluke.workflows.baselines.output_checks import count_by_check
from nofluke.workflows.baselines.saved_traces import folder_of, keep_traces
from nofluke.workflows.records import is_pytest_session, names_cases, suite_file_of
from nofluke.workflows.results import is_baseline_file, open_result


@dataclass
class Saved:
    snapshot: RunSnapshot  # The cases that came from the run.
    kept: int  # How many entries of other cases stayed in the file.
    warnings: list[str]


def save_baseline(wanted: str, store: Path, target: Path, columns: Columns | None = None) -> Saved:
    """Write a run's cases to a baseline file. The entries of cases that the run did not select are kept."""
    replaces_one = holds_baseline(target)
    with open_result(wanted, store, columns) as result:
        run = result.summary.run
        if replayed := replayed_calls(result.store, run):
            problem = f"run {run.id} replayed {count(replayed, 'model call')}, so it is no fresh measurement"
            raise NoflukeError(
                problem, "use `nofluke accept`, or run the suite with --no-replay and save that"
            )
        if replaces_one and run.rounds and run.rounds[0] < ENOUGH_TRIALS:
            problem = f"`trials: auto` gave run {run.id} only {run.rounds[0]} trials a case"
            fix = "use `nofluke accept --all`, or run the suite with --trials 20 and save that"
            raise NoflukeError(f"{problem}, too few for the gate to notice a broken case", fix)
        old = _old_file(target, run)
        if is_baseline_file(wanted):
            source = read_baseline_file(Path(wanted))
            write_baseline(old, run.suite, source.entries.values())
            return Saved(source.snapshot, 0, [])
        new = entries_from(result, partial(_plan_of, run, store))
        if not new.entries:
            raise NoflukeError(f"run {run.id} has no answers to save", "name another run")
        snapshot = new.snapshot
        if not run.by_check:  # The first release counted only whole cases, but it stored every grade.
            for position, case in enumerate(tally.case for tally in result.summary.tallies):
                if (stats := snapshot.cases.get(case.id)) and not stats.checks and case.checks:
                    count_by_check(stats, case, list(result.trials(position))[: case.fixed])
        kept = _entries_to_keep(old, result, crashed={key_of(case) for case in new.crashed})
        entries = kept | {key_of(entry.stats): entry for entry in new.entries.values()}
        write_baseline(old, run.suite, entries.values())
        if folder_of(target).is_dir():
            keep_traces(target, entries.values(), result.store, {})
        warnings = [*_warnings_about(result, snapshot, kept_others=bool(kept)), *new.warnings()]
        if dropped := len(old.entries.keys() - entries.keys()):
            warnings.append(f"removed {count(dropped, 'case')} of the old baseline, which this run lacks")
        return Saved(snapshot, len(kept), warnings)


def _may_be_partial(run: RunRecord) -> bool:
    return names_cases(run) or is_pytest_session(run)  # A session does not say if it had every test.


def _old_file(target: Path, run: RunRecord) -> BaselineFile:
    """Read the file to update. A run of every case may replace one that is damaged, or another suite's."""
    if not _may_be_partial(run):
        with suppress(NoflukeError):
            old = file_to_update(target)
            return old if old.suite == run.suite else replace(old, entries={})
        return BaselineFile(target)
    old = file_to_update(target)
    if old.entries and old.suite != run.suite:
        problem = f"{shown(target)} is the baseline of {old.suite}"
        fix = "choose another name, or save a run of every case"
        raise NoflukeError(f"{problem}, and run {run.id} has some cases of {run.suite}", fix)
    return old


def _entries_to_keep(old: BaselineFile, result: Result, crashed: set[str]) -> dict[str, BaselineEntry]:
    """Return the old entries of the cases that only crashed in this run, or that it did not select."""
    run, kept = result.summary.run, {}
    ran = {key for tally in result.summary.tallies for key in (tally.case.id, masked(tally.case.id))}
    ran.update((run.baseline or {}).get("renamed", {}).values())
    ran_held_out = run.selection.get("holdout", True)
    for key, entry in old.entries.items():
        is_unselected = _may_be_partial(run) or (entry.stats.holdout and not ran_held_out)
        if key in crashed or (key not in ran and is_unselected):
            kept[key] = entry
    return kept


def _plan_of(run: RunRecord, store: Path) -> Plan | None:
    with suppress(NoflukeError):  # The checks that need the suite are then left out, with a warning.
        source = suite_file_of(run, store, "")
        return plan_for_grading(handler_for(run).planner(source, store, with_agent=False))
    return None


def _warnings_about(result: Result, snapshot: RunSnapshot, *, kept_others: bool) -> Iterator[str]:
    run = result.summary.run
    if not run.started:  # It was read from a file, so its warnings have yet to be shown.
        yield from run.warnings
    if run.rounds:
        yield "`trials: auto` cut this run short; `nofluke accept --all` gives each case 20 trials"
    if run.is_finalist:
        yield "being picked in a race flatters this run's rates; `nofluke accept --all` measures them afresh"
    if names_cases(run) and not kept_others:
        yield "this run had only some of the suite's cases, so the baseline does not cover the others"
    now_right, inconsistent = [], []
    for tally in result.summary.visible:
        if tally.case.baseline_checks and (stats := snapshot.cases.get(tally.case.id)):
            passed, trials = stats.outcomes.passed, stats.outcomes.total
            if passed > tally.outcomes.passed and not tally.case.pairwise_checks:
                now_right.append(stats.id)
            if 0 < passed < 0.8 * trials:
                inconsistent.append(f"{passed} of {trials} trials of {stats.id}")
    if now_right:
        cases = f"{count(len(now_right), 'case')}, such as {now_right[0]},"
        yield f"answers of {cases} that failed against the old baseline now count as right"
    if inconsistent:
        yield f"only {inconsistent[0]} pass against its own saved outputs, so the gate will expect no more"
