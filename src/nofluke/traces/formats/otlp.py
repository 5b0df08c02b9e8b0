"""OTLP JSON, as collectors and tracing back ends export it, to a Trace."""

from typing import Any

from nofluke.core.data import quoted, text_of
from nofluke.core.trace import Trace
from nofluke.traces.calls import BadTranscript, object_at, objects_at
from nofluke.traces.formats.otel.answer import read_whole_trial
from nofluke.traces.formats.otel.span import Span, failure_of, standard_attributes
from nofluke.traces.metrics import Pricer

_RESOURCES = ("resourceSpans", "resource_spans", "batches")  # The last is Tempo's.


def is_export(document: Any) -> bool:
    return isinstance(document, dict) and any(key in document for key in _RESOURCES)


def read_exports(exports: list[Any], price: Pricer | None) -> Trace:
    """All the spans are one trial's. The output is None if they do not record it."""
    spans = [
        _span(span, text_of(object_at(scoped, "scope", "instrumentationLibrary").get("name") or ""))
        for export in exports
        for resource in objects_at(export, *_RESOURCES)
        for scoped in objects_at(resource, "scopeSpans", "scope_spans", "instrumentationLibrarySpans")
        for span in objects_at(scoped, "spans")
    ]
    return read_whole_trial(spans, price)


def _span(span: dict[str, Any], scope: str) -> Span:
    trace_id, span_id = text_of(_field(span, "traceId", "trace_id")), _field(span, "spanId", "span_id")
    if not span_id:
        raise BadTranscript(f"a span has no spanId: {quoted(span, 60)}")
    attributes, status = _attributes(span), object_at(span, "status")
    events = {text_of(event.get("name")): _attributes(event) for event in objects_at(span, "events")}
    for event, more in events.items():
        if event.startswith(("gen_ai.content.", "gen_ai.client.")):  # Where some put the messages.
            attributes = more | attributes
    failed = status.get("code") in (2, "2", "STATUS_CODE_ERROR")
    return Span(
        (trace_id, text_of(span_id)),
        (trace_id, text_of(_field(span, "parentSpanId", "parent_span_id"))),
        name := text_of(span.get("name") or ""),
        scope,
        _time(_field(span, "startTimeUnixNano", "start_time_unix_nano")),
        _time(_field(span, "endTimeUnixNano", "end_time_unix_nano") or 0),
        standard_attributes(name, attributes),
        failure_of(status.get("message"), events.get("exception", {})) if failed else None,
    )


def _time(written: Any) -> int:
    try:
        if 0 <= (time := int(written)) < 2**64:
            return time
    except (TypeError, ValueError, OverflowError):
        pass
    raise BadTranscript(f"a span's time should be in nanoseconds since 1970, but is {quoted(written, 40)}")


def _attributes(holder: dict[str, Any], key: str = "attributes") -> dict[str, Any]:
    if isinstance(plain := holder.get(key), dict):
        return plain
    return {text_of(pair.get("key")): _value(pair.get("value")) for pair in objects_at(holder, key)}


def _value(typed: Any) -> Any:
    """What `{"stringValue": ...}` and its like hold."""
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


def _field(holder: dict[str, Any], *spellings: str) -> Any:
    return next((holder[key] for key in spellings if key in holder), None)
