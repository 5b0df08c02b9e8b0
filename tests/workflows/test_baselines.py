import json

import pytest
from simulated import REFERENCE, simulated

import nofluke
from nofluke import Case, Trace

GATE = {"baseline": "base.json"}


def save(project, suite, **keywords):
    run = project.run(suite, **{"seed": 0} | keywords)
    saved = project.cli("baseline", "--out", "base.json")
    assert saved.code == 0, saved.err
    return run


@pytest.mark.slow
def test_a_missing_baseline_is_undecided_and_the_printed_command_saves_it(project):
    first = project.run(simulated(REFERENCE, gate=GATE), seed=1)
    assert first.verdict == "undecided"

    assert project.cli(*first.reason.split("`")[1].split()[1:]).code == 0

    again = project.run(simulated(REFERENCE, gate=GATE), seed=2)
    assert (again.verdict, again.to_dict()["comparison"]["verdict"]) == ("passed", "no_clear_difference")
    assert again.pass_rate < 1


@pytest.mark.slow
def test_the_file_is_sorted_small_and_shows_as_the_run_did(project):
    run = save(project, simulated([0.5] * 12))
    text = (project.folder / "base.json").read_text()
    cases = json.loads(text)["cases"]

    assert [case["id"] for case in cases] == sorted(f"c{n}" for n in range(12))
    assert (cases[0]["trials"], cases[0]["outputs"], cases[0]["failure"]["output"]) == (
        20,
        ["right"],
        "wrong",
    )
    assert len(text) < 12 * 600
    assert project.cli("show", "base.json", "--json").json["pass_rate"] == run.to_dict()["pass_rate"]


@pytest.mark.slow
def test_a_runs_verdict_does_not_change_with_the_file(project):
    save(project, simulated([1] * 3))
    broken = project.run(simulated([0, 1, 1], gate=GATE))
    (project.folder / "base.json").unlink()

    assert broken.reason == (
        "Worse than base.json: the pass rate fell from 100% to 66.7% (p = 1.5e-11), "
        "and 1 case regressed (c0)."
    )
    assert project.cli("show", "--json").json == broken.to_dict()


@pytest.mark.slow
@pytest.mark.parametrize("trials", [20, "auto"])
@pytest.mark.parametrize("case", [Case(id="c0", input=5), Case(id="added", input=5)])
def test_an_edited_or_new_case_that_fails_does_not_slip_past(project, case, trials):
    save(project, simulated([1] * 5))
    suite = simulated([1] * 5 + [0], gate=GATE, trials=trials)
    suite.cases = [case, *suite.cases[1:5]]

    run = project.run(suite)

    assert run.verdict == "failed"
    assert "is new or edited and never passed" in run.reason


@pytest.mark.slow
def test_a_case_that_when_now_skips_is_ungraded(project):
    def suite(rates):
        made = simulated(rates, gate=GATE)
        made.cases[1].when = "cases.c0.passed"
        return made

    save(project, suite([1, 1, 1]))

    assert project.run(suite([0.9, 1, 1]), seed=1).verdict == "undecided"


def test_the_flag_takes_a_run_in_place_of_the_gates_file(project):
    old = project.run(simulated([0.9] * 5), seed=1)

    verdicts = [project.run(simulated([rate] * 5), seed=2, baseline=old).verdict for rate in (0.9, 0.5)]

    assert verdicts == ["passed", "failed"]
    assert "no file" in project.refusal(simulated([1]), baseline="absent.json")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cost", "verdict"), [(1.1, "passed"), (1.5, "failed"), (0.5, "passed"), (None, "undecided")]
)
def test_drift_fails_on_a_rise_beyond_its_share(project, cost, verdict):
    def suite(cost):
        def agent(_):
            return Trace("right", cost=cost and cost * (1 + nofluke.current().seed % 10 / 100))

        return simulated([1] * 3, agent=agent, gate={**GATE, "drift": {"cost": 0.2, "seconds": 100}})

    save(project, suite(1.0))

    assert project.run(suite(cost), seed=1).verdict == verdict


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda text: "<<<<<<< ours\n" + text, "merge conflict"),
        (lambda text: text.replace('"format": 2', '"format": 3'), "upgrade nofluke"),
        (lambda text: text.replace('"passed": 20', '"passed": 21'), "do not add up"),
        (lambda text: text.replace('"trials": 20', '"trials": "many"'), "damaged"),
        (lambda text: text.replace('"mean": 1.0', '"mean": 1e308'), "damaged"),
        (lambda text: "{}", "not a baseline"),
    ],
)
def test_a_damaged_baseline_is_refused(project, edit, said):
    save(project, simulated([1]))
    project.write("base.json", edit((project.folder / "base.json").read_text()))

    assert said in project.refusal(simulated([1], gate=GATE))


@pytest.mark.slow
def test_saving_overwrites_no_other_kind_of_file(project):
    project.run(simulated([1]))
    project.write("package.json", '{"name": "mine"}')

    assert project.cli("baseline", "--out", "package.json").code == 2
    assert (project.folder / "package.json").read_text() == '{"name": "mine"}'


def snapshot_suite(words, check):
    def agent(_):
        return {"word": words[nofluke.current().index % len(words)], "at": nofluke.current().id}

    return simulated([1, 1], agent=agent, trials=10, checks=[{**check, "at": "word"}], gate=GATE)


