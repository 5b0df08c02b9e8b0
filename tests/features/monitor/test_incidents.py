"""What starts an incident, and what ends one."""

import pytest

pytest_plugins = ["servers"]


def test_a_fall_is_confirmed_told_once_and_ended(watched):
    watched.save_baseline()

    rounds = [watched.round(rate=rate) for rate in (1, 0.5, 0.5, 1, 1)]

    assert [len(done.runs) for done in rounds] == [1, 2, 1, 1, 1]
    start, end = watched.alerts
    assert (start["event"], start["severity"], start["problems"]) == ("started", "critical", ["pass_rate"])
    assert start["pass_rate"] == rounds[1].runs[1].rate.value
    assert "against 100% in shop.json" in start["text"]
    assert (end["event"], end["severity"], end["failing_cases"]) == ("ended", "ok", [])
    assert end["incident"] == start["incident"]


def test_one_broken_case_is_named(watched):
    watched.suite(size=20)
    watched.save_baseline(rate=0.9)

    watched.round(rate=0.9, broken=[7])

    (alert,) = watched.alerts
    assert alert["failing_cases"][0] == "c7"
    assert "1 case regressed" in alert["text"]
    assert "c7 0/10" in alert["text"]


def test_a_blip_that_is_over_at_once_is_forgiven_but_not_twice(watched):
    watched.save_baseline()

    watched.round(rate=0, then={})
    watched.round()
    assert watched.events == []

    watched.round(rate=0, then={})
    assert watched.events == ["started"]


@pytest.mark.slow
def test_a_slide_that_no_run_shows_is_a_warning_and_an_outage_on_top_is_told(watched):
    watched.suite(size=20, trials=3)
    watched.save_baseline(50, rate=0.9)

    rounds = [watched.round(rate=0.83) for _ in range(24) if not watched.alerts]
    watched.round(rate=0)

    assert len(rounds) > 3
    assert [(alert["event"], alert["severity"]) for alert in watched.alerts] == [
        ("started", "warning"),
        ("escalated", "critical"),
    ]


def test_an_open_incident_does_not_hide_an_outage(watched):
    watched.save_baseline()

    for broken in ([0], [0], [0, 1, 2, 3, 4], [0, 1, 2, 3, 4]):
        watched.round(broken=broken)

    assert [(alert["event"], alert["pass_rate"]) for alert in watched.alerts] == [
        ("started", 0.8),
        ("escalated", 0),
    ]


def test_a_rise_in_cost_is_told_only_beyond_its_allowance(watched):
    watched.save_baseline()

    for cost in (1.1, 1.1, 1.1):
        watched.round(cost=cost)
    assert watched.events == []
    for cost in (2, 1):
        watched.round(cost=cost)

    assert watched.events == ["started", "ended"]
    assert watched.alerts[0]["problems"] == ["cost"]
    assert "more than the 20% allowed" in watched.alerts[0]["text"]


def test_the_gates_drift_sets_the_allowance(watched):
    watched.suite(gate={"baseline": "shop.json", "drift": {"cost": 1.5}})
    watched.save_baseline()

    assert watched.round(cost=2).problems == []
    assert [problem.kind for problem in watched.round(cost=4).problems] == ["cost"]


def test_scores_that_sink_while_trials_pass_are_told(watched):
    watched.project.write(
        "mark.py",
        """
        import nofluke
        def mark(context):
            return nofluke.Score(passed=True, value=min(1, context.output["cost"] / 2), reason="marked")
        """,
    )
    watched.suite(checks=[{"python": "mark.py:mark"}])
    watched.save_baseline()

    assert watched.round().problems == []
    assert [problem.kind for problem in watched.round(cost=0.5).problems] == ["score"]


def test_an_outage_of_the_provider_is_told_and_is_no_recovery(watched):
    watched.save_baseline()

    watched.round(outage=True)
    watched.round(rate=0)
    watched.round(outage=True)

    assert watched.events == ["started"]
    assert "50 trials of the last run could not be graded" in watched.alerts[0]["text"]


def test_a_new_baseline_accepts_the_new_rate(watched):
    watched.save_baseline()
    watched.round(rate=0.6)

    watched.save_baseline(rate=0.6)
    watched.round(rate=0.6)

    assert watched.events == ["started", "ended"]


def test_a_new_case_that_fails_is_not_hidden_by_the_baseline(watched):
    watched.save_baseline()
    watched.suite(size=6)

    watched.round(broken=[5])

    assert watched.alerts[0]["problems"] == ["gate"]
    assert "c5 is new or edited and never passed" in watched.alerts[0]["text"]


