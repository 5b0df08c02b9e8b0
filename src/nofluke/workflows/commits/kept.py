"""Gives a report the trials of the commit that a run was compared with."""

from typing import Any

from nofluke.core.results import CaseRecord, RunRecord, TrialRecord
from nofluke.store.store import Store
from nofluke.store.trials import trials_of_case


class KeptAtCommit:
    def __init__(self, run: RunRecord, store: Store) -> None:
        self._run, self._store = run, store
        self._positions = {case.id: position for position, case in enumerate(store.cases(run))}

    def trials(self, case: CaseRecord) -> list[TrialRecord]:
        if case.holdout or case.id not in self._positions:
            return []
        return list(trials_of_case(self._store, self._run, self._positions[case.id]))

    def outputs(self, case: CaseRecord) -> list[Any]:
        return [trial.trace.output for trial in self.trials(case) if trial.status == "passed"]
