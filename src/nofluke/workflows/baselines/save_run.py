"""`nofluke baseline`: a run to a file that is fit to commit."""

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
from nofluke.loading.baseline_file import BaselineEntry, BaselineFile, read_baseline_file
from nofluke.loading.run_kinds import handler_for
from nofluke.reports.result import Result
from nofluke.workflows.baselines.entries import describe_crashes, snapshot_to_save, without_crashed
from nofluke.workflows.baselines.find import plan_of_checks
from nofluke.workflows.baselines.output_checks import OutputCheckGrader, count_by_check
from nofluke.workflows.baselines.saved_traces import folder_of, keep_traces
from nofluke.workflows.baselines.write import file_to_update, holds_baseline, key_of, write_baseline
from nofluke.workflows.records import suite_file_of
from nofluke.workflows.results import is_baseline_file, is_outcome_file, open_result

_ENOUGH_TRIALS = 10


@dataclass
class Saved:
    snapshot: RunSnapshot  # The cases that came from the run.
    kept: int  # How many entries of other cases stayed in the file.
    warnings: list[str]


def save_baseline(wanted: str, store: Path, target: Path, columns: Columns | None = None) -> Saved:
    """Write a run's cases to a baseline file. The entries of cases that the run did not choose are kept."""
    replacing_one = holds_baseline(target)
    with open_result(wanted, store, columns) as result:
        run = result.summary.run
        if replacing_one and run.rounds and run.rounds[0] < _ENOUGH_TRIALS:
            problem = f"`trials: auto` gave run {run.id} only {run.rounds[0]} trials a case"
            fix = "use `nofluke accept --all`, or run the suite with --trials 20 and save that"
            raise NoflukeError(f"{problem}, too few for the gate to notice a broken case", fix)
        old = _file_before(target, run)
        if is_baseline_file(wanted):
            source = read_baseline_file(Path(wanted))
            write_baseline(old, run.suite, source.entries.values())
            return Saved(source.snapshot, 0, [])
        recount = OutputCheckGrader(result, partial(_suite_of, run, store))
        snapshot, crashed = without_crashed(snapshot_to_save(result, recount), result)
        if not snapshot.cases:
            raise NoflukeError(f"run {run.id} has no answers to save", "name another run")
        for position, tally in enumerate(result.summary.tallies) if not run.by_check else ():
            if (stats := snapshot.cases.get(tally.case.id)) and not stats.checks and tally.case.checks:
                count_by_check(stats, tally.case, list(result.trials(position))[: tally.case.fixed])
        from_run = None if is_outcome_file(wanted) else run.id
        entries = {key_of(case): BaselineEntry(case, from_run) for case in snapshot.cases.values()}
        kept = _entries_to_keep(old, result, {key_of(case) for case in crashed})
        write_baseline(old, run.suite, (kept | entries).values())
        if folder_of(target).is_dir():
            keep_traces(target, (kept | entries).values(), result.store, {})
        warnings = _warnings_on_the_run(result, snapshot, is_whole=bool(kept))
        warnings += [f"{describe_crashes(crashed)}; those were not saved"] if crashed else []
        if dropped := len(old.entries.keys() - kept.keys() - entries.keys()):
            warnings.append(
                f"{count(dropped, 'case')} of the old baseline, which this run lacks, went from it"
            )
        return Saved(snapshot, len(kept), [*warnings, *warnings_on(snapshot), *left_out(recount, snapshot)])


def _has_some_cases(run: RunRecord) -> bool:
    """A pytest session does not say whether it was given every test."""
    return bool(run.selection.get("cases") or run.selection.get("tags")) or (run.suite, run.path) == (
        "pytest",
        None,
    )


def _file_before(target: Path, run: RunRecord) -> BaselineFile:
    """A run of every case may replace a file that is damaged, or that is another suite's."""
    if not _has_some_cases(run):
        with suppress(NoflukeError):
            old = file_to_update(target)
            return old if old.suite == run.suite else replace(old, entries={})
        return BaselineFile(target)
    old = file_to_update(target)
    if old.entries and old.suite != run.suite:
        problem = (
            f"{shown(target)} is the baseline of {old.suite}, and run {run.id} has some cases of {run.suite}"
        )
        raise NoflukeError(problem, "choose another name, or save a run of every case")
    return old


