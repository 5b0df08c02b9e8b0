"""Each check is held to the baseline on its own."""

import runpy
from xml.etree import ElementTree

import pytest
from judges import judge
from support import ROOT

import nofluke

SOUND = {f"ok{number}": {} for number in range(27)}
BEFORE = SOUND | {f"bad{number}": {"a": 0} for number in range(3)}
AFTER = SOUND | {f"bad{number}": {"a": 0, "b": 0.5} for number in range(3)}
TWO = {"ok": {}, "bad": {"a": 0}}


def value(context):
    return nofluke.Score(passed=True, value=context.output["value"])


def raises_on_a_wrong_b(context):
    return context.output["b"] or 1 / 0


@pytest.mark.slow
@pytest.mark.parametrize("trials", [20, "auto"])
def test_a_check_that_falls_in_cases_that_already_fail_fails_the_run(team, trials):
    team.save(BEFORE)

    same, fallen = team.run(BEFORE, trials=trials), team.run(AFTER, trials=trials)

    assert (same.verdict, fallen.verdict) == ("passed", "failed")
    assert "check b fell from 100% to " in fallen.reason
    assert fallen.pass_rate == same.pass_rate
    assert len(same.rows) == (60 if trials == "auto" else 600)
    assert nofluke.compare("base.json", fallen.id).verdict == "worse"


@pytest.mark.slow
def test_a_check_that_falls_in_one_case_names_it_in_every_report(team, project):
    team.save(TWO)
    run = team.run(TWO | {"bad": {"a": 0, "b": 0.5}})
    document = run.to_dict()

    assert run.reason == "Worse than base.json: check b fell from 100% to 50% in case bad (p = 0.00044)."
    assert document["checks"]["b"] == {
        "pass_rate": 0.75,
        "mean": 0.75,
        "change": {"pass_rate": -0.25, "mean": -0.25, "regressed": True},
    }
    shown = project.cli("show", "--out", "r.md", "--out", "r.xml", "--out", "r.html").out
    assert "b  75% (-25 points)  mean 0.75 (-0.25)  regressed" in shown
    assert "regressed  bad  20/20 -> 10/20  check b" in shown
    assert "Regressed: check b\n  example  bad, trial 0" in shown
    assert "regressed | 75% (-25 points) | 0.75 (-0.25) |" in (project.folder / "r.md").read_text()
    assert "<td><b>75%</b></td><td>-25 points</td>" in (project.folder / "r.html").read_text()
    (failure,) = ElementTree.parse(project.folder / "r.xml").iter("failure")
    assert failure.get("message").startswith("check b fell from 20/20 to 10/20")


@pytest.mark.parametrize(
    ("checks", "now", "verdict"),
    [
        (["a", "b"], {"a": 0, "alive": 0.5}, "failed"),
        (["a", "b"], {"b": 0}, "failed"),  # One check was mended, and the other broke.
        (["a", {"equals": True, "at": "b", "weight": 0}], {"a": 0, "b": 0.5}, "failed"),
        ([{"equals": True, "at": "a"}, {"equals": True, "at": "b"}], {"a": 0, "b": 0.5}, "failed"),
        (["a", {"python": raises_on_a_wrong_b}], {"a": 0, "b": 0.5}, "undecided"),
        (["a", "b"], {}, "passed"),
    ],
)
def test_what_a_failing_case_cannot_hide(team, checks, now, verdict):
    team.save(TWO, checks)

    assert team.run(TWO | {"bad": now}, checks).verdict == verdict


def test_a_check_that_was_as_often_ungraded_in_the_baseline_holds_nothing_up(team):
    rates, checks = TWO | {"bad": {"a": 0, "b": 0.5}}, ["a", {"python": raises_on_a_wrong_b}]
    team.save(rates, checks)

    assert team.run(rates, checks).verdict == "passed"


