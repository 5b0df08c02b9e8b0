"""Precision, recall and F1, with intervals that treat the case as the unit.

Each case weighs 1, and its trials share that weight. An interval is Clopper-Pearson's on the weight of the
cases involved. No case varies more than one that is wholly right or wholly wrong, so this errs on the wide
side, and more trials do not narrow it. `make bench-coverage` measures how often the intervals hold.
"""

from collections.abc import Sequence
from math import fsum, hypot, sqrt
from statistics import fmean
from typing import Literal, NamedTuple

from nofluke.stats.intervals import Interval, binomial

Metric = Literal["precision", "recall", "f1"]
CLASS_METRICS: tuple[Metric, ...] = ("precision", "recall", "f1")


class Estimate(NamedTuple):
    value: float
    interval: Interval


class ClassCounts(NamedTuple):
    """One class against all the others, in cases."""

    hits: float  # True positives.
    false_alarms: float  # False positives.
    misses: float  # False negatives.


def share(right: float, wrong: float, confidence: float = 0.95) -> Estimate | None:
    """Return the share of cases that were right, or None if there were none."""
    if not (cases := right + wrong):
        return None
    return Estimate(round(right / cases, 12), binomial(right / cases, cases, confidence))


def estimate(metric: Metric, counts: ClassCounts, confidence: float = 0.95) -> Estimate | None:
    """Return one metric of a class, or None if it is undefined."""
    hits, false_alarms, misses = counts
    if metric != "f1":
        return share(hits, misses if metric == "recall" else false_alarms, confidence)
    # F1 is 2J / (1 + J), where the Jaccard index J is a plain share, and so has a binomial interval.
    if (jaccard := share(hits, false_alarms + misses, confidence)) is None:
        return None
    low, high = (2 * bound / (1 + bound) for bound in jaccard.interval)
    return Estimate(round(2 * hits / (2 * hits + false_alarms + misses), 12), (low, high))


def macro_average(metric: Metric, classes: Sequence[ClassCounts]) -> Estimate:
    """Return a metric's mean over classes. An undefined value counts as 0, so silence cannot raise it.

    The classes' margins are added in quadrature, as in Newcombe's interval for a difference.
    """
    each = [estimate(metric, counts) or Estimate(0.0, (0.0, 1.0)) for counts in classes]
    overlap = sqrt(2) if metric == "f1" else 1  # One wrong answer lowers the F1 of two classes.

    def margin(side: int) -> float:
        margins = [abs(one.interval[side] - one.value) for one in each]
        return min(overlap * hypot(*margins), fsum(margins)) / len(each)

    mean = fmean(one.value for one in each)
    low, high = max(0.0, mean - margin(0)), min(1.0, mean + margin(1))
    if metric != "f1":  # With many small classes, adding their lopsided margins gives too little on one side.
        sizes = [one.hits + (one.misses if metric == "recall" else one.false_alarms) for one in classes]
        pooled_low, pooled_high = binomial(mean, len(each) ** 2 / sum(1 / max(1, size) for size in sizes))
        low, high = min(low, pooled_low), max(high, pooled_high)
    return Estimate(round(mean, 12), (low, high))
