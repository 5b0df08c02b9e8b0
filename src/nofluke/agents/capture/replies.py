"""Reading the requests and replies of the three APIs that are captured."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from nofluke.agents.capture.streams import (
    Event,
    Joined,
    events_in,
    join_chat,
    join_messages,
    join_responses,
)
from nofluke.core.data import to_data
from nofluke.core.trace import ToolCall
from nofluke.models.chat import Ending, ending_of
from nofluke.models.openai.completions import usage_in
from nofluke.traces.blocks import block_type
from nofluke.traces.calls import BadTranscript, object_at
from nofluke.traces.formats.chat import add_blocks, add_chat_message
from nofluke.traces.formats.openai_responses import FORMAT as RESPONSES_FORMAT
from nofluke.traces.messages import calls_of_message, text_of_message
from nofluke.traces.metrics import TOKEN_COUNTS, metric_or_none, read_usage
from nofluke.traces.prices import TokenCounts
from nofluke.traces.transcript import ToolResult, Transcript

UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)  # What odd JSON raises.


@dataclass
class Said:
    """What a model's reply holds."""

    text: str
    calls: list[ToolCall]
    usage: TokenCounts | None
    finish_reason: Any
    model: str | None = None
    is_finished: bool = True

    @property
    def ending(self) -> Ending:
        return ending_of(str(self.finish_reason or "stop"))


class Api(NamedTuple):
    history_key: str  # The field of a request that holds the conversation.
    read: Callable[[dict[str, Any]], Said]
    join: Callable[[list[Event]], Joined]


class ReportedError(Exception):
    """A reply began with status 200, and then held this error."""

    def __init__(self, body: dict[str, Any]) -> None:
        self.body = body


def _read_chat(body: dict[str, Any]) -> Said:
    choice = body["choices"][0]
    if choice.get("error") or choice.get("finish_reason") == "error":
        raise ReportedError({"error": choice.get("error") or "the reply broke off"})
    message = choice.get("message") or {}
    usage = usage_in(body.get("usage"), "prompt_tokens", "completion_tokens")
    return Said(text_of_message(message), calls_of_message(message), usage, choice.get("finish_reason"))


def _read_response(body: dict[str, Any]) -> Said:
    if body.get("background") and body.get("status") in ("queued", "in_progress"):
        raise BadTranscript("it was made in the background")
    transcript = Transcript()
    assert RESPONSES_FORMAT.add_message is not None
    for item in body["output"]:
        if item["type"] == "message":
            transcript.add_text("assistant", text_of_message(item))
        elif RESPONSES_FORMAT.is_message(item):
            RESPONSES_FORMAT.add_message(transcript, item)
    # A hosted tool has run already, and no request will bring its result.
    hosted = {item.get("id"): item.get("status") for item in body["output"] if not item.get("call_id")}
    for call in transcript.calls:
        if call.result is None and call.id in hosted:
            call.result = hosted[call.id]
    usage = usage_in(body.get("usage"), "input_tokens", "output_tokens")
    reason = object_at(body, "incomplete_details").get("reason")
    return Said(transcript.trace.output, transcript.calls, usage, reason)


def _read_message(body: dict[str, Any]) -> Said:
    transcript, counted = Transcript(), read_usage(body.get("usage"))
    add_blocks(transcript, "assistant", body["content"])
    usage = None
    if counted.input_tokens and counted.output_tokens is not None:
        for_an_hour = object_at(body["usage"], "cache_creation").get("ephemeral_1h_input_tokens")
        counts = {name: getattr(counted, name) for name in TOKEN_COUNTS}
        usage = TokenCounts(**counts, cache_write_1h_tokens=metric_or_none("input_tokens", for_an_hour))
    return Said(transcript.trace.output, transcript.calls, usage, body.get("stop_reason"))


CHAT = Api("messages", _read_chat, join_chat)
RESPONSES = Api("input", _read_response, join_responses)
MESSAGES = Api("messages", _read_message, join_messages)


def api_at(path: str, provider: str) -> Api | None:
    """Return the API that a path belongs to, or None if it is not captured."""
    path = path.rstrip("/")
    if path.endswith("/chat/completions"):
        return CHAT
    if path.endswith("/responses"):
        return RESPONSES
    # OpenAI has paths that end in /messages too, for threads and stored completions.
    if path.endswith("/messages" if provider == "anthropic" else "/v1/messages"):
        return MESSAGES
    return None


def read_reply(api: Api, text: str) -> Said:
    """Read the body of a reply with status 200. Raise ReportedError, or one of UNREADABLE."""
    text = text.removeprefix("\ufeff")
    if text.lstrip().startswith("{"):  # Servers label streams carelessly, so the body decides.
        body, is_finished = json.loads(text), True
    elif events := list(events_in(text)):
        for event in events:
            _raise_reported(event)
        body, is_finished = api.join(events)
    else:
        raise BadTranscript("it is neither JSON nor a stream of events")
    _raise_reported(body)
    said = api.read(to_data(body, lenient=True))
    said.is_finished = is_finished
    said.model = body["model"] if isinstance(body.get("model"), str) else None
    return said


def _raise_reported(body: dict[str, Any]) -> None:
    if body.get("error") or "error" in (body.get("type"), body.get("object")):
        raise ReportedError(body)


def new_results(api: Api, request: dict[str, Any], seen: set[tuple[int, str]]) -> list[ToolResult]:
    """Return the tools' results that a request gives the model, the newest first, and add them to `seen`.

    Requests repeat the conversation, and some servers reuse ids, so an old result must not count again.
    """
    history, found, is_after_last_reply = request.get(api.history_key), [], True
    for position, item in reversed(list(enumerate(history if isinstance(history, list) else []))):
        if not isinstance(item, dict):
            continue
        if item.get("role") == "assistant" or block_type(item).endswith("_call"):
            is_after_last_reply = False
            continue
        for result in reversed(_results_of(item)):
            if is_after_last_reply or (position, str(result.call_id)) not in seen:
                found.append(result)
            seen.add((position, str(result.call_id)))
    return found


def _results_of(item: dict[str, Any]) -> list[ToolResult]:
    transcript, content = Transcript(), item.get("content")  # It has no calls, so no result is matched.
    assert RESPONSES_FORMAT.add_message is not None
    if item.get("role") in ("tool", "function"):
        add_chat_message(transcript, item)
    elif block_type(item).endswith("_call_output"):
        RESPONSES_FORMAT.add_message(transcript, item)
    elif isinstance(content, list):
        add_blocks(transcript, None, [block for block in content if block_type(block) == "tool_result"])
    return transcript.unmatched_results
