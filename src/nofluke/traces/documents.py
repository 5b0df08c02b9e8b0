"""Reading a file that holds one trace. The format is detected from the content."""

from itertools import islice
from pathlib import Path
from typing import Any

from nofluke.core.data import UNSET, json_in, quoted, to_data
from nofluke.core.trace import Trace
from nofluke.files.json import read_json, read_json_lines
from nofluke.files.text import read_lines
from nofluke.traces.calls import BadTranscript
from nofluke.traces.formats import ApiFailure, EventStream, event_streams, formats
from nofluke.traces.messages import is_message, message_formats, read_messages

_LIST_KEYS = ("messages", "contents", "events")  # A request or a session holds its messages under one.


def load_trace_file(path: Path) -> Any:
    """Parse a file of JSON or of JSON lines."""
    head = list(islice(filter(str.strip, read_lines(path)), 2))
    if not head:
        raise BadTranscript("the file is empty")
    by_line = len(head) == 2 and json_in(head[0], fences=False) is not UNSET
    document = [value for _, value in read_json_lines(path)] if by_line else read_json(path)
    return to_data(document)


def read_document(document: Any) -> Trace:
    """Read the JSON of a trace file: a whole document, a coding agent's events, or a list of messages."""
    for one in formats():
        if one.read_document and (trace := one.read_document(document)):
            return trace
    if isinstance(document, dict) and not is_message(document):
        document = next((document[key] for key in _LIST_KEYS if key in document), document)
    items = document if isinstance(document, list) else [document]
    if stream := _stream_of(items):
        return stream.read(items)
    if any(map(is_message, items)):
        return read_messages(items)
    known = ", ".join(one.name for one in formats() if one.read_document or one.stream)
    raise BadTranscript(
        f"{quoted(document, 60)} is in no known format: {known}, or messages of {message_formats()}"
    )


def api_failure(events: list[Any]) -> ApiFailure | None:
    """Return the failure of a model API that ended a coding agent's events, if one did."""
    stream = _stream_of(events)
    return stream.api_failure(events) if stream else None


def _stream_of(events: list[Any]) -> EventStream | None:
    return next((one for one in event_streams().values() if any(map(one.is_event, events))), None)
