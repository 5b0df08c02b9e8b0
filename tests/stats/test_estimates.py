import itertools
import runpy
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from support import ROOT

from nofluke.stats import intervals, repeats

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks/interval_coverage.py"))
cases = st.lists(
    st.integers(1, 7).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))), min_size=1, max_size=6
)


@given(cases)
def test_pass_at_k_and_pass_all_k_agree_with_enumeration(counts):
    def by_enumeration(rule, k):
        draws = [list(itertools.combinations([True] * c + [False] * (n - c), k)) for c, n in counts]
        return sum(Fraction(sum(map(rule, of)), len(of)) for of in draws) / len(counts)

    ks = range(1, min(n for _, n in counts) + 1)

    assert [repeats.pass_at_k(counts, k) for k in ks] == [by_enumeration(any, k) for k in ks]
    assert [repeats.pass_all_k(counts, k) for k in ks] == [by_enumeration(all, k) for k in ks]
    assert repeats.pass_at_curve(counts) == pytest.approx([by_enumeration(any, k) for k in ks])
    assert repeats.pass_all_curve(counts) == pytest.approx([by_enumeration(all, k) for k in ks])


def test_there_is_no_figure_for_k_beyond_the_trials():
    with pytest.raises(ValueError, match="k=4"):
        repeats.pass_at_k([(1, 3)], 4)


@pytest.mark.parametrize("passes", [0, 1, 7, 19, 20])
def test_with_one_trial_a_case_both_intervals_are_clopper_pearson(passes):
    exact = tuple(binomtest(passes, 20).proportion_ci())
    counts = [(1, 1)] * passes + [(0, 1)] * (20 - passes)

    assert intervals.these_cases(counts) == pytest.approx(exact)
    assert intervals.similar_cases(counts) == pytest.approx(exact)
    assert intervals.these_cases([(passes, 20)]) == pytest.approx(exact)


@given(cases)
def test_the_intervals_nest_around_the_rate(counts):
    (low, high), (outer_low, outer_high) = intervals.these_cases(counts), intervals.similar_cases(counts)

    assert 0 <= outer_low <= low <= repeats.pass_rate(counts) <= high <= outer_high <= 1
    assert low < high


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["even", "split"])
def test_each_interval_covers_its_target(shape):
    for cell in itertools.product((10, 20, 50), (1, 3, 20), (0.5, 0.9, 0.99)):
        these, similar, *_ = BENCHMARK["coverage"](shape, *cell, repetitions=1000)

        assert min(these, similar) >= 0.93, cell
