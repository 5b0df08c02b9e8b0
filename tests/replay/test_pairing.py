"""A replayed run is compared with the trials that it followed. The model is simulated, on loopback."""

import os
from collections import Counter

import pytest
from servers import LOOKUP, completion

import nofluke
from nofluke import Case, Suite

pytest_plugins = ["servers"]


def flaky_model():
    """Look the order up, and then repeat what the tool said, except for every fourth answer to a question."""
    answers = Counter()

    def reply(asked):
        first, *_, last = asked.body["messages"] * 2
        if last["role"] != "tool":
            return completion(None, ("lookup", {"id": first["content"]}))
        answers[first["content"]] += 1
        return completion("No idea" if answers[first["content"]] % 4 == 0 else f"It is {last['content']}")

    return reply


def suite_for(server, lookup=lambda id: "sent", *, cases=6, trials=8, **keys):
    tool = {"name": "lookup", "description": "Find an order.", "parameters": LOOKUP["parameters"]}
    agent = server.agent(tools=[tool | {"python": lookup}])
    cases = [Case(id=f"c{number}", input=str(number)) for number in range(cases)]
    keys = {"checks": [{"contains": "sent"}], "concurrency": 1} | keys
    return Suite(agent=agent, trials=trials, cases=cases, **keys)


def lost_in(trials):
    """Return a tool that is wrong in the trials with these indexes."""
    return lambda id: "lost" if nofluke.current().index in trials else "sent"


def test_a_flaky_agent_that_did_not_change_shows_no_change_at_all(project, serve):
    suite = suite_for(serve(flaky_model()), cases=1, trials=4)
    first = project.run(suite)

    again = project.run(suite, replay=first, baseline=first)

    comparison = again.to_dict()["comparison"]
    assert (again.verdict, comparison["paired"]) == ("passed", {"fell": 0, "rose": 0, "trials": 4})
    assert (comparison["difference"]["value"], comparison["changes"], comparison["warnings"]) == (0, [], [])


def test_a_replay_of_total_failure_does_not_pass(project, serve):
    suite = suite_for(serve(flaky_model()), lambda id: "lost", cases=2)
    first = project.run(suite)

    assert project.run(suite, replay=first, baseline=first).verdict == "undecided"


@pytest.mark.slow
def test_pairing_finds_a_drop_that_two_live_runs_cannot_tell_from_luck(project, serve):
    server = serve(flaky_model())
    first = project.run(suite_for(server))
    broken = suite_for(server, lost_in({0}))

    replayed, live = project.run(broken, replay=first, baseline=first), project.run(broken, baseline=first)

    assert (replayed.verdict, live.verdict) == ("failed", "passed")
    comparison = replayed.to_dict()["comparison"]
    assert (comparison["paired"], comparison["p"]) == (
        {"fell": 6, "rose": 0, "trials": 48},
        pytest.approx(1 / 32),
    )
    assert nofluke.compare(first, replayed).verdict == "worse"
    assert "of 48 trials with an original, 6 fell and 0 rose" in project.cli("show", replayed.id).out


@pytest.mark.slow
def test_trials_are_paired_only_with_the_run_that_they_followed(project, serve):
    suite = suite_for(serve(flaky_model()), cases=2)
    followed, other = project.run(suite), project.run(suite)

    again = project.run(suite, replay=followed, baseline=other)

    assert (again.verdict, again.to_dict()["comparison"]["paired"]) == ("passed", None)


@pytest.mark.slow
def test_a_run_that_is_almost_all_live_is_compared_as_a_live_one(project, serve):
    server = serve(flaky_model())
    first = project.run(suite_for(server, cases=2))

    again = project.run(suite_for(server, lambda id: "sent today", cases=2), replay=first, baseline=first)

    assert (again.verdict, again.to_dict()["comparison"]["paired"]) == ("passed", None)


@pytest.mark.slow
@pytest.mark.parametrize(("mangled", "verdict"), [(1, "passed"), (3, "undecided"), (6, "failed")])
@pytest.mark.parametrize("gate", ["baseline", "threshold"])
def test_falls_on_the_same_replies_are_never_passed_over(project, serve, monkeypatch, mangled, verdict, gate):
    server = serve(flaky_model())

    def check(context):
        is_mangled = context.trial.index == 0 and int(context.case.input) < int(os.getenv("MANGLED", "0"))
        return "sent" in context.output and not is_mangled

    suite = suite_for(server, checks=[{"python": check}], gate={"pass_rate": 0.1})
    first = project.run(suite)
    monkeypatch.setenv("MANGLED", str(mangled))

    again = project.run(suite, replay=first, baseline=first if gate == "baseline" else None)

    assert (again.verdict, again.to_dict()["replay"]["live"]) == (verdict, 0)
    assert (
        verdict == "failed" or "on the same model replies" in f"{again.reason} {again.to_dict()['warnings']}"
    )


@pytest.mark.slow
def test_a_new_check_leaves_the_trials_paired_on_the_old_one(project, serve):
    server = serve(flaky_model())
    first = project.run(suite_for(server))
    checks = [{"not_contains": "sorry"}, {"contains": "sent"}]

    again = project.run(suite_for(server, lost_in({0}), checks=checks), replay=first, baseline=first)

    assert (again.verdict, again.to_dict()["comparison"]["paired"]["fell"]) == ("failed", 6)


@pytest.mark.slow
def test_auto_replays_every_original_while_that_is_free_and_so_finds_a_rare_fault(project, serve):
    server = serve(flaky_model())
    first = project.run(suite_for(server, cases=12, trials=20))
    options = {"replay": first, "baseline": first, "trials": "auto"}

    same = project.run(suite_for(server, cases=12), **options).to_dict()
    rare = project.run(suite_for(server, lost_in({16}), cases=12), **options)
    prompt = project.run(suite_for(server, lambda id: "sent today", cases=12), **options).to_dict()

    assert (same["verdict"], same["trials"]["total"], same["replay"]["live"]) == ("passed", 240, 0)
    assert (rare.verdict, rare.to_dict()["replay"]["live"]) == ("failed", 12)
    assert (prompt["verdict"], prompt["trials"]["total"] < 240) == ("passed", True)
    assert project.cli("show", rare.id).code == 1
