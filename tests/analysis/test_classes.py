"""Classifiers: the confusion matrix, the metrics of each class, and their gates."""

import enum
import json
import random
import sqlite3

import pytest

import nofluke

AGENT = """
import json, nofluke

def answer(script):
    answers = json.loads(script)[1]
    given = answers[nofluke.current().index % len(answers)]
    if given == "CRASH":
        raise RuntimeError("it broke")
    if given == "OUTAGE":
        raise nofluke.Ungraded("the provider is down")
    return given
"""


def case(number, expected, *answers, **keys):
    """Return a case whose agent gives these answers in turn."""
    return {"id": f"c{number}", "input": json.dumps([number, answers]), "expected": expected, **keys}


def suite(project, rows, trials=2, **keys):
    """Write a suite. A row is a case, or its expected class and then its answers."""
    project.write("agent.py", AGENT)
    cases = [row if isinstance(row, dict) else case(at, *row) for at, row in enumerate(rows)]
    written = {"agent": {"python": "agent.py:answer"}, "trials": trials, "classification": {}, "cases": cases}
    return project.write("suite.yaml", json.dumps(written | keys))


def run(project, rows, options=None, **keys):
    return project.run(suite(project, rows, **keys), **options or {}).to_dict()


def values(result, name):
    own = result["classification"]["classes"][name]
    return [own[metric]["value"] for metric in ("precision", "recall", "f1")]


def fraud(**thresholds):
    return {"pass_rate": 0, "classes": {"fraud": thresholds}}


MIXED = [
    ("fraud", "fraud"),
    ("fraud", "ok"),
    ("fraud", "CRASH"),
    ("fraud", "Dunno"),
    ("ok", "ok"),
    ("ok", "fraud"),
]


def test_errors_and_unknown_labels_stay_in_the_denominator(project):
    result = run(project, MIXED)

    found = result["classification"]
    assert values(result, "fraud") == pytest.approx([1 / 2, 1 / 4, 1 / 3])
    assert found["confusion"] == {"fraud": {"fraud": 2, "ok": 2}, "ok": {"ok": 2, "fraud": 2}}
    assert [found["classes"]["fraud"][key] for key in ("cases", "trials", "error", "unknown")] == [4, 8, 2, 2]
    assert found["unknown_labels"] == {"Dunno": 2}
    assert found["accuracy"]["value"] == pytest.approx(result["pass_rate"]["value"])
    assert result["verdict"] == "failed"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_values_agree_with_scikit_learn(project, seed):
    from sklearn import metrics

    chance, rows = random.Random(seed), []
    names = list("abcdef"[: chance.randint(2, 6)])
    for number in range(chance.randint(3, 30)):
        expected = chance.choice(names)
        choices = [expected] * chance.randint(0, 12) + names + ["junk", "CRASH"]
        rows += [(number, expected, chance.choice(choices)) for _ in range(chance.randint(1, 4))]
    recorded = [
        {"case": f"c{number}", "expected": expected, "error" if answer == "CRASH" else "output": answer}
        for number, expected, answer in rows
    ]
    project.write_rows("answers.jsonl", recorded)

    found = project.run("agent: {recorded: answers.jsonl}\nclassification: {}\n").to_dict()["classification"]

    numbers, truth, answers = zip(*rows, strict=True)
    weights, labels = [1 / numbers.count(number) for number in numbers], sorted(set(truth))
    scores = metrics.precision_recall_fscore_support
    each = scores(truth, answers, labels=labels, sample_weight=weights, zero_division=float("nan"))
    macro = scores(truth, answers, labels=labels, sample_weight=weights, zero_division=0, average="macro")
    for metric, theirs, mean in zip(("precision", "recall", "f1"), each, macro, strict=False):
        ours = [found["classes"][name][metric]["value"] for name in labels]
        assert ours == pytest.approx([None if value != value else value for value in theirs])
        assert found["macro"][metric]["value"] == pytest.approx(mean)
    assert found["accuracy"]["value"] == pytest.approx(
        metrics.accuracy_score(truth, answers, sample_weight=weights)
    )
    matrix = [[found["confusion"][row].get(column, 0) for column in labels] for row in labels]
    assert matrix == metrics.confusion_matrix(truth, answers, labels=labels).tolist()


