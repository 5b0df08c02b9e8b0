"""Testing an endless series of runs against one baseline.

A test at 5% in each run would raise false alarms every day, and still miss a slow decline. So the
newest 1, 2, 4... runs are added up, and each sum is tested at a far lower level. Trials are assumed
to be independent. These are two-sample tests, not a control chart around the baseline's rate: the
baseline's own sampling error never averages out, so enough runs would prove any baseline wrong.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from nofluke.stats import means
from nofluke.stats.exact import Table, adjusted_fall_ps, fall_p, overall_ps
from nofluke.stats.means import Sample

WINDOWS = (1, 2, 4, 8, 16, 32)  # How many of the newest runs are added up.
ALARM = 1e-4  # The one-sided significance level of each test of each window.
_FURTHER_DROP = 1e-6  # For a second drop within an incident, which no extra run confirms.
_CONFIRM_LEVEL = 0.01  # A single run that is worse at this level gets a second run.
_RECOVERY_LEVEL = 0.1  # Runs that are not worse even at this level look normal.

Sums = NDArray[np.float64]  # A row for each case: how many values, their sum, and the sum of their squares.
CaseKey = TypeVar("CaseKey", str, int)  # A case's id, or its row.


class PassRate:
    """Exact tests of values that are 1 for a pass and 0 otherwise."""

    lasting = 0

    def fell(self, before: Sums, after: Sums, level: float) -> bool:
        """Tell whether the rate dropped at this significance level, overall or in any one case."""
        trials, passes = np.maximum(before[:, 0] + after[:, 0], 2), before[:, 1] + after[:, 1]
        share = after[:, 0] / trials
        missing = passes * share - after[:, 1]
        variance = share * before[:, 0] * passes * (trials - passes) / (trials * (trials - 1))
        # The exact tests are slow, so skip them where the normal approximation is far from significant.
        threshold = -NormalDist().inv_cdf(level) - 1
        may_have_fallen = missing.sum() > threshold * np.sqrt(variance.sum())
        if may_have_fallen and overall_ps(_tables(before, after))[0] <= level:
            return True
        case_may_have_fallen = (missing > threshold * np.sqrt(variance)).any()
        return bool(case_may_have_fallen and _fallen_rows(before, after, level))

    def rose(self, before: Sums, after: Sums, level: float) -> bool:
        return self.fell(after, before, level)

    def looks_normal(self, baseline: Sums, after: Sums) -> bool:
        return not self.fell(baseline, after, _RECOVERY_LEVEL)


@dataclass(frozen=True)
class LowerIsBetter:
    """A t-test of a metric such as cost. It may rise by the share `allowed`, or by under `smallest`."""

    allowed: float
    smallest: float = 0
    lasting: int = 1  # How many of the newest runs must each look bad before their sum is tested.

    def fell(self, before: Sums, after: Sums, level: float) -> bool:
        if self.looks_normal(before, after):
            return False
        pairs = [(old.scaled(1 + self.allowed), new) for old, new in _samples(before, after)]
        return means.shift(pairs).p / 2 <= level

    def rose(self, before: Sums, after: Sums, level: float) -> bool:
        old, new = _means_of(before, after)
        return new < old and means.shift(_samples(before, after)).p / 2 <= level

    def looks_normal(self, baseline: Sums, after: Sums) -> bool:
        old, new = _means_of(baseline, after)
        return new <= old * (1 + self.allowed) * (1 + 1e-5) or new - old < self.smallest


Measure = PassRate | LowerIsBetter  # How to test one metric. `fell` means it got worse, and `rose` better.


@dataclass
class Pool:
    """One metric's recent runs. In each round, `add` a run, and another if `is_suspicious`, then `settle`."""

    measure: Measure
    baseline: Sums
    runs: list[Sums] = field(default_factory=list)  # Oldest first. While alarmed, those since the drop.
    alarmed: bool = False
    wary_for: int = 0  # How many runs must pass before another one-run blip is ignored.
    fell_further: bool = False  # It dropped again in this round, which an open incident must not hide.

    @classmethod
    def from_stored(
        cls, measure: Measure, baseline: Sums, stored: Mapping[str, Any], *, with_runs: bool
    ) -> Self:
        """Make a pool from what `to_stored` returned in the last round, which may be empty."""
        runs = [np.array(run) for run in stored.get("runs", [])] if with_runs else []
        return cls(measure, baseline, runs, stored.get("alarmed", False), stored.get("wary_for", 0))

    def to_stored(self) -> dict[str, Any]:
        return {"runs": np.array(self.runs).tolist(), "alarmed": self.alarmed, "wary_for": self.wary_for}

    def add(self, run: Sums) -> None:
        self.runs = [*self.runs, run][-WINDOWS[-1] :]
        self.wary_for = max(0, self.wary_for - 1)

    def total(self, newest: int = WINDOWS[-1]) -> Sums:
        """Add up the newest runs, or by default all of them."""
        total: Sums = np.add.reduce(self.runs[-newest:])
        return total

    def means(self) -> tuple[float, float]:
        return _means_of(self.baseline, self.total())

    def fallen_rows(self) -> list[int]:
        return _fallen_rows(self.baseline, self.total(), ALARM)

    def fell_suddenly(self) -> bool:
        return self.measure.fell(self.baseline, self.total(2), ALARM)

    def is_suspicious(self) -> bool:
        if self.alarmed:
            return False
        alone = self.measure.lasting <= 1 and self.measure.fell(self.baseline, self.runs[-1], _CONFIRM_LEVEL)
        return alone or self._bad_window() is not None

    def settle(self) -> None:
        """Raise or clear the alarm, once the round's runs have been added."""
        self.fell_further = False
        if self.alarmed:
            last, whole = self.runs[-1], self.total()
            if window := self._recovered_window():
                self.runs, self.alarmed = self.runs[-window:], False
            elif isinstance(self.measure, PassRate) and self.measure.fell(whole - last, last, _FURTHER_DROP):
                self.runs, self.fell_further = [last], True
        elif window := self._bad_window():
            self.runs = self.runs[-window:]
            if window == 2 and not self.wary_for and self._recovered_window() == 1:
                # The second run was normal. Ignoring every such blip would hide an intermittent fault.
                self.runs, self.wary_for = self.runs[-1:], WINDOWS[-1]
            else:
                self.alarmed = True

    def _windows(self) -> list[int]:
        return [*(window for window in WINDOWS if window < len(self.runs)), len(self.runs)]

    def _bad_window(self) -> int | None:
        """Return the smallest window that shows a drop, or None."""
        measure, baseline = self.measure, self.baseline
        latest = self.runs[-measure.lasting :] if measure.lasting else []
        if len(latest) < measure.lasting or any(measure.looks_normal(baseline, run) for run in latest):
            return None
        sums = np.cumsum(self.runs[::-1], axis=0)
        return next((runs for runs in self._windows() if measure.fell(baseline, sums[runs - 1], ALARM)), None)

    def _recovered_window(self) -> int | None:
        """Return the smallest window that looks normal and is clearly better than the runs before it."""
        whole = self.total()
        for window in self._windows():
            recent = self.total(window)
            improved = window == len(self.runs) or self.measure.rose(whole - recent, recent, ALARM)
            if improved and self.measure.looks_normal(self.baseline, recent):
                return window
        return None


