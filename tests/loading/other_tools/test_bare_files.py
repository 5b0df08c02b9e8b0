"""Results with few fields are read, but an absent field never makes a pass or hides a missing trial."""

import json
import shutil

import pytest

import nofluke

CASES, REPEATS = ("refund", "greeting"), 8


def trials(broken):
    return [(case, at, case != broken) for case in CASES for at in range(REPEATS)]


def promptfoo(broken=None):
    rows = [
        {
            "success": passed,
            "failureReason": 0 if passed else 1,
            "testIdx": index,
            "promptIdx": 0,
            "repeatGroupId": f"test-{CASES.index(case)}-vars-0",
            "provider": {"id": "old"},
            "vars": {"topic": case},
            "testCase": {},
            "response": {"output": "An answer."},
            "gradingResult": {"pass": passed},
        }
        for index, (case, _, passed) in enumerate(trials(broken))
    ]
    return {"evalId": "one", "results": {"prompts": [], "results": rows, "stats": {}}}


def inspect(broken=None):
    samples = [
        {"id": case, "epoch": at + 1, "input": case, "scores": {"match": {"value": "C" if passed else "I"}}}
        for case, at, passed in trials(broken)
    ]
    return {"version": 2, "status": "success", "eval": {}, "samples": samples}


def tau2(broken=None):
    simulations = [
        {
            "task_id": case,
            "trial": at,
            "termination_reason": "user_stop",
            "reward_info": {"reward": int(passed)},
        }
        for case, at, passed in trials(broken)
    ]
    return {
        "timestamp": "",
        "info": {},
        "tasks": [{"id": case} for case in CASES],
        "simulations": simulations,
    }


def harbor(broken=None):
    return [
        {
            "task_name": case,
            "task_checksum": case,
            "trial_name": f"{case}__{at}",
            "agent_info": {"name": "simulated"},
            "verifier_result": {"rewards": {"reward": int(passed)}},
        }
        for case, at, passed in trials(broken)
    ]


ROWS = {
    promptfoo: lambda document: document["results"]["results"],
    inspect: lambda document: document["samples"],
    tau2: lambda document: document["simulations"],
    harbor: lambda document: document,
}


@pytest.fixture
def saved(project):
    """Return a function that writes a tool's results, and returns their name."""

    def save(document, name="results"):
        if isinstance(document, dict):
            project.write(f"{name}.json", json.dumps(document))
            return f"{name}.json"
        shutil.rmtree(project.folder / name, ignore_errors=True)
        for at, trial in enumerate(document):
            project.write(f"{name}/{at}/result.json", json.dumps(trial))
        return name

    return save


@pytest.mark.parametrize("tool", ROWS)
def test_a_broken_case_is_caught_in_any_order_of_trials(saved, tool):
    before, same, broken = saved(tool(), "before"), tool(), tool("refund")
    ROWS[tool](same).reverse()

    assert {case.id: case.passed for case in nofluke.load(before).cases} == dict.fromkeys(CASES, REPEATS)
    assert nofluke.load(saved(same)).verdict == "passed"
    assert nofluke.compare(before, saved(same)).verdict == "no_clear_difference"
    assert nofluke.compare(before, saved(broken)).verdict == "worse"


@pytest.mark.parametrize("tool", ROWS)
def test_a_case_with_fewer_repeats_than_another_is_unfinished(saved, tool):
    document = tool()
    ROWS[tool](document).pop()

    assert nofluke.load(saved(document)).reason == "The run has not finished: 15 of 16 trials are done."


@pytest.mark.parametrize("tool", ROWS)
def test_a_trial_that_is_listed_twice_is_refused(saved, refusal, tool):
    document = tool()
    ROWS[tool](document).append(ROWS[tool](document)[0])

    assert "one trial of case 'refund' twice" in refusal(saved(document))


@pytest.mark.parametrize(
    ("tool", "field"),
    [(promptfoo, "gradingResult"), (inspect, "scores"), (tau2, "reward_info"), (harbor, "verifier_result")],
)
def test_a_trial_without_a_grade_counts_but_does_not_pass(saved, tool, field):
    document = tool()
    del ROWS[tool](document)[0][field]

    run = nofluke.load(saved(document))

    assert (run.trials[0].status, run.pass_rate) == ("ungraded", 15 / 16)


