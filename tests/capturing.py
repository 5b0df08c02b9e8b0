"""A simulated provider for all three captured APIs, and an agent that sends whatever requests it is given.

The provider looks up each order that a request names, and answers once the request holds their state.
"""

import json
import re
import sys
from pathlib import Path

from servers import claude, completion, response

BOTS = Path(__file__).parent / "agents/capture/bots"
KEY = "sk-proj-Zq81xWm4Tt0bLk29PvnR7yAc"


def provider(asked):
    """Reply to a request of any of the three APIs, streamed if it asks for that."""
    order = re.search(r"order ([\w-]+)", asked.text)[1]
    text = f"{order} is on its way." if f"{order} left the depot" in asked.text else None
    if "/messages" in asked.path:
        use = {"type": "tool_use", "id": "toolu_1", "name": "lookup", "input": {"order": order}}
        return claude(text or use, stop="end_turn" if text else "tool_use")(asked)
    call = ("lookup", {"order": order})
    if "/responses" in asked.path:
        reply = response(text or call)
        return response_events(reply) if asked.body.get("stream") else reply
    reply = completion(text) if text else completion(None, call)
    return chat_events(reply, asked) if asked.body.get("stream") else reply


def event(data):
    return f"data: {json.dumps(data)}\n\n"


def chunk(delta, finish=None):
    """Return an event of a Chat Completions stream."""
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return event({"id": "c", "object": "chat.completion.chunk", "model": "gpt-4o", "choices": [choice]})


def chat_events(reply, asked):
    """Yield a completion as a stream. As at OpenAI, it counts its tokens only if it is asked to."""
    message = reply["choices"][0]["message"]
    yield chunk({"role": "assistant"})
    yield from (chunk({"content": word}) for word in re.findall(r"\s*\S+", message["content"] or ""))
    for index, call in enumerate(message.get("tool_calls", [])):
        name, arguments = call["function"].values()
        yield chunk({"tool_calls": [call | {"index": index, "function": {"name": name, "arguments": ""}}]})
        for half in (arguments[:5], arguments[5:]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": half}}]})
    yield chunk({}, reply["choices"][0]["finish_reason"])
    if asked.body.get("stream_options", {}).get("include_usage"):
        yield event(reply | {"object": "chat.completion.chunk", "choices": []})
    yield "data: [DONE]\n\n"


def response_events(reply):
    yield event({"type": "response.created", "response": reply | {"output": [], "status": "in_progress"}})
    for index, item in enumerate(reply["output"]):
        yield event({"type": "response.output_item.added", "output_index": index, "item": item})
        yield event({"type": "response.output_item.done", "output_index": index, "item": item})
    yield event({"type": "response.completed", "response": reply})


def sender(server, **keys):
    """Return a captured agent that sends the requests in its input to `server`. See bots/sender.py."""
    urls = {"OPENAI_BASE_URL": f"{server.url}/v1", "ANTHROPIC_BASE_URL": server.url}
    command = [sys.executable, "-S", str(BOTS / "sender.py")]
    return {"command": command, "format": "json", "capture": True, **keys, "env": urls | keys.get("env", {})}


def chat(*messages, **fields):
    """Return a request to Chat Completions, for `sender`. Text stands for a user's message."""
    messages = [{"role": "user", "content": one} if isinstance(one, str) else one for one in messages]
    return {"path": "/chat/completions", "body": {"model": "gpt-4o", "messages": messages, **fields}}


def order_cases(ways, each):
    """Return cases for the bots that look an order up. Each passes only with its own call and result."""
    cases = []
    for way in ways:
        for number in range(each):
            order = f"{way}-{number}"
            call = {"tool": "lookup", "args": {"order": order}}
            checks = [{"equals": f"{order} is on its way."}, {"calls": {"expected": [call]}}]
            cases.append({"id": order, "input": {"way": way, "order": order}, "checks": checks})
    return cases


def assert_each_has_its_own_calls(rows):
    for row in rows:
        trace = row["trace"]
        assert row["status"] == "passed", row["reason"]
        assert [call["result"] for call in row["tool_calls"]] == [f"{row['case']} left the depot"]
        assert (trace["steps"], trace["input_tokens"], trace["output_tokens"]) == (2, 2000, 200), row["case"]
        assert trace["cost"] > 0
