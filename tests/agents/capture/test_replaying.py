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


def test_another_path_is_always_live(project, serve):
    server = serve(completion("Hi"))
    suite = suite_of(server, {"path": "/embeddings", "body": {}}, chat("a"))

    project.run(suite, replay=project.run(suite).id)

    assert [asked.path for asked in server.requests[2:]] == ["/v1/embeddings"]


def test_a_call_to_another_address_is_live(project, serve):
    before, after = serve(completion("Hi")), serve(completion("Hi"))

    project.run(suite_of(after, chat("a")), replay=project.run(suite_of(before, chat("a"))).id)

    assert len(after.requests) == 1