def still_fallen(
    known: Set[CaseKey], regressed: Sequence[Set[CaseKey]], newest: Mapping[CaseKey, Table]
) -> set[CaseKey]:
    """Return the cases that count as regressed after a round, by each run's own test of single cases.

    `regressed` has that test's cases for each run of the round, and `newest` each case's counts in the
    last run. A case joins those `known` by regressing in both runs, and leaves once it looks normal.
    The pools are slow to see this under `trials: auto`, as they may not count a case's extra trials.
    """
    confirmed = set(regressed[0] & regressed[1]) if len(regressed) > 1 else set()
    tables = {case: newest[case] for case in known if case in newest}
    return confirmed | {
        case for case, table in tables.items() if not table[1][0] or fall_p(table) <= _RECOVERY_LEVEL
    }


def _means_of(before: Sums, after: Sums) -> tuple[float, float]:
    """Return the mean of the cases' means before and after, over the cases that have both."""
    both = (before[:, 0] > 0) & (after[:, 0] > 0)
    if not both.any():
        return 0.0, 0.0
    old, new = (float((sums[both, 1] / sums[both, 0]).mean()) for sums in (before, after))
    return old, new


def _fallen_rows(before: Sums, after: Sums, level: float) -> list[int]:
    return [row for row, p in enumerate(adjusted_fall_ps(_tables(before, after))) if p <= level]


def _tables(before: Sums, after: Sums) -> list[Table]:
    old, new = (sums[:, :2].astype(int).tolist() for sums in (before, after))
    return [((a[1], a[0]), (b[1], b[0])) for a, b in zip(old, new, strict=True)]


def _samples(before: Sums, after: Sums) -> list[tuple[Sample, Sample]]:
    def sample(size: float, total: float, squares: float) -> Sample:
        return Sample.of_sums(int(size), total, squares)

    rows = zip(before.tolist(), after.tolist(), strict=True)
    return [(sample(*old), sample(*new)) for old, new in rows if old[0] and new[0]]
