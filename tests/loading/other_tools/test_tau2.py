"""tau2-bench's results."""

import json

import nofluke


def test_each_ending_has_its_status_and_all_count(sample):
    run = nofluke.load(sample("tau2.json"))

    assert [trial.status for trial in run.trials] == [
        "passed",
        "passed",
        "failed",
        "failed",
        "error",
        "ungraded",
    ]
    assert run.trials[2].reason == "reward: the reward is 0, for missing DB"
    assert run.pass_rate == 1 / 3


def test_the_trace_has_the_agents_calls_and_usage_but_not_the_users(sample):
    trace = nofluke.load(sample("tau2.json")).trials[0].trace

    calls = [(call.name, call.result, bool(call.error)) for call in trace.tool_calls]
    assert calls == [("find_order", "shipped", False), ("find_parcel", "no such parcel", True)]
    assert (trace.output, trace.tokens, trace.cost) == ("It arrives today.", 110, 0.01)


def test_simulations_are_read_from_the_folder_beside_the_results(project, sample):
    def split(document):
        for simulation in document.pop("simulations"):
            project.write(f"voice/simulations/{simulation['id']}.json", json.dumps(simulation))

    sample("tau2.json", "voice/results.json", split)
    assert len(nofluke.load("voice").trials) == 6

    (project.folder / "voice/simulations/sim-1-0.json").unlink()
    assert nofluke.load("voice/results.json").reason == "The run has not finished: 5 of 6 trials are done."


def test_a_simulation_that_is_listed_twice_is_refused(sample, refusal):
    name = sample(
        "tau2.json", edit=lambda document: document["simulations"].append(document["simulations"][0])
    )

    assert "one trial of case '0' twice" in refusal(name)


def test_runs_with_two_simulated_users_are_not_compared(sample):
    other = sample(
        "tau2.json", "other.json", lambda document: document["info"]["user_info"].update(llm="other")
    )

    assert "nothing was compared" in nofluke.compare(sample("tau2.json"), other).reason
