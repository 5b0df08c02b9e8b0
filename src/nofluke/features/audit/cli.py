"""The `audit` command."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from nofluke.cli.app import AsJson, Concurrency, StoreFile, Verbose, app
from nofluke.cli.output import EXIT_CODES, output

_RUN = "The stored run to take the agent's answers from. Default: the suite's latest, if it has one."
_JUDGE = "Ask the judge about the wrong answers that no other check fails. This costs money."


@app.command()
def audit(
    suite: Annotated[
        str, Argument(metavar="SUITE", help="A YAML file, or a Python file that holds a Suite.")
    ],
    run: Annotated[str | None, Argument(metavar="RUN", help=_RUN)] = None,
    case: Annotated[list[str] | None, Option(metavar="ID", help="Audit only this case. Repeatable.")] = None,
    tag: Annotated[
        list[str] | None, Option("--tag", metavar="TAG", help="Audit only cases with this tag. Repeatable.")
    ] = None,
    variant: Annotated[str | None, Option(metavar="NAME", help="Use this variant's latest run.")] = None,
    baseline: Annotated[
        str | None, Option(metavar="RUN", help="Take $baseline from this run or file, not gate.baseline.")
    ] = None,
    judge: Annotated[bool, Option("--judge", help=_JUDGE)] = False,
    max_cost: Annotated[
        float | None, Option(metavar="USD", help="Stop asking the judge once this many US dollars are spent.")
    ] = None,
    concurrency: Concurrency = None,
    as_json: AsJson = False,
    store: StoreFile = None,
    verbose: Verbose = False,
) -> None:
    """Grade answers that should be wrong, to find the holes in a suite's checks. The agent is not called."""
    output.begin(as_json=as_json)
    from nofluke.features.audit import workflow
    from nofluke.features.audit.report import audit_document, audit_lines
    from nofluke.workflows.options import options_among

    options = options_among(locals())
    found = workflow.audit(
        suite, run, options, judge=judge, announce=lambda text: print(text, file=sys.stderr)
    )
    if as_json:
        output.document(audit_document(found))
    else:
        output.lines(audit_lines(found, verbose=verbose))
    raise typer.Exit(EXIT_CODES[found.verdict])
