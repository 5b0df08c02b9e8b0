"""The `nofluke init` command."""

from pathlib import Path
from shlex import quote
from typing import Annotated

from typer import Argument, Option

from nofluke.cli.app import app

_FOLDER = "The folder to write the suite in. No file is ever overwritten."
_GITHUB = (
    "Also write a GitHub Actions workflow that gates on a baseline. "
    "If the folder already has a nofluke.yaml, write only the workflow."
)


@app.command()
def init(
    folder: Annotated[Path, Argument(help=_FOLDER)] = Path(),
    github: Annotated[bool, Option("--github", help=_GITHUB)] = False,
) -> None:
    """Write a small suite, with a simulated agent, that runs offline."""
    from nofluke.features.init.project import SUITE, write_starter
    from nofluke.files.text import shown

    written, workflow = write_starter(folder, github=github)
    *first, last = map(shown, sorted(written, key=lambda path: path.name != SUITE))
    names = f"{', '.join(first)} and {last}" if first else last
    suite = quote(str(folder / SUITE))
    print(f"Wrote {names}. Next:\n\n  nofluke run {suite}")
    if workflow is None:
        print(f"\nTo gate on a baseline, follow the last lines of {suite}, and run `nofluke accept {suite}`.")
        return
    flag = f" --baseline {quote(str(workflow.baseline))}" if workflow.baseline else ""
    print(f"  nofluke accept {suite}{flag}\n\nThen commit it all.")
    if not workflow.knows_source:
        print("On GitHub, set the variable NOFLUKE_SOURCE to where nofluke is; the workflow says how.")
