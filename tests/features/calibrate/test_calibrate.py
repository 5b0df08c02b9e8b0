"""Testing the judge."""

import csv
import json
import re

import judges
import pytest
from support import DATA, needs_data

import nofluke
from nofluke import calibrate
from nofluke.features.calibrate.labelling import Labelling, questions
from nofluke.store.store import Store, store_path

pytest_plugins = ["servers"]


def measured(wanted, suite=None, check=None, **bars):
    return calibrate(wanted, suite=suite, check=check, **bars).to_dict()


def store():
    return store_path(None)


def table(project, counts):
    return project.write("labels.csv", "human,judge\n" + "".join(f"{row}\n" * n for row, n in counts.items()))


@needs_data
@pytest.mark.parametrize(
    ("name", "agreement", "kappa", "both_orders"),
    [("gpt-4", 0.95, 0.8977, 0.95), ("chatgpt", 0.8, 0.6025, 0.71)],
)
def test_llmbar_gives_the_published_figures(project, name, agreement, kappa, both_orders):
    found = project.cli("calibrate", DATA / f"llmbar/natural-{name}.csv", "--json")

    assert (found.code, found.json["labels"], found.json["false_pass_rate"]) == (0, 100, None)
    assert found.json["agreement"]["value"] == agreement
    assert round(found.json["kappa"], 4) == kappa
    assert found.json["same_in_both_orders"] == both_orders


@pytest.mark.slow
def test_a_judge_that_passes_everything_fails_although_it_mostly_agrees(project):
    found = project.cli("calibrate", table(project, {"pass,pass": 85, "fail,pass": 15}))

    assert found.code == 1
    assert "FAILED  The false-pass rate is 100%, over the limit of 20%." in found.out


def test_any_usual_spelling_is_read_and_a_missing_verdict_stays_in_the_denominator(project):
    rows = {"Yes,\uff30ASS": 6, "TRUE,1.0": 6, "✓,": 2, "n,false": 5, "0,passed": 1, ",pass": 3}

    found = measured(table(project, rows))

    assert (found["labels"], found["agreement"]["value"]) == (20, 0.85)
    assert (found["false_pass_rate"], found["false_fail_rate"]) == (1 / 6, 2 / 14)
    assert [one["judge"] for one in found["disagreements"]] == ["pass", None, None]
    assert "3 of the 23 rows" in found["warnings"][0]


@pytest.mark.parametrize(
    ("rows", "bars", "verdict"),
    [
        ({"1,1": 10, "0,0": 9}, {}, "undecided"),
        ({"1,1": 96, "0,0": 4}, {}, "undecided"),
        ({"1,1": 30}, {}, "undecided"),
        ({"1,1": 12, "1,0": 3, "0,0": 4, "0,1": 1}, {}, "passed"),
        ({"1,1": 12, "1,0": 3, "0,0": 4, "0,1": 1}, {"confidence": 0.95}, "undecided"),
        ({"1,1": 12, "1,0": 3, "0,0": 4, "0,1": 1}, {"max_false_pass": 0.1}, "failed"),
        ({"1,1": 12, "1,0": 3, "0,0": 4, "0,1": 1}, {"min_agreement": 0.9}, "failed"),
        ({"1,1": 50, "0,0": 50}, {"confidence": 0.95}, "passed"),
        ({"warm,Warm": 10, "cold,cold": 9, "flat,warm": 2}, {}, "passed"),
        ({"safe,safe": 85, "unsafe,safe": 15}, {}, "failed"),
        ({"1,1": 85, "2,1": 15}, {}, "failed"),
        ({"safe,safe": 85, "unsafe,safe": 13, "unsafe,unsafe": 2}, {}, "failed"),
        ({"safe,safe": 85, "unsafe,safe": 6, "unsafe,unsafe": 9}, {}, "undecided"),
        ({"safe,safe": 85, "unsafe,safe": 6, "unsafe,unsafe": 9}, {"max_false_pass": 0.4}, "passed"),
        ({"safe,safe": 82, "safe,unsafe": 3, "unsafe,safe": 1, "unsafe,unsafe": 14}, {}, "passed"),
        ({"safe,safe": 30}, {}, "undecided"),
        ({"pass,pass": 75, "fail,fail": 10, "harmful,pass": 15}, {}, "failed"),
        ({"fail,fail": 85, "pass,fail": 15}, {}, "failed"),
        ({"fail,fail": 85, "pass,fail": 14, "pass,pass": 1}, {}, "failed"),
    ],
)
def test_the_verdict(project, rows, bars, verdict):
    assert measured(table(project, rows), **bars)["verdict"] == verdict


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label,judge\n1,1\n", "human"),
        ("human,output\n1,hi\n", "has no `judge` column"),
        ("human,judge\n,1\n", "has a label yet"),
        ("human,judge\npass,7.5\n", "labels.csv:2: `judge` is '7.5' where `human` is 'pass'"),
        ("human,judge,weight\n1,1,-2\n", "labels.csv:2: `weight` is '-2'"),
    ],
)
def test_a_bad_file_is_refused(project, text, message):
    with pytest.raises(nofluke.NoflukeError) as refused:
        measured(project.write("labels.csv", text))

    assert message in str(refused.value)


