import random
import time
from email.utils import formatdate

import pytest
from servers import DROP, LOOKUP, completion, failure

from nofluke import Case, Suite
from nofluke.models.http import retry

pytest_plugins = ["servers"]

HI = completion("hi")


def suite_of(agent, **keys):
    return Suite(agent=agent, checks=[{"equals": "hi"}], cases=[Case(input="x")], **keys)


@pytest.mark.parametrize(
    "first",
    [
        *(failure(status) for status in (408, 429, 500, 529)),
        DROP,
        {"error": {"code": 502, "message": "upstream"}},
        completion("h", finish="error"),
    ],
)
def test_a_providers_passing_failure_is_retried(project, serve, first):
    server = serve(first, HI)

    assert project.run(suite_of(server.agent(), trials=1)).verdict == "passed"
    assert len(server.requests) == 2


def test_an_outage_that_lasts_is_ungraded_and_the_run_undecided(project, serve):
    server = serve(failure(503, "overloaded"))

    run = project.run(suite_of(server.agent(retries=3), trials=2))

    assert (run.verdict, len(server.requests)) == ("undecided", 8)
    assert run.rows[0]["reason"].endswith("answered 503: overloaded (tried 4 times)")


def test_a_server_that_was_never_reached_is_soon_given_up(project, closed_url, monkeypatch):
    monkeypatch.setattr(retry, "FIRST_CONTACT_SECONDS", 0.2)
    agent = {"model": "openai:gpt-4o", "base_url": closed_url, "retries": 1000}

    run = project.run(suite_of(agent, trials=50))

    assert run.to_dict()["trials"]["ungraded"] == 50
    assert "cannot connect to 127.0.0.1" in run.rows[0]["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "asked", ["3", "86400", formatdate(time.time() + 86400, usegmt=True)], ids=["3 s", "a day", "a date"]
)
def test_retry_after_is_honoured_up_to_a_cap_and_is_not_the_agents_time(project, serve, monkeypatch, asked):
    monkeypatch.setattr(retry, "LONGEST_WAIT", 3)
    server = serve(failure(429, headers={"retry-after": asked}), HI)
    started = time.monotonic()

    run = project.run(suite_of(server.agent(), trials=1, timeout=2))

    assert time.monotonic() - started >= 3
    assert run.verdict == "passed"


@pytest.mark.slow
def test_requests_are_spaced_across_trials_and_the_queue_cannot_time_a_trial_out(project, serve):
    arrivals = []
    server = serve(lambda _: arrivals.append(time.monotonic()) or HI)
    started = time.monotonic()

    run = project.run(suite_of(server.agent(requests_per_minute=60), trials=5, timeout=3))

    assert run.verdict == "passed"
    assert max(arrivals) - started > 3.9  # Four gaps of a second.


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (failure(401, "Incorrect API key"), "the API key was rejected"),
        (failure(429, "Out of credit", code="insufficient_quota"), "the quota is spent"),
        (failure(402), "the quota is spent"),
        ({"error": {"code": 402, "message": "Out of credit"}}, "the quota is spent"),
        (failure(404, "no such model"), "check the model's name (gpt-4o)"),
    ],
)
def test_a_failure_that_no_retry_could_mend_stops_the_run_at_once(project, serve, reply, message):
    server = serve(reply)

    assert message in project.refusal(suite_of(server.agent(), concurrency=1))
    assert len(server.requests) == 1


@pytest.mark.slow
def test_a_thousand_trials_through_a_storm_give_the_clean_runs_verdict(project, serve):
    def correct(asked):
        has_looked = asked.body["messages"][-1]["role"] == "tool"
        return HI if has_looked else completion(None, ("lookup", {"id": "A7"}))

    def stormy(asked, draw=random.Random(1).random):  # noqa: B008
        luck = draw()
        return failure(429) if luck < 0.30 else failure(500, headers={}) if luck < 0.35 else correct(asked)

    calm, storm = serve(correct), serve(stormy)

    clean, rough = (
        project.run(suite_of(server.agent(tools=[LOOKUP]), trials=1000, concurrency=32)).to_dict()
        for server in (calm, storm)
    )

    assert len(storm.requests) > 1.4 * len(calm.requests)
    assert rough["trials"] == {"total": 1000, "passed": 1000, "failed": 0, "error": 0, "ungraded": 0}
    assert (rough["verdict"], rough["tokens"]) == (clean["verdict"], clean["tokens"]) == ("passed", 2_200_000)
