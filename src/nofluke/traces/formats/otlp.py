"""OTLP JSON, as OpenTelemetry collectors and tracing back ends export it."""

from contextlib import suppress
from typing import Any

from nofluke.core.data import quoted, text_of
from nofluke.core.trace import Trace
from nofluke.traces.calls import BadTranscript, first_at, object_at, objects_at
from nofluke.traces.formats import TraceFormat
from nofluke.traces.formats.otel.answer import read_whole_trial
from nofluke.traces.formats.otel.span import Span, failure_of, standard_attributes

_RESOURCES = ("resourceSpans", "resource_spans", "batches")  # The last is Tempo's.


def _is_export(document: Any) -> bool:
    return isinstance(document, dict) and any(key in document for key in _RESOURCES)


def _read_document(document: Any) -> Trace | None:
    """Read one export, or a list of them. All their spans are taken to be one trial's."""
    if isinstance(document, dict) and _is_export(document.get("trace")):  # Tempo's API wraps it so.
        document = document["trace"]
    elif isinstance(document, dict) and "messages" in document:
        return None
    exports = document if isinstance(document, list) else [document]
    if not exports or not all(map(_is_export, exports)):
        return None
    spans = [
        _span(span, text_of(object_at(scoped, "scope", "instrumentationLibrary").get("name") or ""))
        for export in exports
        for resource in objects_at(export, *_RESOURCES)
        for scoped in objects_at(resource, "scopeSpans", "scope_spans", "instrumentationLibrarySpans")
        for span in objects_at(scoped, "spans")
    ]
    return read_whole_trial(spans)


def _span(span: dict[str, Any], scope: str) -> Span:
    trace_id, span_id = text_of(first_at(span, "traceId", "trace_id")), first_at(span, "spanId", "span_id")
    if not span_id:
        raise BadTranscript(f"a span has no spanId: {quoted(span, 60)}")
    attributes, status = _attributes(span), object_at(span, "status")
    events = {text_of(event.get("name")): _attributes(event) for event in objects_at(span, "events")}
    for event, more in events.items():
        if event.startswith(("gen_ai.content.", "gen_ai.client.")):  # Some put the messages in these events.
            attributes = more | attributes
    name = text_of(span.get("name") or "")
    failed = status.get("code") in (2, "2", "STATUS_CODE_ERROR")
    return Span(
        (trace_id, text_of(span_id)),
        (trace_id, text_of(first_at(span, "parentSpanId", "parent_span_id"))),
        name,
        scope,
        _time(first_at(span, "startTimeUnixNano", "start_time_unix_nano")),
        _time(first_at(span, "endTimeUnixNano", "end_time_unix_nano") or 0),
        standard_attributes(name, attributes),
        failure_of(status.get("message"), events.get("exception", {})) if failed else None,
    )


def _time(written: Any) -> int:
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= (time := int(written)) < 2**64:
            return time
    raise BadTranscript(f"a span's time should be in nanoseconds since 1970, but is {quoted(written, 40)}")


def _attributes(data: dict[str, Any], key: str = "attributes") -> dict[str, Any]:
    if isinstance(plain := data.get(key), dict):
        return plain
    return {text_of(pair.get("key")): _value(pair.get("value")) for pair in objects_at(data, key)}


def _value(typed: Any) -> Any:
    """Unwrap a typed value such as `{"stringValue": ...}`."""
    if not isinstance(typed, dict):
        return typed
    kind, value = next(((kind, value) for kind, value in typed.items() if value is not None), ("", None))
    if kind.startswith("array") and isinstance(value, dict):
        return [_value(item) for item in objects_at(value, "values")]
    if kind.startswith("kvlist") and isinstance(value, dict):
        return _attributes(value, "values")
    if kind.startswith("int") and isinstance(value, str) and len(value) < 21:
        return int(value) if value.removeprefix("-").isdecimal() else value
    return value


FORMAT = TraceFormat("OTLP JSON", read_document=_read_document)
