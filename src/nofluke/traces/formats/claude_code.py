"""Claude Code's `--output-format stream-json` to a Trace."""

import re
from collections.abc import Iterable
from typing import Any

from nofluke.core.data import text_of, to_data
from nofluke.core.trace import Trace
from nofluke.traces.calls import BadTranscript
from nofluke.traces.formats.chat import add_blocks
from nofluke.traces.metrics import CallUsage, add_totals, read_metric, read_usage
from nofluke.traces.transcript import Transcript


def is_claude_event(event: Any) -> bool:
    if not isinstance(event, dict):
        return False
    if event.get("type") in ("assistant", "user"):
        return isinstance(event.get("message"), dict)
    return event.get("type") in ("system", "result") and bool(event.keys() & {"subtype", "is_error"})


def session_id(events: Iterable[Any]) -> str | None:
    """What `--resume` takes to carry the conversation on."""
    found = [event.get("session_id") for event in events if is_claude_event(event)]
    return next((id for id in reversed(found) if id and isinstance(id, str)), None)


def counts_earlier_turns(events: Iterable[Any]) -> bool:
    """Tell whether the cost of a resumed session includes its earlier turns, as it does from 2.1.277."""
    versions = (event.get("claude_code_version") for event in events if is_claude_event(event))
    numbers = re.findall(r"[0-9]{1,9}", text_of(next(filter(None, versions), "")))
    return tuple(map(int, numbers)) >= (2, 1, 277)


def read_claude_stream(events: Iterable[Any]) -> Trace:
    """A subagent's tool calls are part of the trace. Its messages and steps are not."""
    known = [event for event in events if is_claude_event(event)]
    if not known:
        raise BadTranscript("no line is an event of Claude Code's `--output-format stream-json --verbose`")
    transcript = Transcript()
    trace, step, result = transcript.trace, None, None
    for event in known:
        kind, message = event["type"], event.get("message", {})
        if kind == "system":
            trace.model = trace.model or _model(event)
        elif kind == "result":
            result = event
        elif event.get("parent_tool_use_id"):
            add_blocks(transcript, None, message.get("content"), failed=False)
        else:
            # One reply comes as several lines with one id.
            if kind == "assistant" and (step is None or message.get("id") != step):
                transcript.step(CallUsage())
                step, trace.model = message.get("id"), _model(message) or trace.model
            add_blocks(transcript, kind, message.get("content"), failed=False)
            result = None if kind == "assistant" else result  # An earlier turn's does not end this one.
    if not trace.steps:  # `--output-format json` prints the result alone, whatever was called.
        trace.steps = trace.tool_calls = None
    if result is None:
        trace.error = "the stream ended before its `result` line"
    else:
        _add_result(trace, result)
    return trace


def _model(fields: dict[str, Any]) -> str | None:
    model = fields.get("model")
    return model if isinstance(model, str) and model != "<synthetic>" else None


def _add_result(trace: Trace, result: dict[str, Any]) -> None:
    text = text_of(result.get("result") or "")
    if result.get("structured_output") is not None:
        trace.output = to_data(result["structured_output"])
    elif text.strip():
        trace.output = text
    # A failed API call has come with the subtype `success`.
    subtype = text_of(result.get("subtype") or "success")
    if result.get("is_error") or subtype != "success":
        errors = result.get("errors") or text
        detail = "; ".join(map(text_of, errors)) if isinstance(errors, list) else text_of(errors)
        said = f"Claude Code reported {'an error' if subtype == 'success' else subtype}"
        trace.error = f"{said}: {detail}" if detail else said
    trace.steps = trace.steps or read_metric("steps", result.get("num_turns"))
    add_totals(trace, [read_usage(result.get("usage"), trace.model)])
    trace.cost = read_metric("cost", result.get("total_cost_usd"))
    if (milliseconds := read_metric("seconds", result.get("duration_ms"))) is not None:
        trace.seconds = milliseconds / 1000