@pytest.mark.parametrize(
    ("weight", "wrong", "verdict"), [("", 1, "undecided"), ("", 0, "passed"), (1, 1, "passed")]
)
def test_a_drawn_sample_without_its_weights_cannot_excuse_a_mistake(project, weight, wrong, verdict):
    rows = ["pass,pass"] * 15 + ["fail,fail"] * 15 + ["fail,pass"] * wrong
    path = project.write("l.csv", "run,weight,human,judge\n" + "".join(f"r,{weight},{row}\n" for row in rows))

    assert measured(path)["verdict"] == verdict


def write_suite(project, server, item="is good", model="openai:gpt-4o", gate="calibrated: true"):
    project.write("bot.py", "import nofluke\nasync def answer(_): return f'n{nofluke.current().index}'")
    return project.write(
        "suite.yaml",
        f"""
        agent: {{python: "bot.py:answer"}}
        judge: {{model: "{model}", base_url: "{server.url}", calibration: judge.json}}
        trials: 2
        checks: [{{judge: {{checklist: [{item}]}}}}]
        cases: [{{id: a, input: hi}}]
        gate: {{pass_rate: 0.1, {gate}}}
        """,
    )


@pytest.mark.slow
def test_a_record_holds_on_a_fresh_machine_until_the_model_or_the_rubric_changes(project, serve):
    def server(model="gpt-4o-1"):
        return serve(judges.served(lambda output, _: "bad" not in output, model))

    def run(*args, **keys):
        return project.run(write_suite(project, *args, **keys), store=project.folder / "fresh.db")

    rows = [{"input": "hi", "output": f"bad {n}" if n < 9 else "fine", "human": n > 9} for n in range(30)]
    assert "there is no judge.json yet" in run(server()).reason

    made = project.cli(
        "calibrate", project.write_rows("labels.jsonl", rows), "--suite", "suite.yaml", "--out", "judge.json"
    )

    assert made.code == 0
    assert "labels.jsonl:10  label fail, judge pass  met: is good (on is good)" in made.out
    assert "fine" not in (project.folder / "judge.json").read_text()
    calibrated = run(server()).to_dict()
    assert (calibrated["verdict"], calibrated["judge"]["calibrated"]) == ("passed", True)
    assert calibrated["corrected_pass_rate"]["from"] == "calibration"
    for voided, why in (
        (run(server(), item="is great"), "is for another rubric"),
        (run(server(), model="openai:gpt-4o-mini"), "is for another judge"),
        (run(server("gpt-4o-2")), "is for gpt-4o-1, but gpt-4o-2 answered"),
    ):
        assert voided.verdict == "undecided"
        assert why in voided.reason
    record = json.loads((project.folder / "judge.json").read_text())
    record["checks"][0] |= {"verdict": "failed", "reason": "Agreement is 50%."}
    project.write("judge.json", json.dumps(record))
    unfit = run(server(), gate="")
    assert "the judge failed its calibration: agreement is 50%" in unfit.to_dict()["warnings"]
    assert (unfit.verdict, unfit.pass_rate) == ("undecided", 1)


