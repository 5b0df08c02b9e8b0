"""Requests and replies of the Chat Completions API, which vLLM, Ollama, OpenRouter and most others serve."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from nofluke.core.case import Message
from nofluke.core.data import text_of
from nofluke.core.trace import ToolCall
from nofluke.models.chat import Ending, Reply, Request, ToolSchema, ending_of, result_text
from nofluke.traces.messages import calls_of_message, text_of_message
from nofluke.traces.prices import TokenCounts

# Each server has its own fields for reasoning and its signatures, and many refuse a request without them.
_REASONING = re.compile(r"reasoning|thinking|thought|encrypted_content|extra_content")


def completion_request(
    request: Request, schema: dict[str, Any] | None, settings: dict[str, Any], refused: Collection[str]
) -> dict[str, Any]:
    """Build a request's body. `refused` names the reasoning fields that this server will not take back."""
    body: dict[str, Any] = {"messages": list(_messages(request, refused))}
    if request.tools:
        body["tools"] = [{"type": "function", "function": function_of(tool)} for tool in request.tools]
    if schema is not None:
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return body | settings


def function_of(tool: ToolSchema) -> dict[str, Any]:
    described = {"description": tool.description} if tool.description else {}
    # OpenAI refuses an object without `properties`, which is how MCP servers describe no arguments.
    parameters = tool.parameters | {"properties": tool.parameters.get("properties", {})}
    return {"name": tool.name, **described, "parameters": parameters}


def with_ids(calls: Sequence[ToolCall], used: set[str]) -> Iterator[tuple[ToolCall, str]]:
    """Give each call an id that is not in `used`. Some servers omit ids, and then demand them."""
    for call in calls:
        call_id = call.id if call.id and call.id not in used else f"call{len(used):05}"
        used.add(call_id)
        yield call, call_id


def arguments_text(call: ToolCall) -> str:
    """Return a call's arguments to send back. Servers refuse broken ones, even their own."""
    return json.dumps(call.args if isinstance(call.args, dict) else {})


def reasoning_fields(request: Request) -> set[str]:
    """Return the names of the reasoning fields in the request's earlier replies."""
    natives = [item.native for item in request.messages if isinstance(item, Reply)]
    return {key for native in natives if isinstance(native, dict) for key in _reasoning_in(native)}


def read_completion(data: Any, model: str) -> Reply:
    """Read a chat completion. `model` is the name to use if the reply gives none."""
    choice = data["choices"][0]
    reason, upstream = (text_of(choice.get(key) or "") for key in ("finish_reason", "native_finish_reason"))
    if choice.get("error"):
        reason = "error"
    ending = ending_of(reason or "stop", upstream)  # Some local servers give no reason.
    message = choice["message"] if ending is Ending.NORMAL else choice.get("message") or {}
    text, calls = text_of_message(message), calls_of_message(message)
    if ending is Ending.NORMAL and not calls:
        if not reason and not text.strip():
            ending, reason = Ending.OUTAGE, "no text and no finish_reason"
        elif reason in ("tool_calls", "function_call") and not text.strip():
            ending, reason = Ending.MALFORMED, f"{reason}, with no call"
    elif upstream and upstream != reason:
        reason = f"{reason}: {upstream}"
    usage = usage_in(data.get("usage"), "prompt_tokens", "completion_tokens")
    content = message.get("content")
    needs_text = content is None or any(_reasoning_in(message).values()) or _has_thinking_part(content)
    return Reply(text, calls, ending, reason, str(data.get("model") or model), usage, message, needs_text)


def _messages(request: Request, refused: Collection[str]) -> Iterator[Message]:
    ids: set[str] = set()
    for item in request.messages:
        if not isinstance(item, Reply):
            yield item
            continue
        message = {"role": "assistant", "content": _content(item)} | _reasoning_in(item.native, refused)
        if not item.calls:
            yield message
            continue
        calls = list(with_ids(item.calls, ids))
        message["tool_calls"] = [
            {"id": call_id, "type": "function"}
            | {"function": {"name": call.name, "arguments": arguments_text(call)}}
            | _reasoning_in(original, refused)  # Gemini signs each call.
            for (call, call_id), original in zip(calls, item.native.get("tool_calls") or [{}], strict=True)
        ]
        yield message
        for call, call_id in calls:
            yield {"role": "tool", "tool_call_id": call_id, "content": result_text(call)}


def _content(reply: Reply) -> Any:
    """Return the content to send back, with its reasoning, unless that is in markers that gpt-oss refuses."""
    if _has_thinking_part(content := reply.native.get("content")):
        return content
    return reply.text if "<|channel|>" in reply.raw_text else reply.raw_text


def _has_thinking_part(content: Any) -> bool:
    parts = content if isinstance(content, list) else ()
    return any(isinstance(part, dict) and _REASONING.search(str(part.get("type"))) for part in parts)


def _reasoning_in(fields: Any, refused: Collection[str] = ()) -> dict[str, Any]:
    keys = filter(_REASONING.search, fields) if isinstance(fields, dict) else ()
    return {key: fields[key] for key in keys if fields[key] is not None and key not in refused}


def usage_in(usage: Any, input_key: str, output_key: str) -> TokenCounts | None:
    """Read the `usage` of either of OpenAI's APIs, which differ in these two keys."""
    read, written = _tokens(usage, input_key), _tokens(usage, output_key)
    if not read or written is None:  # No prompt is empty: a server that does not count may send zeros.
        return None
    written = max(written, (_tokens(usage, "total_tokens") or 0) - read)  # Some count reasoning only there.
    details = usage.get(f"{input_key}_details")
    return TokenCounts(
        read, written, _tokens(details, "cached_tokens"), _tokens(details, "cache_write_tokens")
    )


def _tokens(counts: Any, name: str) -> int | None:
    tokens = counts.get(name) if isinstance(counts, dict) else None
    return tokens if type(tokens) is int and 0 <= tokens < 10**12 else None
