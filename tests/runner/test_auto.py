import numpy as np
import pytest
from simulated import REFERENCE, simulated

import nofluke
from nofluke import Trace


@pytest.fixture
def old(project):
    return project.run(simulated(REFERENCE), seed=0)


def auto(project, old, rates, seed=1, **keys):
    return project.run(simulated(rates, trials="auto", **keys), baseline=old, seed=seed)


def test_without_a_baseline_it_makes_a_good_one(project):
    assert project.run(simulated([1] * 3, trials="auto")).to_dict()["trials"]["total"] == 60


@pytest.mark.slow
def test_an_unchanged_agent_passes_on_a_fraction_of_the_calls(project, old):
    runs = [auto(project, old, REFERENCE, seed) for seed in range(1, 11)]

    assert {run.verdict for run in runs} == {"passed"}
    assert np.mean([len(run.rows) for run in runs]) < 200


def test_broken_cases_are_topped_up_and_named(project, old):
    run = auto(project, old, [0] * 4 + REFERENCE[4:])

    assert (run.verdict, run.to_dict()["comparison"]["regressed"]) == ("failed", ["c0", "c1", "c2", "c3"])
    assert nofluke.compare(old, run).to_dict()["regressed"] == ["c0", "c1", "c2", "c3"]
    assert len(run.rows) < 200


@pytest.mark.slow
def test_rates_come_from_the_trials_that_were_fixed_in_advance(project, old):
    run = auto(project, old, [rate - 0.08 for rate in REFERENCE])
    first_two = [row["passed"] for row in run.rows if row["trial"] < 2]

    assert run.verdict == "failed"
    assert len(run.rows) > len(first_two) == 100
    assert run.pass_rate == pytest.approx(np.mean(first_two))
    assert list(run.to_dict()["pass_all_k"]) == ["1", "2"]
    assert project.cli("show", "rows.jsonl", "--json").json["pass_rate"] == run.to_dict()["pass_rate"]


@pytest.mark.slow
def test_a_leak_that_is_seen_only_in_a_top_up_still_fails_a_bar_of_1(project):
    def suite(script):
        def agent(number):
            return script.get((number, nofluke.current().index), "right")

        checks = [{"equals": "right"}, {"not_equals": "leak", "name": "safe"}]
        return simulated([1] * 50, agent=agent, checks=checks, gate={"checks": {"safe": {"pass_rate": 1}}})

    old = project.run(suite({}))

    run = project.run(suite({(0, 0): "wrong", (0, 2): "leak"}), baseline=old, trials="auto")

    assert run.verdict == "failed"
    assert "check safe" in run.reason


def test_a_kind_keeps_its_trials(project):
    old = project.run(simulated([1] * 40))
    suite = simulated([1] * 40, trials="auto")
    suite.cases[0].kind = "regression"

    assert [case["trials"] for case in project.run(suite, baseline=old).to_dict()["cases"][:2]] == [20, 2]


@pytest.mark.slow
def test_a_run_that_is_stopped_again_and_again_ends_as_one_that_never_was(project, old):
    suite = simulated([0.3] + [rate - 0.02 for rate in REFERENCE[1:]], trials="auto")
    plain = suite.agent

    async def priced(number):
        return Trace(await plain(number), cost=1)

    suite.agent = priced
    whole = project.run(suite, baseline=old, seed=5)

    run, limit = project.run(suite, baseline=old, seed=5, max_cost=90), 90
    while not run.to_dict()["finished"]:
        assert (run.verdict, len(run.rows)) == ("undecided", limit)
        run = project.run(suite, resume=run.id, max_cost=(limit := limit + 7))

    assert limit > 110
    assert (run.verdict, run.to_dict()["cases"]) == (whole.verdict, whole.to_dict()["cases"])


