"""The commands that make and read runs. Each imports what it needs when it runs, so `--help` is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from nofluke.cli.app import AsJson, BaselineRun, ColumnNames, Out, RunName, StoreFile, Verbose, app
from nofluke.cli.output import output


@app.command()
def run(
    suites: Annotated[
        list[str] | None, Argument(metavar="SUITE...", help="YAML files, or Python files that hold a Suite.")
    ] = None,
    case: Annotated[list[str] | None, Option(metavar="ID", help="Run only this case. Repeatable.")] = None,
    tag: Annotated[
        list[str] | None, Option("--tag", metavar="TAG", help="Run only cases with this tag. Repeatable.")
    ] = None,
    trials: Annotated[
        str | None, Option(metavar="N|auto", help="Trials for each case, whatever the suite says.")
    ] = None,
    concurrency: Annotated[int | None, Option(metavar="N", help="Trials at once.")] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Fixes each trial's seed and random wording.")
    ] = None,
    name: RunName = None,
    variant: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Run this variant. With several, each is compared with the first."),
    ] = None,
    baseline: BaselineRun = None,
    columns: ColumnNames = None,
    max_cost: Annotated[
        float | None, Option(metavar="USD", help="Stop, resumably, once the run has cost this much.")
    ] = None,
    holdout: Annotated[
        bool, Option("--holdout", help="Run the held-out cases too. Only their totals are shown.")
    ] = False,
    failed: Annotated[
        bool, Option("--failed", help="Run only the cases that did not pass every trial last time.")
    ] = False,
    resume: Annotated[
        str | None, Option(metavar="RUN", help="Finish an interrupted run: its id, its name or latest.")
    ] = None,
    dask: Annotated[
        str | None,
        Option(
            metavar="ADDRESS", help="Run the trials on this Dask scheduler's workers. `local` starts some."
        ),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the suite, and estimate calls and cost. Call nothing.")
    ] = False,
    as_json: AsJson = False,
    out: Out = None,
    store: StoreFile = None,
    verbose: Verbose = False,
) -> None:
    """Run each case of a suite several times, and give a verdict."""
    output.begin(as_json=as_json)
    from nofluke.cli import actions

    selection: dict[str, Any] = {
        "case": case or [],
        "tag": tag or [],
        "trials": trials,
        "holdout": holdout,
        "failed": failed,
    }
    selection |= {"variant": variant or [], "baseline": baseline, "columns": columns, "max_cost": max_cost}
    manner = {"concurrency": concurrency, "seed": seed, "name": name, "resume": resume, "dry_run": dry_run}
    manner |= {"dask": dask}
    raise typer.Exit(actions.run(suites or [], {**selection, **manner, "out": out, "store": store}, verbose))


@app.command()
def accept(
    suite: Annotated[
        str, Argument(metavar="SUITE", help="A YAML file, or a Python file that holds a Suite.")
    ],
    case: Annotated[
        list[str] | None, Option(metavar="ID", help="Measure this case afresh. Repeatable.")
    ] = None,
    tag: Annotated[
        list[str] | None,
        Option("--tag", metavar="TAG", help="Measure cases with this tag afresh. Repeatable."),
    ] = None,
    everything: Annotated[bool, Option("--all", help="Measure every case afresh.")] = False,
    traces: Annotated[
        bool, Option("--traces", help="Also keep the traces beside the baseline. They hold tool results.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the changes and count the calls. Call and write nothing.")
    ] = False,
    trials: Annotated[
        str | None,
        Option(metavar="N", help="Trials for each case that is measured, whatever the suite says."),
    ] = None,
    concurrency: Annotated[int | None, Option(metavar="N", help="Trials at once.")] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Fixes each trial's seed and random wording.")
    ] = None,
    variant: Annotated[str | None, Option(metavar="NAME", help="Measure this variant.")] = None,
    baseline: Annotated[
        str | None, Option(metavar="FILE", help="The file to update, in place of gate.baseline.")
    ] = None,
    max_cost: Annotated[
        float | None, Option(metavar="USD", help="Stop, resumably, once it has cost this much.")
    ] = None,
    resume: Annotated[
        str | None, Option(metavar="RUN", help="Keep the trials of an accept that was interrupted.")
    ] = None,
    as_json: AsJson = False,
    store: StoreFile = None,
    verbose: Verbose = False,
) -> None:
    """Create the suite's baseline, or bring it up to date. Only new and edited cases are run."""
    output.begin(as_json=as_json)
    from nofluke.cli import actions

    flags: dict[str, Any] = {"case": case or [], "tag": tag or [], "variant": [variant] if variant else []}
    flags |= {"trials": trials, "concurrency": concurrency, "seed": seed, "baseline": baseline}
    flags |= {"max_cost": max_cost, "resume": resume, "dry_run": dry_run, "store": store}
    raise typer.Exit(actions.accept(suite, flags, everything=everything, traces=traces, verbose=verbose))


