"""What a CrewAI crew, task or agent returns."""

from typing import Any

from nofluke.core.data import text_of, to_data
from nofluke.core.trace import ToolCall, Trace
from nofluke.traces.messages import read_messages


def read_crewai_result(result: Any) -> Trace:
    """Its `token_usage` is not read: that counts all the calls of a model object, also in other trials."""
    shaped = getattr(result, "pydantic", None) or getattr(result, "json_dict", None)
    trace = Trace(output=to_data(result.raw if shaped is None else shaped))
    by_task = [_calls_of(task) for task in getattr(result, "tasks_output", [result])]
    if by_task and None not in by_task:
        trace.tool_calls = [call for calls in by_task for call in calls or []]
    return trace


def _calls_of(task: Any) -> list[ToolCall] | None:
    messages = to_data(getattr(task, "messages", None), lenient=True)
    if not messages or getattr(task, "todos", None) or any(map(_hides_calls, messages)):
        return None
    calls = read_messages(messages).tool_calls
    for call in calls or []:
        call.after = None
    for record in getattr(task, "tool_failures", None) or []:
        for call in calls or []:
            if call.name == record.tool_name and call.args == to_data(record.tool_args, lenient=True):
                call.error = call.error or record.failure.message
                break
    return calls


def _hides_calls(message: dict[str, Any]) -> bool:
    """A model without function calling asks for tools in prose, and a long history gets summarized."""
    text = text_of(message.get("content") or "")
    return "Action Input:" in text if message.get("role") == "assistant" else text.startswith("<summary>")
