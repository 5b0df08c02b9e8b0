"""One Langfuse trace, as its web page or its API exports it. Its observations are read as spans."""

from datetime import UTC, datetime
from typing import Any

from pydantic.alias_generators import to_camel

from nofluke.core.data import json_in, quoted, structured, text_of
from nofluke.core.trace import Trace
from nofluke.traces.blocks import blocks_in
from nofluke.traces.calls import BadTranscript, object_at, objects_at
from nofluke.traces.formats import TraceFormat
from nofluke.traces.formats.otel.answer import holds_question, read_whole_trial, text_of_result
from nofluke.traces.formats.otel.span import Span
from nofluke.traces.messages import is_message
from nofluke.traces.metrics import metric_or_none

_SPAN_KINDS = ("TOOL", "AGENT", "CHAIN", "GUARDRAIL", "EVALUATOR")  # OpenInference uses the same names.
_ROOT = ("trace",)  # The id of the span that stands for the trace itself.


def _is_export(document: Any) -> bool:
    if isinstance(document, dict) and "messages" not in document:
        if "observations" in document or "observations" in object_at(document, "trace"):
            return True
        document = document.get("data", [document])
    return isinstance(document, list) and bool(document) and all(map(_is_observation, document))


def _is_observation(item: Any) -> bool:
    return isinstance(item, dict) and {"type", "traceId", "startTime"} <= _fields(item).keys()


def _read_document(document: Any) -> Trace | None:
    if not _is_export(document):
        return None
    if isinstance(document, list):
        document = {"data": document}
    elif _is_observation(document):
        document = {"data": [document]}
    top = document | object_at(document, "trace")
    holder = document if document.get("observations") else top
    observations = [_fields(one) for one in objects_at(holder, "observations", "data")]
    if len({text_of(one.get("traceId")) for one in observations}) > 1:
        raise BadTranscript("this Langfuse export holds several traces, and a file is one trial")
    ids = {text_of(one.get("id")) for one in observations}
    spans = [_span(one, ids) for one in observations]
    roots = [one for one, span in zip(observations, spans, strict=True) if span.parent == _ROOT]
    if top.get("output") is None and len(roots) == 1 and roots[0].get("type") in ("SPAN", "AGENT", "CHAIN"):
        top = roots[0]  # Newer exports keep the trace's input and output on its root observation.
    input, output = _decoded(top.get("input")), _decoded(top.get("output"))
    attributes = {"openinference.span.kind": "AGENT", "input.value": input, "output.value": output}
    start, end = min((one.start for one in spans), default=0), max((one.end for one in spans), default=0)
    last = max((one for one in spans if one.parent == _ROOT), key=lambda one: one.end, default=None)
    error = last.error if last and (output is None or len(roots) == 1) and last.kind != "tool" else None
    trace = read_whole_trial([Span(_ROOT, None, "", "", start, end, attributes, error), *spans])
    is_own_data = isinstance(output, dict | list) and text_of_result(output) is None
    questions = [input, *(message["content"] for message in trace.messages if message["role"] == "user")]
    if is_own_data and not any(holds_question(output, question) for question in questions):
        trace.output = output
    return trace


def _span(observation: dict[str, Any], ids: set[str]) -> Span:
    written = text_of(observation.get("type")).strip().upper()
    if not (written.isascii() and written.isidentifier()):
        raise BadTranscript(f"an observation's type should be a word such as TOOL, not {quoted(written, 40)}")
    kind = written if written in _SPAN_KINDS else "OTHER"
    name, parent = text_of(observation.get("name") or ""), text_of(observation.get("parentObservationId"))
    input, output = _decoded(observation.get("input")), _decoded(observation.get("output"))
    attributes = {"openinference.span.kind": kind, "input.value": input, "output.value": output}
    if written == "GENERATION":
        attributes |= _generation_attributes(observation, input, output)
    start = _time(observation.get("startTime"))
    end = _time(observation["endTime"]) if observation.get("endTime") else start
    parent_id = parent if parent in ids else _ROOT
    span = Span(text_of(observation.get("id")), parent_id, name, "langfuse", start, end, attributes)
    if observation.get("level") == "ERROR":
        span.error = text_of(observation.get("statusMessage") or "the observation failed")
    return span


def _generation_attributes(observation: dict[str, Any], input: Any, output: Any) -> dict[str, Any]:
    usage = object_at(observation, "usageDetails") or object_at(observation, "usage")

    def tokens(*words: str) -> Any:
        """Add up the matching counts, since Langfuse's `input` leaves out `input_cached_tokens`."""
        keys = [key for key in usage if any(word in key for word in words) and "Cost" not in key]
        counts = [metric_or_none("input_tokens", usage[key]) for key in keys]
        return sum(counts) if counts and None not in counts else None

    replies = output if isinstance(output, list) and output and all(map(is_message, output)) else [output]
    if not is_message(replies[0]):
        replies = [{"content": output if blocks_in(output) else text_of(output)}]
    cost = object_at(observation, "costDetails").get("total") or observation.get("calculatedTotalCost")
    return {
        "openinference.span.kind": "LLM",
        "gen_ai.input.messages": input.get("messages") if isinstance(input, dict) else input,
        "gen_ai.output.messages": None if output is None else replies,
        "gen_ai.request.model": observation.get("model") or observation.get("providedModelName"),
        "gen_ai.usage.input_tokens": tokens("input") or None,  # It writes 0 for a count that it lacks.
        "gen_ai.usage.output_tokens": tokens("output") if tokens("input") else None,
        "gen_ai.usage.cache_read.input_tokens": tokens("cached", "cache_read"),
        "gen_ai.usage.cache_creation.input_tokens": tokens("cache_creation"),
        "gen_ai.usage.cost": cost or observation.get("totalCost") or None,
    }


def _fields(observation: dict[str, Any]) -> dict[str, Any]:
    """Return the fields under camelCase names. The Python SDK and storage exports write snake_case."""
    return {to_camel(key) if "_" in key else key: value for key, value in observation.items()}


def _decoded(value: Any) -> Any:
    """Parse an input or output, which a download holds as JSON text."""
    if isinstance(value, str) and value.startswith('"') and isinstance(text := json_in(value), str):
        value = text
    return structured(value) if isinstance(value, str) and value.startswith(("{", "[")) else value


def _time(written: Any) -> int:
    try:
        time = datetime.fromisoformat(written)
    except (TypeError, ValueError):
        raise BadTranscript(f"an observation's time should be ISO 8601, not {quoted(written, 40)}") from None
    return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1e6) * 1000


FORMAT = TraceFormat("a Langfuse trace", read_document=_read_document)