def _entries_to_keep(old: BaselineFile, result: Result, crashed: set[str]) -> dict[str, BaselineEntry]:
    run = result.summary.run
    ran = {key for tally in result.summary.tallies for key in (tally.case.id, masked(tally.case.id))}
    ran |= {*(run.baseline or {}).get("renamed", {}).values()}
    chose_some, chose_held_out = _has_some_cases(run), run.selection.get("holdout", True)
    return {
        key: entry
        for key, entry in old.entries.items()
        if key in crashed or (key not in ran and (chose_some or (entry.stats.holdout and not chose_held_out)))
    }


def _suite_of(run: RunRecord, store: Path) -> Plan | None:
    with suppress(NoflukeError):  # The checks that need it are then left out, with a warning.
        return plan_of_checks(
            handler_for(run).planner(suite_file_of(run, store, ""), store, with_agent=False)
        )
    return None


def left_out(recount: OutputCheckGrader, snapshot: RunSnapshot) -> list[str]:
    """Warn of the checks against `$baseline` that could not be measured."""
    if not (ids := [case_id for case_id in recount.left_out if case_id in snapshot.cases]):
        return []
    cases = f"{count(len(ids), 'case')}, such as {ids[0]}"
    return [
        f"a check against $baseline could not be measured in {cases}: {recount.left_out[ids[0]]}. "
        "The gate takes it for a new check until `nofluke accept` has measured it"
    ]


def _warnings_on_the_run(result: Result, snapshot: RunSnapshot, *, is_whole: bool) -> list[str]:
    run, warnings = result.summary.run, []
    if run.rounds:
        warnings.append("`trials: auto` cut this run short; `nofluke accept --all` gives each case 20 trials")
    if (run.selection.get("cases") or run.selection.get("tags")) and not is_whole:
        warnings.append(
            "this run had only some of the suite's cases, so the baseline does not cover the others"
        )
    compared = {tally.case.id for tally in result.summary.visible if tally.case.baseline_checks}
    visible = result.summary.visible
    if changed := [
        t.case.id
        for t in visible
        if t.case.id in compared
        and not t.case.pairwise_checks
        and t.case.id in snapshot.cases
        and snapshot.cases[t.case.id].outcomes.passed > t.outcomes.passed
    ]:
        cases_text = f"{count(len(changed), 'case')}, such as {changed[0]},"
        warnings.append(f"answers of {cases_text} that failed against the old baseline now count as right")
    if loose := [
        case
        for case in snapshot.cases.values()
        if case.id in compared and 0 < case.outcomes.passed < 0.8 * case.outcomes.total
    ]:
        passes = f"{loose[0].outcomes.passed} of {loose[0].outcomes.total} trials of {loose[0].id}"
        warnings.append(f"only {passes} pass against its own saved outputs, so the gate will expect no more")
    return warnings


def warnings_on(snapshot: RunSnapshot) -> list[str]:
    """Say what the gate will not be able to see in these newly measured cases."""
    cases, warnings = snapshot.cases.values(), []
    if (fewest := min((case.outcomes.total for case in cases), default=_ENOUGH_TRIALS)) < _ENOUGH_TRIALS:
        warnings.append(
            f"with {count(fewest, 'trial')} a case, the gate may miss a broken one; 20 make a good baseline"
        )
    if broken := [case for case in cases if not case.outcomes.passed and not case.holdout]:
        warnings.append(
            f"{count(len(broken), 'case')} never passed, such as {broken[0].id}; the gate will allow that"
        )
    if ungraded := sum(case.outcomes.ungraded for case in cases):
        warnings.append(f"{count(ungraded, 'ungraded trial')} may leave later comparisons undecided")
    return warnings
