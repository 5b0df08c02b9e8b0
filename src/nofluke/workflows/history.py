"""`nofluke history`: lists a suite's runs, and finds the runs at which its results changed."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from nofluke.analysis.changepoints import changepoints
from nofluke.analysis.series import Series
from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.results import RunRecord
from nofluke.files.text import shown
from nofluke.reports.history import Entry, suite_of
from nofluke.reports.overview import Overview, overview_of
from nofluke.store.locks import is_live
from nofluke.store.store import Store, store_path
from nofluke.workflows.records import relative_path
from nofluke.workflows.results import result_of


def history(path: Path, suite: str | None, limit: int) -> list[Entry]:
    """Return the newest runs, oldest first. `suite` is a name or a file."""
    if not path.exists() and suite is None:
        return []
    with Store(path) as store:
        runs = store.runs()
        file = relative_path(Path(suite), path) if suite else None
        chosen = [run for run in runs if suite is None or run.suite == suite or run.path == file]
        if suite is not None and not chosen:
            raise NoflukeError(f"there is no run of {suite!r}", suggest(suite, {run.suite for run in runs}))
        return history_of(store, chosen[:limit][::-1])


def history_of(store: Store, runs: Sequence[RunRecord]) -> list[Entry]:
    """Return an entry for each run, with the changepoints among them. `runs` are oldest first.

    Only one run's tallies are held at a time.
    """
    entries: list[Entry] = []
    tested: dict[object, tuple[Series, list[Entry]]] = {}
    for run in runs:
        summary = result_of(store, run).summary
        entries.append(entry := entry_of(store, run, overview_of(summary)))
        if entry.is_tested:
            series, members = tested.setdefault((suite_of(run), run.variant), (Series(), []))
            if series.add(summary.all_tallies.fixed):
                members.append(entry)
    for series, members in tested.values():
        for position, move in changepoints(series).items():
            members[position].move = move
    return entries


def entry_of(store: Store, run: RunRecord, overview: Overview) -> Entry:
    is_running = is_live(store, run)
    return Entry(run, overview, is_running, None if is_running else resume_command(store, run))


def resume_command(store: Store, run: RunRecord) -> str | None:
    """Return the command that finishes a stopped run. Return None if it is over, or no command can."""
    is_of_bisect = run.is_of_commit and not run.group
    if run.is_over or run.path is None or store.path is None or is_of_bisect:
        return None
    command = ["regrade", run.regraded_from] if run.regraded_from else ["run", "--resume", run.id]
    flags = [] if store.path == store_path(None) else ["--store", shown(store.path)]
    return shlex.join(["nofluke", *command, *flags])
