"""Storing a session's marked tests as one run. Under xdist, every worker writes to the same run."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from nofluke.agents.sdks import otel
from nofluke.core.case import KIND_TRIALS
from nofluke.core.errors import NoflukeError
from nofluke.core.plan import Selection
from nofluke.core.results import CaseRecord, RunRecord, TrialRecord
from nofluke.core.secrets import hide_environment, redact_configured
from nofluke.pytest_plugin import RUN_ID, is_marked
from nofluke.pytest_plugin.marker import case_of
from nofluke.pytest_plugin.settings import options_of
from nofluke.store.records import selection_to_stored
from nofluke.store.store import Store
from nofluke.store.writer import TrialWriter
from nofluke.workflows.records import git_commit

SUITE = "pytest"

_RECORDER = pytest.StashKey["SessionRecorder"]()


class SessionRecorder:
    def __init__(self, session: pytest.Session) -> None:
        """Plan the run. This uses the disk and git now, before a test's fixtures can patch them."""
        hide_environment()
        otel.listen()
        config, self._options = session.config, options_of(session.config)
        self._positions: dict[pytest.Item, int] = {}
        self._cases: list[CaseRecord] = []
        self._refused: dict[pytest.Item, NoflukeError] = {}
        for item in filter(is_marked, session.items):
            assert isinstance(item, pytest.Function)
            self._plan(item)
        run_id, seed = config.stash[RUN_ID], self._options.seed
        # Tests that were picked for having failed would seem to improve by luck alone.
        picked = [case.id for case in self._cases] if config.getoption("lf", False) else []
        self.run = RunRecord(
            id=run_id,
            suite=SUITE,
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            name=self._options.name,
            seed=int(run_id, 16) % 2**31 if seed is None else seed,  # The same in every worker.
            git_commit=git_commit(config.rootpath),
            selection=selection_to_stored(Selection(cases=picked, trials=self._options.trials)),
            warnings=list(self._warnings()),
        )
        self._store = Store(self._options.store, create=True)
        self._writer: TrialWriter | None = None
        config.add_cleanup(self._store.__exit__)

    @classmethod
    def of(cls, session: pytest.Session) -> "SessionRecorder":
        if _RECORDER not in session.stash:
            session.stash[_RECORDER] = cls(session)
        return session.stash[_RECORDER]

    def _plan(self, item: pytest.Function) -> None:
        forced = self._options.trials
        try:
            case = case_of(item, forced if isinstance(forced, int) else None)
        except NoflukeError as error:  # Its one trial never runs, so the run cannot pass.
            case = CaseRecord(id=redact_configured(item.nodeid), trials=1, variations=[None])
            self._refused[item] = error
        self._positions[item] = len(self._cases)
        self._cases.append(case)

    def _warnings(self) -> Iterator[str]:
        if any(case.trials == 1 for case in self._cases if case.gate):
            yield "with 1 trial, a test that is flaky cannot be told from one that is sound or broken"
        if any(case.kind and case.trials < KIND_TRIALS[case.kind] for case in self._cases):
            yield "--nofluke-trials cut the trials of tests with a `kind`, so they prove less"

    def case(self, item: pytest.Function) -> tuple[int, CaseRecord]:
        """Return the test's position in the run, and its case. Raise NoflukeError for a bad marker."""
        if item in self._refused:
            raise self._refused[item]
        if item not in self._positions:
            raise NoflukeError(
                f"{item.nodeid} was marked after the first trial had run", "add the marker during collection"
            )
        return self._positions[item], self._cases[self._positions[item]]

    def begin(self) -> TrialWriter:
        """Store the run on first use, so that a session whose tests are all skipped leaves none."""
        if self._writer is None:
            with suppress(sqlite3.IntegrityError):  # Another worker was first.
                self._store.add_run(self.run, self._cases)
            self._writer = TrialWriter(self._store, self.run)
        return self._writer

    def add(self, trials: list[TrialRecord]) -> None:
        """Store the trials now. A writer thread might run while a test has the clock or disk patched."""
        writer = self.begin()
        for trial in trials:
            writer.add(trial)
        writer.flush()
