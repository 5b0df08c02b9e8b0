"""Reading a reply that comes as server-sent events or as JSON lines."""

from typing import Any

from nofluke.agents.replies.fields import ReplyFields, answers_at
from nofluke.agents.replies.stream_text import Piece, is_not_answer, join_pieces
from nofluke.core.data import UNSET, json_in, quoted, text_of, to_data
from nofluke.core.errors import AgentError
from nofluke.core.paths import find
from nofluke.core.protocols import TrialContext
from nofluke.core.trace import ToolCall
from nofluke.models.http.error_body import message_of
from nofluke.models.http.events import StreamEvent
from nofluke.traces.calls import BadTranscript
from nofluke.traces.metrics import read_metric
from nofluke.traces.reported import read_calls

_ERROR_TYPES = ("error", "response.failed", "RUN_ERROR")
_LAST_TYPES = {  # The first and last event types of Anthropic's, OpenAI's Responses and AG-UI streams.
    "message_start": "message_stop",
    "response.created": "response.completed",
    "RUN_STARTED": "RUN_FINISHED",
}


def json_lines_of(text: str) -> list[StreamEvent]:
    """Split JSON lines into events. Raise AgentError if one is broken or reports an error."""
    events = [StreamEvent("", line.strip("\x1e \r")) for line in text.split("\n") if line.strip()]
    for event in events:
        if event.data != "[DONE]" and json_in(event.data, fences=False) is UNSET:
            raise AgentError(f"a line of the stream is cut short, or is not JSON: {quoted(event.data)}")
        raise_reported_error(event)
    return events


def raise_reported_error(event: StreamEvent) -> None:
    data = json_in(event.data, fences=False)
    fields = data if isinstance(data, dict) else {}
    has_error = fields.get("error") or fields.get("errorCode") or fields.get("type") in _ERROR_TYPES
    if has_error or event.name == "error":
        raise AgentError(f"the service reported an error: {message_of(event.data)}")


def read_stream(events: list[StreamEvent], fields: ReplyFields, context: TrialContext) -> None:
    """Fill in the trace from a stream's events. Raise AgentError if the stream is incomplete."""
    has_done_marker = any(event.data == "[DONE]" for event in events)
    events = [event for event in events if event.data != "[DONE]" and event.name != "ping"]
    if not events:
        raise AgentError("the event stream ended without an event")
    trace, values = context.trace, _decoded([event.data for event in events])
    try:
        if fields.tool_calls_at and (found := _in_events(fields.tool_calls_at, values)):
            listed = [item if isinstance(item, list) else [item] for item in found]
            trace.tool_calls = _merge_repeats([call for calls in listed for call in read_calls(calls)])
        if fields.cost_at and (found := _in_events(fields.cost_at, values)):
            trace.cost = read_metric("cost", found[-1])
    except BadTranscript as error:
        raise AgentError(f"cannot read what the service reported: {error}") from None
    pieces = [Piece(value, event.name, value) for event, value in zip(events, values, strict=True)]
    trace.output = _output(pieces, fields.output_at)
    if problem := _why_unfinished(values, has_done_marker):
        raise AgentError(problem)
    fields.warn_of_missing(context)


def _output(events: list[Piece], path: str | None) -> Any:
    """Return a stream's output: its joined text, or the values themselves if they are not text."""
    pieces = _pieces_at(path, events) if path else events
    if not path and not all(isinstance(piece.value, str) for piece in pieces):
        return pieces[0].value if len(pieces) == 1 else [piece.value for piece in pieces]
    if not (pieces := [piece for piece in pieces if not is_not_answer(piece)]):
        raise AgentError("the stream has no answer, only reasoning or tool calls")
    return join_pieces(pieces) if all(isinstance(piece.value, str) for piece in pieces) else pieces[-1].value


def _pieces_at(path: str, events: list[Piece]) -> list[Piece]:
    """Return the values at `path` in each event, or else in the list of all the events."""
    found = [one._replace(value=value) for one in events for value in answers_at(path, one.event)]
    if all(piece.value is None for piece in found):
        values = [one.event for one in events]
        fields = [value if isinstance(value, dict) else {"data": value} for value in values]
        named = [{"event": one.name, **rest} for one, rest in zip(events, fields, strict=True)]
        found = [Piece(value) for value in find(path, values) or find(path, named)]
    if pieces := [piece for piece in found if piece.value is not None]:
        return pieces
    raise AgentError(f"no event has {path!r}; the last was {quoted(events[-1].event, 200)}")


def _why_unfinished(values: list[Any], has_done_marker: bool) -> str | None:
    """Return why the stream is incomplete by the rules of its own protocol, or None if it is complete."""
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
    promises_more = last.get("done") is False or (last.get("partial") is True and "author" in last)
    if not has_done_marker and (promises_more or (is_chat and not has_finished)):
        return f"the stream ended before its last event, at {quoted(last)}"
    return None


def _merge_repeats(calls: list[ToolCall]) -> list[ToolCall]:
    """Merge the reports of each call. A stream may send one when it starts and more later."""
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
        first.result = first.result if call.result is None else call.result
        first.error = call.error or first.error
    return kept


def _decoded(texts: list[str]) -> list[Any]:
    """Parse the events' data. In a stream of plain text, a piece such as `42` stays text."""
    values = [json_in(text, fences=False) for text in texts]
    if all(isinstance(value, str) for value in values):
        return values
    return [
        to_data(value, lenient=True) if isinstance(value, dict) else text
        for text, value in zip(texts, values, strict=True)
    ]


def _in_events(path: str, events: list[Any]) -> list[Any]:
    """Return the values at `path` in each event, or else in the list of all the events."""
    found = [value for event in events for value in find(path, event) if value is not None]
    return found or [value for value in find(path, events) if value is not None]
