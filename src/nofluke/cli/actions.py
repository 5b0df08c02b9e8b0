"""What each command does once its flags are parsed: call a workflow and print. Most return the exit code.

What `run` does not need is imported where it is used, since start-up is most of a small run's time.
"""

import os
import shlex
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from nofluke.analysis.summary import worst
from nofluke.cli.output import EXIT_CODES, Terminated, output
from nofluke.cli.progress import ProgressBar
from nofluke.core.config import validated
from nofluke.core.data import count
from nofluke.core.errors import NoflukeError
from nofluke.core.secrets import redact_data
from nofluke.files.columns import parse_columns
from nofluke.files.text import shown
from nofluke.reports import documents
from nofluke.reports.comparisons import comparison_document, comparison_lines
from nofluke.reports.exports import check_targets, export, export_comparison
from nofluke.reports.markdown import comparison_markdown, runs_markdown
from nofluke.reports.result import Result
from nofluke.reports.step_summary import append_summary
from nofluke.reports.terminal import run_lines
from nofluke.reports.text import plain, warning_line
from nofluke.runner.loop import run_to_end
from nofluke.store.store import Store, store_path
from nofluke.workflows import results
from nofluke.workflows.dry_run import estimate
from nofluke.workflows.options import Options
from nofluke.workflows.run import Group, execute, prepare


def run(suites: list[str], flags: dict[str, Any], verbose: bool) -> int:
    options = validated(Options, flags)
    groups = prepare(suites, options)
    if not options.dry_run:
        with Store(options.store, create=True) as store:
            return run_and_report(groups, store, options, verbose)
    estimates = [estimate(job, options.store) for group in groups for job in group]
    if output.as_json:
        output.document(documents.joined([one.document() for one in estimates]))
    for one in () if output.as_json else estimates:
        output.lines([*map(warning_line, one.warnings), plain(one.sentence)])
    return 0


def regrade(wanted: str, suite: str | None, flags: dict[str, Any], verbose: bool) -> int:
    from nofluke.workflows.regrade import prepare_regrade

    options = validated(Options, flags)
    if results.is_outcome_file(wanted) or results.is_baseline_file(wanted):
        raise NoflukeError(
            "regrade works on stored runs",
            f"to grade a file, write a suite with `agent: {{recorded: {wanted}}}`",
        )
    with Store(options.store) as store:
        return run_and_report([[prepare_regrade(store, wanted, suite, options)]], store, options, verbose)


def show(wanted: str, case_id: str | None, flags: dict[str, Any], verbose: bool) -> int:
    from nofluke.reports.timeline import case_lines

    options = validated(Options, flags)
    check_targets(options.out, [Path(wanted)])
    if case_id is None:
        with results.open_results(wanted, options.store, options.columns) as found:
            return report_runs(found, options, verbose)
    with results.open_result(wanted, options.store, options.columns) as result:
        position = result.position_of(case_id)
        export([result], options.out)
        if output.as_json:
            trials = [documents.trial_document(result, trial) for trial in result.trials(position)]
            output.document(
                {**documents.run_document(result.summary), "case": {"id": case_id, "trials": trials}}
            )
        else:
            output.lines(case_lines(result, position, verbose=verbose))
        return EXIT_CODES[result.summary.verdict]


def history(suite: str | None, limit: int, store: Path | None) -> None:
    from nofluke.reports.history import history_document, history_lines
    from nofluke.workflows.history import history as read_history

    runs = read_history(store_path(store), suite, limit)
    if output.as_json:
        output.document(history_document(runs))
    else:
        output.lines(history_lines(runs))


def compare(before: str, after: str, flags: dict[str, Any], verbose: bool) -> int:
    options = validated(Options, flags)
    check_targets(options.out, [Path(before), Path(after)], comparing=True)
    compared = results.compare(before, after, (options.store, options.store), options.columns)
    with ExitStack() as opened:
        named = (before, after) if any(target.suffix.lower() == ".html" for target in options.out) else ()
        sides = [
            opened.enter_context(results.open_snapshot(one, options.store, options.columns)) for one in named
        ]
        export_comparison(compared, sides, options.out)
    _tell_github(comparison_markdown(compared))
    if output.as_json:
        output.document({"format": documents.FORMAT, **comparison_document(compared)})
    else:
        output.lines(comparison_lines(compared, verbose=verbose))
    return EXIT_CODES[compared.verdict]


