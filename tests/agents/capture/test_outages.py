"""Whether a captured agent or its provider is blamed when a call fails."""

import pytest
from capturing import chat, chunk, event, sender
from servers import DROP, HANG, completion, failure

from nofluke import Case, Suite

pytest_plugins = ["servers"]

ANY = {"min_length": 0}
CRASH = {"exit": 1}
HI = chunk({"content": "Hi"})


def trial_in(seconds, project, agent, *requests, check=ANY):
    case = Case(input=list(requests), checks=[check])
    return project.run(Suite(agent=agent, trials=1, timeout=seconds, cases=[case])).rows[0]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (failure(429, "slow down"), "answered 429: slow down"),
        (failure(529, "overloaded"), "answered 529: overloaded"),
        (DROP, "no reply from"),
        (lambda _: iter([HI, DROP]), "no reply from"),
        (lambda _: iter([HI]), "broke off its reply"),
        (lambda _: iter([HI, event({"type": "error", "error": {"message": "overloaded"}})]), "overloaded"),
        ({"error": {"code": 503, "message": "no capacity"}}, "answered 503: no capacity"),
    ],
)
def test_an_agent_that_fails_after_an_outage_is_ungraded(project, serve, reply, reason):
    row = project.trial(sender(serve(reply)), ANY, input=[chat("a"), CRASH])

    assert row["status"] == "ungraded"
    assert "the agent's provider failed" in row["reason"] and reason in row["reason"]


def test_an_answer_made_without_the_model_neither_passes_nor_fails(project, serve, closed_url):
    row = project.trial(sender(serve(), env={"OPENAI_BASE_URL": closed_url}), ANY, input=[chat("a")])

    assert row["status"] == "ungraded" and "cannot connect to" in row["reason"]


def test_an_outage_on_another_path_counts_only_if_the_agent_fails(project, serve):
    agent, embed = sender(serve(failure(503))), {"path": "/embeddings", "body": {}}

    assert project.trial(agent, ANY, input=[embed])["status"] == "passed"
    assert project.trial(agent, ANY, input=[embed, CRASH])["status"] == "ungraded"


@pytest.mark.parametrize(
    "replies",
    [
        [failure(503), completion("Hi")],
        [failure(503), failure(400)],
        [failure(403)],
        [failure(404, "no such model")],
    ],
)
def test_any_other_failure_is_the_agents(project, serve, replies):
    row = project.trial(sender(serve(*replies)), ANY, input=[chat("a"), chat("a"), CRASH])

    assert row["status"] == "error"


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (failure(401), "the API key was rejected"),
        (failure(429, code="insufficient_quota"), "the quota is spent"),
    ],
)
def test_a_bad_key_or_an_empty_account_stops_the_run(project, serve, reply, problem):
    suite = Suite(agent=sender(serve(reply)), cases=[Case(input=[chat("a")], checks=[ANY])])

    assert problem in project.refusal(suite)


def test_failed_attempts_are_not_steps(project, serve):
    server = serve(failure(429), lambda _: iter([HI, DROP]), completion(None, ("lookup", {})))

    row = project.trial(sender(server), ANY, input=[chat("a")] * 3)

    assert (row["status"], row["trace"]["steps"], row["tokens"], len(row["tool_calls"])) == (
        "passed",
        1,
        1100,
        1,
    )


@pytest.mark.slow
def test_the_pause_before_a_retry_is_not_the_agents_time(project, serve):
    server = serve(failure(429), completion("Hi"))

    row = trial_in(60, project, sender(server), chat("a"), {"sleep": 2}, chat("a"), check={"max_seconds": 2})

    assert row["status"] == "passed", row["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "status", "reason"),
    [
        (HANG, "ungraded", "still waiting for a reply from 127.0.0.1"),
        (failure(503), "ungraded", "the agent's provider was failing"),
        (completion("Hi"), "error", "timed out"),
    ],
)
def test_a_timeout_is_the_providers_only_if_it_was_silent_or_failing(project, serve, reply, status, reason):
    server = serve(completion(None, ("lookup", {})), reply)

    row = trial_in(2.5, project, sender(server), chat("a"), chat("b"), {"sleep": 60})

    assert (row["status"], len(row["tool_calls"])) == (status, 1)
    assert reason in row["reason"]


@pytest.mark.slow
def test_a_client_that_times_out_on_its_retry_too_has_met_an_outage(project, serve):
    impatient = chat("a") | {"timeout": 1}

    row = project.trial(sender(serve(HANG)), ANY, input=[impatient, impatient, CRASH])

    assert row["status"] == "ungraded" and "gave up" in row["reason"]
