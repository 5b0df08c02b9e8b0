"""Plans the next round of `trials: auto` from the results so far."""

from dataclasses import replace

from nofluke.analysis.baseline_entries import baseline_of
from nofluke.analysis.comparison import SnapshotComparison
from nofluke.analysis.snapshots import snapshot_of
from nofluke.core.results import RunRecord
from nofluke.stats.decision import Method
from nofluke.store.store import Store
from nofluke.store.tallies import tallies_of


def plan_more(run: RunRecord, store: Store) -> dict[int, int] | None:
    """Return the new number of trials for each case that gets more, or None once the answer is clear.

    The plan depends only on stored results, and is stored before it is carried out. So a resumed run makes
    the same choices as one that never stopped.
    """
    tallies = tallies_of(store, run)
    baseline, side = baseline_of(run, tallies), snapshot_of(run, tallies)
    if baseline is None or side.rounds is None:
        return None
    if run.finished and side.rounds.method == Method.ORIGINAL:  # Today's method could change its verdict.
        return None
    comparison = SnapshotComparison(baseline, side)
    if not comparison.pairs:
        return None
    calls = [tally.replay for tally in tallies.whole if tally.replay]
    if replayed := sum(one.replayed for one in calls):
        live = sum(one.live for one in calls)
        rounds, trials = comparison.next_trials_with_replay(live / (live + replayed))
    else:
        rounds, trials = comparison.next_trials()
    wanted = {new.id: count for (_, new), count in zip(comparison.pairs, trials, strict=True)}
    grown = {
        position: replace(case, trials=wanted[case.id])
        for position, case in enumerate(tally.case for tally in tallies.whole)
        if not case.skipped and wanted.get(case.id, 0) > case.trials
    }
    if grown or rounds != side.rounds:
        run.rounds = [rounds.first, rounds.now, int(rounds.method)]
        store.update_run(run, grown.items())
    if not grown and rounds.now == side.rounds.now:
        return None
    return {position: case.trials for position, case in grown.items()}
