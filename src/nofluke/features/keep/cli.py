"""The `keep` command."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nofluke.cli.app import AsJson, StoreFile, app
from nofluke.cli.output import output

_TRIAL = "Keep this trial's variation of the input, or its recorded conversation."
_SUITE = "The suite that the case is in. Default: the run's own."


@app.command()
def keep(
    run: Annotated[str, Argument(metavar="RUN", help="A run's id or name, or latest.")],
    case: Annotated[str, Argument(metavar="CASE", help="The id of a case that failed in it.")],
    to: Annotated[Path, Option(metavar="SUITE", help="The YAML suite to add it to. It may be a new file.")],
    trial: Annotated[int | None, Option(metavar="INDEX", help=_TRIAL)] = None,
    suite: Annotated[str | None, Option(metavar="FILE", help=_SUITE)] = None,
    as_json: AsJson = False,
    store: StoreFile = None,
) -> None:
    """Turn a failure into a regression case."""
    output.begin(as_json=as_json)
    from nofluke.features.keep.workflow import keep as keep_case
    from nofluke.files.text import shown
    from nofluke.reports.documents import FORMAT
    from nofluke.reports.text import plain, warning_line
    from nofluke.store.store import store_path

    kept, target = keep_case(run, case, to, store_path(store), trial=trial, suite=suite), shown(to)
    if as_json:
        where = {"case": kept.id, "suite": target}
        output.document({"format": FORMAT, **where, "added": kept.added, "warnings": kept.warnings})
    elif kept.added:
        added = f"Added {kept.id} to {target}, as a regression case. To see it fail:"
        command = shlex.join(["nofluke", "run", target, "--case", kept.id])
        output.lines([*map(warning_line, kept.warnings), plain(added), plain(f"  {command}")])
    else:
        output.lines([plain(f"{target} has this case already, as {kept.id}. Nothing was added.")])