@pytest.mark.slow
@pytest.mark.parametrize(
    "check", [{"equals": "$baseline"}, {"equals": "$baseline.word"}, {"similar": {"to": "$baseline"}}]
)
def test_an_output_is_held_to_the_best_match_among_the_saved_ones(project, check):
    first = save(project, snapshot_suite(["yes"], check))
    assert first.verdict == "undecided"
    assert "skipped" in first.to_dict()["warnings"][0]

    assert project.run(snapshot_suite(["yes"], check)).verdict == "passed"
    assert save(project, snapshot_suite(["no"], check)).verdict == "failed"
    assert project.run(snapshot_suite(["no"], check)).verdict == "passed"  # Saving accepted the new answer.
    assert project.run(snapshot_suite(["yes"], check)).verdict == "failed"


def test_any_of_several_saved_outputs_will_do(project):
    def suite(words):
        return simulated(
            [1],
            agent=lambda _: words[nofluke.current().index % 2],
            checks=[{"equals": "$baseline"}],
            gate=GATE,
        )

    save(project, suite("ab"))

    assert [project.run(suite(words)).pass_rate for words in ("ba", "bc")] == [1, 0.5]


def test_a_case_whose_only_check_is_skipped_is_not_green(project):
    assert project.run(simulated([1], checks=[{"equals": "$baseline"}])).verdict == "undecided"


WORDY = """
    import os, random, nofluke
    def answer(_):
        dice = random.Random(nofluke.current().seed)
        if dice.random() < float(os.environ.get("SLIP", 0)):
            return "We cannot help."
        return " ".join(dice.sample("red green blue teal pink grey gold plum".split(), 4))
    def decide(_):
        return "deny" if nofluke.current().index < int(os.environ.get("DENY", 2)) else "approve"
"""


def against_itself(project, function, check):
    project.write("bot.py", WORDY)
    suite = f"""
        agent: {{python: "bot.py:{function}"}}
        trials: 20
        checks: [{check}]
        cases: [{{id: a, input: 1}}, {{id: b, input: 2}}, {{id: c, input: 3}}]
        gate: {{baseline: base.json}}
    """
    project.run(suite, seed=1)
    return suite, project.cli("baseline", "--out", "base.json")


@pytest.mark.slow
def test_an_agent_that_varies_its_words_is_held_to_how_often_it_matches_itself(project, monkeypatch):
    suite, saved = against_itself(project, "answer", "{similar: {to: $baseline, min: 0.7}}")

    same = project.run(suite, seed=2)
    monkeypatch.setenv("SLIP", "0.8")

    assert "pass against its own saved outputs" in saved.out
    assert (same.verdict, same.pass_rate < 0.9) == ("passed", True)
    assert project.run(suite, seed=2).verdict == "failed"


@pytest.mark.slow
def test_a_rare_slip_is_not_saved_as_a_right_answer_but_a_new_usual_answer_is(project, monkeypatch):
    suite, _ = against_itself(project, "decide", "{equals: $baseline}")
    assert project.run(suite).verdict == "passed"
    monkeypatch.setenv("DENY", "19")
    assert project.run(suite).verdict == "failed"

    saved = project.cli("baseline", "--out", "base.json")

    assert "now count as right" in saved.out
    assert project.run(suite).to_dict()["comparison"]["before"]["pass_rate"] == 0.95


@pytest.mark.slow
def test_a_check_that_fits_no_saved_output_is_refused_rather_than_skipped(project):
    suite, _ = against_itself(project, "decide", "{equals: $baseline.decison}, {min_length: 1}")

    assert "fits no saved output of case 'a'" in project.refusal(suite)


@pytest.mark.slow
def test_a_thin_run_with_auto_does_not_replace_a_baseline(project):
    save(project, simulated([1] * 30))
    project.run(simulated([1] * 30, gate=GATE, trials="auto"))

    refused = project.cli("baseline", "--out", "base.json")

    assert (refused.code, "--trials 20" in refused.err) == (2, True)


@pytest.mark.slow
def test_a_baseline_does_not_name_its_held_out_cases_and_still_covers_them(project):
    def suite(rates, **keys):
        made = simulated(rates, **keys)
        made.cases[0].holdout = True
        return made

    project.run(suite([0.8, 1]), holdout=True, seed=1)
    project.cli("baseline", "--out", "base.json")

    assert '"c0"' not in (project.folder / "base.json").read_text()
    assert project.run(suite([0.8, 1], gate=GATE), holdout=True, seed=2).verdict == "passed"
    assert "Worse" in project.run(suite([0, 1], gate=GATE), holdout=True).reason


def test_a_recording_that_lacks_cases_of_the_baseline_is_no_pass(project):
    suite = "agent: {recorded: r.jsonl}\nchecks: [{equals: ok}]\ngate: {baseline: base.json}\n"
    project.write_rows("r.jsonl", [{"case": case, "output": "ok"} for case in "abc" * 10])
    project.run(suite)
    project.cli("baseline", "--out", "base.json")
    project.write_rows("r.jsonl", [{"case": "a", "output": "ok"}] * 10)

    run = project.run(suite)

    assert (run.verdict, "no row for 2 cases" in run.reason) == ("undecided", True)


def test_cases_that_were_picked_for_failing_are_not_compared_with_that_run(project):
    first = project.run(simulated([0.5] * 60, trials=1), seed=1)

    again = project.run(simulated([0.5] * 60, trials=1), seed=2, failed=True)

    assert nofluke.compare(first, again).verdict == "undecided"