def test_repeating_trials_does_not_narrow_an_interval(project):
    rows = [*MIXED, ("ok", "ok", "fraud")]
    few, many = (run(project, rows, trials=trials)["classification"] for trials in (2, 40))

    for key in ("precision", "recall", "f1"):
        assert few["classes"]["fraud"][key] == many["classes"]["fraud"][key]
    assert (few["macro"], few["accuracy"]) == (many["macro"], many["accuracy"])


def test_a_small_class_has_a_wide_interval_at_either_end(project):
    classes = run(project, [("a", "a")] * 3 + [("b", "junk")] * 3, trials=20)["classification"]["classes"]

    assert classes["a"]["recall"] == {"value": 1, "interval": [pytest.approx(0.025 ** (1 / 3)), 1]}
    assert classes["b"]["recall"] == {"value": 0, "interval": [0, pytest.approx(1 - 0.025 ** (1 / 3))]}


def test_a_case_with_more_trials_weighs_no_more(project):
    result = run(project, [case(0, "fraud", "fraud", kind="regression"), ("fraud", "ok"), ("ok", "ok")])

    assert result["classification"]["confusion"]["fraud"] == {"fraud": 20, "ok": 2}
    assert values(result, "fraud")[1] == 0.5


@pytest.mark.parametrize(
    ("expected", "answer", "name"),
    [
        (1, "1", "1"),
        ("1", 1.0, "1"),
        ("2.0", 2, "2.0"),
        (True, "True", "true"),
        ("FALSE", False, "false"),
        ("Fraud ", " Fraud\n", "Fraud"),
        ("cafe\u0301", "caf\u00e9", "caf\u00e9"),
        (0, 0, "0"),
    ],
)
def test_spellings_of_one_label_are_one_class(project, expected, answer, name):
    result = run(project, [(expected, answer)], gate={"classes": {name: {"recall": 1}}})

    assert result["verdict"] == "passed"
    assert values(result, name) == [1, 1, 1]


@pytest.mark.parametrize(
    ("expected", "answer"), [(1, True), ("3.10", "3.1"), ("007", 7), ("a", "A"), ("a", ["a"])]
)
def test_other_labels_are_not_that_class(project, expected, answer):
    assert run(project, [(expected, answer)])["classification"]["classes"][str(expected)]["unknown"] == 2


def test_classes_that_differ_in_case_are_warned_of_unless_case_is_ignored(project):
    rows = [("Fraud", "FRAUD"), ("fraud", "fraud"), ("fraud", "OK"), ("ok", "ok")]

    assert "look alike, but count as two" in run(project, rows)["warnings"][0]
    result = run(
        project, rows, classification={"ignore_case": True}, gate={"classes": {"FRAUD": {"recall": 0.6}}}
    )
    assert result["classification"]["confusion"] == {"fraud": {"fraud": 4, "ok": 2}, "ok": {"ok": 2}}
    assert (result["verdict"], result["warnings"]) == ("passed", [])


def test_labels_come_from_a_column_and_a_path_and_a_gate_names_them_as_numbers(project):
    project.write(
        "agent.py", "def answer(text):\n    return {'stars': len(text)} if text != 'x' else 'sorry'"
    )
    project.write("cases.csv", "input,Stars\na,1\nbb, 2.0\nx,1.0\ncc,2\ndd,2\n")
    result = project.run("""
        agent: {python: "agent.py:answer"}
        classification: {expected: $meta.stars, at: stars}
        cases: [{file: cases.csv}]
        gate: {classes: {1: {recall: 0.5}}}
    """).to_dict()

    assert result["classification"]["confusion"] == {"1": {"1": 10}, "2": {"2": 30}}
    assert result["verdict"] == "passed"


