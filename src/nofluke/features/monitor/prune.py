"""Deleting old runs from the store, for `nofluke prune` and for a suite's `monitor.keep`."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.monitoring import seconds_in
from nofluke.core.results import RunRecord
from nofluke.store.files import drop_unused_files
from nofluke.store.locks import forget_lock, is_live
from nofluke.store.store import Store
from nofluke.workflows.records import relative_path

Retention = int | str  # How many runs of each suite to keep, or for how long, such as "30d".
RunFilter = Callable[[RunRecord], bool]

_TIME_TO_RESUME = timedelta(days=1)  # An unfinished run is kept at least this long.


@dataclass
class Pruned:
    dropped: list[str]  # The ids of the deleted runs.
    kept: int
    spared: int  # How many of the kept runs are old enough to delete.
    size: int  # The store's size afterwards, in bytes.


def prune(path: Path, keep: Retention, suite: str | None, *, dry_run: bool) -> Pruned:
    """Delete old runs and shrink the store. `suite` is a suite's name or file, or None for every suite."""
    file = relative_path(Path(suite), path) if suite else None

    def is_selected(run: RunRecord) -> bool:
        return suite is None or run.suite == suite or run.path == file

    with Store(path) as store:
        runs = store.runs()
        selected = list(filter(is_selected, runs))
        if suite is not None and not selected:
            raise NoflukeError(f"there is no run of {suite!r}", suggest(suite, {run.suite for run in runs}))
        if dry_run:
            dropped = _deletable(store, keep, is_selected)
        else:
            dropped = drop_runs(store, keep, is_selected)
            if list(store.query("PRAGMA freelist_count")) != [(0,)]:  # Give the free pages back to the disk.
                list(store.query("VACUUM"))
                list(store.query("PRAGMA wal_checkpoint(TRUNCATE)"))
    spared = max(0, len(_expired(selected, keep)) - len(dropped))
    return Pruned([run.id for run in dropped], len(selected) - len(dropped), spared, path.stat().st_size)


def drop_runs(store: Store, keep: Retention, is_selected: RunFilter) -> list[RunRecord]:
    """Delete the selected runs that are old and not needed, and return them."""
    with store.writing() as db:
        runs = _deletable(store, keep, is_selected)  # In the transaction, so none gets a label meanwhile.
        numbers = [(store.number_of(run),) for run in runs]
        for table in ("trial", "answer", "call_log", "run_case", "run_file"):
            db.executemany(f"DELETE FROM {table} WHERE run = ?", numbers)
        db.executemany("DELETE FROM run WHERE number = ?", numbers)
        drop_unused_files(db)
    for run in runs:
        forget_lock(store, run)
    return runs


def _deletable(store: Store, keep: Retention, is_selected: RunFilter) -> list[RunRecord]:
    """Return the expired runs that are not named, labelled, running, or needed by a run that stays."""
    runs = store.runs()
    by_id = {run.id: run for run in runs}
    expired = _expired(list(filter(is_selected, runs)), keep)
    staying = by_id.keys() - {run.id for run in expired if not run.name and not is_live(store, run)}
    staying |= {run_id for (run_id,) in store.query("SELECT run FROM label UNION SELECT origin FROM label")}
    # The run with a suite's highest number is the only record of how often its held-out cases were run.
    looks = sorted((run for run in runs if run.holdout_look), key=lambda run: run.holdout_look)
    staying |= set({run.suite: run.id for run in looks}.values())
    kept = _with_related(staying, by_id)
    # Their baselines stay, but not the baselines' own: in a chain of runs, nothing could ever be deleted.
    baselines = [(by_id[run_id].baseline or {}).get(key) for run_id in kept for key in ("source", "run")]
    baselines += [(by_id[run_id].replay or {}).get("run") for run_id in kept if not by_id[run_id].finished]
    kept |= _with_related(baselines, by_id)
    return [run for run in expired if run.id not in kept]


def _expired(newest_first: list[RunRecord], keep: Retention) -> list[RunRecord]:
    """Return the runs that `keep` no longer covers. A suite's newest run never expires."""
    seen: Counter[tuple[str, str | None]] = Counter()
    expired, now = [], datetime.now(UTC)
    for run in newest_first:
        suite = run.suite, run.path
        seen[suite] += 1
        age = now - datetime.fromisoformat(run.started) if run.started else timedelta()
        if isinstance(keep, int):
            is_old = seen[suite] > keep
        else:
            is_old = seen[suite] > 1 and age.total_seconds() > seconds_in(keep)
        if is_old and (run.finished or age > _TIME_TO_RESUME):
            expired.append(run)
    return expired


def _with_related(ids: Iterable[str | None], by_id: dict[str, RunRecord]) -> set[str]:
    """Return the ids, with those of the variants that ran beside them and of the runs that they regrade."""
    found: set[str] = set()
    waiting = list(ids)
    while waiting:
        if (run := by_id.get(waiting.pop() or "")) and run.id not in found:
            found.add(run.id)
            waiting += [*run.group, run.reference_run, run.regraded_from]
    return found
