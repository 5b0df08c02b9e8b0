"""What a smolagents agent returns with `return_full_result=True`, and its way of giving an answer."""

from typing import Any

from nofluke.core.data import text_of, to_data
from nofluke.core.trace import ToolCall, Trace
from nofluke.traces.calls import object_at, set_result
from nofluke.traces.formats.otel.span import Span
from nofluke.traces.metrics import Pricer, read_usage
from nofluke.traces.openai_chat import calls_of_message
from nofluke.traces.transcript import Transcript

SCOPE = "openinference.instrumentation.smolagents"
ANSWER_TOOL = "final_answer"  # A call of it is the answer, and no tool call.


def is_final_answer(span: Span) -> bool:
    return span.scope == SCOPE and span.kind == "tool" and span.tool_call.name == ANSWER_TOOL


def read_smolagents_result(result: Any, price: Pricer) -> Trace:
    # Each step also holds the whole prompt, which would make reading them take quadratic time.
    steps = [
        {key: value for key, value in step.items() if key != "model_input_messages"} for step in result.steps
    ]
    start = max((index for index, step in enumerate(steps) if "task" in step), default=0)  # Of this run.
    steps = to_data(steps[start:], lenient=True)
    transcript = Transcript()
    for step in steps:
        message = object_at(step, "model_output_message")
        if message or step.get("token_usage"):
            transcript.step(read_usage(step.get("token_usage"), object_at(message, "raw").get("model")))
        calls = calls_of_message(message)
        _add_outcomes(calls, step)
        for call in calls:
            if call.name != ANSWER_TOOL:
                transcript.call(call)
    trace = transcript.finished(price)
    trace.output = to_data(result.output)
    if any(step.get("code_action") for step in steps):  # The result does not list the tools that code called.
        trace.tool_calls = None
    if result.state != "success":
        trace.error = f"the smolagents run ended with {result.state}"
    return trace


def _add_outcomes(calls: list[ToolCall], step: dict[str, Any]) -> None:
    """A step has one text for the results of all its calls, in the order of their ids, or one error."""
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
