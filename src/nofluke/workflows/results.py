"""Reads runs from the store and compares them. Every command gets its results here, so none can disagree."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from nofluke.analysis.summary import Summary
from nofluke.core.errors import NoflukeError
from nofluke.core.results import RunRecord
from nofluke.files.columns import Columns
from nofluke.files.formats import extension_of, holds_only_rows
from nofluke.loading.other_tools import find_results
from nofluke.loading.run_kinds import handler_for
from nofluke.reports.result import Kept, Result
from nofluke.store.store import Store
from nofluke.store.tallies import tallies_of
from nofluke.store.trials import seconds_of
from nofluke.workflows.records import names_cases

if TYPE_CHECKING:
    from nofluke.analysis.comparison import SnapshotComparison


def is_outcome_file(wanted: str) -> bool:
    """Tell whether this names trials outside the store: a file of rows, or another tool's results."""
    return _is_row_file(wanted) or find_results(wanted) is not None


def _is_row_file(wanted: str) -> bool:
    return holds_only_rows(Path(wanted))


def is_baseline_file(wanted: str) -> bool:
    return extension_of(Path(wanted)) == ".json" and not find_results(wanted)


def files_of(*named: str | None) -> list[Path]:
    """Return the files that these runs may be read from, which no report must overwrite."""
    files = []
    for wanted in filter(None, named):
        found = find_results(wanted)
        files += found.files if found else [Path(wanted)]
    return files


def refuse_unused_columns(columns: Columns | None, *named: str | None) -> None:
    """Refuse `--columns` unless one of the named runs is a file of outcomes."""
    if columns and not any(wanted and _is_row_file(wanted) for wanted in named):
        fix = "leave it out; a suite's own files take `columns:` beside `file:` or `recorded:`"
        raise NoflukeError("--columns is for a file of outcomes, and none was named", fix)


def result_of(store: Store, run: RunRecord) -> Result:
    """Return a stored run's result, compared with its baseline and its first variant if it has them."""
    tallies, rules = tallies_of(store, run), handler_for(run)
    against_baseline = against_first = judges = None
    if run.baseline or run.variants_run > 1 or any(tally.case.questions for tally in tallies.whole):
        from nofluke.workflows.comparisons import comparisons_of

        against_baseline, against_first, judges = comparisons_of(store, rules, tallies)
    summary = Summary(run, tallies, seconds_of(store, run), against_baseline, against_first, judges, rules)
    return Result(summary, store, kept=cache(partial(_kept_for, run, store)))


def _kept_for(run: RunRecord, store: Store) -> Kept | None:
    from nofluke.workflows.kept import KeptForRun

    if handler_for(run).first_is_baseline and run.reference_run:
        from nofluke.workflows.commits.kept import KeptAtCommit

        return KeptAtCommit(store.find_run(run.reference_run), store)
    return KeptForRun(run, store) if run.baseline else None


def _kept_in(baseline: Path, store: Path, opened: ExitStack) -> Kept:
    from nofluke.workflows.kept import KeptInFile

    return KeptInFile(baseline, opened.enter_context(Store(store)) if store.exists() else None)


def one_run(store: Store, wanted: str) -> RunRecord:
    """Find a run, and refuse a name that stands for several variants."""
    run = store.find_run(wanted)
    if _names_group(wanted, run):
        choices = ", ".join(f"{store.find_run(run_id).variant} ({run_id})" for run_id in run.group)
        raise NoflukeError(f"{wanted} is a run of several variants", f"name one of them: {choices}")
    return run


def _names_group(wanted: str, run: RunRecord) -> bool:
    return bool(run.group) and wanted not in (run.id, run.variant) and not handler_for(run).first_is_baseline


@contextmanager
def open_results(wanted: str, path: Path, columns: Columns | None = None) -> Iterator[list[Result]]:
    """Open a file, or a stored run by id, name or `latest`. Variants that ran together open together."""
    refuse_unused_columns(columns, wanted)
    if is_outcome_file(wanted) or is_baseline_file(wanted):
        from nofluke.workflows.file_results import baseline_result, store_outcomes

        with Store(None) as store, ExitStack() as opened:
            if is_outcome_file(wanted):
                yield [result_of(store, store_outcomes(wanted, store, columns))]
            else:
                kept = cache(partial(_kept_in, Path(wanted), path, opened))
                yield [replace(baseline_result(Path(wanted), store), kept=kept)]
        return
    with Store(path) as store:
        run = store.find_run(wanted)
        run_ids = run.group if _names_group(wanted, run) else [run.id]
        yield [result_of(store, store.find_run(run_id)) for run_id in run_ids]


@contextmanager
def open_result(wanted: str, path: Path, columns: Columns | None = None) -> Iterator[Result]:
    """Open exactly one run or file."""
    with open_results(wanted, path, columns) as results:
        if len(results) > 1:
            one_run(results[0].store, wanted)  # This raises, and lists the variants.
        yield results[0]


def open_snapshot(wanted: str, path: Path, columns: Columns | None) -> AbstractContextManager[Result]:
    """Open one of the two runs of a comparison. `columns` may be meant only for the other."""
    return open_result(wanted, path, columns if _is_row_file(wanted) else None)


def compare(
    before: str,
    after: str,
    paths: tuple[Path, Path],
    columns: Columns | None = None,
    own_columns: tuple[Columns | None, Columns | None] = (None, None),
) -> "SnapshotComparison":
    """Compare two runs or files. `paths` has the store of each, and `own_columns` replace `columns`."""
    from nofluke.analysis.gated import RunComparison
    from nofluke.loading.baseline_file import read_baseline
    from nofluke.workflows.comparisons import snapshot_with_examples

    refuse_unused_columns(columns, before, after)
    snapshots, selected, has_tools_results, warnings = [], False, False, []
    for wanted, path, own in zip((before, after), paths, own_columns, strict=True):
        if is_baseline_file(wanted):
            snapshots.append(read_baseline(Path(wanted)))
            continue
        is_from_tool = find_results(wanted) is not None
        if _is_row_file(wanted) and not is_from_tool:
            from nofluke.workflows.outcome_counts import outcomes_snapshot

            snapshots.append(outcomes_snapshot(Path(wanted), own or columns))
            continue
        with open_snapshot(wanted, path, own or columns) as result:
            run = result.summary.run
            snapshots.append(snapshot_with_examples(result.store, run, result.summary.all_tallies))
        selected |= names_cases(run)
        if is_from_tool:
            has_tools_results = True
            warnings += [f"{run.id}: {warning}" for warning in run.warnings]
            snapshots[-1].suite = snapshots[-1].run = None
    old, new = snapshots
    if old.run and old.run == new.run and "latest" in (before, after) and not is_baseline_file(before):
        raise NoflukeError(f"{before} and {after} are one run", "name two; `nofluke history` lists them")
    if has_tools_results:
        # A tool's scores may fall a long way below our pass mark, so they are tested even in failed trials.
        for case in (*old.cases.values(), *new.cases.values()):
            case.graded |= any(check.values for check in case.checks)
    # No suite says which cases another tool should have run, so this comparison is its only gate.
    comparison = RunComparison(old, new, selected=selected, every_case=has_tools_results)
    comparison.file_warnings = warnings
    return comparison
