"""Finding in Claude Code's stream that it was the API, and not the agent, that failed."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from nofluke.core.data import clip, text_of
from nofluke.traces.formats.claude_code import is_claude_event

_LOG_IN = "log in to Claude Code, or set ANTHROPIC_API_KEY"
_ADD_CREDIT = "add credit"
_NAME_A_MODEL = "check the model's name"
# By the `error` of an assistant message, and by HTTP status.
_FIXES: dict[object, str] = {
    "authentication_failed": _LOG_IN,
    "oauth_org_not_allowed": _LOG_IN,
    "cloud_credential_error": "check the credentials for your cloud provider",
    "account_on_hold": "check the account",
    "verification_required": "check the account",
    "billing_error": _ADD_CREDIT,
    "model_not_found": _NAME_A_MODEL,
    401: _LOG_IN,
    402: _ADD_CREDIT,
    403: _LOG_IN,
    404: _NAME_A_MODEL,
}
_OUTAGES = ("rate_limit", "overloaded", "server_error")
# A lost connection has the error `unknown` and no status, so only its words tell.
_NO_CONNECTION = re.compile(r"API Error.*(connect|timed out|timeout)|Request timed out", re.I)


class ApiFailure(NamedTuple):
    said: str
    fix: str | None  # None for an outage, which the user cannot mend.


def claude_api_failure(events: Iterable[Any]) -> ApiFailure | None:
    """Return the failure of the API that ended the stream.

    One that Claude Code got over does not count, nor does a request that the API refused as invalid.
    """
    failed: dict[str, Any] = {}  # The last word from the API, if that was an error.
    result: dict[str, Any] = {}
    for event in filter(is_claude_event, events):
        if event["type"] == "result":
            result = event
        elif event.get("subtype") == "api_retry":
            failed = event
        elif event["type"] == "assistant" and not event.get("parent_tool_use_id"):
            failed, result = event if event.get("error") else {}, {}
    words, ending = _words(failed), text_of(result.get("subtype") or "success")
    answer = text_of(result.get("result") or "")
    has_answered = (
        result and ending == "success" and not result.get("is_error") and (not words or answer != words)
    )
    if has_answered or ending.startswith("error_max"):
        return None
    kind, words = text_of(failed.get("error") or ""), answer or words
    status = result.get("api_error_status") or failed.get("error_status")
    status = status if isinstance(status, int) else None
    detail = clip(" ".join(words.split()), 300) or " ".join(map(str, filter(None, (status, kind))))
    if fix := _FIXES.get(kind) or _FIXES.get(status):
        return ApiFailure(f"Claude Code cannot use its API: {detail}", fix)
    if status is not None:
        is_outage = status in (408, 409, 429) or status >= 500
    else:
        is_retrying = failed.get("subtype") == "api_retry"
        is_outage = (
            kind in _OUTAGES or is_retrying or (kind == "unknown" and bool(_NO_CONNECTION.match(words)))
        )
    return ApiFailure(f"Claude Code's API failed: {detail}", None) if is_outage else None


def _words(event: dict[str, Any]) -> str:
    message = event.get("message")
    content = message.get("content") if isinstance(message, dict) else None
    blocks = content if isinstance(content, list) else []
    return "".join(text_of(block.get("text") or "") for block in blocks if isinstance(block, dict))
