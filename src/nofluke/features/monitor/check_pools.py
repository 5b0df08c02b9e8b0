"""The monitor's evidence on checks whose fall the pass rate could hide."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from nofluke.analysis.check_changes import check_keys
from nofluke.analysis.matching import Pair
from nofluke.analysis.snapshots import CaseStats
from nofluke.core.data import digest
from nofluke.core.patterns import ERROR, FAILED, PASSED, UNGRADED, Patterns, trials_with
from nofluke.features.monitor.pooling import Pool, Rate


class CheckPools:
    """A pool for each check, over the cases where it passed in a trial of the baseline that failed another.

    In any other case, the check cannot fall without the case's own pass rate falling too.
    """

    def __init__(self) -> None:
        self.pools: dict[str, Pool] = {}  # By a digest of its rows, so that an edit starts it afresh.
        self._names: dict[str, str] = {}
        self._rows: dict[str, list[tuple[Pair, int]]] = {}  # Each case, and the check's position in it.

    def start(self, pairs: Sequence[Pair], remembered: Mapping[str, Any], *, replayed: bool) -> None:
        by_check: dict[tuple[str, int], list[tuple[Pair, int]]] = {}
        for old, new in sorted(pairs, key=lambda pair: pair[0].id):
            for position, check in enumerate(check_keys(new.checks) if old.checks else ()):
                if any(pattern[position] == PASSED and FAILED in pattern for pattern in old.patterns):
                    by_check.setdefault(check, []).append(((old, new), position))
        for (name, _), rows in by_check.items():
            key = digest([name, [(old.id, old.checks[at].fingerprint) for (old, _), at in rows]])
            baseline = np.array([_row(old.patterns, at) for (old, _), at in rows], dtype=float)
            self.pools[key] = Pool.restored(Rate(), baseline, remembered.get(key, {}), with_runs=not replayed)
            self._names[key], self._rows[key] = name, rows

    def add(self, ran: Iterable[Pair]) -> None:
        cases = {old.id: new for old, new in ran}
        for key, pool in self.pools.items():
            rows = [
                _row(new.patterns, at)
                if (new := cases.get(old.id)) and _marks(new) == _marks(first)
                else (0, 0, 0)
                for (old, first), at in self._rows[key]
            ]
            pool.add(np.array(rows, dtype=float))

    def describe(self, key: str, fallen: Iterable[int]) -> tuple[str, tuple[str, ...]]:
        """Return what to call a pool's check, and the ids of the cases in these rows that may be named."""
        cases = [new for (_, new), _ in self._rows[key]]
        name = "a check" if all(case.holdout for case in cases) else f"check {self._names[key]}"
        return name, tuple(cases[row].id for row in fallen if not cases[row].holdout)

    def to_data(self) -> dict[str, Any]:
        return {key: pool.to_data() for key, pool in self.pools.items()}


def _marks(case: CaseStats) -> list[str]:
    return [check.fingerprint for check in case.checks]


def _row(patterns: Patterns, position: int) -> tuple[int, int, int]:
    """An ungraded result is no pass, as for a whole case."""
    passed = trials_with(patterns, position, PASSED)
    return passed + trials_with(patterns, position, FAILED + ERROR + UNGRADED), passed, passed
