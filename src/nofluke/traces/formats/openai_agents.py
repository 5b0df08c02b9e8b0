"""What the OpenAI Agents SDK's `Runner` returns."""

from typing import Any

from nofluke.core.data import to_data
from nofluke.core.trace import Trace
from nofluke.traces.calls import BadTranscript
from nofluke.traces.messages import read_messages
from nofluke.traces.metrics import CallUsage, Pricer, add_totals, read_usage


def read_run_result(result: Any, price: Pricer) -> Trace:
    if not getattr(result, "is_complete", True):
        raise BadTranscript("its streamed run is not over; read `stream_events()` to the end, then return it")
    done = [item.to_input_item() for item in result.new_items if item.type != "tool_approval_item"]
    trace = read_messages(to_data(done, lenient=True)) if done else Trace(tool_calls=[])
    trace.output, trace.steps = to_data(result.final_output), len(result.raw_responses)
    # A response does not name its model, so the name is known only if one agent did all the work.
    alone = all(item.agent is result.last_agent for item in result.new_items)
    model = getattr(result.last_agent.model, "model", result.last_agent.model) if alone else None
    usages = [to_data(response.usage, lenient=True) for response in result.raw_responses]
    add_totals(
        trace, [read_usage(usage, model) if usage["input_tokens"] else CallUsage() for usage in usages], price
    )
    if getattr(result, "interruptions", None):
        trace.error = "the run has no answer yet: it is waiting for a tool call to be approved"
    return trace
