"""Plans the next round of `trials: auto` for two runs that grow together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nofluke.analysis.interleaved import InterleavedComparison
from nofluke.analysis.snapshots import snapshot_of
from nofluke.core.results import RunRecord
from nofluke.store.store import Store
from nofluke.store.tallies import tallies_of


def plan_more_for_both(before: RunRecord, after: RunRecord, store: Store) -> bool:
    """Store the next round's plan in both runs. Return False if there is none, as the answer is clear."""
    planned = {case.id: case.trials for case in store.cases(before)}
    # The last sitting may have ended between storing one run's plan and the other's.
    if grow([after], store, planned, before.rounds):
        return True
    old, new = (replace(snapshot_of(run, tallies_of(store, run)), finished=True) for run in (before, after))
    comparison = InterleavedComparison(old, new)
    if not comparison.pairs:
        return False
    rounds, trials = comparison.next_trials()
    wanted = {new.id: count for (_, new), count in zip(comparison.pairs, trials, strict=True)}
    return grow([before, after], store, wanted, [rounds.first, rounds.now, int(rounds.method)])


def grow(
    runs: Sequence[RunRecord], store: Store, trials: Mapping[str, int], rounds: list[int] | None
) -> bool:
    """Raise the planned trials of stored runs, by case id. Return whether anything changed."""
    has_changed = False
    for run in runs:
        grown = {
            position: replace(case, trials=trials[case.id])
            for position, case in enumerate(store.cases(run))
            if not case.skipped and trials.get(case.id, 0) > case.trials
        }
        if grown or rounds != run.rounds:
            run.rounds, run.finished, has_changed = rounds, False, True
            store.update_run(run, grown.items())
    return has_changed
