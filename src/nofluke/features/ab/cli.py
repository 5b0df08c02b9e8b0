"""The `ab` command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nofluke.cli.app import AsJson, app
from nofluke.cli.output import EXIT_CODES, output
from nofluke.files.formats import listed_formats


@app.command()
def ab(
    file: Annotated[Path, Argument(metavar="FILE", help=f"The event log: {listed_formats()}.")],
    arm: Annotated[str, Option(metavar="COL", help="The column that names the arm.")] = "arm",
    unit: Annotated[
        str | None, Option(metavar="COL", help="The id that arms were assigned by, such as the user's.")
    ] = None,
    metric: Annotated[
        list[str] | None, Option(metavar="COL", help="A column of yes and no, or of numbers. Repeatable.")
    ] = None,
    lower_is_better: Annotated[
        list[str] | None, Option(metavar="COL", help="A metric such as cost. Repeatable.")
    ] = None,
    summed: Annotated[
        list[str] | None,
        Option("--sum", metavar="COL", help="A metric to add up for each unit, not average. Repeatable."),
    ] = None,
    control: Annotated[
        str | None, Option(metavar="ARM", help="What the others are compared with. Default: control.")
    ] = None,
    split: Annotated[
        str | None, Option(metavar="WEIGHTS", help="Such as control=90,new=10. Default: even.")
    ] = None,
    detect: Annotated[
        float | None,
        Option(metavar="SHARE", help="Count the units needed to show this relative change, such as 0.05."),
    ] = None,
    final: Annotated[
        bool, Option("--final", help="The fixed-size test: sharper, but valid for one look only.")
    ] = False,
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
    raise typer.Exit(EXIT_CODES["undecided" if experiment.faults else experiment.verdict])
