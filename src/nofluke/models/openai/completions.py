"""The requests and replies of Chat Completions, which vLLM, Ollama, OpenRouter and most others speak."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from nofluke.core.case import Message
from nofluke.core.data import text_of
from nofluke.models.chat import Reply, Request, ToolSchema, arguments_text, result_text, with_ids
from nofluke.models.endings import Ending, ending_of
from nofluke.traces.openai_chat import calls_of_message, text_of_message
from nofluke.traces.prices import usage_in

# Each server has its own fields for reasoning and its signatures, and many refuse a request without them.
_REASONING = re.compile(r"reasoning|thinking|thought|encrypted_content|extra_content")


def completion_request(
    request: Request, schema: dict[str, Any] | None, settings: dict[str, Any], refused: Collection[str]
) -> dict[str, Any]:
    """`refused` names the fields of reasoning that this server does not want back."""
    body: dict[str, Any] = {"messages": list(_messages(request, refused))}
    if request.tools:
        body["tools"] = [{"type": "function", "function": function_of(offer)} for offer in request.tools]
    if schema is not None:
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return body | settings


def function_of(offer: ToolSchema) -> dict[str, Any]:
    described = {"description": offer.description} if offer.description else {}
    # OpenAI refuses an object without `properties`, which is how MCP servers describe no arguments.
    parameters = offer.parameters | {"properties": offer.parameters.get("properties", {})}
    return {"name": offer.name, **described, "parameters": parameters}


def reasoning_fields(request: Request) -> set[str]:
    """Return the fields in which the earlier replies of this request brought reasoning."""
    natives = [item.native for item in request.messages if isinstance(item, Reply)]
    return {key for native in natives if isinstance(native, dict) for key in _reasoning_in(native)}


def read_completion(data: Any, model: str) -> Reply:
    choice = data["choices"][0]
    reason, upstream = (text_of(choice.get(key) or "") for key in ("finish_reason", "native_finish_reason"))
    reason = "error" if choice.get("error") else reason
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
        said = {"role": "assistant", "content": _content(item)} | _reasoning_in(item.native, refused)
        if not item.calls:
            yield said
            continue
        calls = list(with_ids(item.calls, ids))
        said["tool_calls"] = [
            {"id": call_id, "type": "function"}
            | {"function": {"name": call.name, "arguments": arguments_text(call)}}
            | _reasoning_in(original, refused)  # Gemini signs each call.
            for (call, call_id), original in zip(calls, item.native.get("tool_calls") or [{}], strict=True)
        ]
        yield said
        for call, call_id in calls:
            yield {"role": "tool", "tool_call_id": call_id, "content": result_text(call)}


def _content(reply: Reply) -> Any:
    """Reasoning that came in the content goes back in it, except in the markers that gpt-oss refuses."""
    if _has_thinking_part(content := reply.native.get("content")):
        return content
    return reply.text if "<|channel|>" in reply.raw_text else reply.raw_text


def _has_thinking_part(content: Any) -> bool:
    parts = content if isinstance(content, list) else ()
    return any(isinstance(part, dict) and _REASONING.search(str(part.get("type"))) for part in parts)


def _reasoning_in(fields: Any, refused: Collection[str] = ()) -> dict[str, Any]:
    return {
        key: value
        for key, value in (fields.items() if isinstance(fields, dict) else ())
        if _REASONING.search(key) and value is not None and key not in refused
    }
