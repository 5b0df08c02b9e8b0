"""Gemini's contents and responses, and the events of Google's ADK, which hold them.

The REST API writes keys in camelCase, and the Python SDKs in snake_case.
"""

from typing import Any

from pydantic.alias_generators import to_snake

from nofluke.core.data import quoted, text_of
from nofluke.core.trace import ToolCall
from nofluke.traces.calls import BadTranscript, read_call
from nofluke.traces.formats import TraceFormat, is_from
from nofluke.traces.metrics import CallUsage, metric_or_none, read_usage
from nofluke.traces.transcript import ToolResult, Transcript

_READ = {"text", "function_call", "function_response", "executable_code", "code_execution_result"}
_SKIPPED = {"inline_data", "file_data", "thought", "thought_signature"}
_ROLES = (None, "", "user", "model", "assistant", "system", "function", "tool")
_OUTPUT_TOOL = "set_model_response"  # In ADK, a call of this is structured output, not a tool call.


def is_gemini(item: dict[str, Any]) -> bool:
    """Tell whether this is a Gemini response or content, or an ADK event."""
    if "candidates" in item or "promptFeedback" in item:
        if item.keys() & {"usageMetadata", "usage_metadata", "promptFeedback"}:
            return True
        candidates = map(_fields, _listed(item["candidates"]))
        return any(_has_parts(one.get("content")) or "finish_reason" in one for one in candidates)
    is_event = "author" in item and bool(item.keys() & {"invocation_id", "invocationId"})
    return is_event or _has_parts(item) or ("role" not in item and _has_parts(item.get("content")))


def _has_parts(content: Any) -> bool:
    """Tell whether this is Gemini content. Other formats have `parts` too, but give each a type."""
    if not isinstance(content, dict) or not isinstance(parts := content.get("parts"), list):
        return False
    typed = any(isinstance(part, dict) and part.keys() & {"type", "part_kind", "kind"} for part in parts)
    return not typed and (bool(parts) or content.get("role") == "model")


def _join_chunks(items: list[Any]) -> list[Any]:
    """Join each streamed reply, which is saved as several responses or contents in a row."""
    joined: list[Any] = []
    parts: list[Any] | None = None  # The parts of the last reply, while more of it may come.
    for item in items:
        is_reply = isinstance(item, dict) and ("candidates" in item or item.get("role") == "model")
        if not (is_reply and is_gemini(item)):
            joined.append(item)
            parts = None
            continue
        reply = _as_event(_fields(item))
        if parts is None:
            parts = []
            joined.append({"content": {"role": "model", "parts": parts}})
        parts += _listed(_fields(reply.pop("content", None)).get("parts"))
        joined[-1] |= reply
        if reply.get("finish_reason"):
            parts = None
    return joined


def _add(transcript: Transcript, item: dict[str, Any]) -> None:
    event = _as_event(_fields(item))
    for earlier in _listed(event.get("automatic_function_calling_history")):
        _add_content(transcript, _fields(earlier), CallUsage())
    if event.get("partial"):  # A later event has the whole text.
        transcript.why_unfinished = "the events end in the middle of a reply"
        return
    content = _fields(event.get("content"))
    if event.get("author", "user") != "user":
        content.setdefault("role", "model")
    results = _add_content(transcript, content, _usage(event))
    if results and _fields(event.get("actions")).get("skip_summarization"):  # The result is the answer.
        result = results[-1]
        result = result["result"] if isinstance(result, dict) and result.keys() == {"result"} else result
        transcript.trace.output = result or transcript.trace.output
    if "output" in event:  # What a node of an ADK workflow returned.
        transcript.trace.output = event["output"]
    blocked = _fields(event.get("prompt_feedback")).get("block_reason")
    reason = text_of(blocked or event.get("error_code") or event.get("finish_reason") or "STOP")
    if reason.upper() not in ("STOP", "FINISH_REASON_UNSPECIFIED"):
        transcript.end_abnormally(reason, event.get("error_message"))


def _as_event(fields: dict[str, Any]) -> dict[str, Any]:
    """Bring a content or a response into the shape of an ADK event, which has one `content`."""
    if "parts" in fields:
        return {"content": fields}
    candidates = _listed(fields.pop("candidates", None))
    if not candidates:
        return fields
    first = _fields(candidates[0])
    return fields | first | {"content": {"role": "model", "parts": [], **_fields(first.get("content"))}}


def _add_content(transcript: Transcript, content: dict[str, Any], usage: CallUsage) -> list[Any]:
    """Add one message, and return the results of tools that it holds."""
    parts = [_part(part) for part in _listed(content.get("parts"))]
    if content.get("role") not in _ROLES:
        raise BadTranscript(f"no known format has `parts` and the role {quoted(content['role'], 40)}")
    role = "system" if content.get("role") == "system" else "user"
    is_from_model = content.get("role") in ("model", "assistant") and "parts" in content
    if is_from_model and not any("function_response" in part for part in parts):
        role = "assistant"
        transcript.begin_step(usage)
    texts: list[str] = []
    results = []
    for part in parts:
        if not part.get("thought"):
            texts.append(text_of(part.get("text", "")))
        if part.keys() & {"function_call", "executable_code"} and any(texts):
            transcript.add_text(role, "".join(texts))
            texts = []
        if "function_call" in part and (call := read_call(part["function_call"])).name != _OUTPUT_TOOL:
            transcript.add_call(call)
        elif "executable_code" in part:
            transcript.add_call(ToolCall("code_execution", _fields(part["executable_code"])))
        elif execution := _fields(part.get("code_execution_result")):
            failed = execution.get("outcome", "OUTCOME_OK") != "OUTCOME_OK"
            transcript.add_result(ToolResult(None, execution.get("output"), "code_execution", failed))
        elif (response := _fields(part.get("function_response"))) and response.get("name") != _OUTPUT_TOOL:
            results.append(response.get("response"))
            transcript.add_result(ToolResult(response.get("id"), results[-1], response.get("name")))
    if any(texts):
        transcript.add_text(role, "".join(texts))
    return results


def _part(written: Any) -> dict[str, Any]:
    part = {"text": written} if isinstance(written, str) else _fields(written)
    if part and not part.keys() & (_READ | _SKIPPED):
        raise BadTranscript(f"this part of a Gemini message is in no known format: {quoted(part, 80)}")
    return part


def _usage(event: dict[str, Any]) -> CallUsage:
    counts = _fields(event.get("usage_metadata"))

    def count(name: str) -> Any:
        return metric_or_none("input_tokens", counts.get(f"{name}_token_count"))

    usage = read_usage(None, event.get("model_version"))
    if count("prompt") is not None:  # The API leaves out a count of 0.
        usage.input_tokens = count("prompt") + (count("tool_use_prompt") or 0)
        usage.output_tokens = (count("candidates") or 0) + (count("thoughts") or 0)
        usage.cache_read_tokens = count("cached_content")
    return usage


def _fields(value: Any) -> dict[str, Any]:
    """Return the fields of an object that are set, under their snake_case names."""
    pairs = value.items() if isinstance(value, dict) else ()
    return {key if key.islower() else to_snake(key): item for key, item in pairs if item is not None}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


FORMAT = TraceFormat(
    "Gemini",
    is_message=is_gemini,
    add_message=_add,
    join_chunks=_join_chunks,
    is_sdk_object=lambda value: is_from(value, "google.genai.types", "google.adk.events"),
)