def test_a_baseline_too_thin_to_pool_still_shows_a_broken_agent(watched):
    watched.suite(size=1, trials=4)
    watched.save_baseline(4)

    for rate in (1, 0, 1):
        watched.round(rate=rate)

    assert watched.events == ["started", "ended"]
    assert "too few trials to pool" in watched.said[0]


def test_a_missing_baseline_is_a_warning_that_says_how_to_make_one(watched):
    watched.round()

    assert (watched.alerts[0]["severity"], watched.alerts[0]["problems"]) == ("warning", ["undecided"])
    assert "nofluke accept suite.yaml" in watched.alerts[0]["text"]


@pytest.mark.parametrize(
    ("bar", "then", "runs", "events"),
    [(0.85, {}, 2, []), (0.85, None, 2, ["started"]), (0.99, {}, 1, ["started"])],
)
def test_a_bar_that_luck_may_have_missed_must_be_missed_twice(watched, bar, then, runs, events):
    watched.suite(gate={"pass_rate": bar}, trials=2)

    done = watched.round(broken=[0], then=then)

    assert (len(done.runs), watched.events) == (runs, events)


def test_a_recording_is_not_counted_again_each_round(watched):
    def record(failures):
        rows = [{"case": "c0", "output": {"answer": "right" if n >= failures else "no"}} for n in range(100)]
        watched.project.write_rows("rows.jsonl", rows)

    watched.suite(size=1, agent={"recorded": "rows.jsonl"})
    record(0)
    watched.save_baseline(100)

    record(11)
    assert [len(watched.round().runs) for _ in range(4)] == [1] * 4
    assert watched.events == []
    for failures in (40, 0):
        record(failures)
        watched.round()
    assert watched.events == ["started", "ended"]


def test_a_mistake_in_the_suite_is_an_alert(watched):
    watched.suite(chekcs=[])

    assert watched.round().failed_to_run
    assert watched.alerts[0]["problems"] == ["run"]
    assert "did you mean checks?" in watched.alerts[0]["text"]
    assert watched.alerts[0]["pass_rate"] is None


@pytest.mark.parametrize(("remind", "events"), [("0.001s", ["reminder"] * 2), ("4h", [])])
def test_a_reminder_comes_when_it_is_due(watched, remind, events):
    watched.suite(gate={}, monitor={"remind": remind})

    for rate in (0, 0, 0, 1, 1):
        watched.round(rate=rate)

    assert watched.events == ["started", *events, "ended"]


def auto_suite(watched):
    watched.suite(size=50, trials="auto")
    watched.save_baseline(20, rate=0.9)


@pytest.mark.slow
def test_a_dead_case_under_auto_trials_is_told_in_its_first_round_and_ends_when_mended(watched):
    auto_suite(watched)

    rounds = [watched.round(rate=0.9, broken=broken) for broken in [[7]] * 3 + [[]] * 8]

    assert [[problem.kind for problem in done.problems] for done in rounds[:3]] == [["pass_rate"]] * 3
    assert watched.events == ["started", "ended"]
    assert (watched.alerts[0]["severity"], watched.alerts[0]["failing_cases"][0]) == ("critical", "c7")


@pytest.mark.slow
def test_a_case_that_regresses_in_one_run_of_a_round_alone_is_no_incident(watched):
    auto_suite(watched)

    done = watched.round(rate=0.9, broken=[7], then={"rate": 0.9})

    assert ([run.verdict for run in done.runs], watched.events) == (["failed", "passed"], [])


@pytest.mark.slow
@pytest.mark.parametrize("worse", [{"rate": 0.6, "broken": [7]}, {"rate": 0.9, "broken": [7, 8]}])
def test_an_incident_about_one_case_does_not_hide_a_wider_fall(watched, worse):
    auto_suite(watched)

    watched.round(rate=0.9, broken=[7])
    watched.round(**worse)

    assert watched.events == ["started", "escalated"]


@pytest.mark.parametrize(("trials", "kind"), [(10, "pass_rate"), (3, "undecided")])
def test_a_dead_case_is_told_even_if_the_baseline_has_few_trials(watched, trials, kind):
    watched.suite(size=10, trials=trials)
    watched.save_baseline(3)

    assert [problem.kind for problem in watched.round(broken=[7]).problems] == [kind]


def test_a_dead_case_in_a_recording_is_told(watched):
    def record(dead):
        answers = [(f"c{n}", "no" if n == dead else "right") for n in range(10) for _ in range(5)]
        watched.project.write_rows("rows.jsonl", [{"case": c, "output": {"answer": a}} for c, a in answers])

    watched.suite(size=10, agent={"recorded": "rows.jsonl"})
    record(None)
    watched.save_baseline(5)

    for dead in (None, 3, 3, None):
        record(dead)
        watched.round()

    assert watched.events == ["started", "ended"]
