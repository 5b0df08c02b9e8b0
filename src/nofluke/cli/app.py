"""The application, and the flags that its commands share."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

app = typer.Typer(
    help="Test an AI agent many times over, and tell a real change from luck.",
    epilog="Exit codes: 0 passed, 1 failed, 2 bad usage, 3 undecided, 4 a bug in nofluke, 130 interrupted.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

AsJson = Annotated[bool, Option("--json", help="Print one JSON document, and nothing else.")]
Out = Annotated[
    list[Path] | None,
    Option(
        metavar="FILE",
        help="Also write .html, .md, .xml (JUnit), .json, or .jsonl or .csv (every trial). Repeatable.",
    ),
]
StoreFile = Annotated[
    Path | None, Option(metavar="FILE", help="The run store. Default: $NOFLUKE_STORE, or .nofluke/runs.db.")
]
RunName = Annotated[str | None, Option("--name", metavar="NAME", help="A name to find this run by.")]
BaselineRun = Annotated[
    str | None, Option(metavar="RUN", help="Fail if worse than this run or file, in place of gate.baseline.")
]
ColumnNames = Annotated[
    list[str] | None,
    Option(
        metavar="KEY=COLUMN,...",
        help="The file of outcomes or labels has its own column names, as in case=qid. Repeatable.",
    ),
]
Verbose = Annotated[bool, Option("--verbose", "-v", help="List every case, and cut nothing short.")]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"nofluke {version('nofluke')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    from nofluke.files.env_file import env_file

    env_file.is_enabled = True