def test_a_judge_is_not_blamed_for_trials_in_which_it_was_not_asked(team):
    checks = ["a", {"judge": "b is right", "name": "polite"}]
    keys = {"judge": {"agent": judge(lambda output, _: '"b": true' in output)}}
    team.save({"ok": {}, "bad": {"a": 0}, "flaky": {}}, checks, **keys)

    run = team.run({"ok": {}, "bad": {"a": 0}, "flaky": {"a": 0.5}}, checks, **keys)

    figures = run.to_dict()["checks"]
    assert (figures["polite"]["pass_rate"], figures["polite"]["change"]["regressed"]) == (1, False)
    assert "polite" not in run.reason


@pytest.mark.parametrize("checks", [["c", "b", "a"], ["b"], [{"contains": "true"}, "b"]])
def test_adding_removing_or_editing_a_check_leaves_the_others_covered(team, checks):
    rates = {"flaky": {"b": 0.9}, "other": {}}
    team.save(rates)

    assert team.run(rates, checks).verdict == "passed"
    assert "Worse than base.json" in team.run(rates | {"other": {"b": 0.5}}, checks).reason


def test_graded_values_stay_covered_when_a_check_is_added(team):
    checks = ["a", {"python": value}]
    team.save({"one": {"value": 0.9}}, checks)

    assert team.run({"one": {"value": 0.9}}, [*checks, "b"]).verdict == "passed"
    assert "the score fell from 0.95 to 0.80" in team.run({"one": {"value": 0.6}}, [*checks, "b"]).reason


def test_a_check_that_stopped_passing_with_too_few_trials_is_undecided(team):
    rates = {"bad": {"a": 0}, "flaky": {"a": 0.7}} | {f"ok{number}": {} for number in range(5)}
    team.save(rates, trials=3)

    run = team.run(rates | {"bad": {"a": 0, "b": 0}}, trials=3)

    assert run.verdict == "undecided"
    assert run.reason.startswith("Check b of case bad always passed in base.json and never does now")


@pytest.mark.parametrize(
    ("shares", "bar", "verdict", "said"),
    [
        ({"value": 0.7}, {"mean": 0.7}, "passed", ""),
        (
            {"value": 0.699},
            {"mean": 0.7},
            "failed",
            "The mean of check value is 0.699, below the threshold of 0.7",
        ),
        ({"value": 0.9, "alive": 0.5}, {"mean": 0.7}, "failed", "The mean of check value is 0.45"),
        ({"value": 0.5}, {"mean": 0.7, "pass_rate": 1}, "failed", "The mean of check value is 0.50"),
        ({"value": "none"}, {"mean": 0.7}, "undecided", "Ungraded trials could change whether the mean"),
    ],
)
def test_a_bar_on_a_checks_mean(team, shares, bar, verdict, said):
    def value(context):
        return nofluke.Score(passed=True, value=context.output["value"] / 1)

    gate = {"baseline": None, "pass_rate": 0, "checks": {"value": bar}}

    run = team.run({"one": shares}, [{"python": value}], gate)

    assert (run.verdict, run.reason[: len(said)]) == (verdict, said)
    assert run.to_dict()["checks"]["value"].keys() == {"pass_rate", "mean"}


def test_a_gate_on_a_check_needs_a_bar(team, project):
    assert "add `pass_rate:` or `mean:`" in project.refusal(team.suite(TWO, gate={"checks": {"a": {}}}))


@pytest.mark.slow
@pytest.mark.parametrize(("auto", "repetitions"), [(False, 200), (True, 20)])
def test_a_seeded_part_of_the_benchmark(auto, repetitions):
    benchmark = runpy.run_path(str(ROOT / "benchmarks/hidden_falls.py"))
    agent = benchmark["usual"](3)

    false_alarms, _ = benchmark["simulate"](agent, agent, repetitions, auto=auto)
    caught, _ = benchmark["simulate"](agent, benchmark["with_hidden_fall"](agent), repetitions, auto=auto)

    assert false_alarms <= 0.05
    assert caught >= 0.95
