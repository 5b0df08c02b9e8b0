"""Correct a pass rate for a judge's errors, using people's labels."""

from collections.abc import Sequence
from math import hypot
from typing import NamedTuple

from nofluke.stats import intervals
from nofluke.stats.intervals import Interval, RateEstimate

_GRID_STEPS = 400


class Share(NamedTuple):
    """A proportion estimated from weighted labels."""

    value: float
    size: float  # Kish's (1965) effective sample size.

    def interval(self, confidence: float = 0.95) -> Interval:
        return intervals.binomial(self.value, self.size, confidence)


def share(weighted: Sequence[tuple[bool, float]]) -> Share | None:
    """Return the weighted proportion of true labels, or None if there are no labels."""
    total = sum(weight for _, weight in weighted)
    if not total:
        return None
    value = sum(weight for label, weight in weighted if label) / total
    return Share(value, total**2 / sum(weight**2 for _, weight in weighted))


def corrected_by_strata(
    judged: RateEstimate, passes: tuple[float, Share], others: Sequence[tuple[float, Share]]
) -> RateEstimate:
    """Estimate the true pass rate from labels sampled within each of the judge's verdicts.

    `judged` is the pass rate according to the judge. `passes` holds the share of all trials that the judge
    passed, and the share of those that people pass. `others` holds the same for each other verdict.
    The intervals of the strata are combined as in Zou and Donner (2008).
    """
    rate, (low, high) = judged
    value = rate - passes[0] + sum(weight * labels.value for weight, labels in (passes, *others))
    slope = 1.0  # The most that the true rate moves when the judged rate moves by 1.
    if others and rate == passes[0] == 1 - sum(weight for weight, _ in others):
        slope = max(abs(passes[1].value - labels.value) for _, labels in others)
    down, up = [slope * (rate - low)], [slope * (high - rate)]
    for weight, labels in (passes, *others):
        least, most = labels.interval()
        down.append(weight * (labels.value - least))
        up.append(weight * (most - labels.value))
    return _clamped(value), (_clamped(value - hypot(*down)), _clamped(value + hypot(*up)))


def corrected_by_errors(
    judged: RateEstimate, passes: float, asked: float, false_pass: Share, false_fail: Share
) -> RateEstimate | None:
    """Estimate the true pass rate from the judge's error rates on other outputs (Rogan and Gladen, 1978).

    Assumes that the judge errs as often here. Of all trials, it decided the share `asked` and passed the
    share `passes`. The interval holds every rate that the data do not rule out. Returns None if the judge
    is no better than chance.
    """
    rate, (low, high) = judged
    if (informedness := 1 - false_pass.value - false_fail.value) <= 1e-9:
        return None
    (pass_low, pass_high), (fail_low, fail_high) = false_pass.interval(), false_fail.interval()

    def is_plausible(good: float) -> bool:
        bad = asked - good
        surplus = passes - good * (1 - false_fail.value) - bad * false_pass.value
        if surplus > 0:
            room = rate - low, good * (false_fail.value - fail_low), bad * (pass_high - false_pass.value)
        else:
            room = high - rate, good * (fail_high - false_fail.value), bad * (false_pass.value - pass_low)
        return abs(surplus) <= hypot(*room)

    good = min(asked, max(0.0, (passes - asked * false_pass.value) / informedness))
    candidates = (asked * step / _GRID_STEPS for step in range(_GRID_STEPS + 1))
    plausible = [value for value in candidates if is_plausible(value)]
    # If nothing is plausible, the judge's error rates do not apply to this run, so they narrow nothing.
    least, most = (min(good, *plausible), max(good, *plausible)) if plausible else (0.0, asked)
    rest = rate - passes  # The trials that passed without the judge deciding them.
    lower, upper = rest + least, rest + most
    if least == 0 or asked < 1:
        lower -= rate - low
    if asked < 1:
        upper += high - rate
    return _clamped(rest + good), (_clamped(lower), _clamped(upper))


def _clamped(rate: float) -> float:
    return min(1.0, max(0.0, rate))
