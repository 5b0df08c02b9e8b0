"""The `ab` command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nofluke.cli.app import AsJson, app
from nofluke.cli.output import EXIT_CODES, output
from nofluke.files.formats import listed_formats

_UNIT = "The column of the id that arms were assigned by, such as the user id. Default: each row is a unit."
_METRIC = "A column of numbers or of yes/no values, where higher is better. Repeatable."
_LOWER = "A metric where lower is better, such as cost. Repeatable."
_SUM = "A metric to add up for each unit instead of averaging. Repeatable."
_CONTROL = "The arm to compare with. Default: the one named control, baseline or a, or the first in --split."
_SPLIT = "The intended split: control=90,new=10, or 90/10 (the control, then by name). Default: even."
_DETECT = "Estimate the units needed to detect this relative change, such as 0.05. Default: the change seen."
_FINAL = "Use the fixed-size test. It needs fewer units, but is valid only once, at a size chosen in advance."


@app.command()
def ab(
    file: Annotated[Path, Argument(metavar="FILE", help=f"The event log: {listed_formats()}.")],
    arm: Annotated[str, Option(metavar="COL", help="The column that names the arm.")] = "arm",
    unit: Annotated[str | None, Option(metavar="COL", help=_UNIT)] = None,
    metric: Annotated[list[str] | None, Option(metavar="COL", help=_METRIC)] = None,
    lower_is_better: Annotated[list[str] | None, Option(metavar="COL", help=_LOWER)] = None,
    summed: Annotated[list[str] | None, Option("--sum", metavar="COL", help=_SUM)] = None,
    control: Annotated[str | None, Option(metavar="ARM", help=_CONTROL)] = None,
    split: Annotated[str | None, Option(metavar="WEIGHTS", help=_SPLIT)] = None,
    detect: Annotated[float | None, Option(metavar="SHARE", help=_DETECT)] = None,
    final: Annotated[bool, Option("--final", help=_FINAL)] = False,
    as_json: AsJson = False,
) -> None:
    """Analyse a production A/B test. Exits with 1 if an arm is worse, and 3 if the test is invalid."""
    output.begin(as_json=as_json)
    from nofluke.core.secrets import hide_environment
    from nofluke.features.ab.analysis import Design
    from nofluke.features.ab.report import experiment_document, experiment_lines
    from nofluke.features.ab.workflow import analyse, metrics_of

    hide_environment()
    metrics = metrics_of(metric or [], lower_is_better or [], summed or [])
    design = Design(
        arm=arm, unit=unit, metrics=metrics, control=control, split=split, final=final, detect=detect
    )
    experiment = analyse(file, design)
    if as_json:
        output.document(experiment_document(experiment))
    else:
        output.lines(experiment_lines(experiment))
    raise typer.Exit(EXIT_CODES["undecided" if experiment.problems else experiment.verdict])
