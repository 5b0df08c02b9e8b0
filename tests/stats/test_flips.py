"""The tests of a replayed run against its originals."""

from itertools import product
from math import prod

import numpy as np
import pytest
from scipy.stats import binomtest

from nofluke.stats import decision, flips
from nofluke.stats.decision import ALPHA, Method, Rounds
from nofluke.stats.flips import Flips


@pytest.mark.parametrize(("fell", "rose"), [(1, 0), (6, 0), (9, 2), (3, 8), (209, 152), (4000, 3800)])
def test_the_p_of_flips_is_the_binomial_tests(fell, rose):
    expected = binomtest(rose, fell + rose, alternative="less").pvalue
    assert flips.fall_p(Flips(fell, rose, 10_000)) == pytest.approx(expected, rel=1e-6)


def test_trials_that_ended_alike_add_no_noise():
    steady = [Flips(0, 0, 20)] * 500
    found = flips.decide([*steady, Flips(7, 0, 20)], None, ALPHA)
    assert found.fell
    assert found.regressed == [500]
    assert flips.decide([*steady, Flips(5, 0, 20)], None, ALPHA).change == "no_clear_difference"


def false_alarms(trials, rate, reach):
    """Add up the chance of every way in which one case can be called worse, if `reach` of it is redrawn."""
    flip = reach * rate * (1 - rate)
    chances, total = (rate - flip, flip, flip, 1 - rate - flip), 0.0
    for counts in product(range(trials + 1), repeat=3):
        if (failed := trials - sum(counts)) < 0:
            continue
        passed, fell, rose = counts
        table = (passed + fell, trials), (passed + rose, trials)
        paired = flips.decide([Flips(fell, rose, trials)], None, ALPHA)
        if flips.joined(paired, decision.decide([table], ALPHA * flips.UNPAIRED_SHARE)).change == "worse":
            ways = prod(range(1, trials + 1)) / prod(prod(range(1, n + 1)) for n in (*counts, failed))
            total += ways * prod(chance**n for chance, n in zip(chances, (*counts, failed), strict=True))
    return total


@pytest.mark.parametrize("reach", [0.1, 0.5, 1])
def test_both_sets_of_tests_together_keep_to_their_level(reach):
    assert 0 < false_alarms(14, 0.5, reach) <= ALPHA * (decision.OVERALL_SHARE + decision.CASE_SHARE)


def test_the_interval_of_the_change_holds_with_unequal_trials():
    rng, sizes, falls, covered = np.random.default_rng(1), [5, 20, 20, 10], [0.4, 0.05, 0, 0.1], 0
    for _ in range(300):
        counts = [rng.multinomial(n, [fall, 0.03, 0.97 - fall]) for n, fall in zip(sizes, falls, strict=True)]
        _, (low, high), _ = flips.difference([Flips(one[0], one[1], one.sum()) for one in counts])
        covered += low <= 0.03 - np.mean(falls) <= high
    assert covered >= 0.95 * 300


@pytest.mark.parametrize("noise", [0, 20])
def test_the_detectable_drop_is_caught_four_times_in_five(noise):
    drop = flips.detectable_drop([Flips(noise, noise, 1000)], None, ALPHA)
    chances = [noise / 1000 + drop, noise / 1000, 1 - noise / 500 - drop]
    draws = np.random.default_rng(1).multinomial(1000, chances, 500)
    caught = [flips.decide([Flips(fell, rose, 1000)], None, ALPHA).fell for fell, rose, _ in draws]
    assert 0.8 <= np.mean(caught) < 0.99


def test_auto_goes_on_only_while_replay_keeps_it_cheap():
    first = Rounds(2, 2, Method.SEQUENTIAL)
    assert flips.is_cheap(first, 0.1, [20, 20])
    assert not flips.is_cheap(first, 0.9, [20, 20])
    assert not flips.is_cheap(first, 0, [2, 2])
    assert not flips.is_cheap(Rounds(2, 20, Method.SEQUENTIAL), 0, [50, 50])
