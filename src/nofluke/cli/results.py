"""The commands that read stored results: `show`, `compare` and `history`."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nofluke.cli.app import AsJson, ColumnNames, Out, StoreFile, Verbose, app
from nofluke.cli.output import EXIT_CODES, output

_ANY_RUN = "A run's id or name, latest, a baseline file, a file of outcomes, or another tool's results."


@app.command()
def show(
    run: Annotated[str, Argument(help=_ANY_RUN)] = "latest",
    case: Annotated[str | None, Option(metavar="ID", help="Print this case's trials and traces.")] = None,
    columns: ColumnNames = None,
    as_json: AsJson = False,
    out: Out = None,
    store: StoreFile = None,
    verbose: Verbose = False,
) -> None:
    """Print a run's summary again, and exit with the code of its verdict."""
    output.begin(as_json=as_json)
    from nofluke.cli.running import report_runs
    from nofluke.reports.documents import run_document, trial_document
    from nofluke.reports.exports import check_targets, export
    from nofluke.reports.timeline import case_lines
    from nofluke.workflows.options import options_from
    from nofluke.workflows.results import files_of, open_result, open_results

    options = options_from(columns=columns, out=out, store=store)
    check_targets(options.out, files_of(run))
    if case is None:
        with open_results(run, options.store, options.columns) as results:
            raise typer.Exit(report_runs(results, options, verbose))
    with open_result(run, options.store, options.columns) as result:
        position = result.position_of(case)
        export([result], options.out)
        if as_json:
            trials = [trial_document(result, trial) for trial in result.trials(position)]
            output.document({**run_document(result.summary), "case": {"id": case, "trials": trials}})
        else:
            output.lines(case_lines(result, position, verbose=verbose))
        raise typer.Exit(EXIT_CODES[result.summary.verdict])


@app.command()
def compare(
    before: Annotated[str, Argument(metavar="A", help=_ANY_RUN)],
    after: Annotated[
        str, Argument(metavar="B", help="The run to compare with A, named likewise.")
    ] = "latest",
    columns: ColumnNames = None,
    as_json: AsJson = False,
    out: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Also write the comparison as .html, .md, .xml or .json. Repeatable."),
    ] = None,
    store: StoreFile = None,
    verbose: Verbose = False,
) -> None:
    """Say whether B is better or worse than A, and on which cases. Exit with 1 if it is worse."""
    output.begin(as_json=as_json)
    from nofluke.cli.step_summary import append_summary
    from nofluke.reports.comparison_documents import comparison_document
    from nofluke.reports.comparisons import comparison_lines
    from nofluke.reports.documents import FORMAT
    from nofluke.reports.exports import check_targets, export_comparison
    from nofluke.reports.markdown import comparison_markdown
    from nofluke.workflows import results
    from nofluke.workflows.options import options_from

    options = options_from(columns=columns, out=out, store=store)
    check_targets(options.out, results.files_of(before, after), comparing=True)
    comparison = results.compare(before, after, (options.store, options.store), options.columns)
    with ExitStack() as stack:
        runs = []
        if any(target.suffix.lower() == ".html" for target in options.out):  # Only HTML shows traces.
            for run in (before, after):
                runs.append(stack.enter_context(results.open_snapshot(run, options.store, options.columns)))
        export_comparison(comparison, runs, options.out)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        append_summary(Path(path), comparison_markdown(comparison))
    if as_json:
        output.document({"format": FORMAT, **comparison_document(comparison)})
    else:
        output.lines(comparison_lines(comparison, verbose=verbose))
    raise typer.Exit(EXIT_CODES[comparison.verdict])


@app.command()
def history(
    suite: Annotated[str | None, Argument(help="A suite's name or file. Default: every suite.")] = None,
    limit: Annotated[int, Option(metavar="N", min=1, help="How many of the newest runs to list.")] = 20,
    as_json: AsJson = False,
    store: StoreFile = None,
) -> None:
    """List each run's pass rate, cost and time, and mark where the rate clearly changed."""
    output.begin(as_json=as_json)
    from nofluke.reports.history import history_document, history_lines
    from nofluke.store.store import store_path
    from nofluke.workflows.history import history as read_history

    runs = read_history(store_path(store), suite, limit)
    if as_json:
        output.document(history_document(runs))
    else:
        output.lines(history_lines(runs))
