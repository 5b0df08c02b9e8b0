"""The `monitor` and `prune` commands."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from nofluke.cli.app import AsJson, StoreFile, app
from nofluke.cli.output import output

_EVERY = "Run a round now, and then at this interval, such as 90s, 15m, 1h30m, 1d or 2w."
_CRON = "Run rounds on this cron schedule, in UTC. Five fields, or six with seconds first."
_ONCE = "Run one round. Exit with 1 if an incident is open."
_BASELINE = "Compare each round with this run or file. Overrides gate.baseline."
_KEEP = "Keep each suite's newest N runs, or those of a recent period, such as 12h or 30d."


@app.command()
def monitor(
    suite: Annotated[str, Argument(help="The suite file to run. Its `alerts` key says where alerts go.")],
    every: Annotated[str | None, Option(metavar="TIME", help=_EVERY)] = None,
    cron: Annotated[str | None, Option(metavar="EXPR", help=_CRON)] = None,
    once: Annotated[bool, Option("--once", help=_ONCE)] = False,
    baseline: Annotated[str | None, Option(metavar="RUN", help=_BASELINE)] = None,
    as_json: Annotated[bool, Option("--json", help="With --once, print only one JSON document.")] = False,
    store: StoreFile = None,
) -> None:
    """Run a suite on a schedule, and send an alert when it gets worse."""
    output.begin(as_json=as_json)
    from nofluke.core.errors import NoflukeError
    from nofluke.features.monitor.report import round_document, round_line
    from nofluke.features.monitor.schedule import schedule_of
    from nofluke.features.monitor.workflow import monitoring
    from nofluke.reports.text import plain, visible
    from nofluke.store.store import store_path

    def say(message: str) -> None:
        print(visible(message, keep="\n"), file=sys.stderr, flush=True)

    schedule = schedule_of(every, cron, once=once)
    if as_json and schedule:
        raise NoflukeError("--json needs --once", "to get every round as JSON, set `monitor.post`")
    with monitoring(suite, store_path(store), baseline, say, waits=not once) as monitor:
        rounds = monitor.rounds(schedule) if schedule else [monitor.once()]
        for finished in rounds:
            if as_json:
                output.document(round_document(finished))
            else:
                output.lines([plain(round_line(finished))])
    kinds = {problem.kind for problem in finished.problems}
    if finished.failed_to_run:
        raise typer.Exit(2)
    if kinds:
        raise typer.Exit(3 if kinds == {"undecided"} else 1)


@app.command()
def prune(
    keep: Annotated[str, Option(metavar="N|TIME", help=_KEEP)],
    suite: Annotated[str | None, Argument(help="A suite's name or file. Default: every suite.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Count the runs to delete, and delete none.")] = False,
    as_json: AsJson = False,
    store: StoreFile = None,
) -> None:
    """Delete old runs, except those that are named, labelled or needed by another run."""
    output.begin(as_json=as_json)
    from nofluke.core.data import count
    from nofluke.core.errors import NoflukeError
    from nofluke.core.monitoring import retention_of
    from nofluke.features.monitor.prune import prune as prune_store
    from nofluke.reports.documents import FORMAT
    from nofluke.reports.text import plain
    from nofluke.store.store import store_path

    try:
        retention = retention_of(keep)
    except ValueError as error:
        raise NoflukeError(f"--keep {error}, but is {keep!r}", "write --keep 100 or --keep 30d") from None
    pruned = prune_store(store_path(store), retention, suite, dry_run=dry_run)
    if as_json:
        counts = {"dropped": pruned.dropped, "kept": pruned.kept, "bytes": pruned.size}
        output.document({"format": FORMAT, "dry_run": dry_run, **counts})
        return
    dropped, kept = ("Would drop", "keep") if dry_run else ("Dropped", "kept")
    spared = f", {pruned.spared:,} of them old but named, labelled or needed" if pruned.spared else ""
    outcome = f"{dropped} {count(len(pruned.dropped), 'run')} and {kept} {pruned.kept:,}{spared}."
    output.lines([plain(f"{outcome} The store is {pruned.size / 1e6:,.1f} MB.")])
