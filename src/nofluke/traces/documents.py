"""A file that holds one trace. Its content tells its format."""

from itertools import islice
from pathlib import Path
from typing import Any

from nofluke.core.data import UNSET, json_in, quoted, to_data
from nofluke.core.trace import Trace
from nofluke.files.json import read_json, read_json_lines
from nofluke.files.text import read_lines
from nofluke.traces.calls import BadTranscript
from nofluke.traces.claude_failures import ApiFailure, claude_api_failure
from nofluke.traces.formats.atif import is_trajectory, read_trajectory
from nofluke.traces.formats.claude_code import is_claude_event, read_claude_stream
from nofluke.traces.formats.codex import codex_api_failure, is_codex_event, read_codex_stream
from nofluke.traces.formats.langfuse import is_langfuse_export, read_langfuse_export
from nofluke.traces.formats.otlp import is_export, read_exports
from nofluke.traces.messages import FORMATS, is_message, read_messages
from nofluke.traces.metrics import Pricer

_LISTS = ("messages", "contents", "events")  # The last two are a Gemini request's and an ADK session's.


def load_trace_file(path: Path) -> Any:
    head = list(islice(filter(str.strip, read_lines(path)), 2))
    if not head:
        raise BadTranscript("the file is empty")
    by_line = len(head) == 2 and json_in(head[0], fences=False) is not UNSET
    document = [value for _, value in read_json_lines(path)] if by_line else read_json(path)
    return to_data(document)


def read_document(document: Any, price: Pricer | None = None) -> Trace:
    if isinstance(document, dict) and is_export(document.get("trace")):  # As Tempo's API wraps it.
        document = document["trace"]
    elif is_trajectory(document):
        return read_trajectory(document, price)
    elif is_langfuse_export(document):
        return read_langfuse_export(document, price)
    elif isinstance(document, dict) and not is_message(document):
        document = next((document[key] for key in _LISTS if key in document), document)
    items = document if isinstance(document, list) else [document]
    if items and all(map(is_export, items)):
        return read_exports(items, price)
    if any(map(is_claude_event, items)):
        return read_claude_stream(items)
    if any(map(is_codex_event, items)):
        return read_codex_stream(items)
    if any(map(is_message, items)):
        return read_messages(items, price=price)
    raise BadTranscript(
        f"{quoted(document, 60)} is in no known format: OTLP JSON, a Langfuse trace, ATIF, "
        f"the events of Claude Code or Codex, or messages of {FORMATS}"
    )


def api_failure(events: list[Any]) -> ApiFailure | None:
    """Return the failure of a model's API that ended a coding agent's stream of events."""
    return codex_api_failure(events) if any(map(is_codex_event, events)) else claude_api_failure(events)
