"""Putting a streamed reply together, into the body that the same call would have had unstreamed."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from nofluke.traces.calls import object_at, objects_at

_DATA = re.compile(r"^data: ?(.*?)\r?$", re.M)
_HAS_CHOICES = re.compile(rb'"choices"\s*:\s*\[\s*\{')
_HAS_USAGE = re.compile(rb'"usage"\s*:\s*\{')
_LAST_OF_RESPONSES = ("response.completed", "response.incomplete", "response.failed")
_DONE = {"type": "[DONE]"}

Event = dict[str, Any]


class Joined(NamedTuple):
    body: dict[str, Any]
    is_finished: bool  # The model had ended its reply.


def events_in(text: str) -> Iterator[Event]:
    """Yield the JSON objects of an event stream. One that is cut short at the end is left out."""
    pending = ""
    for line in _DATA.findall(text):
        if line.strip() == "[DONE]":
            yield _DONE
            continue
        try:
            event, pending = json.loads(pending + line), ""
        except ValueError:
            if pending or line.startswith("{"):  # An object may go on in the next line.
                pending += line
            continue
        if isinstance(event, dict):
            yield event


def join_chat(events: list[Event]) -> Joined:
    """Join the chunks of Chat Completions. Only the first choice is read."""
    body: dict[str, Any] = {}
    texts, calls, reason = [], _ChatCalls(), None
    for event in events:
        body |= {key: event[key] for key in ("model", "usage") if event.get(key)}
        for choice in objects_at(event, "choices"):
            if choice.get("index"):
                continue
            delta = object_at(choice, "delta")
            if isinstance(delta.get("content"), str):
                texts.append(delta["content"])
            for piece in objects_at(delta, "tool_calls"):
                calls.add(piece)
            if delta.get("function_call"):
                calls.add({"function": delta["function_call"]})
            reason = choice.get("finish_reason") or reason
    message = {"role": "assistant", "content": "".join(texts), "tool_calls": calls.whole}
    body["choices"] = [{"message": message, "finish_reason": reason}]
    return Joined(body, reason is not None or _DONE in events)


class _ChatCalls:
    """Collects the pieces of tool calls. Some servers give no `index`, or the same one to every call."""

    def __init__(self) -> None:
        self.whole: list[dict[str, Any]] = []
        self._by_index: dict[Any, dict[str, Any]] = {}

    def add(self, piece: dict[str, Any]) -> None:
        call, fields = self._by_index.get(piece.get("index")), object_at(piece, "function", "custom")
        if call is None or (fields.get("name") and _is_another(call, piece)):
            call = {"id": piece.get("id"), "type": piece.get("type"), "name": None, "arguments": ""}
            self.whole.append(call)
            self._by_index[piece.get("index")] = call
        call["name"] = call["name"] or fields.get("name")
        more = fields.get("arguments") or fields.get("input") or ""
        call["arguments"] += more if isinstance(more, str) else json.dumps(more)
        call["input"] = call["arguments"]  # Where a custom tool has its text.


def _is_another(call: dict[str, Any], piece: dict[str, Any]) -> bool:
    """Tell whether a piece with a name begins a new call. Some servers repeat the name in every piece."""
    fields = object_at(piece, "function", "custom")
    if call["name"] not in (None, fields["name"]):
        return True
    if not call["arguments"]:
        return bool(piece.get("id") and call["id"]) and piece["id"] != call["id"]
    is_new = fields.get("arguments") or piece.get("id") not in (None, "", call["id"])
    return bool(is_new) and _is_json(call["arguments"])


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def join_responses(events: list[Event]) -> Joined:
    """Return the response of the last event. Some servers leave its items out, having sent each before."""
    body: dict[str, Any] = {}
    items, is_finished = [], False
    for event in events:
        body = object_at(event, "response") or body
        is_finished |= event.get("type") in _LAST_OF_RESPONSES
        if event.get("type") == "response.output_item.done":
            items.append(event["item"])
    return Joined(body | {"output": body.get("output") or items}, is_finished)


def join_messages(events: list[Event]) -> Joined:
    """Join the events of Anthropic's Messages."""
    body: dict[str, Any] = {"role": "assistant"}
    blocks: dict[Any, dict[str, Any]] = {}
    usage, is_finished = {}, False
    for event in events:
        kind, delta = event.get("type"), object_at(event, "delta")
        if kind == "message_start":
            body |= event["message"]
            usage = object_at(body, "usage") | {"output_tokens": None}  # That count is not yet the total.
            blocks = {f"first {index}": block for index, block in enumerate(objects_at(body, "content"))}
        elif kind == "content_block_start":
            blocks[event["index"]] = dict(event["content_block"])
        elif kind == "content_block_delta":
            _add_delta(blocks[event["index"]], delta)
        elif kind == "message_delta":
            body["stop_reason"] = delta.get("stop_reason")
            usage |= {key: value for key, value in object_at(event, "usage").items() if value is not None}
        is_finished |= kind == "message_stop" or bool(body.get("stop_reason"))
    return Joined(body | {"content": list(blocks.values()), "usage": usage}, is_finished)


def _add_delta(block: dict[str, Any], delta: dict[str, Any]) -> None:
    if delta.get("type") == "text_delta":
        block["text"] = block.get("text", "") + delta["text"]
    elif delta.get("type") == "input_json_delta" and delta["partial_json"]:
        so_far = block.get("input")
        block["input"] = (so_far if isinstance(so_far, str) else "") + delta["partial_json"]


class UsageFilter:
    """Takes the chunk that holds only `usage` out of a chat stream, for an agent that did not ask for it.

    That chunk has no choices, so code that reads `choices[0]` would fail on it.
    """

    def __init__(self) -> None:
        self.rest = bytearray()  # The start of a line, which no client could use yet.
        self._dropped_last = False

    def passed(self, chunk: bytes) -> bytes:
        """Return the whole lines that may now go to the agent."""
        self.rest += chunk
        if b"\n" not in chunk:
            return b""
        *lines, self.rest = self.rest.split(b"\n")
        return b"".join([line + b"\n" for line in lines if self._keeps(line)])

    def _keeps(self, line: bytearray) -> bool:
        ends_dropped_event = self._dropped_last and not line.strip()
        self._dropped_last = line.startswith(b"data:") and _holds_only_usage(line)
        return not (self._dropped_last or ends_dropped_event)


def _holds_only_usage(line: bytearray) -> bool:
    if not _HAS_USAGE.search(line) or b'"error"' in line:
        return False
    return not _HAS_CHOICES.search(line)