@pytest.mark.parametrize(
    ("rows", "keys", "said"),
    [
        (MIXED, {"gate": {"classes": {"frad": {"recall": 1}}}}, "did you mean fraud?"),
        (MIXED, {"gate": {"classes": {"fraud": {}}}}, "has no threshold"),
        (MIXED, {"gate": {"classes": {"fraud": {"recal": 1}}}}, "did you mean recall?"),
        (MIXED, {"gate": fraud(recall=90)}, "a share between 0 and 1"),
        (
            MIXED,
            {"gate": fraud(f1=1), "classification": None, "checks": [{"equals": 1}]},
            "needs `classification`",
        ),
        (MIXED, {"classification": {"expected": "label"}}, "$meta.COLUMN"),
        (MIXED, {"classification": {"at": "$["}}, "cannot read the path"),
        ([(" ", "a")], {}, "the expected class is empty (in case 'c0')"),
        ([(None, "a")], {}, "the expected class is empty"),
        ([(["a", "b"], "a")], {}, "a class is one label"),
        ([("a" * 201, "a")], {}, "over 200 characters"),
        ([{"input": "hello"}], {}, "has no expected"),
    ],
)
def test_a_mistake_is_refused(project, rows, keys, said):
    assert said in project.refusal(suite(project, rows, **keys))


def test_a_gap_in_a_data_frame_is_no_class(project):
    cases = [{"input": "a", "expected": 1.0}, {"input": "b", "expected": float("nan")}]

    said = project.refusal(nofluke.Suite(agent=lambda text: 1, classification={}, cases=cases))

    assert "the expected class is empty" in said


def test_classes_may_be_members_of_an_enum(project):
    queue = enum.Enum("Queue", {"FRAUD": "fraud", "OK": "ok"})
    cases = [{"input": one.name, "expected": one} for one in queue]
    gate = {"classes": {queue.FRAUD: {"recall": 0.9}}}

    result = nofluke.run(
        nofluke.Suite(agent=lambda text: queue.OK, classification={}, cases=cases, gate=gate)
    )

    assert "The recall of class fraud is 0%" in result.reason


def test_too_many_classes_are_refused(project):
    project.write("cases.csv", "input,expected\n" + "".join(f"{n},{n}\n" for n in range(1001)))

    refusal = project.refusal(suite(project, [{"file": "cases.csv"}]))

    assert "1,001 classes, over the limit of 1,000" in refusal


def test_a_recordings_rows_must_agree_on_the_class(project):
    text = "agent: {recorded: answers.csv}\nclassification: {expected: $meta.label}\n"
    project.write("answers.csv", "case,output,label\nx,a,a\nx,b,a\ny,b,b\n")
    assert values(project.run(text).to_dict(), "a") == pytest.approx([1, 1 / 2, 2 / 3])

    project.write("answers.csv", "case,output,label\nx,a,a\nx,b,b\n")
    assert "the rows of case 'x' differ in $meta.label" in project.refusal(text)


NINE_OF_TEN = [("fraud", "fraud")] * 9 + [("fraud", "ok"), ("ok", "ok")]


@pytest.mark.parametrize(
    ("rows", "gate", "verdict", "said"),
    [
        (NINE_OF_TEN, fraud(recall=0.9), "passed", "recall of class fraud is 90%, which meets"),
        (NINE_OF_TEN, fraud(recall=0.91), "failed", "recall of class fraud is 90%, below"),
        (NINE_OF_TEN, fraud(f1=0.95), "failed", "F1 of class fraud is 94.7%"),
        (NINE_OF_TEN, fraud(recall=0.8) | {"confidence": 0.95}, "undecided", "more cases are needed"),
        (NINE_OF_TEN, fraud(recall=0.5) | {"confidence": 0.95}, "passed", "55.5% to 99.7% at 95% confidence"),
        (MIXED, fraud(recall=0.9) | {"confidence": 0.95}, "failed", "below"),
        ([("fraud", "ok"), ("ok", "ok")], fraud(precision=0), "failed", "is undefined"),
        ([("fraud", "fraud", "OUTAGE")], fraud(recall=0.9), "undecided", "1 ungraded trial could change"),
        ([("fraud", "fraud", "OUTAGE")], fraud(recall=0.5), "passed", "50%"),
        ([("fraud", "ok", "OUTAGE"), ("ok", "ok")], fraud(recall=0.9), "failed", "0%"),
        ([("fraud", "fraud"), ("ok", "OUTAGE")], fraud(recall=1), "passed", "100%"),
        ([("fraud", "fraud"), ("ok", "OUTAGE")], fraud(precision=0.9), "undecided", "2 ungraded trials"),
        ([("fraud", "OUTAGE")], fraud(precision=0.9), "undecided", "2 ungraded trials"),
    ],
)
def test_a_class_is_held_to_its_threshold(project, rows, gate, verdict, said):
    result = run(project, rows, gate=gate)

    assert result["verdict"] == verdict
    assert said in result["reason"]


