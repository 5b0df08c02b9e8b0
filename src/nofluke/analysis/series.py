"""Holds the counts of a suite's runs compactly, and pools any stretch of them."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from nofluke.analysis.snapshots import DEFINING, CaseStats, RunSnapshot, difference_between
from nofluke.core.fingerprints import only
from nofluke.core.results import StatusCounts, Tally

Numbers = NDArray[np.float64]

_BLOCK_CELLS = 50_000  # Runs times cases, in one array.


class Series:
    """Runs in order. Each version of a case has a number, so that two are never pooled."""

    def __init__(self) -> None:
        self._versions: list[CaseStats] = []
        self._numbers: dict[str, list[int]] = {}  # Of each case's versions, by its id.
        # For each run, a row for each case: its version, and its passed, failed and ungraded trials.
        self._runs: list[NDArray[np.int32]] = []

    def __len__(self) -> int:
        return len(self._runs)

    def add(self, tallies: Sequence[Tally]) -> bool:
        """Append a run. Return False and leave it out if none of its trials was graded."""
        rows = []
        for tally in tallies:
            if not tally.case.quarantine:
                counts = tally.without_pairwise or tally.outcomes
                rows.append(
                    (self._number(tally), counts.passed, counts.failed + counts.error, counts.ungraded)
                )
        if not any(passed or failed for _, passed, failed, _ in rows):
            return False
        self._runs.append(np.array(rows, dtype=np.int32))
        return True

    def _number(self, tally: Tally) -> int:
        case = tally.case
        numbers = self._numbers.setdefault(case.id, [])
        for number in numbers[:-21:-1]:  # A case that is edited in every run must not make this quadratic.
            if not difference_between(self._versions[number].fingerprints, case.fingerprints):
                self._versions[number].holdout |= case.holdout
                return number
        numbers.append(len(self._versions))
        fingerprints = only(case.fingerprints, DEFINING)
        self._versions.append(CaseStats(id=case.id, fingerprints=fingerprints, holdout=case.holdout))
        return numbers[-1]

    @property
    def trials_a_case(self) -> float:
        """Return how many trials a case has in a typical run."""
        return float(np.median([run[:, 1:].sum() / len(run) for run in self._runs]))

    def pooled(self, start: int, end: int) -> RunSnapshot:
        """Pool the trials of each case, from the runs in which it was the same as in the newest."""
        rows = np.concatenate(self._runs[start:end][::-1])
        numbers, newest, places = np.unique(rows[:, 0], return_index=True, return_inverse=True)
        sums = np.zeros((len(numbers), 3), dtype=np.int64)
        np.add.at(sums, places, rows[:, 1:])
        cases: dict[str, CaseStats] = {}
        for at in np.argsort(newest):
            version = self._versions[numbers[at]]
            if version.id not in cases:
                passed, failed, ungraded = sums[at].tolist()
                cases[version.id] = CaseStats(
                    id=version.id,
                    outcomes=StatusCounts(passed=passed, failed=failed, ungraded=ungraded),
                    fingerprints=version.fingerprints,
                    holdout=version.holdout,
                )
        return RunSnapshot("the runs before", cases)

    def running_totals(self, start: int, end: int) -> Iterator[Numbers]:
        """Yield the totals of the first 0, 1, 2... of these runs, for a block of cases at a time.

        The axes are the number of runs, the case, and passed, failed or ungraded. A case that only one of the
        runs has cannot be compared, and is left out.
        """
        runs = self._runs[start:end]
        rows = np.concatenate(runs)
        positions = np.repeat(np.arange(1, len(runs) + 1), [len(run) for run in runs])
        _, places, times = np.unique(rows[:, 0], return_inverse=True, return_counts=True)
        kept = np.flatnonzero(times[places] > 1)
        kept = kept[np.argsort(places[kept], kind="stable")]
        shared, columns = np.unique(places[kept], return_inverse=True)
        width = max(1, _BLOCK_CELLS // len(runs))
        for first in range(0, len(shared), width):
            block = slice(*np.searchsorted(columns, [first, first + width]))
            counts = np.zeros((len(runs) + 1, min(width, len(shared) - first), 3))
            counts[positions[kept[block]], columns[block] - first] = rows[kept[block], 1:]
            yield counts.cumsum(axis=0)
