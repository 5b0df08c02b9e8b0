"""Each case is a string of outcomes: p passes, f fails, e is an error and u is ungraded."""

import pytest

import nofluke
from nofluke import Case, Suite, checks


def scripted(script):
    outcome = script[nofluke.current().index]
    if outcome == "e":
        raise RuntimeError("crash")
    if outcome == "u":
        raise nofluke.Ungraded("outage")
    return outcome


def run(project, *scripts, gate=None, **keywords):
    cases = [{"input": script} if isinstance(script, str) else script for script in scripts]
    suite = Suite(
        agent=scripted,
        trials=len(cases[0]["input"]),
        checks=[checks.Equals("p"), checks.NotEquals("x", name="no-leak")],
        cases=[Case(id=f"c{number}", **case) for number, case in enumerate(cases)],
        gate=gate or {},
    )
    return project.run(suite, **keywords)


@pytest.mark.parametrize(
    ("scripts", "gate", "verdict"),
    [
        (["pppp", "pppp"], None, "passed"),
        (["pppp", "pppf"], None, "failed"),
        (["pppu"], None, "undecided"),
        (["ppfu"], None, "failed"),
        (["p" * 19 + "f"], {"pass_rate": 0.95}, "passed"),
        (["p" * 7 + "fff"] * 3, {"pass_rate": 0.7}, "passed"),
        (["pppu"], {"pass_rate": 0.75}, "passed"),
        (["ppfu"], {"pass_rate": 0.75}, "undecided"),
        (["pffu"], {"pass_rate": 0.75}, "failed"),
        (["pfff"], {"pass_at_k": {"k": 2, "min": 0.5}}, "passed"),
        (["pfff"], {"pass_at_k": {"k": 2, "min": 0.51}}, "failed"),
        (["pppf"], {"pass_all_k": {"k": 2, "min": 0.5}}, "passed"),
        (["pppf"], {"pass_all_k": {"k": 4, "min": 0.1}}, "failed"),
        (["pppx"], {"pass_rate": 0.5, "checks": {"no-leak": {"pass_rate": 1}}}, "failed"),
        (["pppf"], {"pass_rate": 0.5, "checks": {"no-leak": {"pass_rate": 1}}}, "passed"),
        (["pppe"], {"pass_rate": 0.5, "checks": {"no-leak": {"pass_rate": 1}}}, "failed"),
        (["ffff"], {"checks": {"no-leak": {"pass_rate": 1}}}, "failed"),
        ([{"input": "ppff", "tags": "hard"}, "pppp"], {"tags": {"hard": {"pass_rate": 0.5}}}, "passed"),
        ([{"input": "ppff", "tags": "hard"}, "pppf"], {"tags": {"hard": {"pass_rate": 0.5}}}, "failed"),
        ([{"input": "p" + "f" * 9, "kind": "capability"}], None, "passed"),
        ([{"input": "f" * 10, "kind": "capability"}], {"pass_rate": 0}, "failed"),
        (["p" * 10], {"pass_rate": 0.9, "confidence": 0.95}, "undecided"),
        (["p" * 40], {"pass_rate": 0.9, "confidence": 0.95}, "passed"),
        (["pf" * 10], {"pass_rate": 0.9, "confidence": 0.95}, "failed"),
        (["ppp"], {"pass_rate": 1, "confidence": 0.95}, "passed"),
        (["ppp"], {"confidence": 0.95, "pass_all_k": {"k": 3, "min": 0.5}}, "undecided"),
    ],
)
def test_the_gate_gives_the_verdict(project, scripts, gate, verdict):
    result = run(project, *scripts, gate=gate)

    assert result.verdict == verdict, result.reason
    assert bool(result) == (verdict == "passed")


def test_crashes_stay_in_the_denominator(project):
    result = run(project, "ppppppeeee").to_dict()

    assert result["pass_rate"]["value"] == 0.6
    assert result["trials"] == {"total": 10, "passed": 6, "failed": 0, "error": 4, "ungraded": 0}


def test_a_broken_regression_case_fails_the_run_whatever_the_overall_rate(project):
    result = run(
        project, *["p" * 20] * 49, {"input": "f" * 20, "kind": "regression"}, gate={"pass_rate": 0.95}
    )

    assert (result.verdict, result.pass_rate) == ("failed", 0.98)
    assert result.reason == "Regression case c49 must pass every trial, but 20 of 20 did not."


@pytest.mark.slow
def test_a_near_miss_does_not_print_as_the_bar_and_is_put_down_to_luck(project):
    result = run(project, "p" * 2374 + "f" * 126, gate={"pass_rate": 0.95})

    assert result.reason == "The pass rate is 94.96%, below the threshold of 95%."
    assert "luck" in result.to_dict()["warnings"][0]
    assert "Pass rate  94.96%" in project.cli("show").out


def test_a_clear_miss_is_not_put_down_to_luck(project):
    assert run(project, "pf" * 20, gate={"pass_rate": 0.95}).to_dict()["warnings"] == []


def test_a_gate_that_the_selection_leaves_idle_is_reported(project):
    result = run(
        project, {"input": "ff", "tags": "hard"}, "pp", gate={"tags": {"hard": {"pass_rate": 1}}}, case="c1"
    )

    assert result.verdict == "passed"
    assert "tag hard, so that gate was not applied" in result.to_dict()["warnings"][0]


def test_clean_trials_prove_only_a_bound(project):
    assert run(project, "p" * 30, "p" * 30).to_dict()["failure_rate_bound"] == pytest.approx(
        1 - 0.05 ** (1 / 60)
    )
