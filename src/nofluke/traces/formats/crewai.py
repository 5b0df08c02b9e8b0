"""The result of a CrewAI crew, task or agent."""

from typing import Any

from nofluke.core.data import text_of, to_data
from nofluke.core.trace import ToolCall, Trace
from nofluke.traces.formats import AgentInput, TraceFormat, is_from
from nofluke.traces.messages import transcript_of


def _read_result(result: Any, given: AgentInput) -> Trace | None:
    is_whole = is_from(result, "crewai.") and not is_from(result, "crewai.types.streaming")
    if not (is_whole and hasattr(result, "raw")):
        return None
    # `token_usage` is ignored, because it counts every call of the model object, in other trials too.
    structured = getattr(result, "pydantic", None) or getattr(result, "json_dict", None)
    trace = Trace(output=to_data(result.raw if structured is None else structured))
    by_task = [_calls_of(task) for task in getattr(result, "tasks_output", [result])]
    if by_task and None not in by_task:
        trace.tool_calls = [call for calls in by_task for call in calls or []]
    return trace


def _calls_of(task: Any) -> list[ToolCall] | None:
    messages = to_data(getattr(task, "messages", None), lenient=True)
    if not messages or getattr(task, "todos", None) or any(map(_hides_calls, messages)):
        return None
    calls = transcript_of(messages).known_calls()
    for call in calls or []:
        call.after = None
    for record in getattr(task, "tool_failures", None) or []:
        for call in calls or []:
            if call.name == record.tool_name and call.args == to_data(record.tool_args, lenient=True):
                call.error = call.error or record.failure.message
                break
    return calls


def _hides_calls(message: dict[str, Any]) -> bool:
    """Tell whether calls may be missing: some models ask for tools in prose, and history gets summarized."""
    text = text_of(message.get("content") or "")
    return "Action Input:" in text if message.get("role") == "assistant" else text.startswith("<summary>")


FORMAT = TraceFormat("CrewAI", read_result=_read_result)
