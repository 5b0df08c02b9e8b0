"""The verdicts of an A/B test, and the checks that it was run validly."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Literal

from nofluke.analysis.formatting import p_text, percent
from nofluke.core.data import count, quoted
from nofluke.features.ab import stats
from nofluke.stats.means import Sample

Verdict = Literal["better", "worse", "no_clear_difference", "invalid"]

ALPHA = 0.05  # For all the metrics and arms together.
_SPLIT_ALPHA = {True: 0.001, False: 0.01}  # By whether the look is final, or one of many.
_GAPS_ALPHA = 0.01  # For calling a metric's missing values uneven, over all pairs and looks.
# A metric that an arm logs on this share of its events belongs on every event. A rarer one, such as a
# rating on a conversation's last message, is missing only where a whole unit lacks it.
_ON_EVERY_EVENT = 0.8
_LIKELY_LOWER_IS_BETTER = re.compile(
    r"cost|latenc|seconds|duration|tokens|escalat|error|fail|churn|complain", re.I
)


@dataclass(frozen=True)
class Metric:
    name: str  # The name of its column.
    lower_is_better: bool = False
    summed: bool = False  # A unit's value is the sum of its events, not their mean.


@dataclass(kw_only=True)
class Design:
    """The options of `nofluke ab`: which columns to read, and how to test them."""

    arm: str
    unit: str | None
    metrics: list[Metric]
    control: str | None = None
    split: str | None = None  # As typed after --split.
    final: bool = False
    detect: float | None = None  # The smallest change that matters, as a share of the control's mean.

    @property
    def columns(self) -> list[str]:
        return [self.arm, *filter(None, [self.unit]), *(metric.name for metric in self.metrics)]


@dataclass
class Arm:
    name: str
    units: int
    samples: list[Sample]  # For each metric, the units that have a value.
    logged: dict[str, Sample] = field(default_factory=dict)  # Each unit's share of events with the metric.


@dataclass
class Units:
    """A file's events, added up by unit and then by arm."""

    arms: list[Arm]
    events: int = 0
    rates: set[str] = field(default_factory=set)  # The metrics whose every event is yes or no.
    binary: set[str] = field(default_factory=set)  # The metrics whose every unit is 0 or 1.
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)  # The lowest and highest, with 0.
    in_several_arms: int = 0  # No arm counts these units.
    example_in_several: str = ""
    without_arm: int = 0  # How many events name no arm.


@dataclass
class ArmResult:
    """One arm against the control, on one metric."""

    metric: Metric
    arm: str
    before: Sample
    after: Sample
    difference: stats.Difference | None  # None if either arm has no value.
    verdict: Verdict
    more_units: int | None  # How many more the whole experiment needs for a clear result.


