"""The Typer application, and the flags that several commands share.

Each command imports what it needs when it runs, so that `--help` is quick.
"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup

# The commands as `--help` lists them, by job, each with the module that adds it to `app`.
COMMANDS = {
    "Test an agent": {
        "init": "nofluke.features.init.cli",
        "run": "nofluke.cli.run",
        "regrade": "nofluke.cli.run",
        "test": "nofluke.features.prompt_spec.cli",
        "schema": "nofluke.cli.schema",
    },
    "Catch regressions": {
        "accept": "nofluke.cli.baselines",
        "baseline": "nofluke.cli.baselines",
        "compare": "nofluke.cli.results",
        "bisect": "nofluke.features.bisect.cli",
        "keep": "nofluke.features.keep.cli",
    },
    "Read results": {
        "show": "nofluke.cli.results",
        "view": "nofluke.viewer.cli",
        "history": "nofluke.cli.results",
        "prune": "nofluke.features.monitor.cli",
    },
    "Check your checks": {
        "audit": "nofluke.features.audit.cli",
        "label": "nofluke.features.calibrate.cli",
        "calibrate": "nofluke.features.calibrate.cli",
    },
    "Improve a prompt or a skill": {
        "optimize": "nofluke.features.improve.cli",
        "skill": "nofluke.features.improve.cli",
    },
    "Watch production": {
        "monitor": "nofluke.features.monitor.cli",
        "ab": "nofluke.features.ab.cli",
    },
}


class _ByJob(TyperGroup):
    """Lists the commands under a heading for each job."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, names in COMMANDS.items():
            rows = [(name.ljust(width), self.commands[name].get_short_help_str(200)) for name in names]
            with formatter.section(job):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_ByJob,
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
CaseIds = Annotated[list[str] | None, Option(metavar="ID", help="Run only this case. Repeatable.")]
Tags = Annotated[
    list[str] | None, Option("--tag", metavar="TAG", help="Run only cases with this tag. Repeatable.")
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
