"""The spans of the Vercel AI SDK, whose `ai.*` attributes are translated to `gen_ai` ones."""

from typing import Any

from nofluke.core.data import UNSET, json_in, structured, text_of
from nofluke.traces.formats import TraceFormat

_OPERATIONS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")
_RENAMED = {
    "ai.model.id": "gen_ai.request.model",
    "ai.telemetry.functionId": "gen_ai.agent.name",
    "ai.usage.promptTokens": "gen_ai.usage.input_tokens",
    "ai.usage.inputTokens": "gen_ai.usage.input_tokens",
    "ai.usage.completionTokens": "gen_ai.usage.output_tokens",
    "ai.usage.outputTokens": "gen_ai.usage.output_tokens",
    "ai.usage.cachedInputTokens": "gen_ai.usage.cache_read.input_tokens",
    "ai.toolCall.name": "gen_ai.tool.name",
    "ai.toolCall.id": "gen_ai.tool.call.id",
    "ai.toolCall.args": "gen_ai.tool.call.arguments",
    "ai.toolCall.input": "gen_ai.tool.call.arguments",
}


def _span_attributes(name: str, attributes: dict[str, Any]) -> dict[str, Any]:
    operation = text_of(attributes.get("ai.operationId") or name)
    if not operation.startswith((*_OPERATIONS, "ai.toolCall")):
        return {}
    found = {ours: attributes[theirs] for theirs, ours in _RENAMED.items() if theirs in attributes}
    if operation.startswith("ai.toolCall"):
        result = attributes.get("ai.toolCall.result", attributes.get("ai.toolCall.output"))
        parsed = json_in(result, fences=False) if isinstance(result, str) else UNSET
        found["gen_ai.tool.call.result"] = result if parsed is UNSET else parsed
        return found | {"gen_ai.operation.name": "execute_tool"}
    found["gen_ai.operation.name"] = "chat" if ".do" in operation else "invoke_agent"
    found["gen_ai.input.messages"] = [
        {"role": message.get("role"), "parts": _parts(message.get("content"))}
        for message in _objects(attributes.get("ai.prompt.messages"))
    ]

    def response(field: str) -> Any:  # Version 3 wrote `ai.result`.
        return attributes.get(f"ai.response.{field}", attributes.get(f"ai.result.{field}"))

    text, calls = response("object") or response("text"), _objects(response("toolCalls"))
    if text is not None or calls:
        parts = [{"type": "text", "content": text}, *(call | {"type": "tool_call"} for call in calls)]
        found["gen_ai.output.messages"] = [{"role": "assistant", "parts": parts}]
    return found


def _parts(content: Any) -> list[dict[str, Any]]:
    """Return the text and the tool results in one message of the prompt."""
    if isinstance(content, str):
        return [{"type": "text", "content": content}]
    parts = [{"type": "text", "content": part.get("text")} for part in _objects(content) if "text" in part]
    for part in _objects(content):
        if part.get("type") == "tool-result":
            output = part.get("output")
            output = output if isinstance(output, dict) else {"value": part.get("result")}
            is_error = text_of(output.get("type")).startswith(("error", "execution-denied"))
            outcome = "failed" if is_error or part.get("isError") else None
            result = {"id": part.get("toolCallId"), "response": output.get("value"), "outcome": outcome}
            parts.append({"type": "tool_call_response", **result})
    return parts


def _objects(written: Any) -> list[dict[str, Any]]:
    items = structured(written)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


FORMAT = TraceFormat("Vercel AI SDK", span_attributes=_span_attributes)
