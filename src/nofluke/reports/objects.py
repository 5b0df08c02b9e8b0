"""A run's cases, trials and checks as the typed objects that the Python API returns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, overload

from nofluke.analysis.check_rates import sums_of_tally
from nofluke.analysis.summary import Summary
from nofluke.core.data import count
from nofluke.core.results import Status, Tally
from nofluke.core.score import CheckResult
from nofluke.core.trace import Trace
from nofluke.stats import intervals
from nofluke.store.store import Store
from nofluke.store.trials import finished_trials, one_trial
from nofluke.traces.answer import RAW_OUTPUT


class Intervals(NamedTuple):
    """The 95% intervals of a pass rate, each as `(low, high)`."""

    these_cases: tuple[float, float]  # For more trials of the same cases.
    similar_cases: tuple[float, float]  # For new cases like them.


@dataclass(frozen=True, kw_only=True, slots=True)
class FinishedTrial:
    """One trial of a run: what the agent was asked, what it did, and how that was graded."""

    case: str
    index: int
    variant: str | None = field(repr=False)
    status: Status
    score: float | None = field(repr=False)
    reason: str
    input: Any = field(repr=False)
    expected: Any = field(repr=False)
    meta: dict[str, Any] = field(repr=False)
    checks: list[CheckResult] = field(repr=False)
    trace: Trace = field(repr=False)
    top_up: bool = field(repr=False)

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def output(self) -> Any:
        return self.trace.output

    @property
    def cost(self) -> float | None:
        return self.trace.cost


@dataclass(frozen=True, kw_only=True, slots=True)
class CaseSummary:
    """One case of a run, and how its trials ended."""

    id: str
    variant: str | None = field(repr=False)
    state: str
    passed: int
    failed: int
    error: int
    ungraded: int
    pass_rate: float | None = field(repr=False)
    interval: tuple[float, float] | None = field(repr=False)
    score: float | None = field(repr=False)
    cost: float | None = field(repr=False)
    input: Any = field(repr=False)
    expected: Any = field(repr=False)
    meta: dict[str, Any] = field(repr=False)
    tags: list[str] = field(repr=False)
    quarantine: str | None = field(repr=False)
    trials: Sequence[FinishedTrial] = field(repr=False, compare=False)


@dataclass(frozen=True, kw_only=True, slots=True)
class CheckSummary:
    """The checks of one name, averaged over the cases that have them. None if they never ran."""

    name: str
    pass_rate: float | None
    mean: float | None
    intervals: Intervals | None = field(repr=False)


class RunReader:
    """Makes the objects of one run. It holds the summary, and opens the store only to read trials."""

    def __init__(self, summary: Summary, store: Path | Store) -> None:
        """`store` is an open one if it is temporary, as for a file of outcomes."""
        self.summary, self._store = summary, store

    def open(self) -> AbstractContextManager[Store]:
        return Store(self._store) if isinstance(self._store, Path) else nullcontext(self._store)

    @cached_property
    def indexes(self) -> dict[int, list[int]]:
        """Return the indexes of the finished trials of each case that is not held out, by its position."""
        tallies = enumerate(self.summary.tallies)
        found: dict[int, list[int]] = {at: [] for at, tally in tallies if not tally.case.holdout}
        with self.open() as store:
            for position, index in sorted(finished_trials(store, self.summary.run)):
                if position in found:
                    found[position].append(index)
        return found

    def trial(self, store: Store, position: int, index: int) -> FinishedTrial:
        record = one_trial(store, self.summary.run, position, index)
        assert record is not None
        case = self.summary.tallies[position].case
        own_meta = {key: value for key, value in record.trace.meta.items() if key != RAW_OUTPUT}
        # A check that had nothing to compare with is stored as a pass of weight 0, but it saw nothing.
        for at, grade in enumerate(record.grades):
            if grade.check in case.skipped_checks and not case.weights[at]:
                record.grades[at] = grade._replace(passed=None, value=0.0)
        if not record.grades and record.status in ("passed", "failed"):  # A pytest test is its own check.
            passed = record.status == "passed"
            record.grades = [CheckResult(name, passed, float(passed), record.reason) for name in case.checks]
        return FinishedTrial(
            case=case.id,
            index=index,
            variant=self.summary.run.variant,
            status=record.status,
            score=record.score,
            reason=record.reason,
            input=deepcopy(case.variations[record.variation]) if case.variations else None,
            expected=deepcopy(case.expected),
            meta=deepcopy(case.meta) | own_meta,
            checks=record.grades,
            trace=record.trace,
            top_up=index >= (case.fixed or case.trials),
        )

    def cases(self) -> Iterator[CaseSummary]:
        whole, fixed, _ = self.summary.all_tallies
        for position, (tally, rated) in enumerate(zip(whole, fixed, strict=True)):
            if not tally.case.holdout:
                yield self._case(position, tally, rated)

    def _case(self, position: int, tally: Tally, rated: Tally) -> CaseSummary:
        """`rated` lacks the trials that `trials: auto` added because the case looked worse."""
        case, trials, cost, score = tally.case, rated.outcomes.total, tally.sums["cost"], rated.sums["score"]
        rate = rated.outcomes.passed / trials if trials else None
        return CaseSummary(
            id=case.id,
            variant=self.summary.run.variant,
            state=tally.state,
            **asdict(tally.outcomes),
            pass_rate=rate,
            interval=None if rate is None else intervals.binomial(rate, trials),
            score=score.total / trials if score.known else None,
            cost=round(cost.total, 12) if 0 < cost.known == tally.outcomes.total else None,
            input=deepcopy(next(iter(case.variations), None)),
            expected=deepcopy(case.expected),
            meta=deepcopy(case.meta),
            tags=list(case.tags),
            quarantine=case.quarantine,
            trials=StoredTrials([self], position),
        )

    def checks(self) -> dict[str, CheckSummary]:
        counts: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        for tally in self.summary.rated:
            for name, sums in sums_of_tally(tally).items():
                counts[name].append((sums.passed, sums.trials))
        checks = {}
        for name, (rate, mean) in self.summary.checks.items():
            cases = counts[name]
            ranges = (
                Intervals(intervals.these_cases(cases), intervals.similar_cases(cases)) if cases else None
            )
            checks[name] = CheckSummary(name=name, pass_rate=rate, mean=mean, intervals=ranges)
        return checks


_Key = tuple[RunReader, int, int]  # With the case's position and the trial's index.


class StoredTrials(Sequence[FinishedTrial]):
    """The trials of some runs, or of one case of a run. Each is read from the store when it is asked for."""

    def __init__(self, readers: Sequence[RunReader], position: int | None = None) -> None:
        self._readers, self._position = readers, position

    @cached_property
    def _keys(self) -> list[_Key]:
        return [
            (reader, position, index)
            for reader in self._readers
            for position in (reader.indexes if self._position is None else [self._position])
            for index in reader.indexes[position]
        ]

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[FinishedTrial]:
        return _read(self._keys)

    @overload
    def __getitem__(self, at: int) -> FinishedTrial: ...

    @overload
    def __getitem__(self, at: slice) -> list[FinishedTrial]: ...

    def __getitem__(self, at: int | slice) -> FinishedTrial | list[FinishedTrial]:
        if isinstance(at, slice):
            return list(_read(self._keys[at]))
        (trial,) = _read([self._keys[at]])
        return trial

    def __repr__(self) -> str:
        return f"<{count(len(self), 'trial')}>"


def _read(keys: list[_Key]) -> Iterator[FinishedTrial]:
    for reader, of_one_run in groupby(keys, lambda key: key[0]):
        with reader.open() as store:
            for _, position, index in of_one_run:
                yield reader.trial(store, position, index)
