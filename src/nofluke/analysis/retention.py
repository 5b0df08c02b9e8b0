"""Choose the stored runs that pruning may delete."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from nofluke.core.monitoring import seconds_in
from nofluke.core.results import RunRecord

_TIME_TO_RESUME = timedelta(days=1)


def expired(runs: Sequence[RunRecord], keep: int | str, now: datetime) -> list[RunRecord]:
    """Return the runs beyond `keep`, a number of runs per suite or a duration. `runs` are newest first."""
    seen: Counter[tuple[str, str | None]] = Counter()
    old = []
    for run in runs:
        seen[suite := (run.suite, run.path)] += 1
        age = now - datetime.fromisoformat(run.started) if run.started else timedelta()
        if isinstance(keep, int):
            past = seen[suite] > keep
        else:
            past = seen[suite] > 1 and age.total_seconds() > seconds_in(keep)
        if past and (run.finished or age > _TIME_TO_RESUME):
            old.append(run)
    return old


def unneeded(old: Sequence[RunRecord], runs: Sequence[RunRecord], in_use: set[str]) -> list[RunRecord]:
    """Return those of `old` that have no name, are not `in_use`, and are needed by no run that stays."""
    by_id = {run.id: run for run in runs}
    # The run with the highest number is the only record of how often held-out cases were looked at.
    by_look = sorted(runs, key=lambda run: run.holdout_look)
    counters = {run.suite: run.id for run in by_look if run.holdout_look}
    wanted = (by_id.keys() - {run.id for run in old if not run.name}) | in_use | set(counters.values())
    kept = _with_related(wanted, by_id)
    # Keep their baselines, but not the baselines' baselines, or a chain of runs could never be pruned.
    baselines = [(by_id[run_id].baseline or {}).get(key) for run_id in kept for key in ("source", "run")]
    kept |= _with_related(baselines, by_id)
    return [run for run in old if run.id not in kept]


def _with_related(ids: Iterable[str | None], by_id: dict[str, RunRecord]) -> set[str]:
    """Return the ids with those of the variants that ran beside them, and of the runs that they regrade."""
    found: set[str] = set()
    waiting = list(ids)
    while waiting:
        if (run := by_id.get(waiting.pop() or "")) and run.id not in found:
            found.add(run.id)
            waiting += [*run.group, run.reference_run, run.regraded_from]
    return found
