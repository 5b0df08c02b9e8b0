import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from nofluke.stats.beta import beta_cdf, beta_quantile, t_bound, t_tails

shapes = st.floats(-2, 6).map(lambda power: 10**power) | st.integers(1, 300)


@settings(max_examples=300)
@given(shapes, shapes, st.sampled_from([1e-6, 0.005, 0.025, 0.3, 0.975, 0.995, 1 - 1e-6]))
def test_the_beta_distribution_agrees_with_scipy(a, b, share):
    x = stats.beta.ppf(share, a, b)

    assert beta_quantile(a, b, share) == pytest.approx(x, rel=1e-8, abs=1e-14)
    assert beta_cdf(a, b, x) == pytest.approx(stats.beta.cdf(x, a, b), rel=1e-8)


@settings(max_examples=200)
@given(st.floats(0, 7).map(lambda power: 10**power), st.floats(0.01, 8))
def test_students_t_agrees_with_scipy(freedom, t):
    assert t_tails(freedom, t) == pytest.approx(2 * stats.t.sf(t, freedom), rel=1e-6, abs=0)
    assert t_bound(freedom, 0.95) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-8)


@pytest.mark.parametrize(("a", "b"), [(1e-9, 3), (3, 1e-9), (1e-4, 1e-4), (2e7, 8e7), (1, 1e8), (1e8, 1)])
@pytest.mark.parametrize("share", [0.025, 0.975])
def test_the_bounds_of_an_interval_agree_with_scipy_at_extreme_shapes(a, b, share):
    assert beta_quantile(a, b, share) == pytest.approx(stats.beta.ppf(share, a, b), rel=1e-8, abs=1e-14)
