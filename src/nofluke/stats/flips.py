"""Test a replayed run against the trials that it followed.

A trial and its original differ only by what changed, so most pairs end alike. A pair that does not is a flip.
If the agent is as good as it was, a flip is as likely to be a rise as a fall, however much the two trials
share. That is the exact McNemar test, or sign test.
"""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from math import exp, lgamma, log, sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

from nofluke.stats import intervals
from nofluke.stats.decision import CASE_SHARE, MOST_TRIALS, OVERALL_SHARE, Decision, Rounds, decision_from
from nofluke.stats.exact import adjusted_ps
from nofluke.stats.intervals import Interval

# The share of alpha that the tests of decision.py keep. They still hold, as replay only makes two runs more
# alike, and they are the stronger ones for a few trials against a large baseline.
UNPAIRED_SHARE = 1 / 3

# With `trials: auto`, the share of a live first look's calls that may be spent before anything looks wrong.
_FIRST_LOOK_BUDGET = 0.5
_SUSPICION = 0.25  # Two falls and no rise reach it.
_POWER = 0.8


class Flips(NamedTuple):
    """How the trials of one case ended, beside their originals."""

    fell: int  # The original passed, and this trial did not.
    rose: int
    trials: int


@lru_cache(maxsize=4096)
def _tails(flips: int) -> list[float]:
    """Return the chance that at most 0, 1, 2... of so many flips are rises, if nothing changed."""
    whole = lgamma(flips + 1) - flips * log(2)
    chances = (exp(whole - lgamma(rises + 1) - lgamma(flips - rises + 1)) for rises in range(flips + 1))
    return [min(1.0, max(tail, 1e-150)) for tail in accumulate(chances)]


def total(cases: Sequence[Flips]) -> Flips:
    return Flips(*(sum(column) for column in zip(*cases, strict=True)))


def fall_p(flips: Flips) -> float:
    """Return the chance of so few rises among the flips, if nothing changed."""
    return _tails(flips.fell + flips.rose)[flips.rose]


def decide(cases: Sequence[Flips], rounds: Rounds | None, alpha: float) -> Decision:
    """Test the flips of all cases together, and of each. With `trials: auto`, both follow the rounds."""
    threshold = _threshold(rounds, alpha)
    mirrored = [Flips(case.rose, case.fell, case.trials) for case in cases]
    each = threshold / OVERALL_SHARE * CASE_SHARE
    ps = fall_p(total(cases)), fall_p(total(mirrored))
    return decision_from(ps, threshold, _regressed(cases, each), _regressed(mirrored, each))


def _threshold(rounds: Rounds | None, alpha: float) -> float:
    """Return the largest p at which the overall test of flips fires."""
    alpha *= 1 - UNPAIRED_SHARE
    return rounds.overall_threshold(alpha) if rounds else alpha * OVERALL_SHARE


def _regressed(cases: Sequence[Flips], alpha: float) -> list[int]:
    sizes = Counter(case.fell + case.rose for case in cases)
    ps = adjusted_ps(map(fall_p, cases), [(_tails(flips), alike) for flips, alike in sizes.items()])
    return [position for position, p in enumerate(ps) if p <= alpha]


def joined(paired: Decision, unpaired: Decision) -> Decision:
    """Return what either set of tests found. The p is that of the flips, unless only the other test fired."""
    only_unpaired = (unpaired.fell or unpaired.rose) and not (paired.fell or paired.rose)
    return Decision(
        unpaired.p if only_unpaired else paired.p,
        paired.fell or unpaired.fell,
        paired.rose or unpaired.rose,
        sorted({*paired.regressed, *unpaired.regressed}),
        sorted({*paired.improved, *unpaired.improved}),
    )


def is_suspicious(cases: Sequence[Flips], rounds: Rounds) -> bool:
    """Tell whether so many trials fell that `trials: auto` must run another round to settle it."""
    return fall_p(total(cases)) <= _SUSPICION and rounds.now < MOST_TRIALS


def is_cheap(rounds: Rounds, live_share: float, originals: Sequence[int]) -> bool:
    """Tell whether replay makes the next round of `trials: auto` worth running though nothing looks wrong.

    `live_share` is the share of calls so far that were live. Trials past a case's `originals` are all live.
    """
    if rounds.now >= min(MOST_TRIALS, max(originals)):
        return False
    look = rounds.looks[rounds.looks.index(rounds.now) + 1]
    paid = fmean(live_share * min(look, own) + max(0, look - own) for own in originals)
    return paid <= _FIRST_LOOK_BUDGET * rounds.first


def difference(cases: Sequence[Flips]) -> tuple[float, Interval, Interval]:
    """Return the change in the mean of the cases' rates, with intervals for these cases and similar ones."""
    fewest, values = min(case.trials for case in cases), []
    for fell, rose, trials in cases:
        step = fewest / trials / 2  # A case with more trials weighs no more than the others.
        values += [0.5 - step] * fell + [0.5 + step] * rose + [0.5] * (trials - fell - rose)
    scale = 2 * len(values) / (fewest * len(cases))
    low, high = (scale * (bound - 0.5) for bound in intervals.bounded_mean(values))
    these = max(-1.0, low), min(1.0, high)
    changes = [(case.rose - case.fell) / case.trials for case in cases]
    low, high = (2 * bound - 1 for bound in intervals.bounded_mean([(1 + one) / 2 for one in changes]))
    return fmean(changes), these, (min(low, these[0]), max(high, these[1]))


def detectable_drop(cases: Sequence[Flips], rounds: Rounds | None, alpha: float) -> float:
    """Return the smallest drop that the overall test catches 4 times in 5, with the noise that these had.

    This is a normal approximation with a continuity correction, which errs towards a larger drop.
    """
    flips, normal = total(cases), NormalDist()
    z = normal.inv_cdf(1 - _threshold(rounds, alpha)) + normal.inv_cdf(_POWER)
    noise = 2 * min(flips.fell, flips.rose)
    spread = (z + sqrt(z * z + 4 * (noise + 1))) / 2  # The root of: falls - 1 = z * sqrt(noise + falls).
    return (spread**2 - noise) / flips.trials
