"""The vendors' own clients accept what our simulated servers say, and ask as we do."""

import json

import pytest
from servers import AGENTBASE_DONE, LOOKUP, agentbase_step, claude, completion, failure, stream
from support import needs_providers

pytest_plugins = ["servers"]
pytestmark = pytest.mark.usefixtures("project")

HELLO = [{"role": "user", "content": "hello"}]


def test_openai(project, serve):
    import openai

    server = serve(failure(429), completion("Let me look.", ("lookup", {"id": "A7"})), completion("hi"))
    tool = {key: LOOKUP[key] for key in ("name", "description", "parameters")}

    with openai.OpenAI(
        base_url=f"{server.url}/v1", api_key="official-key", _strict_response_validation=True
    ) as client:
        reply = client.chat.completions.create(
            model="gpt-4o", messages=HELLO, tools=[{"type": "function", "function": tool}]
        )
    project.trial(server.agent(tools=[LOOKUP], api_key="official-key"), {"equals": "hi"})

    _, theirs, ours = server.requests
    assert json.loads(reply.choices[0].message.tool_calls[0].function.arguments) == {"id": "A7"}
    assert reply.usage.prompt_tokens == 1000
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    assert ours.headers["authorization"] == theirs.headers["authorization"]


@needs_providers
def test_anthropic(serve):
    import anthropic

    use = {"type": "tool_use", "id": "toolu_1", "name": "lookup", "input": {"id": "A7"}}
    server = serve(claude("Let me look.", use, stop="tool_use"))
    request = {"model": "claude-sonnet-5-5", "max_tokens": 50, "messages": HELLO}

    with anthropic.Anthropic(
        base_url=server.url, api_key="official-key", _strict_response_validation=True
    ) as client:
        whole = client.messages.create(**request)
        with client.messages.stream(**request) as events:
            streamed = events.get_final_message()

    for reply in (whole, streamed):
        assert (reply.content[0].text, reply.content[1].input) == ("Let me look.", {"id": "A7"})
        assert (reply.stop_reason, reply.usage.input_tokens) == ("tool_use", 1000)


@pytest.mark.slow
def test_agentbase(project, serve):
    from agentbase import Agentbase

    events = [*agentbase_step(1, text="hi", tool="orders", args={"id": "A7"}), AGENTBASE_DONE]
    server = serve(stream(*events))
    hosted = {"mode": "fast", "system": "Be kind."}

    with Agentbase(base_url=server.url, api_key="official-key") as client:
        received = list(client.run_agent(message="b", session="s1", **hosted))
    agent = {"agentbase": hosted, "base_url": server.url, "api_key": "official-key"}
    project.trial(agent, {"equals": "hi"}, turns=["a", "b"])

    theirs, _, ours = server.requests
    assert received == events
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    assert all(ours.headers[name] == theirs.headers[name] for name in ("authorization", "accept"))
