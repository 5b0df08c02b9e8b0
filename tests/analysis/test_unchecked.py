"""A run does not pass on something that nofluke knows it could not check."""

import pytest
from simulated import simulated

import nofluke

RIGHT = {"equals": "right"}


@pytest.mark.slow
def test_a_skipped_baseline_check_is_undecided_in_every_report(project):
    project.write("bot.py", "def answer(_): return 'right'")
    checks = "[{equals: right}, {equals: $baseline}]"
    project.write("s.yaml", f'agent: {{python: "bot.py:answer"}}\ncases: [{{input: a, checks: {checks}}}]')
    reports = ["r.xml", "r.md", "r.html"]

    done = project.cli("run", "s.yaml", "--json", *(flag for name in reports for flag in ("--out", name)))

    assert (done.code, done.json["verdict"]) == (3, "undecided")
    assert "add `baseline: FILE` to the gate" in done.json["reason"]
    texts = [(project.folder / name).read_text() for name in reports]
    assert all("were skipped, as there is none" in text for text in texts)
    assert 'errors="1"' in texts[0]
    assert project.cli("run", "s.yaml", "--baseline", "latest").code == 0


def test_a_baseline_without_outputs_cannot_answer_a_check_that_needs_them(project):
    project.write("old.csv", "case,passed\n" + "c0,true\n" * 20)

    run = project.run(simulated([1], checks=[RIGHT, {"equals": "$baseline"}]), baseline="old.csv")

    assert run.verdict == "undecided"
    assert "old.csv lacks outputs" in run.reason


def test_a_case_that_never_passed_needs_no_saved_output(project):
    checks = [RIGHT, {"equals": "$baseline"}]
    before = project.run(simulated([1, 0], checks=checks))

    assert project.run(simulated([1, 1], checks=checks), baseline=before.id).verdict == "passed"


@pytest.mark.parametrize(("login", "verdict"), [("wrong", "undecided"), ("right", "passed")])
def test_a_bar_whose_cases_were_all_skipped_by_when_is_undecided(project, login, verdict):
    cases = [
        {"id": "login", "input": login},
        {"id": "leak", "input": "right", "tags": ["safety"], "when": "cases.login.passed"},
    ]
    gate = {"pass_rate": 0, "tags": {"safety": {"pass_rate": 1}}}

    run = project.run(nofluke.Suite(agent=lambda said: said, checks=[RIGHT], cases=cases, gate=gate))

    assert run.verdict == verdict
    assert ("tag safety has a threshold, but `when` skipped" in run.reason) == (verdict == "undecided")


@pytest.mark.parametrize(("trials", "verdict"), [(1, "passed"), (3, "undecided"), (10, "failed")])
def test_a_case_that_stopped_passing_is_not_excused_by_too_few_trials(project, trials, verdict):
    before = project.run(simulated([1] * 10), trials=trials)

    run = project.run(simulated([0] + [1] * 9), trials=trials, baseline=before.id)

    assert run.verdict == verdict
    assert (nofluke.compare(before, run).verdict == "undecided") == (verdict == "undecided")
    assert project.run(simulated([1] * 10), trials=trials, baseline=before.id).verdict == "passed"


def test_compare_is_undecided_if_most_cases_were_lost_but_not_if_they_were_left_out(project):
    before = project.run(simulated([1] * 5))

    lost, chosen, more = (
        nofluke.compare(before, run)
        for run in (
            project.run(simulated([1])),
            project.run(simulated([1] * 5), case="c0"),
            project.run(simulated([1] * 20)),
        )
    )

    assert (lost.verdict, lost.reason[:21]) == ("undecided", "Only 1 of the 5 cases")
    assert {chosen.verdict, more.verdict} == {"no_clear_difference"}
