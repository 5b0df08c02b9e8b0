"""The tests and the allocation of `trials: auto`, on exact chances and in seeded simulations."""

import gzip
import importlib
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from support import ROOT, needs_data

from nofluke.stats import allocation, decision, differences
from nofluke.stats.decision import ALPHA, CASE_SHARE, LOOKS, OVERALL_SHARE, CaseCounts, Method, Rounds

MIXED = np.resize([1, 1, 0.98, 1, 0.9, 1, 0.6, 1, 0.95, 0.3], 26)


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("real_agents")


@pytest.mark.parametrize("first", LOOKS)
def test_the_overall_looks_add_up_to_the_overall_share(first):
    bars = [Rounds(first, now, Method.SEQUENTIAL).overall_threshold(ALPHA) for now in LOOKS if now >= first]

    assert sum(bars) == pytest.approx(ALPHA * OVERALL_SHARE)


@pytest.mark.parametrize("cases", [1, 50])
@pytest.mark.parametrize(("baseline", "fixed"), [(1, 2), (5, 2), (20, 2), (20, 10), (100, 12)])
def test_a_case_that_is_tested_after_every_trial_keeps_to_its_share(cases, baseline, fixed):
    rates, alarms = np.linspace(0.01, 0.99, 99), 0
    for was in range(baseline + 1):
        # The chance, at each rate, of so many passes with no alarm yet.
        quiet = stats.binom.pmf(was, baseline, rates)[None]
        for trials in range(1, 150):
            quiet = np.pad(quiet * (1 - rates), ((0, 1), (0, 0))) + np.pad(quiet * rates, ((1, 0), (0, 0)))
            for passes in range(trials + 1) if trials >= fixed else ():
                case = CaseCounts((was, baseline), (0, 0), (passes, trials), fixed)
                if not decision.has_regressed(case, Method.SEQUENTIAL, ALPHA / cases):
                    break
                alarms = alarms + quiet[passes]
                quiet[passes] = 0

    assert np.max(alarms) <= ALPHA * CASE_SHARE / cases


def test_a_case_that_never_passed_and_now_always_does_has_improved():
    cases = [CaseCounts((0, 20), (2, 2), (5, 5), 2), *[CaseCounts((20, 20), (2, 2), (2, 2), 2)] * 49]

    decided = decision.decide_sequential(cases, Rounds(2, 2, Method.SEQUENTIAL))

    assert (decided.change, decided.improved) == ("better", [0])


@pytest.mark.parametrize("cases", [1, 5, 8, 30])
def test_it_never_takes_more_calls_than_20_trials_a_case(bench, cases):
    rng = np.random.default_rng(cases)
    for _ in range(200):
        was = rng.choice([0.25, 0.4, 1], cases)
        now = was * rng.choice([0, 0.05, 0.8, 1, 1, 1], cases)

        assert bench.auto(bench.draw(rng, was, now, 20))[1] <= 20 * cases


@pytest.mark.parametrize(("cases", "baseline"), [(3, 20), (5, 20), (12, 10), (50, 20), (50, 10), (200, 20)])
def test_a_dead_case_among_flaky_ones_is_caught_as_often_as_with_20_trials(bench, cases, baseline):
    was, now = (bench.with_rate(np.resize(MIXED, cases), 0, rate) for rate in (0.5, 0))
    rng = np.random.default_rng(1)
    draws = [bench.draw(rng, was, now, baseline) for _ in range(100)]

    fixed, auto = (sum(rule(drawn)[0] for drawn in draws) for rule in (bench.exact, bench.auto))

    assert auto >= fixed - 2


@pytest.mark.slow
def test_the_detectable_drop_is_caught_at_least_4_times_in_5(bench):
    rng, bars = np.random.default_rng(1), allocation.look_thresholds(Rounds(3, 3, Method.SEQUENTIAL))
    draws = [bench.draw(rng, MIXED, MIXED, 20) for _ in range(20)]
    drop = np.mean(
        [differences.detectable_drop(list(zip(one.before, one.after(3), strict=True)), bars) for one in draws]
    )

    caught, _ = bench.replay(bench.auto, [(MIXED, MIXED * (1 - drop / MIXED.mean()))] * 400, seed=1)

    assert 0.8 <= caught <= 0.95


@needs_data
def test_it_meets_its_targets_on_the_rates_of_real_agents(bench):
    agents = bench.good_agents(bench.read_agents(bench.DATA))

    cells = {
        name: bench.replay(bench.auto, runs, 2) for name, runs in bench.scenarios(agents.values(), 15).items()
    }

    assert len(agents) == 58
    assert [target for target, met in bench.targets(cells).items() if not met] == []


def run_benchmark(folder):
    command = [sys.executable, ROOT / "benchmarks/real_agents.py", "--data", folder, "--repetitions", "20"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_benchmark_says_that_its_data_is_absent(tmp_path):
    finished = run_benchmark(tmp_path)

    assert (finished.returncode, finished.stdout) == (2, "")
    assert f"Nothing was measured: {tmp_path / 'outcomes.csv.gz'} is missing" in finished.stderr


def test_the_benchmark_exits_with_1_on_a_missed_target(tmp_path):
    rows = "agent,case,trials,passed\nsmall,a,50,45\nsmall,b,50,45\n"
    (tmp_path / "outcomes.csv.gz").write_bytes(gzip.compress(rows.encode()))
    (tmp_path / "pairs.csv").write_text("before,after,change\nsmall,small,none\n")

    finished = run_benchmark(tmp_path)

    assert finished.returncode == 1
    assert "MISSED  a drop of 5 points" in finished.stdout
