"""Holding an endless series of runs to one baseline.

A test at 5% in each run would cry wolf every day, and would still miss a slide that no one run shows.
So the newest 1, 2, 4... runs are added up, and each sum is tested at a far lower level. The tests are
the two-sample ones, never a chart around the baseline's rate: every run meets the same baseline, so
its luck does not average out, and enough runs would prove any baseline wrong.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from nofluke.stats import means
from nofluke.stats.exact import Table, adjusted_fall_ps, fall_p, overall_ps
from nofluke.stats.means import Sample

WINDOWS = (1, 2, 4, 8, 16, 32)  # Runs.
ALARM = 1e-4  # For each test of each window, one-sided.
_FURTHER = 1e-6  # For a second fall within an incident, which no run confirms.
_SUSPICION = 0.01
_DOUBT = 0.1

Sums = NDArray[np.float64]  # A row for each case: how many values, their sum, and the sum of their squares.
Case = TypeVar("Case", str, int)  # Its id, or its row.


class Measure(Protocol):
    @property
    def lasting(self) -> int:
        """How many of the newest runs must each look bad, whatever their sum shows."""

    def fell(self, before: Sums, after: Sums, level: float) -> bool: ...

    def rose(self, before: Sums, after: Sums, level: float) -> bool: ...

    def looks_sound(self, baseline: Sums, after: Sums) -> bool: ...


class Rate:
    """Values that are 1 for a pass and 0 otherwise."""

    lasting = 0

    def fell(self, before: Sums, after: Sums, level: float) -> bool:
        """Overall, or in one case."""
        trials, passes = np.maximum(before[:, 0] + after[:, 0], 2), before[:, 1] + after[:, 1]
        share = after[:, 0] / trials
        missing = passes * share - after[:, 1]
        variance = share * before[:, 0] * passes * (trials - passes) / (trials * (trials - 1))
        # The exact tests are slow, so the normal approximation spares them where they have no hope.
        hope = -NormalDist().inv_cdf(level) - 1
        if missing.sum() > hope * np.sqrt(variance.sum()) and overall_ps(_tables(before, after))[0] <= level:
            return True
        return bool((missing > hope * np.sqrt(variance)).any() and self.fallen_cases(before, after, level))

    def fallen_cases(self, before: Sums, after: Sums, level: float) -> list[int]:
        return [row for row, p in enumerate(adjusted_fall_ps(_tables(before, after))) if p <= level]

    def rose(self, before: Sums, after: Sums, level: float) -> bool:
        return self.fell(after, before, level)

    def looks_sound(self, baseline: Sums, after: Sums) -> bool:
        return not self.fell(baseline, after, _DOUBT)


@dataclass(frozen=True)
class Burden:
    """A figure of which more is worse. It may rise by the share `allowed`, or by less than `smallest`."""

    allowed: float
    smallest: float = 0
    lasting: int = 1

    def fell(self, before: Sums, after: Sums, level: float) -> bool:
        if self.looks_sound(before, after):
            return False
        pairs = [(old.scaled(1 + self.allowed), new) for old, new in _samples(before, after)]
        return means.shift(pairs).p / 2 <= level

    def rose(self, before: Sums, after: Sums, level: float) -> bool:
        old, new = means_of(before, after)
        return new < old and means.shift(_samples(before, after)).p / 2 <= level

    def looks_sound(self, baseline: Sums, after: Sums) -> bool:
        old, new = means_of(baseline, after)
        return new <= old * (1 + self.allowed) * (1 + 1e-5) or new - old < self.smallest


@dataclass
class Pool:
    """The evidence on one measure. Each round: `add` its run, and one more if `is_suspicious`; `settle`."""

    measure: Measure
    baseline: Sums
    runs: list[Sums] = field(default_factory=list)  # Oldest first. While alarmed, from where it went wrong.
    alarmed: bool = False
    wary_for: int = 0  # Runs until another blip would be forgiven.
    fell_further: bool = False  # In this round. An open incident must not hide an outage.

    @classmethod
    def restored(cls, measure: Measure, baseline: Sums, kept: Mapping[str, Any], *, with_runs: bool) -> Self:
        """Make a pool from what `to_data` returned in the last round, which may be nothing."""
        runs = [np.array(run) for run in kept.get("runs", [])] if with_runs else []
        return cls(measure, baseline, runs, kept.get("alarmed", False), kept.get("wary_for", 0))

    def to_data(self) -> dict[str, Any]:
        return {"runs": np.array(self.runs).tolist(), "alarmed": self.alarmed, "wary_for": self.wary_for}

    def add(self, run: Sums) -> None:
        self.runs = [*self.runs, run][-WINDOWS[-1] :]
        self.wary_for = max(0, self.wary_for - 1)

    def newest(self, runs: int) -> Sums:
        total: Sums = np.add.reduce(self.runs[-runs:])
        return total

    def is_suspicious(self) -> bool:
        if self.alarmed:
            return False
        alone = self.measure.lasting <= 1 and self.measure.fell(self.baseline, self.runs[-1], _SUSPICION)
        return alone or self._bad_window() is not None

    def settle(self) -> None:
        self.fell_further = False
        if self.alarmed:
            last, whole = self.runs[-1], self.newest(len(self.runs))
            if window := self._recovered_window():
                self.runs, self.alarmed = self.runs[-window:], False
            elif isinstance(self.measure, Rate) and self.measure.fell(whole - last, last, _FURTHER):
                self.runs, self.fell_further = [last], True
        elif window := self._bad_window():
            self.runs = self.runs[-window:]
            if window == 2 and not self.wary_for and self._recovered_window() == 1:
                # Over before it was confirmed. Forgiving them all would hide a fault that comes and goes.
                self.runs, self.wary_for = self.runs[-1:], WINDOWS[-1]
            else:
                self.alarmed = True

    def _windows(self) -> list[int]:
        return [*(window for window in WINDOWS if window < len(self.runs)), len(self.runs)]

    def _bad_window(self) -> int | None:
        """The fewest of the newest runs that show a fall."""
        measure, baseline = self.measure, self.baseline
        lately = self.runs[-measure.lasting :] if measure.lasting else []
        if len(lately) < measure.lasting or any(measure.looks_sound(baseline, run) for run in lately):
            return None
        sums = np.cumsum(self.runs[::-1], axis=0)
        return next((runs for runs in self._windows() if measure.fell(baseline, sums[runs - 1], ALARM)), None)

    def _recovered_window(self) -> int | None:
        """One run that looks sound proves little after a small fall, so it must also beat the bad ones."""
        whole = self.newest(len(self.runs))
        for window in self._windows():
            recent = self.newest(window)
            improved = window == len(self.runs) or self.measure.rose(whole - recent, recent, ALARM)
            if improved and self.measure.looks_sound(self.baseline, recent):
                return window
        return None


def still_fallen(known: Set[Case], regressed: Sequence[Set[Case]], newest: Mapping[Case, Table]) -> set[Case]:
    """Return the cases that are broken after a round, going by each run's own test of single cases.

    `regressed` has that test's cases for each run of the round, and `newest` each case's counts in the
    last one. A case joins those `known` by regressing in both runs, and leaves once it looks sound.
    The pools are slow to see this under `trials: auto`, as they may not count a case's extra trials.
    """
    confirmed = set(regressed[0] & regressed[1]) if len(regressed) > 1 else set()
    tables = {case: newest[case] for case in known if case in newest}
    return confirmed | {case for case, table in tables.items() if not table[1][0] or fall_p(table) <= _DOUBT}


def means_of(before: Sums, after: Sums) -> tuple[float, float]:
    """The mean of the cases' means on each side, over the cases that both have."""
    both = (before[:, 0] > 0) & (after[:, 0] > 0)
    if not both.any():
        return 0.0, 0.0
    old, new = (float((side[both, 1] / side[both, 0]).mean()) for side in (before, after))
    return old, new


def _tables(before: Sums, after: Sums) -> list[Table]:
    old, new = (side[:, :2].astype(int).tolist() for side in (before, after))
    return [((a[1], a[0]), (b[1], b[0])) for a, b in zip(old, new, strict=True)]


def _samples(before: Sums, after: Sums) -> list[tuple[Sample, Sample]]:
    def sample(size: float, total: float, squares: float) -> Sample:
        return Sample.of_sums(int(size), total, squares)

    rows = zip(before.tolist(), after.tolist(), strict=True)
    return [(sample(*old), sample(*new)) for old, new in rows if old[0] and new[0]]
