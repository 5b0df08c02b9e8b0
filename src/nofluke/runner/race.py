"""Keeps the score of a race: which variants are still in it, and which are dropped at each look."""

from collections.abc import Iterator, Sequence

from nofluke.core.results import RunRecord
from nofluke.runner.progress import Job
from nofluke.stats.race import Count, is_behind, leader_of, looks
from nofluke.store.store import Store

_COUNTS = """
    SELECT position, sum(status = 'passed'), sum(status = 'ungraded'), count(*)
    FROM trial WHERE run = ? AND trial < ? GROUP BY position
"""


class Referee:
    """Drops the variants that are clearly behind, and stores that in their runs.

    A look counts only the trials up to its own, so a resumed race makes the choices of one that never
    stopped. Held-out and quarantined cases play no part.
    """

    def __init__(self, jobs: Sequence[Job], store: Store) -> None:
        self._runs, self._store, self._rival = [job.run for job in jobs], store, jobs[0].rival
        plan = jobs[0].plan
        ranked = {
            position: planned
            for position, planned in enumerate(plan.cases)
            if not planned.case.holdout and planned.id not in plan.suite.gate.quarantine
        }
        self.positions = list(ranked)
        # A variant may do well on only some variations, so all are tried before the first look.
        first = max((len(planned.variations) for planned in ranked.values()), default=1)
        self._looks = looks(max(planned.trials for planned in ranked.values()), first) if ranked else []

    def looks_to_come(self) -> Iterator[int]:
        """Yield the trials a case of each look, for as long as there is a variant that it could drop."""
        last_drop = max((run.race.get("after", 0) for run in self._runs if run.race), default=0)
        for trials in self._looks:
            if trials >= last_drop and self._is_open():
                yield trials

    def _is_open(self) -> bool:
        left = self._left()
        return len(left) > (0 if self._rival else 1) and not any(run.is_finalist for run in left)

    def look(self, trials: int) -> None:
        """Compare the variants on their first `trials` trials of each case, which must all be stored."""
        left = self._left()
        counts = [self._counts(run, trials) for run in left]
        if self._rival:
            leader, leading = self._rival, self._counts(self._rival, trials)
        else:
            at = leader_of(counts)
            leader, leading = left[at], counts[at]
        for run, own in zip(left, counts, strict=True):
            if is_behind(own, leading, len(self._looks)):
                run.race = {"place": "dropped", "behind": leader.variant, "after": trials}
                self._store.update_run(run)

    def name_finalists(self) -> None:
        """Mark the winner or the tied variants. A run that only had a rival to keep up with wins nothing."""
        left = [] if self._rival else self._left()
        for run in left:
            run.race = {"place": "won" if len(left) == 1 else "tied", "finalists": len(left)}
            self._store.update_run(run)

    def _left(self) -> list[RunRecord]:
        return [run for run in self._runs if not run.was_dropped]

    def _counts(self, run: RunRecord, trials: int) -> list[Count]:
        rows = self._store.query(_COUNTS, self._store.number_of(run), trials)
        counts = {position: Count(*numbers) for position, *numbers in rows}
        return [counts[position] for position in self.positions]
