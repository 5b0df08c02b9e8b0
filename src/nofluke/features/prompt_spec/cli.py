"""The command that runs a Prompt Spec file."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from nofluke.cli.app import AsJson, BaselineRun, Out, StoreFile, Verbose, app
from nofluke.cli.output import EXIT_CODES, output


@app.command()
def test(
    spec: Annotated[Path, Argument(metavar="SPEC", help="A Prompt Spec file, with `benchmarks`.")],
    benchmark: Annotated[
        list[str] | None, Option(metavar="NAME", help="Run only this benchmark, by name or id. Repeatable.")
    ] = None,
    results: Annotated[
        Path | None, Option("--output", metavar="FILE", help="Write the points to this .json file.")
    ] = None,
    suite: Annotated[
        str | None, Option(metavar="FILE", help="Take the agent and the judge that SPEC lacks from here.")
    ] = None,
    trials: Annotated[str | None, Option(metavar="N|auto", help="Trials for each benchmark.")] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Fixes random wordings, and tool results that have no seed.")
    ] = None,
    baseline: BaselineRun = None,
    as_json: AsJson = False,
    out: Out = None,
    store: StoreFile = None,
    verbose: Verbose = False,
) -> None:
    """Run a Prompt Spec file, and give its points and a verdict."""
    output.begin(as_json=as_json)
    flags = {"case": benchmark or [], "trials": trials, "seed": seed, "baseline": baseline}
    raise typer.Exit(_test(spec, suite, results, {**flags, "out": out, "store": store}, verbose))


def _test(spec: Path, suite: str | None, target: Path | None, flags: dict[str, Any], verbose: bool) -> int:
    from nofluke.cli.running import report_runs, run_and_report, write_files
    from nofluke.features.prompt_spec.api import prepare_spec
    from nofluke.features.prompt_spec.report import points_lines
    from nofluke.reports.documents import run_document
    from nofluke.reports.result import Result
    from nofluke.store.store import Store
    from nofluke.workflows.options import Options

    run = prepare_spec(spec, suite, target, flags)

    def show(finished: list[Result], options: Options, verbose: bool) -> int:
        summary, points = finished[0].summary, run.results(finished[0], details=verbose)
        if not output.as_json:
            output.lines(points_lines(points, verbose=verbose))
            return report_runs(finished, options, verbose)
        write_files(finished, options)
        output.document(run_document(summary) | points)
        return EXIT_CODES[summary.verdict]

    with Store(run.options.store, create=True) as store:
        return run_and_report([run.group], store, run.options, verbose, show)
