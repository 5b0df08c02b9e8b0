"""Harbor's job folders."""

import json
import shutil
from pathlib import Path

import pytest

import nofluke


@pytest.fixture
def job(sample):
    return Path(sample("harbor-job", "jobs/first"))


def update(file, **fields):
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


def first_trials(wanted):
    return {case.id: case.trials[0] for case in nofluke.load(wanted).cases}


@pytest.mark.parametrize("wanted", ["jobs/first", "jobs/first/result.json", "jobs"])
def test_every_trial_counts_with_or_without_a_reward(job, wanted):
    assert {name: (trial.status, trial.score) for name, trial in first_trials(wanted).items()} == {
        "list-files": ("passed", 1),
        "slow": ("passed", 1),
        "half": ("failed", 0.5),
        "rate-limited": ("error", 0),
        "no-reward": ("ungraded", None),
    }
    assert nofluke.load(wanted).pass_rate == 0.4


def test_a_trial_has_its_trajectory_and_usage(job):
    trial = first_trials(job)["list-files"]

    assert (trial.input, trial.output) == ("List the files.", "There is notes.txt.")
    assert [(call.name, call.result) for call in trial.trace.tool_calls] == [("bash", "notes.txt")]
    assert (trial.trace.tokens, trial.cost, trial.trace.seconds) == (110, 0.01, 4)


def test_the_steps_of_a_task_are_one_trace(job):
    folder = job / "list-files__1"
    for name in "ab":
        shutil.copytree(folder / "agent", folder / "steps" / name / "agent")
    steps = [{"step_name": name, "agent_result": {"cost_usd": 0.25}} for name in "ab"]
    update(folder / "result.json", step_results=steps, agent_result=None)

    trial = first_trials(job)["list-files"]

    assert ([call.after for call in trial.trace.tool_calls], trial.cost) == ([1, 3], 0.5)


def test_an_unreadable_trajectory_leaves_the_reward_and_warns(job):
    (job / "list-files__1/agent/trajectory.json").write_text('{"steps": [')

    run = nofluke.load(job)

    assert run.pass_rate == 0.4
    assert "some traces could not be read" in run.to_dict()["warnings"][0]


@pytest.mark.parametrize(
    "stop",
    [
        lambda job: shutil.rmtree(job / "half__1"),
        lambda job: update(job / "result.json", finished_at=None),
        lambda job: update(job / "half__1/result.json", exception_info={"exception_type": "CancelledError"}),
    ],
)
def test_a_job_that_is_not_whole_is_undecided(job, stop):
    stop(job)

    run = nofluke.load(job)

    assert (run.verdict, run.reason) == ("undecided", "The run has not finished.")


def test_attempts_at_one_task_are_one_case_but_a_copy_is_refused(job, refusal):
    shutil.copytree(job / "slow__1", job / "slow__2")
    assert "one trial of case 'slow' twice" in refusal(job)

    update(job / "slow__2/result.json", trial_name="slow__2")
    assert [case.passed for case in nofluke.load(job).cases if case.id == "slow"] == [2]

    update(job / "slow__2/result.json", task_checksum="edited")
    assert "two different tasks are named 'slow'" in refusal(job)


def test_one_model_and_one_reward_must_be_chosen(job, refusal):
    agent = {"name": "simulated", "model_info": {"name": "org/large"}}
    update(
        job / "half__1/result.json", agent_info=agent, verifier_result={"rewards": {"tests": 1, "style": 0}}
    )

    assert "'jobs/first/result.json#model=org/large'" in refusal(job)
    assert "'jobs/first/result.json#model=org/large,reward=style'" in refusal(f"{job}#model=org/large")
    assert nofluke.load(f"{job}#model=org/large,reward=tests").pass_rate == 1


def test_a_folder_of_something_else_does_not_hide_a_run_of_its_name(project):
    project.write("main/result.json", '{"stats": 1}')
    project.write("main/results.json", "[]")
    case = nofluke.Case(input="hi", checks=[{"contains": "hi"}])
    run = nofluke.run(nofluke.Suite(agent=lambda text: text, trials=1, cases=[case]), name="main")

    assert nofluke.load("main").id == run.id