@pytest.mark.parametrize(
    ("tool", "field"),
    [
        *((promptfoo, field) for field in ("success", "failureReason", "testIdx", "promptIdx", "testCase")),
        *((inspect, field) for field in ("id", "epoch", "input")),
        *((tau2, field) for field in ("task_id", "termination_reason")),
        *((harbor, field) for field in ("task_name", "task_checksum", "agent_info")),
    ],
)
def test_a_field_that_a_verdict_needs_is_required(saved, refusal, tool, field):
    document = tool()
    del ROWS[tool](document)[0][field]

    assert f"{field}: field required" in refusal(saved(document))


@pytest.mark.parametrize("prompts", [[], [{}], [{"provider": "old", "label": "brief"}]])
def test_promptfoo_providers_that_only_the_rows_name_need_a_choice(saved, refusal, prompts):
    document, rows = promptfoo(), ROWS[promptfoo](promptfoo("refund"))
    document["results"]["prompts"] = prompts
    ROWS[promptfoo](document).extend(
        row | {"provider": {"id": "new"}, "testIdx": row["testIdx"] + len(rows)} for row in rows
    )

    assert "'results.json#provider=new'" in refusal(saved(document))
    assert [nofluke.load(f"results.json#provider={name}").pass_rate for name in ("old", "new")] == [1, 0.5]


def test_a_promptfoo_test_with_its_own_provider_needs_no_choice(saved):
    document = promptfoo("refund")
    document["results"]["prompts"] = [{"provider": "old"}]
    for row in ROWS[promptfoo](document)[:REPEATS]:
        row |= {"provider": {"id": "own"}, "testCase": {"provider": "own"}}

    assert nofluke.load(saved(document)).pass_rate == 0.5


def test_promptfoo_rows_that_were_cached_or_never_checked_are_refused(saved, refusal):
    document = promptfoo()
    rows = ROWS[promptfoo](document)
    rows[0] |= {"success": False, "failureReason": 2, "gradingResult": None}
    for row in rows[1:]:
        row["gradingResult"]["reason"] = "No assertions"
    assert "no test has an assertion" in refusal(saved(document))

    rows[1]["response"]["cached"] = True
    assert "came from a cache" in refusal(saved(document))


def test_an_inspect_log_without_a_status_is_unfinished(saved):
    document = inspect()
    del document["status"]

    assert nofluke.load(saved(document)).verdict == "undecided"


def test_tau2_must_list_its_tasks_to_show_which_never_ran(saved, refusal):
    document = tau2()
    del document["simulations"][REPEATS:]

    assert nofluke.load(saved(document)).verdict == "undecided"
    assert "not among its tasks" in refusal(saved(document | {"tasks": []}))


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("result.json", {"n_total_trials": 17}),
        ("result.json", {"n_total_trials": 16, "stats": {}, "finished_at": None}),
        ("result.json", {"started_at": "2026-01-01T00:00:00"}),
        ("16/config.json", {}),
    ],
)
def test_any_sign_that_a_harbor_job_is_not_whole_makes_it_undecided(project, saved, file, content):
    job = saved(harbor())
    project.write(f"{job}/{file}", json.dumps(content))

    assert nofluke.load(job).verdict == "undecided"


def test_a_harbor_job_without_its_record_warns_and_one_with_a_broken_record_is_refused(
    project, saved, refusal
):
    job = saved(harbor())
    assert "some tasks may not have run" in nofluke.load(job).to_dict()["warnings"][0]

    project.write(f"{job}/result.json", '{"id": "a')
    assert "result.json" in refusal(job)


def test_a_baseline_is_saved_with_the_warnings_of_its_source(project, saved):
    made = project.cli("baseline", saved(harbor()), "--out", "baseline.json")

    assert made.code == 0
    assert "some tasks may not have run" in made.out + made.err


@pytest.mark.parametrize("tool", ROWS)
def test_a_suite_is_compared_by_id_with_or_without_a_simulated_user(saved, tool):
    cases = [nofluke.Case(id=name, input=name) for name in CASES]
    suite = nofluke.Suite(agent=lambda _: "ok", trials=REPEATS, checks=[{"contains": "ok"}], cases=cases)

    assert nofluke.run(suite, baseline=saved(tool())).reason.startswith("No clear difference")
