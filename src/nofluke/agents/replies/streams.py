"""A stream of events, from server-sent events or JSON lines, to a trace."""

from typing import Any

from nofluke.agents.replies.fields import ReplyFields, answers_at
from nofluke.agents.replies.stream_text import Piece, is_aside, join_pieces
from nofluke.core.data import UNSET, json_in, quoted, text_of, to_data
from nofluke.core.errors import AgentError
from nofluke.core.paths import find
from nofluke.core.protocols import TrialContext
from nofluke.core.trace import ToolCall
from nofluke.models.http.error_body import message_of
from nofluke.models.http.events import StreamEvent
from nofluke.traces.calls import BadTranscript
from nofluke.traces.reported import read_calls, read_metric

_ERROR_TYPES = ("error", "response.failed", "RUN_ERROR")
_LAST_TYPES = {  # By the type of a protocol's first event: Anthropic's, OpenAI's Responses and AG-UI.
    "message_start": "message_stop",
    "response.created": "response.completed",
    "RUN_STARTED": "RUN_FINISHED",
}


def json_lines_of(text: str) -> list[StreamEvent]:
    events = [StreamEvent("", line.strip("\x1e \r")) for line in text.split("\n") if line.strip()]
    for event in events:
        if event.data != "[DONE]" and json_in(event.data, fences=False) is UNSET:
            raise AgentError(f"a line of the stream is cut short, or is not JSON: {quoted(event.data)}")
        raise_reported_error(event)
    return events


def raise_reported_error(event: StreamEvent) -> None:
    data = json_in(event.data, fences=False)
    fields = data if isinstance(data, dict) else {}
    if (
        event.name == "error"
        or fields.get("error")
        or fields.get("errorCode")
        or fields.get("type") in _ERROR_TYPES
    ):
        raise AgentError(f"the service reported an error: {message_of(event.data)}")


def read_stream(events: list[StreamEvent], fields: ReplyFields, context: TrialContext) -> None:
    said_done = any(event.data == "[DONE]" for event in events)
    events = [event for event in events if event.data != "[DONE]" and event.name != "ping"]
    if not events:
        raise AgentError("the event stream ended without an event")
    trace, values = context.trace, _decoded([event.data for event in events])
    try:
        if fields.tool_calls_at and (found := _in_events(fields.tool_calls_at, values)):
            listed = [item if isinstance(item, list) else [item] for item in found]
            trace.tool_calls = _once_each([call for calls in listed for call in read_calls(calls)])
        if fields.cost_at and (found := _in_events(fields.cost_at, values)):
            trace.cost = read_metric("cost", found[-1])
    except BadTranscript as error:
        raise AgentError(f"cannot read what the service reported: {error}") from None
    trace.output = _output([event.name for event in events], values, fields.output_at)
    if problem := _why_unfinished(values, said_done):
        raise AgentError(problem)
    fields.warn_of_gaps(context)


def _output(names: list[str], values: list[Any], path: str | None) -> Any:
    pieces = [Piece(value, name, value) for name, value in zip(names, values, strict=True)]
    if path:
        found = [
            Piece(value, event.name, event.event)
            for event in pieces
            for value in answers_at(path, event.event)
            if value is not None
        ]
        if not found:  # It may be a path into the list of all the events, with or without their names.
            named = [
                {"event": name, **(value if isinstance(value, dict) else {"data": value})}
                for name, value in zip(names, values, strict=True)
            ]
            found = [Piece(value) for value in find(path, values) or find(path, named) if value is not None]
        if not found:
            raise AgentError(f"no event has {path!r}; the last was {quoted(values[-1], 200)}")
        pieces = found
    if not path and not all(isinstance(value, str) for value in values):
        return values[0] if len(values) == 1 else values
    if not (pieces := [piece for piece in pieces if not is_aside(piece)]):
        raise AgentError("the stream has no answer, only reasoning or tool calls")
    return join_pieces(pieces) if all(isinstance(piece.value, str) for piece in pieces) else pieces[-1].value


def _why_unfinished(values: list[Any], said_done: bool) -> str | None:
    """A stream may end with no sign of a fault, so look for the one that its own protocol gives."""
    objects = [value for value in values if isinstance(value, dict)]
    if not objects:
        return None
    for value in values:
        if isinstance(value, str) and value.startswith('{"'):
            return f"an event of the stream is cut short, or is not JSON: {quoted(value)}"
    types, last = [text_of(value.get("type")) for value in objects], objects[-1]
    for first, end in _LAST_TYPES.items():
        if types.count(first) > types.count(end):
            return f"the stream ended before its {end!r} event"
    is_chat = any(value.get("object") == "chat.completion.chunk" for value in objects)
    has_finished = is_chat and any(any(find("choices.0.finish_reason", value)) for value in objects)
    says_more = last.get("done") is False or (last.get("partial") is True and "author" in last)
    if not said_done and (says_more or (is_chat and not has_finished)):
        return f"the stream ended before its last event, at {quoted(last)}"
    return None


def _once_each(calls: list[ToolCall]) -> list[ToolCall]:
    """A stream may report a call as it begins, again with its result, and once more at the end."""
    kept: list[ToolCall] = []
    by_id: dict[tuple[str | None, str], ToolCall] = {}
    for call in calls:
        first = by_id.get((call.id, call.name)) if call.id else None
        if first is None or (first.args and call.args and first.args != call.args):
            kept.append(call)
            by_id[call.id, call.name] = call
            continue
        if call.args:
            first.args, first.invalid_args = call.args, None
        first.result, first.error = (
            first.result if call.result is None else call.result,
            call.error or first.error,
        )
    return kept


def _decoded(texts: list[str]) -> list[Any]:
    """In a stream of plain text, a piece such as `42` or `"no"` is text too."""
    values = [json_in(text, fences=False) for text in texts]
    if all(isinstance(value, str) for value in values):
        return values
    return [
        to_data(value, lenient=True) if isinstance(value, dict) else text
        for text, value in zip(texts, values, strict=True)
    ]


def _in_events(path: str, events: list[Any]) -> list[Any]:
    """What the events hold at `path`. If none does, it may be a path into the list of them all."""
    found = [value for event in events for value in find(path, event) if value is not None]
    return found or [value for value in find(path, events) if value is not None]