def test_undefined_precision_is_null_and_lowers_the_macro_average(project):
    result = run(project, [("fraud", "junk"), ("ok", "ok")])

    assert result["classification"]["classes"]["fraud"]["precision"] == {"value": None, "interval": None}
    assert result["classification"]["macro"]["precision"]["value"] == 0.5


@pytest.mark.parametrize(
    ("rows", "thresholds", "checks", "verdict"),
    [
        (NINE_OF_TEN, {"recall": 0.9}, [], "passed"),
        (NINE_OF_TEN, {"recall": 0.9}, [{"equals": "$expected"}], "passed"),
        (NINE_OF_TEN, {"recall": 0.9}, [{"not_contains": "fraud"}], "failed"),
        (NINE_OF_TEN, {"precision": 0.9}, [], "failed"),
        ([("fraud", "fraud", "CRASH", "OUTAGE")], {"recall": 0.3}, [], "passed"),
        ([("fraud", "fraud"), ("ok", "fraud")], {"recall": 0.9}, [], "failed"),
        ([("fraud", "fraud"), ("ok", "fraud")], {"precision": 0.5}, [], "passed"),
        ([("fraud", "fraud"), ("ok", "CRASH")], {"f1": 0.5}, [], "failed"),
    ],
)
def test_a_class_threshold_allows_only_the_mistakes_that_it_counts(
    project, rows, thresholds, checks, verdict
):
    result = run(project, rows, trials=3, checks=checks, gate={"classes": {"fraud": thresholds}})

    assert result["verdict"] == verdict


def test_another_checks_failure_does_not_change_a_class(project):
    result = run(project, [("a", "a")], checks=[{"contains": "z"}])

    assert (result["pass_rate"]["value"], values(result, "a")) == (0, [1, 1, 1])


def test_a_selection_without_the_class_warns_and_still_knows_its_label(project):
    result = run(project, MIXED, {"case": ["c4", "c5"]}, gate=fraud(recall=0.9, precision=0.9))

    assert result["verdict"] == "passed"
    assert result["warnings"] == ["no case that ran has class fraud, so that gate was not applied"]
    assert values(result, "fraud") == [0, None, 0]
    assert result["classification"]["macro"]["recall"]["value"] == 0.5


def test_a_class_whose_cases_were_all_skipped_is_undecided(project):
    rows = [("ok", "junk"), case(1, "fraud", "fraud", when="cases.c0.passed")]

    assert "`when` skipped all its cases" in run(project, rows, gate=fraud(recall=0.9))["reason"]


def test_quarantined_cases_are_left_out_and_held_out_answers_are_not_shown(project):
    rows = [("fraud", "fraud"), ("fraud", "ok"), ("ok", "ok"), case(3, "fraud", "private", holdout=True)]
    gate = fraud(recall=0.9) | {"quarantine": {"c1": "mislabelled"}}

    assert run(project, rows, gate=gate)["verdict"] == "passed"
    result = run(project, rows, {"holdout": True}, gate=gate)
    assert (result["verdict"], values(result, "fraud")[1]) == ("failed", 0.5)
    assert "private" not in json.dumps(result)


def test_thousands_of_wrong_labels_make_one_column(project):
    project.write_rows(
        "answers.jsonl", ({"case": "x", "expected": "a", "output": f"no {n}"} for n in range(3000))
    )

    found = project.run("agent: {recorded: answers.jsonl}\nclassification: {}\n").to_dict()["classification"]

    assert (list(found["classes"]), found["classes"]["a"]["unknown"]) == (["a"], 3000)
    assert len(found["unknown_labels"]) == 20


def test_a_secret_is_neither_stored_as_an_answer_nor_taken_as_a_class(project, monkeypatch):
    secret = "q8Zr2LmX9vTb4KwN7pYd"
    monkeypatch.setenv("ROUTER_API_KEY", secret)

    result = run(project, [case(0, "a", f"{'x' * 190} {secret}")])

    assert secret[:8] not in json.dumps(result)
    assert all(secret[:8].encode() not in file.read_bytes() for file in project.folder.glob(".nofluke/*.db*"))
    assert "holds a secret" in project.refusal(suite(project, [(secret, "a")]))


