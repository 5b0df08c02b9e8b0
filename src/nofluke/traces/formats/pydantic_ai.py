"""pydantic-ai's results and messages. OpenTelemetry's `gen_ai` messages have the same typed parts."""

import re
from typing import Any

from nofluke.core.data import quoted, text_of, to_data
from nofluke.core.trace import Trace
from nofluke.traces.calls import NOT_RECORDED, BadTranscript, first_at, object_at, read_call
from nofluke.traces.formats import AgentInput, TraceFormat, is_from
from nofluke.traces.messages import ROLES, read_messages
from nofluke.traces.metrics import read_usage
from nofluke.traces.transcript import ToolResult, Transcript

_OUTPUT_TOOL = re.compile(r"final_result(_\w+)?")  # A call of this is structured output, not a tool call.


def _add_parts(transcript: Transcript, message: dict[str, Any]) -> None:
    role = text_of(message.get("role") or ("assistant" if message.get("kind") == "response" else "user"))
    if role == "assistant":
        counts = object_at(message, "usage")  # It holds zeros if nothing was counted.
        usage = counts if counts.get("input_tokens") or counts.get("output_tokens") else None
        transcript.begin_step(read_usage(usage, message.get("model_name"), message.get("provider_name")))
    text = ""
    for part in message["parts"]:
        kind = text_of(part.get("part_kind") or part.get("type") or "") if isinstance(part, dict) else ""
        kind = kind.replace("-", "_")
        if kind in ("text", "user_prompt"):
            text += text_of(part.get("content") or part.get("text") or "")
        elif kind.endswith(("tool_call", "tool_call_response", "tool_return", "retry_prompt")):
            if text:
                transcript.add_text(role, text)
            text = ""
            _add_tool_part(transcript, kind, part)
        elif not kind or "tool" in kind:
            raise BadTranscript(f"this part of a message is in no known format: {quoted(part, 80)}")
    if text:
        transcript.add_text(role, text)


def _add_tool_part(transcript: Transcript, kind: str, part: dict[str, Any]) -> None:
    name = part.get("tool_name") or part.get("name")
    call_id = part.get("tool_call_id") or part.get("toolCallId") or part.get("id")
    is_output = isinstance(name, str) and _OUTPUT_TOOL.fullmatch(name)
    if kind.endswith("tool_call"):
        call = read_call({**part, "id": call_id})
        if not part.keys() & {"args", "arguments", "input"}:
            call.args, call.invalid_args = None, NOT_RECORDED
        if not is_output:
            transcript.add_call(call)
        elif call.invalid_args is None:
            transcript.add_text("assistant", text_of(call.args))
    elif not is_output and (name or kind != "retry_prompt"):
        result = first_at(part, "response", "result", "content")
        failed = kind == "retry_prompt" or part.get("outcome") not in (None, "success")
        transcript.add_result(ToolResult(call_id, result, name, failed or None))


def _has_parts(item: dict[str, Any]) -> bool:
    return isinstance(item.get("parts"), list) and (item.get("role") in ROLES or "kind" in item)


def _read_run_result(result: Any, given: AgentInput) -> Trace | None:
    is_result = is_from(result, "pydantic_ai.") and hasattr(result, "new_messages")
    if not (is_result and hasattr(result, "output")):  # A streamed result has no `output`.
        return None
    trace = read_messages(to_data(result.new_messages(), lenient=True), given.user_messages)
    trace.output = to_data(result.output)
    return trace


FORMAT = TraceFormat(
    "pydantic-ai",
    read_result=_read_run_result,
    is_message=_has_parts,
    add_message=_add_parts,
    is_sdk_object=lambda value: is_from(value, "pydantic_ai.messages"),
)