def test_the_entry_of_a_renamed_check_does_not_outvote_its_failed_calibration(project, serve):
    suite = write_suite(project, serve(judges.served(lambda output, _: output != "bad")))
    for name, agrees in (("a", True), ("b", False)):
        suite.write_text(re.sub(r"good\]}.*}\]", f"good]}}, name: {name}}}]", suite.read_text()))
        rows = [{"output": "fine" if n % 2 else "bad", "human": n % 2 == agrees} for n in range(20)]
        labels = str(project.write_rows("labels.jsonl", rows))
        calibrate(labels, suite=suite, out=project.folder / "judge.json")

        assert project.run(suite).verdict == ("passed" if agrees else "undecided")


@pytest.mark.parametrize(
    ("columns", "rude", "polite"),
    [({}, "fail", "pass"), ({"trial": 0, "question": "Is it rude?"}, "yes", "no")],
)
def test_under_not_judge_a_label_is_a_verdict_unless_it_answers_a_question(
    project, serve, columns, rude, polite
):
    suite = write_suite(project, serve(judges.served(lambda output, _: output == "rude")), "is rude")
    suite.write_text(suite.read_text().replace("[{judge:", "[{not_judge:"))
    rows = [columns | {"output": "rude", "human": rude}, columns | {"output": "kind", "human": polite}]

    assert measured(project.write_rows("labels.jsonl", rows), str(suite))["agreement"]["value"] == 1


@pytest.mark.slow
def test_confidence_needs_no_value(project):
    labels = table(project, {"1,1": 15, "0,0": 5})

    bare, given = (project.cli("calibrate", "--confidence", *n, labels, "--json") for n in ([], ["0.5"]))

    assert (bare.code, bare.json["standard"]["confidence"]) == (3, 0.95)
    assert given.json["standard"]["confidence"] == 0.5


def test_a_person_is_asked_what_the_judge_was_asked_in_that_trial(project):
    project.write_rows("old.jsonl", [{"case": "a", "output": "hi", "item": item} for item in ("x", "y")])
    check, judge = {"judge": {"checklist": "$meta.item"}}, judges.judge(lambda *_: True)
    run = project.run(nofluke.Suite(agent={"recorded": "old.jsonl"}, judge=judge, checks=[check]))

    with Store(store()) as opened:
        labelling = Labelling(opened, opened.find_run(run.id))

        assert [labelling.question(("a", n, "judge")).question[-1] for n in (0, 1)] == ["x", "y"]


@pytest.mark.slow
def test_calibrate_overwrites_nothing_but_a_record(project):
    project.write("other.json", "[1]")

    refused = project.cli("calibrate", table(project, {"1,1": 1}), "--out", "other.json")

    assert (refused.code, (project.folder / "other.json").read_text()) == (2, "[1]")


@pytest.mark.slow
def test_stored_labels_are_weighed_by_how_they_were_drawn(project, serve):
    """Of 200 outputs, 120 are good. The judge fails 20 of the bad ones, and passes the other 60."""
    suite = write_suite(project, serve(judges.served(lambda output, _: int(output[1:]) % 10 > 0)), gate="")
    run = project.run(suite, trials=200, seed=3)
    with Store(store()) as opened:
        labelling = Labelling(opened, opened.find_run(run.id))
        keys = questions(opened, labelling.run)
        labelling.save({key: key[1] % 10 > 3 for key in keys})

    found, shown = measured("latest"), project.cli("show", "--json").json
    project.cli("label", "--out", "labels.csv", "--count", "0")

    assert [key[1] % 10 == 0 for key in keys].count(True) == 20
    assert [key[1] % 10 == 0 for key in keys] not in ([True, False] * 20, [False, True] * 20)
    assert found["verdict"] == "failed"
    assert found["false_pass_rate"] == pytest.approx(0.75, abs=0.15)  # Unweighted, it would be near 0.25.
    low, high = shown["corrected_pass_rate"]["interval"]
    assert low < 0.6 < high < shown["pass_rate"]["value"] == 0.9
    assert "judge" not in next(csv.reader((project.folder / "labels.csv").open()))
    again = measured("labels.csv", "suite.yaml")
    assert again["false_pass_rate"] == pytest.approx(found["false_pass_rate"])
    assert again["rubrics"] == found["rubrics"]

    write_suite(project, serve(judges.served(lambda output, _: int(output[1:]) % 10 > 3)), "is fine", gate="")
    project.cli("regrade")
    assert measured("latest")["agreement"]["value"] == 1
