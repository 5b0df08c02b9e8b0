"""One output against another, in both orders."""

import random

import judges
import pytest
from scipy import stats

import nofluke
from nofluke import Case, Suite
from nofluke.stats.exact import losing_p
from nofluke.workflows.baselines.save_run import save_baseline

BASELINE = {"judge": {"pairwise": "$baseline"}}


def higher(a, b):
    return "A" if float(a) > float(b) else "B"


def suite(judge, check, shift=0.0, cases=4, **keys):
    async def agent(case, shift):
        return f"{random.Random(nofluke.current().seed).gauss(shift if case or cases < 10 else 0, 1):.4f}"

    keys = {"trials": 20, "gate": {"baseline": "base.json"}, "checks": [check]} | keys
    listed = [Case(id=f"c{n}", input=n == 0) for n in range(cases)]
    return Suite(agent={"python": agent, "params": {"shift": shift}}, judge=judge, cases=listed, **keys)


def save(project, of, seed=1):
    run = project.run(of, seed=seed)
    save_baseline(run.id, project.folder / ".nofluke/runs.db", project.folder / "base.json")
    return run


def test_each_pair_is_asked_in_both_orders_in_a_sequence_that_follows_the_seed(project):
    def firsts(seed):
        judge = judges.judge(higher)
        of = suite(judge, {"judge": {"pairwise": "99"}}, cases=1, gate={}, concurrency=1)
        assert {row["reason"][:17] for row in project.run(of, seed=seed).rows} == {"judge: lost again"}
        return [judges.blocks(prompt)["output A"] == "99" for prompt in judge.prompts]

    order = firsts(1)

    assert [not first for first in order[::2]] == order[1::2]
    assert 3 < sum(order[::2]) < 17
    assert order == firsts(1) != firsts(2)


def test_a_split_is_a_tie_and_position_bias_is_reported(project):
    run = project.run(suite(judges.judge(lambda *_: "A"), {"judge": {"pairwise": "0"}}, gate={}, trials=2))

    assert {(row["status"], row["score"]) for row in run.rows} == {("passed", 0.5)}
    bias = {"pairs": 8, "consistent": 0, "first": 8, "second": 0}
    assert run.to_dict()["pairwise"] == {"won": 0, "tied": 8, "lost": 0, "position_bias": bias}
    assert "position bias: in 8 of 8 pairs" in str(run.to_dict()["warnings"])


def test_an_unchanged_agent_loses_half_the_time_and_passes_while_a_worse_one_fails(project):
    judge = judges.judge(higher)
    assert save(project, suite(judge, BASELINE)).verdict == "undecided"
    assert not judge.prompts

    same, worse, better = (project.run(suite(judge, BASELINE, shift), seed=2) for shift in (0, -1.5, 1.5))

    assert (same.verdict, same.to_dict()["comparison"]["verdict"]) == ("passed", "no_clear_difference")
    assert 0.3 < same.pass_rate < 0.7
    assert worse.verdict == "failed"
    assert worse.reason.startswith("Worse than base.json: pairwise, ")
    assert better.to_dict()["comparison"]["verdict"] == "better"


@pytest.mark.parametrize("second", [higher, lambda a, b: higher(b, a)])
def test_a_second_pairwise_check_hides_no_losses_and_invents_no_wins(project, second):
    def judge(prompt):
        return judges.reply(prompt, second if "brevity" in prompt else higher)

    checks = [BASELINE, {"judge": {"pairwise": "$baseline", "criteria": ["brevity"]}}]
    save(project, suite(judge, BASELINE, checks=checks, trials=10))

    same, worse = (project.run(suite(judge, BASELINE, n, checks=checks, trials=10), seed=2) for n in (0, -2))

    assert same.to_dict()["comparison"]["verdict"] == "no_clear_difference"
    assert worse.verdict == "failed"


