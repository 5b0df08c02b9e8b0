"""The `keep` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nofluke.cli.app import AsJson, StoreFile, app
from nofluke.cli.output import output


@app.command()
def keep(
    run: Annotated[str, Argument(metavar="RUN", help="A run's id or name, or latest.")],
    case: Annotated[str, Argument(metavar="CASE", help="The id of a case that failed in it.")],
    to: Annotated[Path, Option(metavar="SUITE", help="The YAML suite to add it to. It may be a new file.")],
    trial: Annotated[
        int | None, Option(metavar="INDEX", help="Keep this trial's wording or recorded conversation.")
    ] = None,
    suite: Annotated[
        str | None, Option(metavar="FILE", help="The suite that the case is in. Default: the run's own.")
    ] = None,
    as_json: AsJson = False,
    store: StoreFile = None,
) -> None:
    """Turn a failure into a regression case."""
    output.begin(as_json=as_json)
    from nofluke.features.keep.report import kept_document, kept_lines
    from nofluke.features.keep.workflow import keep as keep_case
    from nofluke.store.store import store_path

    kept = keep_case(run, case, to, store_path(store), trial=trial, suite=suite)
    if as_json:
        output.document(kept_document(kept))
    else:
        output.lines(kept_lines(kept))
