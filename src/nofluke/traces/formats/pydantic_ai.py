"""Messages made of typed parts: OpenTelemetry's `gen_ai` messages, and pydantic-ai's own."""

import re
from typing import Any

from nofluke.core.data import quoted, text_of
from nofluke.traces.calls import NOT_RECORDED, BadTranscript, read_call
from nofluke.traces.metrics import read_usage
from nofluke.traces.transcript import ToolResult, Transcript

_OUTPUT_TOOL = re.compile(r"final_result(_\w+)?")  # How pydantic-ai has a model hand over structured output.


def add_parts(transcript: Transcript, message: dict[str, Any]) -> None:
    role = text_of(message.get("role") or ("assistant" if message.get("kind") == "response" else "user"))
    if role == "assistant":
        usage = message.get("usage")
        measured = isinstance(usage, dict) and (usage.get("input_tokens") or usage.get("output_tokens"))
        transcript.step(
            read_usage(usage if measured else None, message.get("model_name"), message.get("provider_name"))
        )
    text = ""
    for part in message["parts"]:
        kind = text_of(part.get("part_kind") or part.get("type") or "") if isinstance(part, dict) else ""
        kind = kind.replace("-", "_")
        if kind in ("text", "user_prompt"):
            text += text_of(part.get("content") or part.get("text") or "")
        elif kind.endswith(("tool_call", "tool_call_response", "tool_return", "retry_prompt")):
            if text:
                transcript.say(role, text)
            text = ""
            _add_tool_part(transcript, kind, part)
        elif not kind or "tool" in kind:
            raise BadTranscript(f"this part of a message is in no known format: {quoted(part, 80)}")
    if text:
        transcript.say(role, text)


def _add_tool_part(transcript: Transcript, kind: str, part: dict[str, Any]) -> None:
    name = part.get("tool_name") or part.get("name")
    call_id = part.get("tool_call_id") or part.get("toolCallId") or part.get("id")
    is_output = isinstance(name, str) and _OUTPUT_TOOL.fullmatch(name)
    if kind.endswith("tool_call"):
        call = read_call({**part, "id": call_id})
        if not part.keys() & {"args", "arguments", "input"}:
            call.args, call.invalid_args = None, NOT_RECORDED
        if not is_output:
            transcript.call(call)
        elif call.invalid_args is None:
            transcript.say("assistant", text_of(call.args))
    elif not is_output and (name or kind != "retry_prompt"):
        result = next((part[key] for key in ("response", "result", "content") if key in part), None)
        failed = kind == "retry_prompt" or part.get("outcome") not in (None, "success")
        transcript.answer(ToolResult(call_id, result, name, failed or None))
