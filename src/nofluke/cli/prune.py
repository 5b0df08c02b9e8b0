"""The `prune` command."""

from typing import Annotated

from typer import Argument, Option

from nofluke.cli.app import AsJson, StoreFile, app
from nofluke.cli.output import output


@app.command()
def prune(
    keep: Annotated[
        str,
        Option(metavar="N|TIME", help="Keep each suite's newest N runs, or those of the last 12h or 30d."),
    ],
    suite: Annotated[str | None, Argument(help="A suite's name or file. Default: every suite.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count what would go.")] = False,
    as_json: AsJson = False,
    store: StoreFile = None,
) -> None:
    """Drop old runs, but none that is named, labelled or needed."""
    output.begin(as_json=as_json)
    from nofluke.core.data import count
    from nofluke.core.errors import NoflukeError
    from nofluke.core.monitoring import retention_of
    from nofluke.reports.documents import FORMAT
    from nofluke.reports.text import plain
    from nofluke.store.store import store_path
    from nofluke.workflows.prune import prune as prune_store

    try:
        retention = retention_of(keep)
    except ValueError as error:
        raise NoflukeError(f"--keep {error}, but is {keep!r}", "write --keep 100 or --keep 30d") from None
    pruned = prune_store(store_path(store), retention, suite, dry_run=dry_run)
    if as_json:
        counts = {"dropped": pruned.dropped, "kept": pruned.kept, "bytes": pruned.size}
        output.document({"format": FORMAT, "dry_run": dry_run, **counts})
        return
    drop, hold = ("Would drop", "keep") if dry_run else ("Dropped", "kept")
    spared = f", {pruned.spared:,} of them old but named, labelled or needed" if pruned.spared else ""
    said = f"{drop} {count(len(pruned.dropped), 'run')} and {hold} {pruned.kept:,}{spared}."
    output.lines([plain(f"{said} The store is {pruned.size / 1e6:,.1f} MB.")])
