"""A run's summary together with its store, from which reports read single trials."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from nofluke.analysis.summary import Summary
from nofluke.core.errors import NoflukeError, suggest
from nofluke.core.results import CaseRecord, TrialRecord
from nofluke.store.store import Store
from nofluke.store.trials import one_trial, trials_of, trials_of_case


class Kept(Protocol):
    """What a baseline kept of each case: its trials and its passing outputs. Either may be missing."""

    def trials(self, case: CaseRecord) -> list[TrialRecord]: ...

    def outputs(self, case: CaseRecord) -> list[Any]: ...


@dataclass(frozen=True)
class Result:
    summary: Summary
    store: Store
    kept: Callable[[], Kept | None] = lambda: None  # Of its baseline, or of the baseline file that it is.

    def case_of(self, trial: TrialRecord) -> CaseRecord:
        return self.summary.tallies[trial.case].case

    def position_of(self, case_id: str) -> int:
        """Return a case's position. Raise if there is no such case, or it is held out."""
        ids = [tally.case.id for tally in self.summary.tallies]
        if case_id not in ids:
            visible = [tally.case.id for tally in self.summary.visible]
            fix = suggest(case_id, visible)
            raise NoflukeError(f"run {self.summary.run.id} has no case {case_id!r}", fix)
        if self.summary.tallies[ids.index(case_id)].case.holdout:
            fix = "to study it, set `holdout: false` on it"
            raise NoflukeError(f"case {case_id!r} is held out, so only totals are shown", fix)
        return ids.index(case_id)

    def trials(self, position: int | None = None) -> Iterator[TrialRecord]:
        run = self.summary.run
        return trials_of(self.store, run) if position is None else trials_of_case(self.store, run, position)

    def trial(self, position: int, index: int) -> TrialRecord | None:
        return one_trial(self.store, self.summary.run, position, index)
