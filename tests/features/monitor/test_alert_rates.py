"""A short version of benchmarks/monitor_alerts.py."""

from runpy import run_path
from types import SimpleNamespace

import numpy as np
from support import ROOT

from nofluke.features.monitor.pooling import PassRate
from nofluke.stats.exact import adjusted_fall_ps, overall_ps

simulation = SimpleNamespace(**run_path(str(ROOT / "benchmarks/monitor_alerts.py")))
SOUND, FALLEN = simulation.passing(simulation.EVEN), simulation.passing(simulation.EVEN - 0.1)


def test_a_stable_agent_raises_under_one_alert_a_month_and_seldom_runs_twice():
    incidents, _, twice = simulation.monthly(2, SOUND, SOUND)

    assert incidents < 1
    assert twice < 0.05


def test_a_lucky_baseline_is_not_proved_wrong_by_endless_rounds():
    incidents, *_ = simulation.monthly(1, simulation.lucky(36), SOUND)

    assert incidents <= 1


def test_a_fall_of_ten_points_is_reported_within_three_rounds():
    assert (simulation.delays(50, SOUND, FALLEN, 3) <= 3).mean() >= 0.9


def test_one_slow_round_is_no_slide_but_three_are():
    usual, slow = simulation.spending(), simulation.spending(5)
    watch = simulation.watch(np.random.default_rng(0), usual, "seconds")

    alarmed = [next(watch.rounds(draw, 1)) for draw in (usual, slow, usual, usual, slow, slow, slow, usual)]

    assert alarmed == [False] * 6 + [True, False]


def test_the_shortcut_past_the_exact_tests_changes_no_answer():
    rng, answers = np.random.default_rng(0), []
    for _ in range(400):
        rates = rng.uniform(0.5, 1, rng.choice([1, 3, 20]))
        before = simulation.passing(rates)(rng, rng.choice([5, 50]))
        after = simulation.passing(rates * rng.uniform(0.6, 1))(rng, rng.choice([3, 10, 80]))
        level = rng.choice([1e-4, 0.01, 0.1])
        tables = [
            ((int(a[1]), int(a[0])), (int(b[1]), int(b[0]))) for a, b in zip(before, after, strict=True)
        ]

        answers.append(min(overall_ps(tables)[0], *adjusted_fall_ps(tables)) <= level)

        assert PassRate().fell(before, after, level) == answers[-1]
    assert 0.2 < np.mean(answers) < 0.8
