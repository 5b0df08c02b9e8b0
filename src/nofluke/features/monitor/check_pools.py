"""The monitor's evidence on single checks, where a drop could hide behind another check's failures."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from nofluke.analysis.check_changes import check_keys
from nofluke.analysis.matching import Pair
from nofluke.analysis.snapshots import CaseStats
from nofluke.core.data import digest
from nofluke.core.patterns import ERROR, FAILED, PASSED, UNGRADED, Patterns, trials_with
from nofluke.features.monitor.pooling import PassRate, Pool


class CheckPools:
    """A pool for each check, over the cases where it passed in a baseline trial that failed another check.

    In any other case, the check cannot drop without the case's pass rate dropping too.
    """

    def __init__(self, pairs: Sequence[Pair], stored: Mapping[str, Any], *, is_recorded: bool) -> None:
        self.pools: dict[str, Pool] = {}  # By a digest of its rows, so an edit starts a new pool.
        self._names: dict[str, str] = {}
        self._rows: dict[str, list[tuple[Pair, int]]] = {}  # Each case, and the check's position in it.
        by_check: dict[tuple[str, int], list[tuple[Pair, int]]] = {}
        for old, new in sorted(pairs, key=lambda pair: pair[0].id):
            for position, check in enumerate(check_keys(new.checks)):
                could_hide = (trial[position] == PASSED and FAILED in trial for trial in old.patterns)
                if old.checks and any(could_hide):
                    by_check.setdefault(check, []).append(((old, new), position))
        for (name, _), rows in by_check.items():
            key = digest([name, [(old.id, old.checks[at].fingerprint) for (old, _), at in rows]])
            baseline = np.array([_row(old.patterns, at) for (old, _), at in rows], dtype=float)
            kept = stored.get(key, {})
            self.pools[key] = Pool.from_stored(PassRate(), baseline, kept, with_runs=not is_recorded)
            self._names[key], self._rows[key] = name, rows

    def add(self, ran: Iterable[Pair]) -> None:
        """Add a run to each pool. A case that did not run, or whose checks were edited, adds no trials."""
        cases = {old.id: new for old, new in ran}
        for key, pool in self.pools.items():
            sums = np.zeros_like(pool.baseline)
            for row, ((old, first), position) in enumerate(self._rows[key]):
                if (new := cases.get(old.id)) and _fingerprints(new) == _fingerprints(first):
                    sums[row] = _row(new.patterns, position)
            pool.add(sums)

    def describe(self, key: str, fallen: Iterable[int]) -> tuple[str, tuple[str, ...]]:
        """Return the name of a pool's check, and the ids of the cases in these rows that are not held out."""
        cases = [new for (_, new), _ in self._rows[key]]
        name = "a check" if all(case.holdout for case in cases) else f"check {self._names[key]}"
        return name, tuple(cases[row].id for row in fallen if not cases[row].holdout)


def _fingerprints(case: CaseStats) -> list[str]:
    return [check.fingerprint for check in case.checks]


def _row(patterns: Patterns, position: int) -> tuple[int, int, int]:
    """Return a check's sums in one case. An ungraded result counts as not passed."""
    passed = trials_with(patterns, position, PASSED)
    return passed + trials_with(patterns, position, FAILED + ERROR + UNGRADED), passed, passed
