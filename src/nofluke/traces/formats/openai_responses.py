"""OpenAI's Responses API, in which tool calls and their results are items between the messages."""

import re
from typing import Any

from nofluke.core.data import text_of
from nofluke.core.trace import ToolCall
from nofluke.traces.blocks import plain_result
from nofluke.traces.calls import first_at, object_at, read_call
from nofluke.traces.formats import TraceFormat
from nofluke.traces.messages import add_message, unknown_message
from nofluke.traces.metrics import CallUsage, read_usage
from nofluke.traces.transcript import ToolResult, Transcript

# The items that are neither messages nor calls. The tools that a `program` calls are items of their own.
_OTHERS = re.compile(
    "reasoning|reasoning_deadline|compaction|tool_search_output|current_time_reminder|configuration_update"
    "|mcp_(list_tools|approval_request|approval_response)|program|program_output"
)
_RESULT_KEYS = ("results", "result", "outputs", "output")
_NOT_ARGUMENTS = ("type", "id", "call_id", "status", *_RESULT_KEYS)


def is_item(item: dict[str, Any]) -> bool:
    """Tell whether this is an item other than a message, such as a call, its output or reasoning."""
    kind = str(item.get("type"))
    return "role" not in item and bool(kind.endswith(("_call", "_call_output")) or _OTHERS.fullmatch(kind))


def _add_response(transcript: Transcript, response: dict[str, Any]) -> None:
    if not isinstance(response.get("output"), list):
        raise unknown_message(response)
    transcript.begin_step(read_usage(response.get("usage"), response.get("model")))
    for item in response["output"]:
        add_message(transcript, item)
    transcript.is_replying = False
    status = response.get("status")
    if status == "incomplete":
        transcript.end_abnormally(text_of(object_at(response, "incomplete_details").get("reason") or status))
    if response.get("error") or status in ("failed", "cancelled"):
        transcript.trace.error = f"the response failed: {text_of(response.get('error') or status)}"


def _add_item(transcript: Transcript, item: dict[str, Any]) -> None:
    if not is_item(item):
        _add_response(transcript, item)
        return
    kind, call_id = item["type"], item.get("call_id") or item.get("id")
    if kind.endswith("_call_output"):
        transcript.add_result(ToolResult(call_id, plain_result(item.get("output"))))
    if not kind.endswith("_call") and kind != "reasoning":
        return
    if not transcript.is_replying:  # All that the model writes before it gets a result is one step.
        transcript.begin_step(CallUsage())
    if kind == "reasoning":
        return
    if "name" in item or kind in ("function_call", "tool_call"):
        call = read_call({**item, "id": call_id})
    else:  # A hosted tool, such as `web_search_call`, is named by its type.
        args = {key: value for key, value in item.items() if key not in _NOT_ARGUMENTS}
        result = first_at(item, *_RESULT_KEYS)
        call = ToolCall(kind.removesuffix("_call"), args, result, id=text_of(call_id) if call_id else None)
    if item.get("status") == "failed":
        call.error = call.error or "the tool failed"
    transcript.add_call(call)


FORMAT = TraceFormat(
    "OpenAI Responses",
    is_message=lambda item: is_item(item) or item.get("object") == "response",
    add_message=_add_item,
)
