"""The result of the OpenAI Agents SDK's `Runner`."""

from typing import Any

from nofluke.core.data import to_data
from nofluke.core.trace import Trace
from nofluke.traces.calls import BadTranscript
from nofluke.traces.formats import AgentInput, TraceFormat, is_from
from nofluke.traces.messages import read_messages
from nofluke.traces.metrics import CallUsage, add_totals, read_usage


def _read_result(result: Any, given: AgentInput) -> Trace | None:
    if not (is_from(result, "agents.result") and hasattr(result, "new_items")):
        return None
    if not getattr(result, "is_complete", True):
        raise BadTranscript("its streamed run is not over; read `stream_events()` to the end, then return it")
    items = [item.to_input_item() for item in result.new_items if item.type != "tool_approval_item"]
    trace = read_messages(to_data(items, lenient=True)) if items else Trace(tool_calls=[])
    trace.output, trace.steps = to_data(result.final_output), len(result.raw_responses)
    # A response does not name its model, so the name is known only if one agent did all the work.
    is_one_agent = all(item.agent is result.last_agent for item in result.new_items)
    model = getattr(result.last_agent.model, "model", result.last_agent.model) if is_one_agent else None
    usages = [to_data(response.usage, lenient=True) for response in result.raw_responses]
    add_totals(trace, [read_usage(one, model) if one["input_tokens"] else CallUsage() for one in usages])
    if getattr(result, "interruptions", None):
        trace.error = "the run has no answer yet: it is waiting for a tool call to be approved"
    return trace


FORMAT = TraceFormat("OpenAI Agents SDK", read_result=_read_result)
