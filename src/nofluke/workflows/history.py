"""`nofluke history`: lists a suite's runs, and finds the runs at which its results changed."""

from pathlib import Path

from nofluke.analysis.changepoints import changepoints
from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.snapshots import snapshot_of
from nofluke.analysis.summary import Summary
from nofluke.core.errors import NoflukeError, suggest
from nofluke.store.store import Store
from nofluke.workflows.records import relative_path
from nofluke.workflows.results import result_of


def history(path: Path, suite: str | None, limit: int) -> list[tuple[Summary, SnapshotComparison | None]]:
    """Return the newest runs, oldest first, each with the changepoint that began at it, if any.

    `suite` is a name or a file.
    """
    if not path.exists() and suite is None:
        return []
    with Store(path) as store:
        runs = store.runs()
        file = relative_path(Path(suite), path) if suite else None
        chosen = [run for run in runs if suite is None or run.suite == suite or run.path == file]
        if suite is not None and not chosen:
            raise NoflukeError(f"there is no run of {suite!r}", suggest(suite, {run.suite for run in runs}))
        summaries = [result_of(store, run).summary for run in reversed(chosen[:limit])]
    series: dict[tuple[str, str | None, str | None], list[Summary]] = {}
    for summary in summaries:
        run = summary.run
        # A regrade's answers were counted already. Cases picked by id, as --failed picks them, were
        # likely picked for a bad run, and would seem to improve by luck alone.
        if summary.finished and not run.regraded_from and not run.selection["cases"]:
            series.setdefault((run.suite, run.path, run.variant), []).append(summary)
    changes: dict[str | None, SnapshotComparison] = {}
    for runs_in_series in series.values():
        snapshots = [snapshot_of(summary.run, summary.all_tallies) for summary in runs_in_series]
        changes |= {snapshots[index].run: change for index, change in changepoints(snapshots).items()}
    return [(summary, changes.get(summary.run.id)) for summary in summaries]