def baseline(wanted: str, target: Path, store: Path | None, columns: list[str] | None) -> None:
    from nofluke.workflows.baselines.save_run import save_baseline

    saved = save_baseline(wanted, store_path(store), target, parse_columns(columns))
    side, warnings = saved.snapshot, redact_data(saved.warnings)
    trials = sum(case.outcomes.total for case in side.cases.values())
    if output.as_json:
        counts = {"cases": len(side.cases), "trials": trials, "kept": saved.kept}
        output.document({"format": documents.FORMAT, "baseline": str(target), **counts, "warnings": warnings})
        return
    said = f"Saved {count(len(side.cases), 'case')} and {count(trials, 'trial')} of {side.label} to {target}"
    said += f", and kept its {count(saved.kept, 'other case')}." if saved.kept else "."
    output.lines(
        [
            *map(warning_line, warnings),
            plain(f"{said} Commit it, and name it in the suite's `gate.baseline`."),
        ]
    )


def accept(suite: str, flags: dict[str, Any], *, everything: bool, traces: bool, verbose: bool) -> int:
    from nofluke.reports.accepted import accepted_document, accepted_lines
    from nofluke.workflows.baselines.accept import Accept

    options = validated(Options, flags)
    accepting = Accept(suite, options, everything=everything, traces=traces)
    try:
        done = accepting.estimate() if options.dry_run else accepting.carry_out(ProgressBar(verbose=verbose))
    except Terminated:
        print(f"Interrupted, and nothing was saved. To finish: {accepting.to_finish()}", file=sys.stderr)
        raise
    if output.as_json:
        output.document(accepted_document(done))
    else:
        output.lines(accepted_lines(done, verbose=verbose))
    return 0 if options.dry_run or done.is_complete else EXIT_CODES["undecided"]


def run_and_report(
    groups: list[Group],
    store: Store,
    options: Options,
    verbose: bool,
    show: Callable[[list[Result], Options, bool], int] | None = None,
) -> int:
    """`show` takes the place of `report_runs`."""

    def resume_commands() -> list[str]:
        flag = [] if options.store == store_path(None) else ["--store", shown(options.store)]
        flag += ["--dask", options.dask] if options.dask else []
        stopped = [
            job.run for job, *_ in groups if job.stored and not job.run.finished and not job.run.regraded_from
        ]
        return [shlex.join(["nofluke", "run", "--resume", run.id, *flag]) for run in stopped]

    def report() -> int:
        begun = [job for group in groups for job in group if job.stored]
        return (
            (show or report_runs)([results.result_of(store, job.run) for job in begun], options, verbose)
            if begun
            else 0
        )

    try:
        run_to_end(execute(groups, store, options, ProgressBar(verbose=verbose)))
    except Terminated:
        report()
        for command in resume_commands():
            print(f"Interrupted. To finish: {command}", file=sys.stderr)
        raise
    except NoflukeError as error:
        error.fix = ". Then: ".join(filter(None, [error.fix, *resume_commands()]))
        raise
    code = report()
    for command in resume_commands():
        print(
            f"Stopped at --max-cost {options.max_cost:g}. To finish, with a higher limit or none: {command}",
            file=sys.stderr,
        )
    return code


def report_runs(finished: list[Result], options: Options, verbose: bool) -> int:
    summaries = [result.summary for result in finished]
    write_files(finished, options)
    if output.as_json:
        output.document(documents.runs_document(summaries))
    else:
        output.lines(run_lines(finished, verbose=verbose))
    return EXIT_CODES[worst([summary.verdict for summary in summaries])]


def write_files(finished: list[Result], options: Options) -> None:
    export(finished, options.out)
    _tell_github(runs_markdown(finished))


def _tell_github(markdown: Iterable[str]) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            append_summary(Path(path), markdown)
        except OSError as error:  # The exit code must still be the verdict's.
            print(f"warning: cannot write to GITHUB_STEP_SUMMARY: {error.strerror}", file=sys.stderr)
