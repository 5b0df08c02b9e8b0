"""An HTTP service's reply to a trace."""

from contextlib import suppress

import aiohttp

from nofluke.agents.replies.fields import ReplyFields
from nofluke.agents.replies.streams import json_lines_of, raise_reported_error, read_stream
from nofluke.core.data import UNSET, json_in, quoted, to_data
from nofluke.core.errors import AgentError
from nofluke.core.protocols import TrialContext
from nofluke.models.http.endpoint import body_of
from nofluke.models.http.events import StreamEvent, events_of

_JSON_LINES = ("ndjson", "jsonl", "jsonlines", "json-lines", "json-seq", "stream+json")


async def read_reply(response: aiohttp.ClientResponse, fields: ReplyFields, context: TrialContext) -> None:
    if response.content_type == "text/event-stream":
        return await _read_events(response, fields, context)
    reply = text = await body_of(response)
    is_json = text and response.content_type.endswith(("/json", "+json"))
    # Some services send JSON lines under the type of one JSON value, or of text.
    if response.content_type.endswith(_JSON_LINES) or (
        (is_json or fields.output_at) and _has_json_lines(text)
    ):
        return read_stream(json_lines_of(text), fields, context)
    if is_json and (reply := json_in(text, fences=False)) is UNSET:
        raise AgentError(f"the reply is labelled JSON, but is not valid JSON: {quoted(text)}")
    return fields.fill(to_data(reply, lenient=True), context)


def _has_json_lines(text: str) -> bool:
    first, _, rest = text.strip().partition("\n")
    return rest.lstrip().startswith("{") and isinstance(json_in(first, fences=False), dict)


async def _read_events(response: aiohttp.ClientResponse, fields: ReplyFields, context: TrialContext) -> None:
    events: list[StreamEvent] = []
    try:
        async for event in events_of(response):
            raise_reported_error(event)
            is_whole = event.data == "[DONE]" or isinstance(json_in(event.data, fences=False), dict)
            if event.is_cut and not is_whole and response.content_length is None:
                raise AgentError(f"the stream ended in the middle of an event: {quoted(event.data)}")
            events.append(event)
    except BaseException:
        with suppress(AgentError):  # Keep what came before the error or the timeout.
            read_stream(events, fields, context)
        raise
    read_stream(events, fields, context)
