"""The commands that collect labels and test a judge with them."""

import re
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from nofluke.cli.app import AsJson, ColumnNames, StoreFile, Verbose, app
from nofluke.cli.output import EXIT_CODES, output

CheckName = Annotated[str | None, Option("--check", metavar="NAME", help="Only this check.")]

_COUNT = "How many verdicts of each judge check to label."
_CASE = "Ask about every trial of this case, also to change its labels."
_EXPORT = "Ask nothing: write the questions and labels to a .csv file."
_IMPORT = "Ask nothing: read that file's labels back in."
_LABELS = "A file with a `human` column, or a run that has labels."
_SUITE = "Have this suite's judge grade the file's `output` column."
_FALSE_PASS = "The highest share of the outputs labelled fail that the judge may pass."
_CONFIDENCE = "Require the whole interval at this confidence to meet each threshold. Alone, it means 0.95."
_RECORD = "Write a .json record to commit, for `judge.calibration`."


@app.command()
def label(
    run: Annotated[str | None, Argument(help="A run's id or name. Default: latest.")] = None,
    check: CheckName = None,
    count: Annotated[int, Option(metavar="N", min=0, help=_COUNT)] = 40,
    case: Annotated[str | None, Option(metavar="ID", help=_CASE)] = None,
    trial: Annotated[int | None, Option(metavar="N", min=0, help="With --case, only this trial.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help=_EXPORT)] = None,
    source: Annotated[Path | None, Option("--from", metavar="FILE", help=_IMPORT)] = None,
    columns: ColumnNames = None,
    as_json: AsJson = False,
    store: StoreFile = None,
) -> None:
    """Label a run's outputs, for `human` checks or to test a judge."""
    output.begin(as_json=as_json)
    from nofluke.features.calibrate import label_command as labelling
    from nofluke.files.columns import parse_columns

    labelling.label(
        run, labelling.Choice(check, count, case, trial), out, source, store, parse_columns(columns)
    )


class _WithBareConfidence(TyperCommand):
    """Lets `--confidence` stand without a value, which Typer does not support."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        filled = [
            f"{word}=0.95" if word == "--confidence" and not re.fullmatch(r"-?[\d.,]+%?", following) else word
            for word, following in zip_longest(args, args[1:], fillvalue="")
        ]
        return super().parse_args(ctx, filled)


@app.command(cls=_WithBareConfidence)
def calibrate(
    labels: Annotated[str, Argument(metavar="FILE|RUN", help=_LABELS)] = "latest",
    suite: Annotated[str | None, Option(metavar="FILE", help=_SUITE)] = None,
    check: CheckName = None,
    columns: ColumnNames = None,
    min_agreement: Annotated[float, Option(metavar="SHARE", help="The least agreement that passes.")] = 0.8,
    max_false_pass: Annotated[float, Option(metavar="SHARE", help=_FALSE_PASS)] = 0.2,
    confidence: Annotated[float | None, Option(metavar="[SHARE]", help=_CONFIDENCE)] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help=_RECORD)] = None,
    as_json: AsJson = False,
    store: StoreFile = None,
    verbose: Verbose = False,
) -> None:
    """Measure a judge against people's labels. Exits with 1 if it is not good enough."""
    output.begin(as_json=as_json)
    from nofluke.analysis.summary import worst
    from nofluke.core.config import validated
    from nofluke.features.calibrate import workflow
    from nofluke.features.calibrate.analysis import Standard
    from nofluke.features.calibrate.report import calibration_document, calibration_lines
    from nofluke.files.columns import parse_columns
    from nofluke.store.store import store_path

    thresholds = {"min_agreement": min_agreement, "max_false_pass": max_false_pass, "confidence": confidence}
    standard = validated(Standard, thresholds)
    found = workflow.calibrate(labels, suite, check, standard, store_path(store), parse_columns(columns), out)
    if as_json:
        output.document(calibration_document(found))
    else:
        output.lines(calibration_lines(found, verbose))
    raise typer.Exit(EXIT_CODES[worst([one.verdict for one in found])])
