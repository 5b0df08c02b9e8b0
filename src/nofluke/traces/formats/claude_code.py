"""The events that Claude Code prints with `--output-format stream-json`."""

import re
from typing import Any

from nofluke.core.data import clip, json_in, text_of, to_data
from nofluke.core.trace import Trace
from nofluke.traces.calls import BadTranscript, object_at
from nofluke.traces.formats import ApiFailure, EventStream, TraceFormat
from nofluke.traces.formats.chat import add_blocks
from nofluke.traces.metrics import CallUsage, add_totals, read_metric, read_usage
from nofluke.traces.transcript import Transcript

_LOG_IN = "log in to Claude Code, or set ANTHROPIC_API_KEY"
# The fix for each failure that the user can correct, by an assistant message's `error` or by HTTP status.
_FIXES: dict[object, str] = {
    **dict.fromkeys(("authentication_failed", "oauth_org_not_allowed", 401, 403), _LOG_IN),
    **dict.fromkeys(("account_on_hold", "verification_required"), "check the account"),
    **dict.fromkeys(("billing_error", 402), "add credit"),
    **dict.fromkeys(("model_not_found", 404), "check the model's name"),
    "cloud_credential_error": "check the credentials for your cloud provider",
}
_OUTAGES = ("rate_limit", "overloaded", "server_error")
# A lost connection has the error `unknown` and no status, so only its text identifies it.
_NO_CONNECTION = re.compile(r"API Error.*(connect|timed out|timeout)|Request timed out", re.I)


def _is_event(event: Any) -> bool:
    if not isinstance(event, dict):
        return False
    if event.get("type") in ("assistant", "user"):
        return isinstance(event.get("message"), dict)
    return event.get("type") in ("system", "result") and bool(event.keys() & {"subtype", "is_error"})


def _resume_arguments(events: list[Any]) -> list[str]:
    for event in reversed(events):
        if _is_event(event) and (session := event.get("session_id")) and isinstance(session, str):
            return ["--resume", session]
    return []


def _cost_is_cumulative(events: list[Any]) -> bool:
    """Tell whether the cost of a resumed session includes its earlier turns, as it does from 2.1.277."""
    versions = (event.get("claude_code_version") for event in events if _is_event(event))
    numbers = re.findall(r"[0-9]{1,9}", text_of(next(filter(None, versions), "")))
    return tuple(map(int, numbers)) >= (2, 1, 277)


def _read(events: list[Any]) -> Trace:
    """Read a stream. A subagent's tool calls count, but its messages and steps do not."""
    known = [event for event in events if _is_event(event)]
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
            # One reply comes as several lines that share an id.
            if kind == "assistant" and (step is None or message.get("id") != step):
                transcript.begin_step(CallUsage())
                step, trace.model = message.get("id"), _model(message) or trace.model
            add_blocks(transcript, kind, message.get("content"), failed=False)
            if kind == "assistant":
                result = None  # An earlier turn's result does not end this turn.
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
    # A failed API call can have the subtype `success`.
    subtype = text_of(result.get("subtype") or "success")
    if result.get("is_error") or subtype != "success":
        errors = result.get("errors") or text
        detail = "; ".join(map(text_of, errors)) if isinstance(errors, list) else text_of(errors)
        problem = f"Claude Code reported {'an error' if subtype == 'success' else subtype}"
        trace.error = f"{problem}: {detail}" if detail else problem
    trace.steps = trace.steps or read_metric("steps", result.get("num_turns"))
    add_totals(trace, [read_usage(result.get("usage"))])
    trace.cost = read_metric("cost", result.get("total_cost_usd"))
    if (milliseconds := read_metric("seconds", result.get("duration_ms"))) is not None:
        trace.seconds = milliseconds / 1000


def _api_failure(events: list[Any]) -> ApiFailure | None:
    """Return the API failure that ended the stream, unless the API only refused a request as invalid."""
    last_error: dict[str, Any] = {}  # The API's latest reply, if that was an error.
    result: dict[str, Any] = {}
    for event in filter(_is_event, events):
        if event["type"] == "result":
            result = event
        elif event.get("subtype") == "api_retry":
            last_error = event
        elif event["type"] == "assistant" and not event.get("parent_tool_use_id"):
            last_error = event if event.get("error") else {}
            result = {}
    error_text, subtype = _text(last_error), text_of(result.get("subtype") or "success")
    answer = text_of(result.get("result") or "")
    repeats_error = bool(error_text) and answer == error_text
    has_answered = result and subtype == "success" and not result.get("is_error") and not repeats_error
    if has_answered or subtype.startswith("error_max"):
        return None
    kind, error_text = text_of(last_error.get("error") or ""), answer or error_text
    status = result.get("api_error_status") or last_error.get("error_status")
    status = status if isinstance(status, int) else None
    detail = clip(" ".join(error_text.split()), 300) or " ".join(map(str, filter(None, (status, kind))))
    if fix := _FIXES.get(kind) or _FIXES.get(status):
        return ApiFailure(f"Claude Code cannot use its API: {detail}", fix)
    if status is not None:
        is_outage = status in (408, 409, 429) or status >= 500
    else:
        is_offline = kind == "unknown" and bool(_NO_CONNECTION.match(error_text))
        is_outage = kind in _OUTAGES or is_offline or last_error.get("subtype") == "api_retry"
    return ApiFailure(f"Claude Code's API failed: {detail}", None) if is_outage else None


def _text(event: dict[str, Any]) -> str:
    content = object_at(event, "message").get("content")
    blocks = content if isinstance(content, list) else []
    return "".join(text_of(block.get("text") or "") for block in blocks if isinstance(block, dict))


def _retry_reason(line: bytes, reason: str | None) -> str | None:
    if reason is None and b"api_retry" not in line:  # Most lines need not be parsed.
        return None
    event = json_in(line.decode(errors="replace"), fences=False)
    if not _is_event(event):
        return reason
    if event.get("subtype") == "api_retry" and (failure := _api_failure([event])):
        return failure.message
    return reason if event["type"] == "system" else None


_STREAM = EventStream(
    key="claude-stream",
    how_to_print="run claude with -p --output-format stream-json --verbose",
    is_event=_is_event,
    read=_read,
    api_failure=_api_failure,
    resume_arguments=_resume_arguments,
    cost_is_cumulative=_cost_is_cumulative,
    retry_reason=_retry_reason,
)
FORMAT = TraceFormat("Claude Code", stream=_STREAM)
