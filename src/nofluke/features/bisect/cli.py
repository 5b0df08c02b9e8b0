"""The `bisect` command."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from nofluke.cli.app import AsJson, CaseIds, Concurrency, MaxCost, Seed, StoreFile, Tags, Verbose, app
from nofluke.cli.output import Terminated, output

if TYPE_CHECKING:
    from nofluke.features.bisect.workflow import Bisection
    from nofluke.runner.progress import Job
    from nofluke.workflows.options import Options


@app.command()
def bisect(
    suite: Annotated[str | None, Argument(help="A YAML file, or a Python file that holds a Suite.")] = None,
    good: Annotated[str | None, Option(metavar="REF", help="A commit at which the agent was good.")] = None,
    bad: Annotated[
        str | None, Option(metavar="REF", help="A later one, at which it is bad. Default: HEAD.")
    ] = None,
    case: CaseIds = None,
    tag: Tags = None,
    trials: Annotated[
        str | None, Option(metavar="N|auto", help="Trials for each case at the two ends. Default: auto.")
    ] = None,
    variant: Annotated[str | None, Option(metavar="NAME", help="Run this variant of the agent.")] = None,
    concurrency: Concurrency = None,
    seed: Seed = None,
    max_cost: MaxCost = None,
    resume: Annotated[
        str | None, Option(metavar="SEARCH", help="Finish an interrupted search: its id, or latest.")
    ] = None,
    as_json: AsJson = False,
    store: StoreFile = None,
    verbose: Verbose = False,
) -> None:
    """Find the commit that made the agent worse. Exit with 0 if one is named, and otherwise with 3."""
    output.begin(as_json=as_json)
    from nofluke.cli.progress import ProgressBar
    from nofluke.core.errors import NoflukeError
    from nofluke.features.bisect.report import Report
    from nofluke.features.bisect.workflow import Bisection
    from nofluke.runner.loop import run_to_end
    from nofluke.store.store import Store
    from nofluke.workflows.options import options_among

    options = options_among(locals())
    ends = _ends(suite, good, bad, options)
    with Store(options.store, create=True) as opened:
        bisection = Bisection(ends, opened, options)
        again = shlex.join(["nofluke", "bisect", "--resume", bisection.id, *options.store_flag])
        try:
            run_to_end(bisection.carry_out(ProgressBar(verbose=False), _print_round))
        except Terminated:
            if bisection.is_stored:
                print(f"Interrupted. To finish: {again}", file=sys.stderr)
            raise
        except NoflukeError as error:
            error.fix = ". Then: ".join(filter(None, [error.fix, again if bisection.is_stored else None]))
            raise
        report = Report(bisection)
        if as_json:
            output.document(report.document())
        else:
            output.lines(report.lines(verbose=verbose))
    if bisection.is_stopped:
        stopped = f"Stopped at --max-cost {options.max_cost:g}."
        print(f"{stopped} To finish, with a higher limit or none: {again}", file=sys.stderr)
    raise typer.Exit(report.exit_code)


def _ends(suite: str | None, good: str | None, bad: str | None, options: "Options") -> "list[Job]":
    from nofluke.core.errors import NoflukeError
    from nofluke.features.bisect.ends import new_ends, resumed_ends
    from nofluke.processes import recovery

    if search := recovery.recall("search") or options.resume:
        return resumed_ends(search, suite, [good, bad], options)
    if suite is None or good is None:
        raise NoflukeError(
            "bisect needs a suite and a good commit", "write `nofluke bisect SUITE --good REF`"
        )
    return new_ends(suite, good, "HEAD" if bad is None else bad, options)


def _print_round(bisection: "Bisection", position: int) -> None:
    if sys.stderr.isatty() and bisection.search:
        did = "skipped" if position in bisection.skipped else "tried"
        left = len(bisection.search.candidates())
        print(f"{did} {bisection.commits[position][:8]}; commits left: {left:,}", file=sys.stderr)