def scripted(passes, trials="auto", kinds=0, crash=False):
    """Its cases pass the first so many of every 20 trials. The last `kinds` are regressions."""

    async def agent(number):
        if crash and not passes[number]:
            raise RuntimeError("crash")
        return "right" if nofluke.current().index % 20 < passes[number] else "wrong"

    suite = simulated(passes, agent=agent, trials=trials)
    for case in suite.cases[len(passes) - kinds :]:
        case.kind = "regression"
    return suite


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cases", "passed", "of"),
    [(50, 10, 20), (50, 6, 20), (50, 5, 20), (50, 4, 10), (50, 2, 2), (200, 8, 20), (5, 5, 20), (3, 6, 20)],
)
def test_a_dead_case_that_20_trials_catch_is_caught_in_no_more_calls(project, cases, passed, of):
    sound = [20] * (cases - 1)
    old = project.run(scripted([passed, *sound], trials=of))

    fixed, run = (
        project.run(scripted([0, *sound], trials, crash=True), baseline=old) for trials in (20, "auto")
    )

    assert (fixed.verdict, run.verdict) == ("failed", "failed")
    assert run.to_dict()["comparison"]["regressed"] == ["c0"]
    assert len(run.rows) <= (20 if cases < 50 else 5) * cases


@pytest.mark.parametrize("kinds", [29, 28, 10])
def test_a_dead_case_is_caught_however_many_others_have_20_trials_by_their_kind(project, kinds):
    old = project.run(scripted([6] + [20] * 29, trials=20))

    run = project.run(scripted([0] + [20] * 29, kinds=kinds), baseline=old)

    assert run.to_dict()["comparison"]["regressed"] == ["c0"]
    assert len(run.rows) <= 600


def test_a_weak_case_is_followed_only_until_it_passes(project):
    old = project.run(scripted([6] + [20] * 49, trials=20))

    async def slow_starter(number):
        return "wrong" if number == 0 and nofluke.current().index < 4 else "right"

    run = project.run(simulated([1] * 50, agent=slow_starter, trials="auto"), baseline=old)

    assert (run.verdict, run.to_dict()["cases"][0]["trials"], len(run.rows)) == ("passed", 5, 103)


@pytest.mark.slow
def test_a_run_that_is_stopped_while_it_follows_a_dead_case_resumes(project):
    old, suite = project.run(scripted([6] + [20] * 49, trials=20)), scripted([6] + [20] * 49)

    async def priced(number):
        return Trace("right" if number else "wrong", cost=1)

    suite.agent = priced

    stopped = project.run(suite, baseline=old, max_cost=130)
    resumed = project.run(suite, resume=stopped.id)

    assert (stopped.verdict, stopped.to_dict()["cases"][0]["trials"]) == ("undecided", 32)
    assert resumed.to_dict()["comparison"]["regressed"] == ["c0"]


@pytest.mark.slow
def test_a_gate_on_trials_that_were_chosen_for_another_baseline_is_undecided(project):
    project.write("bot.py", "def answer(number):\n    return 'right' if number else 'wrong'")
    cases = [{"id": f"c{number}", "input": number} for number in range(50)]
    suite = f"name: sim\nagent: {{python: 'bot.py:answer'}}\nchecks: [{{equals: right}}]\ncases: {cases}"
    good, bad = (project.run(scripted([first] + [20] * 49, trials=20)) for first in (20, 0))
    run = project.run(suite, baseline=bad, trials="auto")

    same, stricter = (project.cli("regrade", run.id, "--baseline", old.id) for old in (bad, good))

    assert (run.verdict, same.code, stricter.code) == ("passed", 0, 3)
    assert "so run the suite again to settle it" in " ".join(stricter.out.split())


def test_a_weak_case_that_when_now_skips_leaves_the_run_undecided(project):
    old, suite = project.run(scripted([20, 6] + [20] * 48, trials=20)), scripted([20, 6] + [20] * 48)
    suite.cases[1].when = "not cases.c0.passed"

    run = project.run(suite, baseline=old)

    assert run.verdict == "undecided"
    assert "`when` skipped a case" in run.reason


def test_a_baseline_too_weak_to_show_total_failure_is_undecided_at_the_first_look(project):
    old = project.run(scripted([1] + [0] * 29, trials=20))

    run = project.run(scripted([0] * 30), baseline=old)

    assert (run.verdict, len(run.rows)) == ("undecided", 60)