@app.command()
def show(
    run: Annotated[
        str, Argument(help="A run's id or name, latest, a baseline, or a file of outcomes.")
    ] = "latest",
    case: Annotated[str | None, Option(metavar="ID", help="Print this case's trials and traces.")] = None,
    columns: ColumnNames = None,
    as_json: AsJson = False,
    out: Out = None,
    store: StoreFile = None,
    verbose: Verbose = False,
) -> None:
    """Print a run's summary again. Exits with its verdict."""
    output.begin(as_json=as_json)
    from nofluke.cli import actions

    raise typer.Exit(actions.show(run, case, {"columns": columns, "out": out, "store": store}, verbose))


@app.command()
def history(
    suite: Annotated[str | None, Argument(help="A suite's name or file. Default: every suite.")] = None,
    limit: Annotated[int, Option(metavar="N", min=1, help="How many of the newest runs.")] = 20,
    as_json: AsJson = False,
    store: StoreFile = None,
) -> None:
    """List rate, cost and time run by run, and mark real moves."""
    output.begin(as_json=as_json)
    from nofluke.cli import actions

    actions.history(suite, limit, store)


@app.command()
def compare(
    before: Annotated[
        str, Argument(metavar="A", help="A run's id or name, a baseline, or a file of outcomes.")
    ],
    after: Annotated[str, Argument(metavar="B", help="The same.")] = "latest",
    columns: ColumnNames = None,
    as_json: AsJson = False,
    out: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Also write .html, .md, .xml (JUnit) or .json. Repeatable."),
    ] = None,
    store: StoreFile = None,
    verbose: Verbose = False,
) -> None:
    """Say whether B is better or worse than A, and on which cases. Exits with 1 if worse."""
    output.begin(as_json=as_json)
    from nofluke.cli import actions

    raise typer.Exit(
        actions.compare(before, after, {"columns": columns, "out": out, "store": store}, verbose)
    )


@app.command()
def baseline(
    out: Annotated[Path, Option(metavar="FILE", help="The .json file to write.")],
    run: Annotated[str, Argument(help="A run's id or name, latest, or a file of outcomes.")] = "latest",
    columns: ColumnNames = None,
    as_json: AsJson = False,
    store: StoreFile = None,
) -> None:
    """Save a stored run as a baseline. `accept` is the usual way to make one."""
    output.begin(as_json=as_json)
    from nofluke.cli import actions

    actions.baseline(run, out, store, columns)


@app.command()
def regrade(
    run: Annotated[str, Argument(help="A run's id or name, or latest.")] = "latest",
    suite: Annotated[
        str | None, Option(metavar="FILE", help="Take the checks from this suite, not the run's own.")
    ] = None,
    name: RunName = None,
    baseline: BaselineRun = None,
    columns: ColumnNames = None,
    as_json: AsJson = False,
    out: Out = None,
    store: StoreFile = None,
    verbose: Verbose = False,
) -> None:
    """Apply today's checks to a run's stored traces, as a new run. The agent is not called."""
    output.begin(as_json=as_json)
    from nofluke.cli import actions

    flags = {"name": name, "baseline": baseline, "columns": columns, "out": out, "store": store}
    raise typer.Exit(actions.regrade(run, suite, flags, verbose))
