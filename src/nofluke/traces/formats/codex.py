"""The events of `codex exec --json` to a Trace."""

import re
from collections.abc import Iterable
from typing import Any

from nofluke.core.data import clip, quoted, text_of
from nofluke.core.trace import ToolCall, Trace
from nofluke.traces.calls import BadTranscript, read_call
from nofluke.traces.claude_failures import ApiFailure
from nofluke.traces.formats.chat import plain_result
from nofluke.traces.metrics import CallUsage, add_totals, read_usage
from nofluke.traces.transcript import Transcript

_TURN_EVENTS = ("thread.started", "turn.started", "turn.completed", "turn.failed")
_ITEM_EVENTS = ("item.started", "item.updated", "item.completed")
_NOT_CALLS = ("agent_message", "reasoning", "plan", "todo_list", "error")
_NOT_ARGUMENTS = ("id", "type", "status", "aggregated_output", "exit_code")
# A failure comes with no code, so only its words tell whether it was the API's.
_SETUP = re.compile(r"status:? 40[1-4]|not logged in|quota exceeded|log (out and sign )?in again", re.I)
_OUTAGE = re.compile(
    r"status:? (408|429|5\d\d)|stream disconnected|error sending request|(rate|usage) limit|high demand", re.I
)


def is_codex_event(event: Any) -> bool:
    return isinstance(event, dict) and (
        event.get("type") in _TURN_EVENTS
        or (event.get("type") in _ITEM_EVENTS and isinstance(event.get("item"), dict))
    )


def read_codex_stream(events: list[Any]) -> Trace:
    """The output is the last message. The events do not tell the model, or how often it was called."""
    if not any(map(is_codex_event, events)):
        raise BadTranscript("no line is an event of `codex exec --json`")
    transcript = Transcript()
    items: list[dict[str, Any]] = []  # Each as its last event has it, in the order in which they began.
    running: dict[str, dict[str, Any]] = {}
    spends: list[CallUsage] = []
    in_turn = False
    for event in filter(is_codex_event, events):
        kind = event["type"]
        if kind in _TURN_EVENTS:
            in_turn, running = kind.endswith("started"), {}
            spends += [] if in_turn else [read_usage(event.get("usage"))]
            continue
        id = text_of(event["item"].get("id"))
        if id not in running:
            items.append(running.setdefault(id, {}))
        running[id].update(event["item"])
        if kind == "item.completed":
            del running[id]
    for item in items:
        if item.get("type") == "agent_message":
            transcript.say("assistant", text_of(item.get("text") or ""))
        elif item.get("type") not in _NOT_CALLS:
            transcript.call(_call(item))
    trace = transcript.trace
    trace.steps = None
    add_totals(trace, spends)
    if failure := _failure(events):
        trace.error = f"Codex reported an error: {failure}"
    elif in_turn or running:
        trace.error = "the stream ended before its `turn.completed` line"
    return trace


def codex_api_failure(events: Iterable[Any]) -> ApiFailure | None:
    """Return the failure of the API that ended the stream, if that is what ended it."""
    said = clip(" ".join(_failure(events).split()), 300)
    if _SETUP.search(said):
        return ApiFailure(f"Codex cannot use its API: {said}", "check Codex's login, credit and model")
    return ApiFailure(f"Codex's API failed: {said}", None) if _OUTAGE.search(said) else None


def _failure(events: Iterable[Any]) -> str:
    """Codex also reports an `error` when it reconnects, so one counts only if no work follows it."""
    said = ""
    for event in events:
        kind = event.get("type") if isinstance(event, dict) else None
        if kind in ("error", "turn.failed"):
            error = event.get("error") or event
            said = text_of((error.get("message") if isinstance(error, dict) else error) or "no reason given")
        elif kind in (*_ITEM_EVENTS, "turn.started", "turn.completed"):
            said = ""
    return said


def _call(item: dict[str, Any]) -> ToolCall:
    kind = item.get("type")
    if not isinstance(kind, str):
        raise BadTranscript(f"this item of Codex has no type: {quoted(item, 80)}")
    if kind == "mcp_tool_call":
        result, error = item.get("result"), item.get("error")
        if isinstance(result, dict):
            result = result.get("structured_content") or plain_result(result.get("content"))
        error = error.get("message") if isinstance(error, dict) else error
        call = read_call({**item, "result": result, "error": error})
    else:  # One of Codex's own tools, which is named by its type.
        args = {key: value for key, value in item.items() if key not in _NOT_ARGUMENTS}
        call = ToolCall(kind, args, item.get("aggregated_output"), id=text_of(item.get("id")))
    if item.get("exit_code"):
        call.error = f"the command exited with {text_of(item['exit_code'])}"
    elif item.get("status") in ("failed", "declined"):
        call.error = call.error or f"the call has the status {item['status']}"
    return call
