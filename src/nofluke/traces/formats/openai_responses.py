"""OpenAI Responses: tool calls and their results are items of their own, between the messages."""

from typing import Any

from nofluke.core.data import text_of
from nofluke.core.trace import ToolCall
from nofluke.traces.calls import read_call
from nofluke.traces.formats.chat import plain_result
from nofluke.traces.metrics import CallUsage
from nofluke.traces.transcript import ToolResult, Transcript

_OTHER_ITEMS = (
    "reasoning",
    "compaction",
    "mcp_list_tools",
    "mcp_approval_request",
    "mcp_approval_response",
    "tool_search_output",
    "reasoning_deadline",
    "current_time_reminder",
    "configuration_update",
    "program",  # The tools that it calls are items of their own.
    "program_output",
)
_RESULT_KEYS = ("results", "result", "outputs", "output")
_NOT_ARGUMENTS = ("type", "id", "call_id", "status", *_RESULT_KEYS)


def is_item(item: dict[str, Any]) -> bool:
    kind = str(item.get("type"))
    return "role" not in item and (kind.endswith(("_call", "_call_output")) or kind in _OTHER_ITEMS)


def add_item(transcript: Transcript, item: dict[str, Any]) -> None:
    kind, call_id = item["type"], item.get("call_id") or item.get("id")
    if kind.endswith("_call_output"):
        transcript.answer(ToolResult(call_id, plain_result(item.get("output"))))
    if not kind.endswith("_call") and kind != "reasoning":
        return
    if not transcript.replying:  # All that the model says before it gets an answer is one step.
        transcript.step(CallUsage())
    if kind == "reasoning":
        return
    if "name" in item or kind in ("function_call", "tool_call"):
        call = read_call({**item, "id": call_id})
    else:  # A hosted tool, such as `web_search_call`, is named by its type.
        args = {key: value for key, value in item.items() if key not in _NOT_ARGUMENTS}
        result = next((item[key] for key in _RESULT_KEYS if key in item), None)
        call = ToolCall(kind.removesuffix("_call"), args, result, id=text_of(call_id) if call_id else None)
    if item.get("status") == "failed":
        call.error = call.error or "the tool failed"
    transcript.call(call)
