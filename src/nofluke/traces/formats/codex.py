"""The events that Codex prints with `codex exec --json`."""

import re
from typing import Any

from nofluke.core.data import clip, quoted, text_of
from nofluke.core.trace import ToolCall, Trace
from nofluke.traces.blocks import plain_result
from nofluke.traces.calls import BadTranscript, read_call
from nofluke.traces.formats import ApiFailure, EventStream, TraceFormat
from nofluke.traces.metrics import CallUsage, add_totals, read_usage
from nofluke.traces.transcript import Transcript

_TURN_EVENTS = ("thread.started", "turn.started", "turn.completed", "turn.failed")
_ITEM_EVENTS = ("item.started", "item.updated", "item.completed")
_NOT_CALLS = ("agent_message", "reasoning", "plan", "todo_list", "error")
_NOT_ARGUMENTS = ("id", "type", "status", "aggregated_output", "exit_code")
# A failure comes with no code, so only its text shows whether the API caused it.
_SETUP = re.compile(r"status:? 40[1-4]|not logged in|quota exceeded|log (out and sign )?in again", re.I)
_OUTAGE = re.compile(
    r"status:? (408|429|5\d\d)|stream disconnected|error sending request|(rate|usage) limit|high demand", re.I
)


def _is_event(event: Any) -> bool:
    return isinstance(event, dict) and (
        event.get("type") in _TURN_EVENTS
        or (event.get("type") in _ITEM_EVENTS and isinstance(event.get("item"), dict))
    )


def _read(events: list[Any]) -> Trace:
    """Read a stream. It does not name the model, or show how often the model was called."""
    if not any(map(_is_event, events)):
        raise BadTranscript("no line is an event of `codex exec --json`")
    transcript = Transcript()
    items: list[dict[str, Any]] = []  # Each in its latest state, in the order in which they began.
    running: dict[str, dict[str, Any]] = {}
    usages: list[CallUsage] = []
    in_turn = False
    for event in filter(_is_event, events):
        kind = event["type"]
        if kind in _TURN_EVENTS:
            in_turn, running = kind.endswith("started"), {}
            if not in_turn:
                usages.append(read_usage(event.get("usage")))
            continue
        item_id = text_of(event["item"].get("id"))
        if item_id not in running:
            items.append(running.setdefault(item_id, {}))
        running[item_id].update(event["item"])
        if kind == "item.completed":
            del running[item_id]
    for item in items:
        if item.get("type") == "agent_message":
            transcript.add_text("assistant", text_of(item.get("text") or ""))
        elif item.get("type") not in _NOT_CALLS:
            transcript.add_call(_call(item))
    trace = transcript.trace
    trace.steps = None
    add_totals(trace, usages)
    if failure := _last_error(events):
        trace.error = f"Codex reported an error: {failure}"
    elif in_turn or running:
        trace.error = "the stream ended before its `turn.completed` line"
    return trace


def _api_failure(events: list[Any]) -> ApiFailure | None:
    """Return the API failure that ended the stream, if one did."""
    message = clip(" ".join(_last_error(events).split()), 300)
    if _SETUP.search(message):
        return ApiFailure(f"Codex cannot use its API: {message}", "check Codex's login, credit and model")
    return ApiFailure(f"Codex's API failed: {message}", None) if _OUTAGE.search(message) else None


def _last_error(events: list[Any]) -> str:
    """Return the error that no work followed, or "". Codex also reports an error when it reconnects."""
    message = ""
    for event in events:
        kind = event.get("type") if isinstance(event, dict) else None
        if kind in ("error", "turn.failed"):
            message = text_of(_message_of(event.get("error") or event) or "no reason given")
        elif kind in (*_ITEM_EVENTS, "turn.started", "turn.completed"):
            message = ""
    return message


def _call(item: dict[str, Any]) -> ToolCall:
    kind = item.get("type")
    if not isinstance(kind, str):
        raise BadTranscript(f"this item of Codex has no type: {quoted(item, 80)}")
    if kind == "mcp_tool_call":
        if isinstance(result := item.get("result"), dict):
            result = result.get("structured_content") or plain_result(result.get("content"))
        call = read_call({**item, "result": result, "error": _message_of(item.get("error"))})
    else:  # One of Codex's own tools, which is named by its type.
        args = {key: value for key, value in item.items() if key not in _NOT_ARGUMENTS}
        call = ToolCall(kind, args, item.get("aggregated_output"), id=text_of(item.get("id")))
    if item.get("exit_code"):
        call.error = f"the command exited with {text_of(item['exit_code'])}"
    elif item.get("status") in ("failed", "declined"):
        call.error = call.error or f"the call has the status {item['status']}"
    return call


def _message_of(error: Any) -> Any:
    return error.get("message") if isinstance(error, dict) else error


_STREAM = EventStream(
    key="codex-stream",
    how_to_print="run codex with exec --json",
    is_event=_is_event,
    read=_read,
    api_failure=_api_failure,
)
FORMAT = TraceFormat("Codex", stream=_STREAM)
