"""Runs jobs under a progress bar and reports their results, for every command that runs trials."""

import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from nofluke.cli.output import EXIT_CODES, Terminated, output
from nofluke.cli.progress import ProgressBar
from nofluke.core.errors import NoflukeError
from nofluke.reports import documents
from nofluke.reports.content import overall
from nofluke.reports.exports import export
from nofluke.reports.overview import save_overview
from nofluke.reports.result import Result
from nofluke.reports.terminal import run_lines
from nofluke.reports.text import plain, warning_line
from nofluke.runner.loop import run_to_end
from nofluke.store.store import Store
from nofluke.workflows.options import Options
from nofluke.workflows.results import result_of
from nofluke.workflows.run import Group, execute, reported

Report = Callable[[list[Result], Options, bool], int]  # Prints results, and returns the exit code.


def report_runs(results: list[Result], options: Options, verbose: bool) -> int:
    """Write the `--out` files, print the summaries, and return the exit code of their verdict."""
    summaries = [result.summary for result in results]
    write_files(results, options)
    if output.as_json:
        output.document(documents.runs_document(summaries))
    else:
        output.lines(run_lines(results, verbose=verbose))
    return EXIT_CODES[overall(summaries)[0]]


def write_files(results: list[Result], options: Options) -> None:
    """Write the `--out` files and, in GitHub Actions, the job's summary."""
    export(results, options.out)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        from nofluke.cli.step_summary import append_summary
        from nofluke.reports.markdown import runs_markdown

        append_summary(Path(path), runs_markdown(results))


def run_and_report(
    groups: list[Group], store: Store, options: Options, verbose: bool, report: Report = report_runs
) -> int:
    """Run the jobs, report them and return the exit code. If a run stops early, say how to resume it."""

    def report_started_runs() -> int:
        results = [result_of(store, job.run) for group in groups for job in reported(group) if job.stored]
        for result in results:
            save_overview(result.summary, store)
        return report(results, options, verbose) if results else 0

    try:
        run_to_end(execute(groups, store, options, ProgressBar(verbose=verbose)))
    except Terminated:
        report_started_runs()
        for command in _resume_commands(groups, options):
            print(f"Interrupted. To finish: {command}", file=sys.stderr)
        raise
    except NoflukeError as error:
        error.fix = ". Then: ".join(filter(None, [error.fix, *_resume_commands(groups, options)]))
        raise
    code = report_started_runs()
    for command in _resume_commands(groups, options):
        stopped = f"Stopped at --max-cost {options.max_cost:g}."
        print(f"{stopped} To finish, with a higher limit or none: {command}", file=sys.stderr)
    return code


def _resume_commands(groups: list[Group], options: Options) -> list[str]:
    """Return the command that finishes each unfinished run."""
    flags = options.store_flag
    if options.dask:
        flags += ["--dask", options.dask]
    return [
        shlex.join(["nofluke", "run", "--resume", job.run.id, *flags])
        for job, *others in map(reported, groups)
        if job.stored and not job.run.regraded_from and not all(one.run.is_over for one in (job, *others))
    ]


def print_estimates(groups: list[Group], options: Options) -> None:
    """Print what running the jobs would take, for `--dry-run`."""
    from nofluke.workflows.dry_run import estimate

    by_group = [[estimate(job, options.store) for job in group] for group in groups]
    if output.as_json:
        output.document(documents.joined([one.document() for estimates in by_group for one in estimates]))
        return
    for estimates in by_group:
        warnings = dict.fromkeys(warning for one in estimates for warning in one.warnings)
        output.lines([*map(warning_line, warnings), *(plain(one.sentence) for one in estimates)])
