"""What a captured agent gets when its calls are replayed."""

import pytest
from capturing import chat, chunk, provider, sender
from servers import DROP, completion, failure

from nofluke import Case, Suite

pytest_plugins = ["servers"]


def suite_of(server, *requests):
    case = Case(input=list(requests), checks=[{"max_steps": 9}])
    return Suite(agent=sender(server, output_at="$[*].body"), trials=1, cases=[case])


@pytest.mark.parametrize("stream", [False, True])
def test_a_replayed_reply_is_byte_for_byte_what_the_agent_got(project, serve, stream):
    server = serve(provider)
    suite = suite_of(server, chat("order A7", stream=stream))
    recorded = project.run(suite)

    replayed = project.run(suite, replay=recorded.id)

    assert len(server.requests) == 1
    for key in ("output", "tool_calls", "tokens", "cost"):
        assert replayed.rows[0][key] == recorded.rows[0][key]


@pytest.mark.parametrize("first", [failure(429), lambda _: iter([chunk({"content": "H"}), DROP])])
def test_a_failed_attempt_is_not_replayed(project, serve, first):
    server = serve(first, completion("Hi"), completion("live"))
    suite = suite_of(server, chat("a"), chat("a"))

    replayed = project.run(suite, replay=project.run(suite).id)

    assert ["Hi" in body for body in replayed.rows[0]["output"]] == [True, False]


FILTERED = {"error": {"message": "It was filtered.", "code": "content_filter"}}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("refusal", [failure(400), failure(403), FILTERED, "not JSON"])
def test_a_reply_that_counts_against_the_agent_is_replayed(project, serve, refusal, stream):
    server = serve(refusal)
    suite = suite_of(server, chat("a", stream=stream))
    suite.agent.pop("output_at")
    recorded = project.run(suite)
    asked = len(server.requests)

    replayed = project.run(suite, replay=recorded.id)

    assert (len(server.requests), statuses_and_bodies(replayed)) == (asked, statuses_and_bodies(recorded))


@pytest.mark.parametrize(
    ("before", "refusal"), [([], failure(400, code="content_filter")), ([provider], failure(400))]
)
def test_a_refused_stream_is_not_sent_again_and_later_ones_keep_their_tokens(project, serve, before, refusal):
    server = serve(*before, refusal, provider)
    suite = suite_of(server, *[chat("order A7", stream=True)] * (len(before) + 2))

    run = project.run(suite)

    assert (len(server.requests), run.rows[0]["tokens"]) == (len(before) + 2, 1100 * (len(before) + 1))


def statuses_and_bodies(run):
    return [(reply["status"], reply["body"]) for reply in run.rows[0]["output"]]


def test_another_path_is_always_live(project, serve):
    server = serve(completion("Hi"))
    suite = suite_of(server, {"path": "/embeddings", "body": {}}, chat("a"))

    project.run(suite, replay=project.run(suite).id)

    assert [asked.path for asked in server.requests[2:]] == ["/v1/embeddings"]


def test_a_call_to_another_address_is_live(project, serve):
    before, after = serve(completion("Hi")), serve(completion("Hi"))

    project.run(suite_of(after, chat("a")), replay=project.run(suite_of(before, chat("a"))).id)

    assert len(after.requests) == 1