def test_a_judge_that_goes_only_by_order_cannot_vouch_for_an_agent(project):
    judge = judges.judge(lambda *_: "A")
    save(project, suite(judge, BASELINE, trials=5))

    run = project.run(suite(judge, BASELINE, -9, trials=5), seed=2)

    assert (run.verdict, run.reason[:39]) == ("undecided", "The judge picks from a pair by position")


def test_a_judge_that_goes_only_by_order_cannot_vouch_against_a_fixed_text_either(project):
    run = project.run(suite(judges.judge(lambda *_: "A"), {"judge": {"pairwise": "99"}}, gate={}, trials=5))

    assert (run.verdict, run.pass_rate) == ("undecided", 1)
    assert "the judge picks from a pair by position" in run.reason


@pytest.mark.parametrize(
    ("variant", "verdict"), [([], "undecided"), (["down"], "undecided"), (["old"], "passed")]
)
def test_a_variant_that_runs_without_its_rival_has_not_met_its_pairwise_check(project, variant, verdict):
    variants = {"old": {}, "down": {"params": {"shift": -9}}}
    check = {"judge": {"pairwise": {"variant": "old"}}}
    of = suite(judges.judge(higher), check, checks=[check, {"min_length": 1}], variants=variants, gate={})

    assert project.run(of, variant=variant).verdict == verdict


def test_one_case_that_always_loses_is_caught_among_many(project):
    save(project, suite(judges.judge(higher), BASELINE, cases=20))

    run = project.run(suite(judges.judge(higher), BASELINE, -9, cases=20), seed=2)

    assert (run.verdict, run.reason[-19:]) == ("failed", "most clearly in c0.")


def test_losses_that_are_too_few_to_show_or_unanswered_are_no_pass(project):
    save(project, suite(judges.judge(higher), BASELINE, cases=1, trials=4))

    few = project.run(suite(judges.judge(higher), BASELINE, -9, cases=1, trials=4), seed=2)
    silent = project.run(suite(lambda _: "", BASELINE, -9, cases=1), seed=2)

    assert (few.verdict, silent.verdict) == ("undecided", "undecided")


def test_the_same_output_ties_without_a_call(project):
    judge = judges.judge(higher)
    of = suite(judge, BASELINE)
    of.agent = lambda _: "1"
    save(project, of)

    assert (project.run(of).verdict, judge.prompts) == ("passed", [])


@pytest.mark.parametrize("concurrency", [1, 8])
def test_variants_meet_the_first_variants_answer_to_the_same_trial(project, concurrency):
    judge = judges.judge(higher)
    variants = {name: {"params": {"shift": shift}} for name, shift in {"old": 0, "up": 1, "down": -1}.items()}
    check = {"judge": {"pairwise": {"variant": "old"}}}
    of = suite(judge, check, variants=variants, gate={"pass_rate": 0}, trials=3, concurrency=concurrency)

    old, up, down = (run.to_dict() for run in project.run(of, variant=list(variants)).runs)

    assert (old["verdict"], old["judge"]["calls"]) == ("passed", 0)
    assert (up["comparison"]["verdict"], up["pairwise"]["won"]) == ("better", 12)
    assert (down["verdict"], down["pairwise"]["lost"]) == ("failed", 12)
    assert "start with --variant old" in project.refusal(of, variant=["up", "old"])
    assert project.run(of).verdict == "undecided"


def test_with_a_rival_for_each_trial_it_is_the_sign_test():
    assert losing_p([(1, 0)] * 4 + [(0, 1)] * 13 + [(0, 0)]) == pytest.approx(stats.binom.sf(12, 17, 0.5))


def test_lucky_saved_outputs_raise_no_more_false_alarms_than_they_should():
    dice, alarms = random.Random(5), 0
    for _ in range(2000):
        losses = [
            sum(dice.random() < rival for _ in range(10)) for rival in (dice.random() for _ in range(6))
        ]
        alarms += losing_p([(10 - lost, lost) for lost in losses]) <= 0.05

    assert 0.02 < alarms / 2000 < 0.06
