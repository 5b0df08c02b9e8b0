"""The form in which the requests and replies of a `model` agent or a simulated user are recorded."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from nofluke.core.call_log import RawReply
from nofluke.core.errors import AgentError, Ungraded
from nofluke.core.trace import ToolCall
from nofluke.models.chat import Chat, Ending, Reply, Request, result_text
from nofluke.traces.prices import TokenCounts


def request_to_data(request: Request) -> dict[str, Any]:
    tools = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in request.tools
    ]
    return {"messages": list(_messages(request)), "tools": tools, "output_schema": request.schema}


def _messages(request: Request) -> Iterator[Any]:
    for item in request.messages:
        if not isinstance(item, Reply):
            yield item
            continue
        yield {"role": "assistant", "content": item.raw_text, "calls": list(map(_call_to_data, item.calls))}
        for call in item.calls:
            failed = call.error is not None
            yield {"role": "tool", "name": call.name, "content": result_text(call), "failed": failed}


def _call_to_data(call: ToolCall) -> dict[str, Any]:
    return {"name": call.name, "args": call.args, "id": call.id, "invalid_args": call.invalid_args}


def reply_to_stored(reply: Reply, chat: Chat) -> RawReply:
    data = {
        "text": reply.raw_text,
        "calls": [_call_to_data(call) for call in reply.calls],
        "ending": reply.ending.name,
        "finish_reason": reply.finish_reason,
        "model": reply.model,
        "usage": reply.usage and asdict(reply.usage),
        "native": chat.native_to_data(reply.native),
        "needs_text": reply.needs_text,
    }
    return RawReply(json.dumps(data, separators=(",", ":")), "application/json")


def refusal_to_stored(refusal: AgentError) -> RawReply:
    return RawReply(str(refusal), "text/plain", 400)


def reply_from_stored(stored: RawReply, chat: Chat) -> Reply:
    """Return a recorded reply, or raise AgentError if the request was refused."""
    if stored.status != 200:
        raise AgentError(stored.body)
    try:
        data = json.loads(stored.body)
        return Reply(
            raw_text=data["text"],
            calls=[ToolCall(**call) for call in data["calls"]],
            ending=Ending[data["ending"]],
            finish_reason=data["finish_reason"],
            model=data["model"],
            usage=data["usage"] and TokenCounts(**data["usage"]),
            native=chat.native_from_data(data["native"]),
            needs_text=data["needs_text"],
        )
    except (ValueError, LookupError, TypeError):
        raise Ungraded("a recorded reply cannot be read; record it again, or use --no-replay") from None
