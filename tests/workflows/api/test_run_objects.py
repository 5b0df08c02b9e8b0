"""A Run's cases, trials and checks, and opening a run again with `load`."""

import gc
import json
import pickle
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from scipy.stats import binomtest
from support import ROOT

import nofluke
from nofluke import Case, NoflukeError, Suite, Trace


def shout(text):
    """Get `odd` wrong in every other trial."""
    is_wrong = text == "odd" and nofluke.current().index % 2
    return Trace(output=text if is_wrong else text.upper(), cost=0.25)


def suite(**keys):
    cases = [
        Case(id="hi", input="hi", expected="HI", meta={"topic": "greeting"}, tags="short"),
        Case(id="odd", input="odd", expected="ODD"),
        Case(id="unseen", input="hush", expected="HUSH", meta={"topic": "private"}, holdout=True),
    ]
    return Suite(**{"agent": shout, "trials": 4, "checks": [{"equals": "$expected"}], "cases": cases} | keys)


def test_a_run_has_typed_cases_trials_and_checks(project):
    run = nofluke.run(suite())
    hi, odd = run.cases
    wrong = odd.trials[1]

    assert (hi.input, hi.expected, hi.meta, hi.tags) == ("hi", "HI", {"topic": "greeting"}, ["short"])
    assert (odd.state, odd.passed, odd.failed, odd.pass_rate, odd.cost) == ("flaky", 2, 2, 0.5, 1)
    assert odd.interval == pytest.approx(tuple(binomtest(2, 4).proportion_ci()))
    assert (wrong.case, wrong.index, wrong.passed, wrong.output, wrong.expected) == (
        "odd",
        1,
        False,
        "odd",
        "ODD",
    )
    assert [(check.check, check.status) for check in wrong.checks] == [("equals", "failed")]
    assert (run.cost, run.checks["equals"].pass_rate) == (2, 0.75)
    assert run.checks["equals"].intervals == run.intervals
    assert list(run.intervals.similar_cases) == run.to_dict()["pass_rate"]["similar_cases"]


def test_trials_are_a_sequence(project):
    trials = nofluke.run(suite()).trials

    assert [(one.case, one.index) for one in trials] == [
        (case, n) for case in ("hi", "odd") for n in range(4)
    ]
    assert (len(trials), trials[-1], trials[3:5]) == (8, list(trials)[-1], list(trials)[3:5])
    with pytest.raises(IndexError):
        trials[8]


def test_trials_are_read_only_when_asked_for(project):
    run = nofluke.run(suite())
    shutil.rmtree(project.folder / ".nofluke")

    assert len(run.cases) == 2 and "odd" in run._repr_html_()
    with pytest.raises(NoflukeError, match="there are no runs in"):
        run.trials[0]


def test_held_out_cases_count_but_are_not_shown(project):
    run = nofluke.run(suite(), holdout=True)

    assert run.cost == 3
    assert {case.id for case in run.cases} == {trial.case for trial in run.trials} == {"hi", "odd"}
    assert "Held out" in run._repr_html_() and "unseen" not in run._repr_html_()


def test_variants_are_together_and_apart(project):
    run = nofluke.run(suite(variants={"a": {}, "b": str.upper}), variant=["a", "b"], name="both")

    for together in (run, nofluke.load("both"), nofluke.load(run)):
        assert [case.variant for case in together.cases] == ["a", "a", "b", "b"]
        assert (len(together.trials), together.intervals, together.checks, together.cost) == (
            16,
            None,
            {},
            None,
        )
        assert [(one.variant, one.checks["equals"].pass_rate) for one in together.runs] == [
            ("a", 0.75),
            ("b", 1),
        ]
        assert {trial.variant for trial in together.runs[1].trials} == {"b"}
    assert nofluke.load("a").id == run.runs[0].id


def test_a_dry_run_has_no_results(project):
    run = nofluke.run(suite(), dry_run=True)

    assert (run.cases, list(run.trials), run.checks, run.intervals, run.cost) == ([], [], {}, None, None)
    assert "8 agent calls" in run._repr_html_()
    assert not (project.folder / ".nofluke").exists()


def test_results_can_be_pickled(project):
    old = nofluke.run(suite())
    new = nofluke.run(suite(), baseline=old)

    assert pickle.loads(pickle.dumps(new)).trials[0] == new.trials[0]
    assert pickle.loads(pickle.dumps(nofluke.compare(old, new))).verdict == "no_clear_difference"