@pytest.mark.slow
def test_a_stored_run_is_shown_without_its_traces_and_an_earlier_one_can_be_regraded(project):
    run(project, MIXED, classification=None, checks=[{"equals": "$expected"}])
    suite(project, MIXED, gate=fraud(recall=0.25))

    regraded = project.cli("regrade", "latest", "--json").json
    (store,) = project.folder.glob(".nofluke/*.db")
    db = sqlite3.connect(store)
    db.execute("UPDATE trial SET trace = 'not JSON'")
    db.commit()
    db.close()

    assert (regraded["verdict"], values(regraded, "fraud")[:2]) == ("passed", [0.5, 0.25])
    assert project.cli("show", "--json").json["classification"] == regraded["classification"]


@pytest.mark.slow
def test_top_ups_do_not_bias_a_class_and_recall_is_compared_with_the_baseline(project):
    rows = [("fraud", "fraud")] * 4 + [("ok", "ok")] * 4
    keys = {"trials": "auto", "gate": {"baseline": "base.json"}}
    suite(project, rows, **keys)
    assert project.cli("accept", "suite.yaml").code == 0
    # It is wrong only in the first trials of one case, so counting that case's top-ups would flatter it.
    worse = "    return 'ok' if script.startswith('[0,') and nofluke.current().index < 3 else given"
    project.write("agent.py", AGENT.replace("    return given", worse))

    result = project.run("suite.yaml")

    own = [row for row in result.rows if row["case"] == "c0"]
    fixed = [row["passed"] for row in own if not row["top_up"]]
    recall = (3 + sum(fixed) / len(fixed)) / 4
    classes = result.to_dict()["classification"]["classes"]
    assert len(fixed) < len(own)
    assert classes["fraud"]["recall"]["value"] == pytest.approx(recall)
    assert [classes[name]["recall_change"] for name in classes] == pytest.approx([recall - 1, 0])


@pytest.mark.slow
def test_a_variant_shows_how_recall_changed(project):
    project.write("lazy.py", "def answer(script):\n    return 'ok'")
    path = suite(project, NINE_OF_TEN, variants={"old": {}, "new": {"python": "lazy.py:answer"}})

    out = project.cli("run", path, "--variant", "old", "--variant", "new").out

    assert "Recall     fraud -90 points\n" in out


@pytest.mark.slow
def test_a_kept_case_takes_its_class_along(project):
    run(project, MIXED)

    assert project.cli("keep", "latest", "c1", "--to", "kept.yaml").code == 0
    assert "equals: $expected" in (project.folder / "kept.yaml").read_text()


@pytest.mark.slow
def test_every_report_shows_the_matrix_with_labels_as_text(project):
    rows = [("<b>|x", "<b>|x"), ("<b>|x", "ok"), ("ok", "<i>\x1b"), ("ok", "CRASH")]

    out = project.cli("run", suite(project, rows), "--out", "r.md", "--out", "r.html").out

    markdown, page = ((project.folder / name).read_text() for name in ("r.md", "r.html"))
    assert "<b>|x ok (unknown) (error) <b>|x 2 2 . . ok . . 2 2" in " ".join(out.split())
    assert r"| <code>&lt;b&gt;\|x</code> | **2** | 2 | 0 | 0 |" in markdown
    assert '<th scope="row">&lt;b&gt;|x</th><td class="right"' in page
    assert not any("\x1b" in text for text in (out, markdown, page))


@pytest.mark.slow
def test_many_classes_are_shown_as_their_commonest_confusions(project):
    rows = [(f"class-{number}", f"class-{number or 1}") for number in range(40)]

    out = project.cli("run", suite(project, rows), "--out", "r.md", "--out", "r.html").out

    assert "class-0  -> class-1  2 trials" in out
    assert "| <code>class-0</code> | <code>class-1</code> | 2 |" in (project.folder / "r.md").read_text()
    assert "<h2>Confusions" in (project.folder / "r.html").read_text()


INVOICE = {"total": 5, "to": {"name": "Ada", "city": "Oslo"}, "items": ["a", "b"]}


