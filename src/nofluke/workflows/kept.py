"""Finds what a baseline kept of each case, so that a report can show what the agent did before."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from nofluke.analysis.baseline_entries import stats_from_data, stats_to_data
from nofluke.core.errors import NoflukeError
from nofluke.core.fingerprints import same_content
from nofluke.core.results import METRICS, CaseRecord, RunRecord, TrialRecord
from nofluke.core.secrets import redact_data
from nofluke.loading.baseline_file import BaselineEntry, read_baseline_file
from nofluke.store.store import Store
from nofluke.workflows.baselines.saved_traces import TraceFinder
from nofluke.workflows.records import from_store

_MEASURES = ("passed", "trials", "patterns", *METRICS)


class KeptInFile:
    """The traces and outputs behind a baseline file's own cases. A held-out case has none."""

    def __init__(self, path: Path, store: Store | None) -> None:
        self._path, self._finder = path, TraceFinder(path, store)

    def trials(self, case: CaseRecord) -> list[TrialRecord]:
        entry = None if case.holdout else self._entry_of(case)
        saved = self._finder.find(entry) if entry else None
        return saved.trials if saved else []

    def outputs(self, case: CaseRecord) -> list[Any]:
        entry = None if case.holdout else self._entry_of(case)
        return list(redact_data(entry.stats.outputs)) if entry else []

    def _entry_of(self, case: CaseRecord) -> BaselineEntry | None:
        return self._entries.get(case.id)

    @cached_property
    def _entries(self) -> dict[str, BaselineEntry]:
        with suppress(NoflukeError):  # A stored run is still shown when its baseline file is gone.
            return read_baseline_file(self._path).entries
        return {}


class KeptForRun(KeptInFile):
    """The same, for the baseline as it was when a run was compared with it."""

    def __init__(self, run: RunRecord, store: Store) -> None:
        assert run.baseline is not None
        super().__init__(_baseline_path(run, store), store)
        self._run, self._baseline, self._store = run, run.baseline, store

    def trials(self, case: CaseRecord) -> list[TrialRecord]:
        trials, copy = super().trials(case), case.baseline or {}
        passed = sum(trial.status == "passed" for trial in trials)
        # An entry of a stored run may count a pairwise loss as a pass, so this is not an equality.
        return trials if passed <= copy.get("passed", 0) else []

    def _entry_of(self, case: CaseRecord) -> BaselineEntry | None:
        if not (copy := case.baseline) or not same_content(copy.get("fingerprints", {}), case.fingerprints):
            return None
        old_id = self._baseline.get("renamed", {}).get(case.id, case.id)
        entry = self._entries.get(old_id) or self._entries.get(case.id)
        if entry and entry.run not in self._later_runs:
            saved = stats_to_data(entry.stats)
            if all(saved.get(key) == copy.get(key) for key in _MEASURES):
                return entry
        # There is no file, or `accept` has changed it since. The earlier run may still be in the store.
        return BaselineEntry(replace(stats_from_data(copy), id=old_id), self._baseline.get("run"))

    @cached_property
    def _later_runs(self) -> set[str]:
        """Return the ids of this run and of those after it, none of which can be its baseline."""
        newest_first = [run.id for run in self._store.runs()]
        return set(newest_first[: newest_first.index(self._run.id) + 1])


def _baseline_path(run: RunRecord, store: Store) -> Path:
    """Return where a run's baseline file is. If its baseline is a stored run, there is no such file."""
    assert run.baseline is not None
    if store.path and (source := run.baseline.get("source")):
        return from_store(source, store.path)
    if store.path and run.path and (name := run.gate.get("baseline")):
        return from_store(run.path, store.path).parent / str(name)
    return Path(run.baseline["label"])
