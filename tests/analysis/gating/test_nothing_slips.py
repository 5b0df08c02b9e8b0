"""What the baseline does not answer for: lost, new and edited cases, new checks, and another judge."""

import pytest
from judges import reply

import nofluke

CASES = {"one": {}, "two": {}, "three": {}}
FLOOR = {"pass_rate": 0.1}


@pytest.mark.parametrize("trials", [20, "auto"])
@pytest.mark.parametrize(
    ("share", "gate", "verdict", "said"),
    [
        (1, {}, "passed", ""),
        (0, {}, "failed", "is new or edited and never passed"),
        (0, FLOOR, "failed", "is new or edited and never passed"),
        (0.5, {}, "undecided", "is new or edited and flaky"),
        (0.5, FLOOR, "passed", ""),
    ],
)
def test_a_new_case_an_edited_case_and_a_new_check(team, share, gate, verdict, said, trials):
    team.save(CASES)

    runs = [
        team.run(CASES | {"four": {"a": share}}, gate=gate, trials=trials),
        team.run(CASES | {"one": {"a": share, "question": "reworded"}}, gate=gate, trials=trials),
        team.run(CASES | {"one": {"c": share}}, ["a", "b", "c"], gate=gate, trials=trials),
    ]

    assert [run.verdict for run in runs] == [verdict] * 3
    assert all(said in run.reason for run in runs)


def test_a_bar_on_a_new_check_covers_it_and_a_known_crash_is_not_its_fault(team):
    rates = CASES | {"one": {"alive": 0.9}}
    team.save(rates)

    assert team.run(rates, ["a", "b", "c"]).verdict == "passed"
    assert (
        team.run(rates | {"two": {"c": 0.5}}, ["a", "b", "c"], {"checks": {"c": FLOOR}}).verdict == "passed"
    )


def test_with_every_case_edited_only_a_clean_run_passes(team):
    team.save({"one": {}})

    assert team.run({"one": {"question": "reworded"}}).verdict == "passed"
    assert team.run({"one": {"question": "reworded", "a": 0.5}}, gate=FLOOR).verdict == "undecided"


def test_a_lost_case_is_undecided_unless_it_was_only_left_out_or_something_failed(team):
    team.save(CASES)

    lost = team.run({"one": {}, "two": {}})

    assert lost.verdict == "undecided"
    assert lost.reason.startswith("The suite has lost 1 case of base.json (three); if that is intended, ")
    assert team.run(CASES, options={"case": ["one"]}).verdict == "passed"
    assert team.run({"one": {}, "two": {"a": 0}}).verdict == "failed"


def test_compare_follows_a_renamed_case(team):
    before = team.run(CASES)
    after = team.run({"one": {}, "two": {}, "drei": {"question": "three", "a": 0}})

    document = nofluke.compare(before.id, after.id).to_dict()

    assert (document["regressed"], document["not_compared"]) == (["drei"], [])


@pytest.mark.parametrize(
    ("says", "shares", "verdict"),
    [(True, {}, "undecided"), (False, {}, "undecided"), (True, {"a": 0}, "failed")],
)
def test_another_judge_is_undecided_unless_another_check_fell(team, says, shares, verdict):
    def first(prompt):
        return reply(prompt, lambda *_: True)

    def second(prompt):
        return reply(prompt, lambda *_: bool(says))

    checks = ["a", {"judge": "It is polite"}]
    team.save(CASES, checks, judge={"agent": first})

    run = team.run(CASES | {"one": shares}, checks, judge={"agent": second})

    assert run.verdict == verdict
    assert run.reason.startswith("Another judge graded base.json" if verdict == "undecided" else "Worse than")
