"""A quick, seeded part of benchmarks/no_effect.py."""

import runpy

import pytest
from support import ROOT

bench = runpy.run_path(str(ROOT / "benchmarks/no_effect.py"))


@pytest.mark.slow
@pytest.mark.parametrize("grading", bench["GRADINGS"])
@pytest.mark.parametrize("rule", ["skill", "optimize"])
def test_no_effect_is_accepted_at_most_one_time_in_twenty_and_a_large_one_mostly(rule, grading):
    def accepted(gain, repetitions):
        return bench["accepted"](bench[rule], bench["typical"](bench["GRADINGS"][grading], gain), repetitions)

    assert accepted(0, 200) <= 0.05
    assert accepted(0.3, 30) >= 0.8
