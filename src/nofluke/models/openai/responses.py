"""The requests and replies of OpenAI's Responses API.

Suites write messages and settings as Chat Completions does, so they are translated here.
"""

from collections.abc import Iterator
from typing import Any

from nofluke.core.case import Message
from nofluke.core.data import text_of
from nofluke.core.trace import ToolCall
from nofluke.models.chat import Ending, Reply, Request, ending_of, result_text
from nofluke.models.openai.completions import arguments_text, function_of, usage_in, with_ids
from nofluke.traces.calls import BadTranscript, read_call
from nofluke.traces.messages import calls_of_message, text_of_message

_CHAT_SETTINGS = (
    *("seed", "stop", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "prediction"),
    *("audio", "modalities", "web_search_options", "functions", "function_call"),
)
_CAPS = ("max_tokens", "max_completion_tokens")
_LOWEST_CAP = 16
_PARTS = ("text", "refusal", "image_url", "file", "input_text", "input_image", "input_file")


def unsupported_by_responses(request: Request, settings: dict[str, Any]) -> str | None:
    """Return a description of something in the request that only Chat Completions takes, or None."""
    for key, value in settings.items():
        if key in _CHAT_SETTINGS and value is not None:
            return f"`{key}` in `settings`"
        if key in _CAPS and type(value) is int and value < _LOWEST_CAP:
            return f"a `{key}` under {_LOWEST_CAP}"
    for message in request.messages:
        if isinstance(message, Reply):
            continue
        if message.get("role") == "function" or message.get("function_call"):
            return "a `function` message"
        if message.get("name") and message.get("role") != "tool":
            return "`name` in a message"
        for part in _parts_of(message.get("content")) or ():
            if part["type"] not in _PARTS:
                return f"`{part['type']}` in a message"
    return None


def response_request(
    request: Request, schema: dict[str, Any] | None, settings: dict[str, Any], *, with_reasoning: bool
) -> dict[str, Any]:
    # Nothing is stored at the provider, so reasoning has to travel with the requests.
    body: dict[str, Any] = {"input": list(_items(request)), "store": False}
    if with_reasoning:
        body["include"] = ["reasoning.encrypted_content"]
    if request.tools:  # Unlike Chat Completions, this API would make each optional argument a required one.
        body["tools"] = [{"type": "function", **function_of(tool), "strict": False} for tool in request.tools]
    if schema is not None:
        body["text"] = {"format": {"type": "json_schema", **schema}}
    for key, value in (_setting(key, value) for key, value in settings.items() if key not in _CHAT_SETTINGS):
        is_shared = isinstance(value, dict) and isinstance(body.get(key), dict)
        body[key] = body[key] | value if is_shared else value
    return body


def _setting(key: str, value: Any) -> tuple[str, Any]:
    """Translate one Chat Completions setting to its name and value in the Responses API."""
    if key in _CAPS:
        return "max_output_tokens", value
    if key == "reasoning_effort":
        return "reasoning", {"effort": value}
    if key == "verbosity":
        return "text", {"verbosity": value}
    if key == "response_format":
        return "text", {"format": _flat(value)}
    return key, _flat(value) if key == "tool_choice" else value


def _flat(value: Any) -> Any:
    """Turn `{type: X, X: {fields}}` into `{type: X, fields}`."""
    if not isinstance(value, dict) or not isinstance(inner := value.get(str(value.get("type"))), dict):
        return value
    tools = {"tools": list(map(_flat, inner["tools"]))} if isinstance(inner.get("tools"), list) else {}
    return {"type": value["type"], **inner, **tools}


def _items(request: Request) -> Iterator[dict[str, Any]]:
    ids: set[str] = set()
    for item in request.messages:
        if isinstance(item, Reply):
            yield from _reply_items(item, ids)
        else:
            yield from _message_items(item, ids)


def _message_items(message: Message, ids: set[str]) -> Iterator[dict[str, Any]]:
    role, parts = message["role"], _parts_of(message.get("content"))
    content = text_of_message(message) if parts is None or role == "assistant" else list(map(_part, parts))
    if role == "tool":
        yield {"type": "function_call_output", "call_id": message.get("tool_call_id"), "output": content}
        return
    calls = calls_of_message(message)
    if content or not calls:
        yield {"role": role, "content": content}
    ids.update(call.id for call in calls if call.id)
    yield from (_call(call, call.id) for call in calls)


def _parts_of(content: Any) -> list[dict[str, Any]] | None:
    is_parts = isinstance(content, list) and all(isinstance(one, dict) and "type" in one for one in content)
    return content if is_parts else None


def _part(part: dict[str, Any]) -> dict[str, Any]:
    if part["type"] == "image_url":
        image = part.get("image_url")
        image = image if isinstance(image, dict) else {"url": image}
        return {"type": "input_image", "image_url": image.get("url"), "detail": image.get("detail", "auto")}
    kind = {"text": "input_text", "file": "input_file"}.get(part["type"], part["type"])
    return {**_flat(part), "type": kind}


def _reply_items(reply: Reply, ids: set[str]) -> Iterator[dict[str, Any]]:
    calls = list(with_ids(reply.calls, ids))
    sent = (_call(call, call_id) for call, call_id in calls)
    if isinstance(reply.native, list):
        # The server would look up reasoning that is only an id among stored items, so it is left out. The
        # other items then lose their ids, or the server would ask for the reasoning that they belong to.
        id_only = [one for one in reply.native if one["type"] == "reasoning" and not _holds_reasoning(one)]
        omitted = ("id",) if id_only else ()
        for item in (item for item in reply.native if item not in id_only):
            whole = item | next(sent) if item["type"] == "function_call" else item
            yield {key: value for key, value in whole.items() if value is not None and key not in omitted}
    else:  # It came through Chat Completions, before the server refused that API.
        if reply.text:
            yield {"role": "assistant", "content": reply.text}
        yield from sent
    for call, call_id in calls:
        yield {"type": "function_call_output", "call_id": call_id, "output": result_text(call)}


def _holds_reasoning(item: dict[str, Any]) -> bool:
    return any(map(item.get, ("encrypted_content", "content", "summary")))


def _call(call: ToolCall, call_id: str | None) -> dict[str, Any]:
    return {"type": "function_call", "call_id": call_id, "name": call.name, "arguments": arguments_text(call)}


def read_response(data: Any, model: str) -> Reply:
    output = data["output"]
    if not isinstance(output, list):
        raise BadTranscript("`output` is not a list")
    messages = [item for item in output if item["type"] == "message"]
    calls = [
        read_call({"id": item.get("call_id"), "name": item["name"], "arguments": item.get("arguments")})
        for item in output
        if item["type"] == "function_call"
    ]
    # Commentary is what the model writes while it works, and is not part of a final answer.
    answers = [item for item in messages if calls or item.get("phase") != "commentary"]
    text = "\n".join(filter(None, map(text_of_message, answers)))
    reason = text_of((data.get("incomplete_details") or {}).get("reason") or data.get("status") or "")
    if reason in ("", "completed"):
        unfinished = (item["status"] for item in messages if item.get("status") not in (None, "completed"))
        reason = text_of(next(unfinished, reason or ("completed" if text or calls else "failed")))
    ending = Ending.OUTAGE if reason == "failed" else ending_of(reason)
    usage = usage_in(data.get("usage"), "input_tokens", "output_tokens")
    needs_text = not answers or any(item["type"] == "reasoning" for item in output)
    return Reply(text, calls, ending, reason, str(data.get("model") or model), usage, output, needs_text)
