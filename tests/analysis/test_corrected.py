"""A quick, seeded part of benchmarks/corrected_rate.py."""

import runpy

import pytest
from support import ROOT


@pytest.mark.parametrize("source", ["labels", "calibration"])
@pytest.mark.parametrize(("rate", "errors", "cheap"), [(0.3, (0.4, 0.1), 1), (0.95, (0.05, 0.2), 0.8)])
def test_the_corrected_interval_holds_the_truth_where_the_plain_one_does_not(source, rate, errors, cheap):
    coverage = runpy.run_path(ROOT / "benchmarks/corrected_rate.py")["coverage"]

    corrected, plain, width, _ = coverage(150, source, rate, errors, 100, cheap)

    assert corrected >= 0.93
    assert plain < 0.2
    assert width < 0.6
