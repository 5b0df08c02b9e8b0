"""Compare the means of a numeric metric, such as score or cost, in two runs of the same cases."""

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean, variance
from typing import NamedTuple

from nofluke.stats.beta import t_bound, t_tails
from nofluke.stats.intervals import Interval


class Sample(NamedTuple):
    """A summary of some values, such as one case's costs in one run."""

    size: int
    mean: float
    squares: float  # The sum of squared distances from the mean.

    @classmethod
    def of_sums(cls, size: int, total: float, squares: float) -> "Sample":
        """Make a sample from its size, the sum of its values and the sum of their squares."""
        return cls(size, total / size, max(0.0, squares - total**2 / size))

    def scaled(self, factor: float) -> "Sample":
        return Sample(self.size, self.mean * factor, self.squares * factor**2)

    def joined(self, other: "Sample") -> "Sample":
        """Return the summary of both samples' values together."""
        size = self.size + other.size
        if not self.size or not other.size:
            return self if self.size else other
        gap = other.mean - self.mean
        squares = self.squares + other.squares + gap**2 * self.size * other.size / size
        return Sample(size, self.mean + gap * other.size / size, squares)


class Shift(NamedTuple):
    """The change in a metric's mean between two runs."""

    before: float  # The mean of the cases' means.
    after: float
    interval: Interval | None  # At 95%, for `after` minus `before`.
    p: float  # Two-sided.


def shift(pairs: Sequence[tuple[Sample, Sample]]) -> Shift:
    """Test for a change in the mean of the cases' means. The p is the larger of two tests' ps.

    Welch's t-test alone would treat values that never vary as infinite evidence. The normal approximation
    to the permutation test alone would mistake one outlier in the smaller run for a change.
    """
    before, after = fmean(a.mean for a, _ in pairs), fmean(b.mean for _, b in pairs)
    gap, cases = after - before, len(pairs)
    null_var = sum(a.joined(b).squares / (a.size + b.size - 1) * (1 / a.size + 1 / b.size) for a, b in pairs)
    if all(sample.size > 1 for pair in pairs for sample in pair):
        parts = [(s.squares / (s.size - 1) / s.size, s.size - 1) for pair in pairs for s in pair]
        total = sum(part for part, _ in parts)
        freedom = total**2 / (sum(part**2 / df for part, df in parts) or 1) or 1
        error = sqrt(total) / cases
    elif cases > 1:
        error, freedom = sqrt(variance(b.mean - a.mean for a, b in pairs) / cases), cases - 1
    else:
        return Shift(before, after, None, 1.0)
    margin = t_bound(freedom, 0.95) * error
    if abs(gap) <= 1e-5 * max(abs(before), abs(after)):  # A baseline keeps six digits.
        return Shift(before, after, (gap - margin, gap + margin), 1.0)
    by_t = t_tails(freedom, gap / error) if error else 0.0
    by_permutation = NormalDist().cdf(-abs(gap) * cases / sqrt(null_var))
    return Shift(before, after, (gap - margin, gap + margin), max(by_t, 2 * by_permutation, 1e-16))
