import itertools
import runpy
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import ROOT

from nofluke.stats import decision, differences, exact, means
from nofluke.stats.means import Sample

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks/regressions.py"))


def counts(most):
    return st.integers(1, most).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


def shuffles(table):
    """Every table that the same outcomes could make, if it was chance which run got which."""
    (was, before), (now, after) = table
    outcomes = [1] * (was + now) + [0] * (before + after - was - now)
    return [
        ((was + now - sum(drawn), before), (sum(drawn), after))
        for drawn in itertools.combinations(outcomes, after)
    ]


small_suites = st.lists(st.tuples(counts(3), counts(3)), min_size=1, max_size=3)


@given(st.tuples(counts(300), counts(300)))
def test_a_cases_p_is_fishers(table):
    (was, before), (now, after) = table

    oracle = stats.fisher_exact([[now, after - now], [was, before - was]], alternative="less").pvalue

    assert exact.fall_p(table) == pytest.approx(oracle, rel=1e-9)


@given(small_suites)
def test_the_overall_p_agrees_with_enumeration(tables):
    totals = [sum(after[0] for _, after in world) for world in itertools.product(*map(shuffles, tables))]
    seen = sum(after[0] for _, after in tables)

    by_enumeration = (
        np.mean([total <= seen for total in totals]),
        np.mean([total >= seen for total in totals]),
    )

    assert exact.overall_ps(tables) == pytest.approx(by_enumeration)


@given(small_suites, st.floats(0.01, 0.9))
def test_the_adjusted_ps_keep_their_promise_by_enumeration(tables, bar):
    worlds = Counter(itertools.product(*map(shuffles, tables)))

    alarms = sum(times for world, times in worlds.items() if min(exact.adjusted_fall_ps(world)) <= bar)

    assert alarms / worlds.total() <= bar + 1e-9


@given(st.integers(0, 400), st.integers(1, 400))
def test_with_one_trial_a_case_it_is_mcnemars_test(lost, gained):
    tables = [((1, 1), (0, 1))] * lost + [((0, 1), (1, 1))] * gained + [((1, 1), (1, 1))] * 9

    assert decision.decide(tables).p == pytest.approx(
        stats.binomtest(lost, lost + gained).pvalue, rel=1e-9, abs=1e-100
    )


@pytest.mark.slow
def test_trials_auto_meets_its_targets_on_the_reference_scenario():
    for now, (low, high, most) in zip(BENCHMARK["COLUMNS"].values(), BENCHMARK["TARGETS"], strict=True):
        alarms, calls = BENCHMARK["simulate"](BENCHMARK["auto"], BENCHMARK["REFERENCE"], now, 300)

        assert low <= alarms <= high
        assert calls <= most


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["auto", "exact"])
def test_false_alarms_stay_under_5_percent_on_other_shapes(rule):
    for cases, baseline, rate in [(1, 50, 0.5), (5, 1, 0.8), (20, 5, 0.1), (20, 50, 0.95), (100, 20, 0.7)]:
        rates = np.full(cases, rate)

        assert BENCHMARK["simulate"](BENCHMARK[rule], rates, rates, 500, baseline)[0] <= 0.05


def drawn(rng, was, now, before, after):
    return [
        ((int(a), before), (int(b), after))
        for a, b in zip(rng.binomial(before, was), rng.binomial(after, now), strict=True)
    ]


@pytest.mark.parametrize(("before", "after"), [(1, 1), (20, 2), (10, 10)])
def test_the_intervals_of_a_difference_cover_it(before, after):
    rng, covered = np.random.default_rng(1), []
    for _ in range(300):
        was = rng.beta(2, 0.5, 20)
        now = was * (rng.random(20) > 0.2)  # A fifth of the cases break: a true change of -0.16.
        _, these, similar = differences.difference(drawn(rng, was, now, before, after))
        covered.append((these[0] <= (now - was).mean() <= these[1], similar[0] <= -0.16 <= similar[1]))

    assert min(np.mean(covered, axis=0)) >= 0.93


@pytest.mark.parametrize(("before", "after"), [(20, 20), (20, 2), (5, 5)])
def test_the_detectable_drop_is_caught_about_4_times_in_5(before, after):
    rng, rates = np.random.default_rng(2), BENCHMARK["REFERENCE"]
    drop = np.mean(
        [differences.detectable_drop(drawn(rng, rates, rates, before, after), {0: 0.025}) for _ in range(20)]
    )
    lowered = rates * (1 - drop / rates.mean())

    caught = [decision.decide(drawn(rng, rates, lowered, before, after)).fell for _ in range(400)]

    assert 0.72 <= np.mean(caught) <= 0.9


def sample(values):
    return Sample(len(values), float(np.mean(values)), float(np.var(values) * len(values)))


def test_a_shift_has_welchs_interval():
    old, new = [1.0, 2, 4, 4, 7], [5.0, 6, 9]

    shift = means.shift([(sample(old), sample(new))])

    assert shift.interval == pytest.approx(
        tuple(stats.ttest_ind(new, old, equal_var=False).confidence_interval())
    )


@pytest.mark.parametrize(
    ("cases", "before", "after"), [(1, 3, 3), (1, 20, 2), (10, 20, 2), (30, 1, 1), (10, 10, 10)]
)
def test_skewed_and_lumpy_figures_seldom_shift_by_luck(cases, before, after):
    rng = np.random.default_rng(3)
    for draw in (
        lambda n: rng.lognormal(0, 1, n),
        lambda n: rng.choice([0, 0.8, 0.9], n, p=[0.05, 0.25, 0.7]),
    ):
        shifts = [
            means.shift([(sample(draw(before)), sample(draw(after))) for _ in range(cases)])
            for _ in range(400)
        ]

        assert np.mean([shift.p <= 0.05 for shift in shifts]) <= 0.065
