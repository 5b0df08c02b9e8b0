"""The `monitor` command."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from nofluke.cli.app import StoreFile, app
from nofluke.cli.output import output


@app.command()
def monitor(
    suite: Annotated[str, Argument(help="A suite file. Its `alerts` say who is told.")],
    every: Annotated[
        str | None, Option(metavar="TIME", help="Run now, and then this often: 15m, 1h, 1d.")
    ] = None,
    cron: Annotated[str | None, Option(metavar="EXPR", help="Run at these times, in UTC.")] = None,
    once: Annotated[
        bool, Option("--once", help="Run one round. Exit with 1 while an incident is open.")
    ] = False,
    baseline: Annotated[
        str | None, Option(metavar="RUN", help="A run or file, in place of gate.baseline.")
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="With --once, print one JSON document, and nothing else.")
    ] = False,
    store: StoreFile = None,
) -> None:
    """Run a suite on a schedule, and alert when it goes wrong."""
    output.begin(as_json=as_json)
    from nofluke.core.errors import NoflukeError
    from nofluke.features.monitor.monitor import monitoring
    from nofluke.features.monitor.report import round_document, round_line
    from nofluke.features.monitor.schedule import schedule_of
    from nofluke.reports.text import plain, visible
    from nofluke.store.store import store_path

    def say(message: str) -> None:
        print(visible(message, keep="\n"), file=sys.stderr, flush=True)

    schedule = schedule_of(every, cron, once=once)
    if as_json and schedule:
        raise NoflukeError("--json needs --once", "for the figures of every round, set `monitor.post`")
    with monitoring(suite, store_path(store), baseline, say, waits=not once) as watch:
        for done in watch.rounds(schedule) if schedule else [watch.once()]:
            if as_json:
                output.document(round_document(done))
            else:
                output.lines([plain(round_line(done))])
    kinds = {problem.kind for problem in done.problems}
    raise typer.Exit(2 if done.failed_to_run else 3 if kinds == {"undecided"} else 1 if kinds else 0)