def test_a_check_with_nothing_to_compare_with_is_skipped_not_passed(project):
    run = nofluke.run(suite(checks=[{"min_length": 1}, {"equals": "$baseline"}]))

    assert [check.status for check in run.trials[0].checks] == ["passed", "skipped"]


def test_load_opens_a_run_by_id_name_or_as_the_latest(project):
    first = nofluke.run(suite(), name="first", store="other.db")
    second = nofluke.run(suite(), store="other.db")

    for wanted in (first.id, "first"):
        assert nofluke.load(wanted, store="other.db").to_dict() == first.to_dict()
    assert nofluke.load(store="other.db").cases == second.cases
    assert list(nofluke.load(first).trials) == list(first.trials)
    with pytest.raises(NoflukeError, match="did you mean first"):
        nofluke.load("frist", store="other.db")
    with pytest.raises(NoflukeError, match="does not name a run"):
        nofluke.load(None)


@pytest.mark.slow
def test_load_opens_a_file_of_outcomes_that_can_then_be_compared(project):
    project.write("old.csv", "qid,ok\n" + "a,true\n" * 20)
    project.write("new.csv", "case,passed\n" + "a,false\n" * 20)
    old = nofluke.load("old.csv", columns={"case": "qid", "passed": "ok"})
    trials = nofluke.load(project.folder / "new.csv").trials
    gc.collect()

    assert [trial.status for trial in trials] == ["failed"] * 20
    assert nofluke.compare(old, nofluke.load("new.csv")).verdict == "worse"
    broken = Suite(agent=str, trials=20, cases=[Case(id="a", input="x", checks=[{"equals": "y"}])])
    assert nofluke.run(broken, baseline=old).to_dict()["comparison"]["verdict"] == "worse"


def test_load_opens_a_baseline_which_has_counts_but_no_trials(project):
    nofluke.accept(suite(), baseline="base.json")

    run = nofluke.load("base.json")

    assert [(case.id, case.passed) for case in run.cases] == [("hi", 4), ("odd", 2)]
    assert list(run.trials) == [] and "odd" in run._repr_html_()


@pytest.mark.parametrize("release", ["format_1", "before_accept", "original_auto"])
def test_every_run_of_an_earlier_store_loads(project, release):
    shutil.copy(ROOT / "tests/promises" / release / "runs.db", "old.db")
    with closing(sqlite3.connect("old.db")) as db:
        ids = [run_id for (run_id,) in db.execute("SELECT id FROM run")]

    assert ids
    for run in (nofluke.load(run_id, store="old.db") for run_id in ids):
        assert len(list(run.trials)) == sum(case["trials"] for case in run.to_dict()["cases"])
        assert all(case.meta == {} for case in run.cases)
        assert run.checks.keys() == run.to_dict()["checks"].keys() and run._repr_html_()


@pytest.mark.slow
def test_a_pytest_session_loads_with_each_test_as_its_check(project):
    test = """
        import nofluke, pytest

        @pytest.mark.nofluke(trials=2)
        def test_first_only():
            assert nofluke.current().index == 0
    """
    subprocess.run([sys.executable, "-m", "pytest", project.write("test_it.py", test)], capture_output=True)

    assert nofluke.load().to_pandas()["test"].tolist() == [True, False]


def test_meta_is_stored_without_secrets_or_huge_values(project):
    key = "sk-ant-api03-" + "Zx9Qw3Er7Ty1Ui5Op" * 3
    meta = {"note": f"use {key}", "db_password": "Xk29vmQ81zLp", "book": "x" * 100_001, "level": 2}

    run = nofluke.run(suite(cases=[Case(input="hi", expected="HI", meta=meta)]))

    blanked = {"note": "use [secret]", "db_password": "[secret]", "book": "<a value of 100,001 characters>"}
    assert run.cases[0].meta == blanked | {"level": 2}
    stored = b"".join(path.read_bytes() for path in (project.folder / ".nofluke").iterdir())
    assert key.encode() not in stored and b"Xk29vmQ81zLp" not in stored


def test_a_trial_has_the_meta_of_its_recorded_row(project):
    rows = [{"case": "a", "output": "x", "region": region} for region in ("north", "south")]
    project.write("log.jsonl", "\n".join(map(json.dumps, rows)))

    run = nofluke.run(Suite(agent={"recorded": "log.jsonl"}, checks=[{"equals": "x"}]))

    assert [trial.meta for trial in run.trials] == [{"region": "north"}, {"region": "south"}]
