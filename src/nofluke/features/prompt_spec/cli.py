"""The `nofluke test` command, which runs a Prompt Spec file."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nofluke.cli.app import AsJson, BaselineRun, Out, StoreFile, Verbose, app
from nofluke.cli.output import EXIT_CODES, output

_BENCHMARK = "Run only this benchmark, by name or id, and those that its runCondition names. Repeatable."
_OUTPUT = "Write the points to this .json file."
_SUITE = "A suite that supplies the judge, and the agent if SPEC has none."
_SEED = "Seed for random variations, and for tool results in benchmarks with no seed."


@app.command()
def test(
    spec: Annotated[Path, Argument(metavar="SPEC", help="A Prompt Spec file, with `benchmarks`.")],
    benchmark: Annotated[list[str] | None, Option(metavar="NAME", help=_BENCHMARK)] = None,
    target: Annotated[Path | None, Option("--output", metavar="FILE", help=_OUTPUT)] = None,
    suite: Annotated[str | None, Option(metavar="FILE", help=_SUITE)] = None,
    trials: Annotated[str | None, Option(metavar="N|auto", help="Trials for each benchmark.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help=_SEED)] = None,
    baseline: BaselineRun = None,
    as_json: AsJson = False,
    out: Out = None,
    store: StoreFile = None,
    verbose: Verbose = False,
) -> None:
    """Run a Prompt Spec file, and give its points and a verdict."""
    output.begin(as_json=as_json)
    from nofluke.cli.running import report_runs, run_and_report, write_files
    from nofluke.features.prompt_spec.api import PreparedSpec
    from nofluke.features.prompt_spec.report import points_lines
    from nofluke.reports.documents import run_document
    from nofluke.reports.result import Result
    from nofluke.store.store import Store
    from nofluke.workflows.options import Options, options_from

    options = options_from(case=benchmark, trials=trials, seed=seed, baseline=baseline, out=out, store=store)
    prepared = PreparedSpec(spec, suite, target, options)

    def report(results: list[Result], options: Options, verbose: bool) -> int:
        summary, points = results[0].summary, prepared.save_points(results[0], details=verbose)
        if not as_json:
            output.lines(points_lines(points, verbose=verbose))
            return report_runs(results, options, verbose)
        write_files(results, options)
        output.document(run_document(summary) | points)
        return EXIT_CODES[summary.verdict]

    with Store(options.store, create=True) as opened:
        raise typer.Exit(run_and_report([prepared.group], opened, options, verbose, report))
