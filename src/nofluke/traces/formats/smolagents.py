"""The result of a smolagents agent that is run with `return_full_result=True`."""

from typing import Any

from nofluke.core.data import text_of, to_data
from nofluke.core.trace import ToolCall, Trace
from nofluke.traces.calls import object_at, set_result
from nofluke.traces.formats import AgentInput, TraceFormat, is_from
from nofluke.traces.messages import calls_of_message
from nofluke.traces.metrics import read_usage
from nofluke.traces.transcript import Transcript

SCOPE = "openinference.instrumentation.smolagents"
ANSWER_TOOL = "final_answer"  # A call of this gives the answer, and does not count as a tool call.


def _read_result(result: Any, given: AgentInput) -> Trace | None:
    if not (is_from(result, "smolagents.") and hasattr(result, "steps")):
        return None
    # Each step also holds the whole prompt, which would make reading them take quadratic time.
    steps = [{key: step[key] for key in step if key != "model_input_messages"} for step in result.steps]
    this_run = max((index for index, step in enumerate(steps) if "task" in step), default=0)
    steps = to_data(steps[this_run:], lenient=True)
    transcript = Transcript()
    for step in steps:
        message = object_at(step, "model_output_message")
        if message or step.get("token_usage"):
            transcript.begin_step(read_usage(step.get("token_usage"), object_at(message, "raw").get("model")))
        calls = calls_of_message(message)
        _add_outcomes(calls, step)
        for call in calls:
            if call.name != ANSWER_TOOL:
                transcript.add_call(call)
    trace = transcript.finished()
    trace.output = to_data(result.output)
    if any(step.get("code_action") for step in steps):  # The result does not list the tools that code called.
        trace.tool_calls = None
    if result.state != "success":
        trace.error = f"the smolagents run ended with {result.state}"
    return trace


def _add_outcomes(calls: list[ToolCall], step: dict[str, Any]) -> None:
    """Give each call its result or error. A step has one text for all results, ordered by call id."""
    if error := text_of(object_at(step, "error").get("message") or ""):
        named = [call for call in calls if call.name in error]
        exact = [call for call in named if str(call.args) in error]
        for call in exact or named or calls:
            call.error = error
    elif isinstance(observed := step.get("observations"), str):
        results = [observed] if len(calls) == 1 else observed.split("\n")
        if len(results) == len(calls):
            for call, text in zip(sorted(calls, key=lambda call: call.id or ""), results, strict=True):
                set_result(call, text)


FORMAT = TraceFormat("smolagents", read_result=_read_result)