@dataclass
class Experiment:
    design: Design
    units: Units  # The control is the first arm.
    shares: list[float]  # Each arm's intended share of the units.

    @property
    def alpha(self) -> float:
        """Return the significance level for each result, with the Bonferroni correction."""
        return ALPHA / len(self.design.metrics) / (len(self.units.arms) - 1)

    @property
    def size(self) -> int:
        return sum(arm.units for arm in self.units.arms)

    @cached_property
    def split_p(self) -> float:
        return stats.split_p([arm.units for arm in self.units.arms], self.shares, final=self.design.final)

    @cached_property
    def problems(self) -> list[str]:
        """Return the reasons why the experiment is invalid, such as a sample ratio mismatch."""
        units, problems = self.units, []
        if units.in_several_arms:
            problems.append(
                f"{count(units.in_several_arms, 'unit')}, such as {quoted(units.example_in_several, 60)}, "
                f"had events in more than one arm. Assign each unit once, by the id in {self.design.unit}, "
                "and export one experiment at a time."
            )
        if self.split_p < _SPLIT_ALPHA[self.design.final]:
            seen = ", ".join(f"{arm.name} {percent(arm.units / self.size)}" for arm in units.arms)
            problems.append(
                f"The units are split {seen}, where {' / '.join(map(percent, self.shares))} was expected "
                f"(p = {p_text(max(self.split_p, 1e-300))}). If that is by design, say so with --split. "
                "If not, look for units that one arm loses or fails to log."
            )
        return problems or list(self._unlogged()) or list(self._unevenly_logged())

    def _unlogged(self) -> Iterator[str]:
        """Name each metric that an arm never logs. That arm could never be found worse on it."""
        for index, metric in enumerate(self.design.metrics):
            sizes = [arm.samples[index].size for arm in self.units.arms]
            if 0 in sizes and stats.split_p(sizes, self.shares, final=False) < _SPLIT_ALPHA[False]:
                yield (
                    f"No unit of {self.units.arms[sizes.index(0)].name} has a value for {metric.name}, but "
                    f"{sum(sizes):,} others do. Log it in every arm."
                )

    def _unevenly_logged(self) -> Iterator[str]:
        """Name each metric that one arm lacks more often than luck explains, if a verdict rests on it."""
        control, *others = self.units.arms
        for (index, metric), arm in product(enumerate(self.design.metrics), others):
            what, shares = _logged_shares(index, metric, control, arm)
            if not control.units or not arm.units or shares[0].mean == shares[1].mean:
                continue
            test = stats.final_means if self.design.final else stats.at_any_look
            uneven = test(*shares, self.alpha * _GAPS_ALPHA / ALPHA).clear
            if uneven and self._gaps_could_decide(index, arm, shares[0].mean, shares[1].mean):
                yield (
                    f"{metric.name} is missing for {percent(1 - shares[1].mean)} of the {what} in {arm.name} "
                    f"and {percent(1 - shares[0].mean)} in {control.name}, and those values could change the "
                    f"result. Log it for all {what}, with a 0 where nothing happened."
                )

    def _gaps_could_decide(self, index: int, arm: Arm, logged_before: float, logged_after: float) -> bool:
        """Tell whether the verdict changes with the lowest or highest value in one arm's extra gaps."""
        metric = self.design.metrics[index]
        before, after = self.units.arms[0].samples[index], arm.samples[index]
        if not before.size or not after.size:
            return True
        lacking = 1 - min(logged_before, logged_after) / max(logged_before, logged_after)
        low, high = (0, 1) if metric.name in self.units.rates else self.units.ranges[metric.name]
        short = after if logged_after < logged_before else before
        means = [short.mean + lacking * (extreme - short.mean) for extreme in (low, high)]
        if metric.summed:  # A missing event adds to its unit's total, and replaces no part of it.
            means.append(short.mean + lacking * high)
        filled = [short._replace(mean=mean) for mean in means]
        tried = [(before, one) if short is after else (one, after) for one in (short, *filled)]
        return len({_verdict_of(self._difference(metric, *both), metric) for both in tried}) > 1

    def _difference(self, metric: Metric, before: Sample, after: Sample) -> stats.Difference | None:
        fixed = stats.final_rates if metric.name in self.units.binary else stats.final_means
        test = fixed if self.design.final else stats.at_any_look
        return test(before, after, self.alpha) if before.size and after.size else None

    @cached_property
    def results(self) -> list[ArmResult]:
        return [self._result(i, arm) for i in range(len(self.design.metrics)) for arm in self.units.arms[1:]]

    @property
    def verdict(self) -> Verdict:
        """Return the verdict of the whole experiment. One worse result outranks any better one."""
        order: list[Verdict] = ["invalid", "worse", "better", "no_clear_difference"]
        return min((result.verdict for result in self.results), key=order.index)

    def _result(self, index: int, arm: Arm) -> ArmResult:
        design, metric = self.design, self.design.metrics[index]
        before, after = self.units.arms[0].samples[index], arm.samples[index]
        difference = self._difference(metric, before, after)
        result = ArmResult(metric, arm.name, before, after, difference, _verdict_of(difference, metric), None)
        if self.problems:
            result.verdict = "invalid"
        elif difference and difference.clear:
            result.more_units = 0
        elif difference:
            effect = difference.value if design.detect is None else design.detect * before.mean
            growth = stats.growth_needed(before, after, effect, self.alpha, final=design.final)
            result.more_units = None if growth is None else stats.rounded_up((growth - 1) * self.size)
        return result

    def warnings(self) -> Iterator[str]:
        if self.design.unit is None:
            yield "each row was taken for a unit; if one user can have several rows, pass --unit COL"
        if self.units.without_arm:
            yield f"left out {count(self.units.without_arm, 'event')} with no {self.design.arm}"
        for index, metric in enumerate(self.design.metrics):
            name = metric.name
            if not metric.lower_is_better and _LIKELY_LOWER_IS_BETTER.search(name):
                yield f"a higher {name} counts as better; if it is not, add --lower-is-better {name}"
            if any(arm.samples[index].size < arm.units for arm in self.units.arms):
                lacking = (
                    f"{arm.units - arm.samples[index].size:,} of {arm.units:,} in {arm.name}"
                    for arm in self.units.arms
                )
                yield f"units with no {name} are left out of it, which may bias it: {', '.join(lacking)}"
        for result in self.results:
            interval = result.difference and result.difference.interval
            if result.verdict == "no_clear_difference" and interval and not interval[0] <= 0 <= interval[1]:
                yield (
                    f"the interval of {result.arm} on {result.metric.name} leaves out 0, but a second test "
                    "disagrees, as it does where rare or very large values may mislead"
                )
            if result.verdict == "worse" and self.results[0].verdict != "worse":
                yield f"{result.arm} is worse on {result.metric.name}, whatever the first result says"


def _verdict_of(difference: stats.Difference | None, metric: Metric) -> Verdict:
    if difference is None or not difference.clear:
        return "no_clear_difference"
    return "better" if (difference.value < 0) == metric.lower_is_better else "worse"


def _logged_shares(index: int, metric: Metric, *arms: Arm) -> tuple[str, tuple[Sample, Sample]]:
    """Return whether events or units should each have the metric, and the share that do in two arms."""
    first, second = (arm.logged.get(metric.name, Sample(arm.units, 1, 0)) for arm in arms)
    by_unit = [_share_of(arm.samples[index].size, arm.units) for arm in arms]
    lacks_more = first.mean < by_unit[0].mean - 1e-9 or second.mean < by_unit[1].mean - 1e-9
    if lacks_more and max(first.mean, second.mean) >= _ON_EVERY_EVENT:
        return "events", (first, second)
    return "units", (by_unit[0], by_unit[1])


def _share_of(some: int, units: int) -> Sample:
    share = some / (units or 1)
    return Sample(units, share, some * (1 - share))
