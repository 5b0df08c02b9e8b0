"""The `run` and `regrade` commands."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from typer import Argument, Option

from nofluke.cli.app import (
    AsJson,
    BaselineRun,
    CaseIds,
    ColumnNames,
    Concurrency,
    MaxCost,
    Out,
    RunName,
    Seed,
    StoreFile,
    Tags,
    Verbose,
    app,
)
from nofluke.cli.output import output


@app.command()
def run(
    suites: Annotated[
        list[str] | None, Argument(metavar="SUITE...", help="YAML files, or Python files that hold a Suite.")
    ] = None,
    case: CaseIds = None,
    tag: Tags = None,
    trials: Annotated[
        str | None, Option(metavar="N|auto", help="Trials for each case. Overrides the suite.")
    ] = None,
    concurrency: Concurrency = None,
    seed: Seed = None,
    name: RunName = None,
    variant: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Run this variant. Repeatable; the others are compared with the first."),
    ] = None,
    race: Annotated[
        bool, Option("--race", help="Find the best variant, dropping those that fall clearly behind.")
    ] = False,
    baseline: BaselineRun = None,
    replay: Annotated[
        str | None,
        Option(
            metavar="RUN", help="Reuse this run's model replies for as long as the requests are the same."
        ),
    ] = None,
    no_replay: Annotated[
        bool, Option("--no-replay", help="Make every model call live, whatever `gate.replay` says.")
    ] = False,
    against: Annotated[
        str | None,
        Option(metavar="REF", help="Also run the agent as it was at this git commit, and fail if now worse."),
    ] = None,
    columns: ColumnNames = None,
    max_cost: MaxCost = None,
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
        Option(metavar="ADDRESS", help="Run the trials on this Dask cluster, or start one with `local`."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Validate the suite and estimate its calls and cost. Call nothing.")
    ] = False,
    as_json: AsJson = False,
    out: Out = None,
    store: StoreFile = None,
    verbose: Verbose = False,
) -> None:
    """Run each case of a suite several times, and give a verdict."""
    output.begin(as_json=as_json)
    from nofluke.cli.running import print_estimates, run_and_report
    from nofluke.store.store import Store
    from nofluke.workflows.options import options_among
    from nofluke.workflows.run import prepare

    options = options_among(locals())
    with _fewer_collections():
        groups = prepare(suites or [], options)
    if dry_run:
        print_estimates(groups, options)
        return
    with Store(options.store, create=True) as opened:
        raise typer.Exit(run_and_report(groups, opened, options, verbose))


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """Let the garbage collector search each new object only once, since a plan lives until exit."""
    young, *older = gc.get_threshold()
    gc.set_threshold(young, 10**6)
    try:
        yield
        gc.freeze()
    finally:
        gc.set_threshold(young, *older)


@app.command()
def regrade(
    run: Annotated[str, Argument(help="A run's id or name, or latest.")] = "latest",
    suite: Annotated[
        str | None, Option(metavar="FILE", help="Take the checks from this suite instead of the run's own.")
    ] = None,
    rejudge: Annotated[
        bool, Option("--rejudge", help="Ask the judge again, even where its question has not changed.")
    ] = False,
    name: RunName = None,
    baseline: BaselineRun = None,
    columns: ColumnNames = None,
    as_json: AsJson = False,
    out: Out = None,
    store: StoreFile = None,
    verbose: Verbose = False,
) -> None:
    """Grade a run's stored traces with the suite's current checks, as a new run. The agent is not called."""
    output.begin(as_json=as_json)
    from nofluke.cli.running import run_and_report
    from nofluke.store.store import Store
    from nofluke.workflows.options import options_from
    from nofluke.workflows.regrade import prepare_regrade, refuse_file

    options = options_from(name=name, baseline=baseline, columns=columns, out=out, store=store)
    refuse_file(run)
    with Store(options.store) as opened:
        job = prepare_regrade(opened, run, suite, options, rejudge=rejudge)
        raise typer.Exit(run_and_report([[job]], opened, options, verbose))
