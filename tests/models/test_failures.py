"""What an error means is read from its body, since providers disagree on status codes."""

import time

import pytest
from servers import Answer, completion, failure
from support import needs_providers

from nofluke import Case, Suite
from nofluke.models.http.error_body import ErrorBody

pytest_plugins = ["servers"]

HI = {"equals": "hi"}
PAGE = "<!DOCTYPE html><title>Blocked</title>"


def suite_of(agent):
    return Suite(agent=agent, concurrency=1, checks=[HI], cases=[Case(input="x")])


def gemini(status, message, *details):
    return Answer(status, [{"error": {"code": status, "message": message, "details": list(details)}}])


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (gemini(400, "Renew it.", {"reason": "API_KEY_INVALID"}), "key was rejected; 127.0.0.1"),
        (Answer(400, {"code": "Bad argument", "error": "Incorrect API key provided"}), "key was rejected"),
        (failure(500, "litellm.AuthenticationError: no key is set"), "key was rejected"),
        ({"error": {"code": "invalid_api_key", "message": "no"}}, "key was rejected"),
        ({"choices": None, "base_resp": {"status_msg": "invalid api key"}}, "key was rejected"),
        (failure(400, "a/b is not a valid model ID"), "check the model's name"),
        (failure(400, "Model Not Exist"), "check the model's name"),
        (failure(400, "Invalid model name passed in model=b"), "check the model's name"),
        (failure(422, "The model `b` does not exist."), "check the model's name"),
        (failure(400, "Gone.", code="model_decommissioned"), "check the model's name"),
        (gemini(429, "Over.", {"violations": [{"quotaId": "RequestsPerDayPerModel"}]}), "quota is spent"),
        (failure(400, "Over.", type="budget_exceeded"), "quota is spent"),
        (Answer(407, PAGE), "a proxy refused"),
        (Answer(403, PAGE), "any proxy or firewall"),
        (Answer(400, PAGE), "any proxy or firewall"),
        (Answer(451, "Blocked"), "any proxy or firewall"),
        (
            failure(400, "'top_p' is not supported.", code="unsupported_parameter"),
            "change that in `settings`",
        ),
    ],
)
def test_what_would_fail_every_case_stops_the_run_whatever_its_status(project, serve, reply, message):
    server = serve(reply)

    assert message in project.refusal(suite_of(server.agent(retries=1)))
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "message", ["Cannot read 'Why is my API key invalid?'", "The model produced invalid JSON", "Too long"]
)
def test_a_refusal_of_one_request_is_that_trials_error(project, serve, message):
    row = project.trial(serve(failure(400, message)).agent(), HI, input="Why is my API key invalid?")

    assert row["status"] == "error"


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        "openai:gpt-4o",
        pytest.param("anthropic:claude-sonnet-5-5", marks=needs_providers),
        pytest.param("google:gemini-3.5-flash", marks=needs_providers),
    ],
)
@pytest.mark.parametrize("status", [403, 407])
def test_a_proxy_that_refuses_to_connect_stops_the_run(
    project, serve, closed_url, monkeypatch, model, status
):
    proxy = serve(Answer(status))
    monkeypatch.setenv("https_proxy", proxy.url)
    agent = {
        "model": model,
        "base_url": closed_url.replace("http", "https"),
        "api_key": "a-key",
        "retries": 0,
    }

    assert "the proxy refused to connect" in project.refusal(suite_of(agent))
    assert len(proxy.requests) == 1


@pytest.mark.parametrize(
    "first",
    [
        failure(402, metadata={"limit_source": "openrouter_in_flight_budget"}),
        failure(403, "Slow down", headers={"retry-after": "0"}),
        failure(413, "Over the tokens of this minute", code="rate_limit_exceeded"),
        failure(498, "No capacity"),
        {"error": {"code": "429", "message": "Slow down"}},
    ],
)
def test_a_passing_limit_is_waited_out_whatever_its_status(project, serve, first):
    assert project.trial(serve(first, completion("hi")).agent(), HI)["status"] == "passed"


@pytest.mark.slow
def test_a_delay_in_the_body_is_waited_for(project, serve):
    server = serve(gemini(429, "Over.", {"retryDelay": "1.5s"}), completion("hi"))
    arrivals = []
    relay = serve(lambda asked: arrivals.append(time.monotonic()) or server.reply_to(asked))

    assert project.trial(relay.agent(retries=1), HI)["status"] == "passed"
    assert arrivals[1] - arrivals[0] >= 1.5


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        ({"message": "Please retry in 57.3s.", "details": [{"retryDelay": "57s"}]}, 57.3),
        ({"message": "Please try again in 1m2.5s. Need more?"}, 62.5),
        ({"message": "Please try again in 20ms."}, 0.02),
        ({"message": "Please retry after 20 seconds."}, 20),
        ({"message": "Busy", "retry_after": 7}, 7),
        ({"message": "Busy", "metadata": {"raw": '{"error": {"message": "Try again in 2 minutes"}}'}}, 120),
        ({"message": "Try again later."}, 0),
    ],
)
def test_each_way_of_writing_a_delay_is_read(error, seconds):
    assert ErrorBody({"error": error}).delay() == pytest.approx(seconds)
