"""The Typer application, and the flags that several commands share.

Each command imports what it needs when it runs, so that `--help` is quick.
"""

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

AsJson = Annotated[bool, Option("--json", help="Print the result as one JSON document, and nothing else.")]
Out = Annotated[
    list[Path] | None,
    Option(
        metavar="FILE",
        help="Also write a report. The extension picks the format: .html, .md, .xml (JUnit), .json, "
        "or .jsonl or .csv with a row for each trial. Repeatable.",
    ),
]
StoreFile = Annotated[
    Path | None,
    Option(metavar="FILE", help="The SQLite file of runs. Default: $NOFLUKE_STORE, or .nofluke/runs.db."),
]
RunName = Annotated[str | None, Option("--name", metavar="NAME", help="Name the run, to refer to it later.")]
BaselineRun = Annotated[
    str | None, Option(metavar="RUN", help="Fail if worse than this run or file. Overrides gate.baseline.")
]
ColumnNames = Annotated[
    list[str] | None,
    Option(
        metavar="KEY=COLUMN,...",
        help="Say which columns of an outcomes or labels file to read, as in case=qid. Repeatable.",
    ),
]
Concurrency = Annotated[
    int | None, Option(metavar="N", help="How many trials to run at once. Overrides the suite.")
]
Seed = Annotated[
    int | None, Option(metavar="N", help="Fix each trial's seed and random variation. Overrides the suite.")
]
MaxCost = Annotated[
    float | None, Option(metavar="USD", help="Stop once this many US dollars are spent. It can be resumed.")
]
Verbose = Annotated[bool, Option("--verbose", "-v", help="List every case, and do not shorten long values.")]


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