def fields_of(project, rows, check=None, options=None):
    checks = [check or {"matches": "$expected"}]
    (found,) = run(project, rows, options, classification=None, checks=checks)["checks"].values()
    return {name: (field["value"], field["cases"]) for name, field in found.get("fields", {}).items()}


def test_matches_reports_the_accuracy_of_each_field(project):
    wrong = INVOICE | {"total": 6, "to": {"name": "Ada", "city": "Bergen"}}
    rows = [
        (INVOICE, INVOICE),
        (INVOICE, wrong),
        (INVOICE, {"total": 5}, INVOICE),
        ({"total": 5}, '{"total": 5}'),
    ]

    assert fields_of(project, rows) == {
        "total": (3 / 4, 4),
        "to.name": (pytest.approx(5 / 6), 3),
        "to.city": (1 / 2, 3),
        "items": (pytest.approx(5 / 6), 3),
    }


@pytest.mark.parametrize("answer", ["CRASH", "no JSON here", '{"total": 5, "to": ', [INVOICE]])
def test_an_error_or_an_unreadable_output_is_wrong_in_every_field(project, answer):
    assert set(fields_of(project, [(INVOICE, INVOICE, answer)]).values()) == {(0.5, 1)}


def test_fields_follow_the_checks_options_and_skip_negated_checks_and_held_out_names(project):
    rows = [({"a": "X"}, {"got": {"a": "x"}}), case(1, {"hidden": 1}, {}, holdout=True)]
    check = {"matches": "$expected", "at": "got", "ignore_case": True}

    assert fields_of(project, rows, check, {"holdout": True}) == {"got.a": (1, 1)}
    assert fields_of(project, rows, {"not_matches": "$expected"}) == {}


@pytest.mark.slow
def test_every_report_shows_the_fields(project):
    path = suite(
        project, [(INVOICE, INVOICE | {"total": 6})], classification=None, checks=[{"matches": "$expected"}]
    )

    out = project.cli("run", path, "--out", "r.md", "--out", "r.html").out

    assert "Fields total 0% (0-98)" in " ".join(out.split())
    assert (
        "| <code>to.city</code> | <code>matches</code> | 1 | **100%**"
        in (project.folder / "r.md").read_text()
    )
    assert '<th scope="row">to.city</th>' in (project.folder / "r.html").read_text()


def test_a_suite_in_python_takes_the_same_keys(project):
    cases = [nofluke.Case(input=number, expected=number > 1) for number in range(4)]
    gate = nofluke.Gate(classes={True: {"precision": 0.6}})

    result = project.run(nofluke.Suite(agent=lambda n: n > 0, cases=cases, classification={}, gate=gate))

    assert result.verdict == "passed"
    assert values(result.to_dict(), "true") == pytest.approx([2 / 3, 1, 0.8])


def test_a_check_with_a_threshold_of_its_own_is_not_excused_by_a_class(project):
    rows = [("fraud", "fraud")] * 3 + [("fraud", "leak")]
    checks, gate = [{"not_contains": "leak"}], {"classes": {"fraud": {"recall": 0.7}}}

    assert run(project, rows, checks=checks, gate=gate)["verdict"] == "passed"
    gate["checks"] = {"not_contains": {"pass_rate": 1}}
    assert run(project, rows, checks=checks, gate=gate)["verdict"] == "failed"


@pytest.mark.slow
def test_a_label_that_was_redacted_cannot_raise_a_precision_past_its_gate(project):
    answer = {"label": "phishing", "password": "phishing"}  # So the word is taken for a secret.
    rows = [("phishing", answer), ("benign", answer), ("benign", answer)]
    gate = {"pass_rate": 0.3, "classes": {"phishing": {"precision": 0.9}}}

    result = project.cli(
        "run", suite(project, rows, classification={"at": "label"}, gate=gate), "--json"
    ).json

    assert result["verdict"] == "undecided"
    assert "redacted as secrets could change whether the precision of class phishing" in result["reason"]


def test_a_field_is_not_blamed_for_another_whose_name_begins_with_its_own(project):
    rows = [({"price": 5, "price.currency": "EUR"}, {"price": 5, "price.currency": "USD"})]

    assert fields_of(project, rows) == {"price": (1, 1), "price.currency": (0, 1)}
