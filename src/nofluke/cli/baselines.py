"""The commands that write baselines: `accept` and `baseline`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nofluke.cli.app import AsJson, ColumnNames, Concurrency, MaxCost, Seed, StoreFile, Verbose, app
from nofluke.cli.output import EXIT_CODES, Terminated, output


@app.command()
def accept(
    suite: Annotated[str, Argument(metavar="SUITE", help="A YAML file, or a Python file with a Suite.")],
    case: Annotated[
        list[str] | None, Option(metavar="ID", help="Measure this case again. Repeatable.")
    ] = None,
    tag: Annotated[
        list[str] | None, Option("--tag", metavar="TAG", help="Measure this tag's cases again. Repeatable.")
    ] = None,
    everything: Annotated[bool, Option("--all", help="Measure every case again.")] = False,
    traces: Annotated[
        bool, Option("--traces", help="Also keep the traces beside the baseline. They hold tool results.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the changes and count the calls. Call and write nothing.")
    ] = False,
    trials: Annotated[
        str | None, Option(metavar="N", help="Trials for each case that is measured. Overrides the suite.")
    ] = None,
    concurrency: Concurrency = None,
    seed: Seed = None,
    variant: Annotated[str | None, Option(metavar="NAME", help="Measure this variant.")] = None,
    baseline: Annotated[
        str | None, Option(metavar="FILE", help="The file to update. Overrides gate.baseline.")
    ] = None,
    max_cost: MaxCost = None,
    resume: Annotated[
        str | None, Option(metavar="RUN", help="Reuse the trials of an accept that was interrupted.")
    ] = None,
    as_json: AsJson = False,
    store: StoreFile = None,
    verbose: Verbose = False,
) -> None:
    """Create the suite's baseline, or bring it up to date. Only new and edited cases are run."""
    output.begin(as_json=as_json)
    from nofluke.cli.progress import ProgressBar
    from nofluke.reports.accepted import accepted_document, accepted_lines
    from nofluke.workflows.baselines.accept import Accept
    from nofluke.workflows.options import options_among

    accepting = Accept(suite, options_among(locals()), everything=everything, traces=traces)
    try:
        accepted = accepting.estimate() if dry_run else accepting.carry_out(ProgressBar(verbose=verbose))
    except Terminated:
        print(f"Interrupted, and nothing was saved. To finish: {accepting.to_finish()}", file=sys.stderr)
        raise
    if as_json:
        output.document(accepted_document(accepted))
    else:
        output.lines(accepted_lines(accepted, verbose=verbose))
    raise typer.Exit(0 if dry_run or accepted.is_complete else EXIT_CODES["undecided"])


@app.command()
def baseline(
    out: Annotated[Path, Option(metavar="FILE", help="The .json file to write.")],
    run: Annotated[
        str, Argument(help="A run's id or name, latest, a file of outcomes, or another tool's results.")
    ] = "latest",
    columns: ColumnNames = None,
    as_json: AsJson = False,
    store: StoreFile = None,
) -> None:
    """Save a stored run as a baseline. `accept` is the usual way to make one."""
    output.begin(as_json=as_json)
    from nofluke.core.data import count
    from nofluke.core.secrets import redact_data
    from nofluke.files.columns import parse_columns
    from nofluke.reports.documents import FORMAT
    from nofluke.reports.text import plain, warning_line
    from nofluke.store.store import store_path
    from nofluke.workflows.baselines.save_run import save_baseline

    saved = save_baseline(run, store_path(store), out, parse_columns(columns))
    cases, warnings = saved.snapshot.cases, redact_data(saved.warnings)
    trials = sum(case.outcomes.total for case in cases.values())
    if as_json:
        counts = {"cases": len(cases), "trials": trials, "kept": saved.kept}
        output.document({"format": FORMAT, "baseline": str(out), **counts, "warnings": warnings})
        return
    message = f"Saved {count(len(cases), 'case')} and {count(trials, 'trial')}"
    message += f" of {saved.snapshot.label} to {out}"
    if saved.kept:
        message += f", and kept its {count(saved.kept, 'other case')}"
    message += ". Commit it, and name it in the suite's `gate.baseline`."
    output.lines([*map(warning_line, warnings), plain(message)])
