"""Forwarding one model call, or answering it with a stored reply, and reading what passes."""

import json
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import aiohttp
from aiohttp import web

from nofluke.agents.capture.outages import blames_provider
from nofluke.agents.capture.relay import Passage, Progress, refusal
from nofluke.agents.capture.replies import (
    CHAT,
    UNREADABLE,
    Api,
    ReportedError,
    Said,
    new_results,
    read_reply,
)
from nofluke.agents.capture.streams import UsageFilter
from nofluke.core import limits
from nofluke.core.call_log import RawReply
from nofluke.core.data import clip, structured
from nofluke.core.errors import AgentError, TryAgain
from nofluke.core.model_calls import ModelCall, ModelCalls
from nofluke.core.protocols import TrialContext
from nofluke.core.secrets import hide_in_url
from nofluke.models.http.failures import status_within
from nofluke.traces.calls import object_at
from nofluke.traces.metrics import TOKEN_COUNTS, CallUsage, listed_price
from nofluke.traces.prices import Price, listed_cost
from nofluke.traces.transcript import ToolResult

# Besides the address and the body, these can change the reply, or whether the agent waits for it.
_DECIDING_HEADERS = (
    *("anthropic-version", "anthropic-beta", "openai-beta"),
    *("x-stainless-timeout", "x-stainless-read-timeout"),
)
_BODY_HEADERS = ("content-length", "content-encoding")
_LAST_EVENTS = 4  # In any API's stream, these include all that tell the agent that the reply has ended.
_ABOUT_CONTENT = re.compile(rb"content_filter|content_policy|context_length|invalid_prompt")
_LIMIT = f"the limit of {limits.CAPTURED_BYTES // limits.MB} MB"


@dataclass(eq=False)
class Observed:
    """What one attempt at a model call adds to the trace."""

    progress: Progress
    results: list[ToolResult] = field(default_factory=list)
    said: Said | None = None
    usage: CallUsage = field(default_factory=CallUsage)
    unknown: str | None = None  # Why there is no telling what the model said.


def _before_last_events(stream: bytes) -> bytes:
    ends = [blank_line.end() for blank_line in re.finditer(rb"\r?\n\r?\n", stream)]
    return stream[: ends[-_LAST_EVENTS - 1]] if len(ends) > _LAST_EVENTS else b""


class ModelCallRelay:
    """Carries one request to Chat Completions, Responses or Messages."""

    def __init__(self, passage: Passage, api: Api, context: TrialContext, price: Price | None) -> None:
        self.observed = Observed(passage.progress)
        self._passage, self._api, self._context, self._price = passage, api, context, price
        self._request: dict[str, Any] = {}
        self._filter: UsageFilter | None = None
        self._reply, self._content_type = bytearray(), ""
        self._seen = 0  # How many bytes of the reply came before the agent hung up.

    async def run(self, seen_results: set[tuple[int, str]]) -> web.StreamResponse:
        passage, log = self._passage, self._context.model_calls
        sent = await self._receive()
        if sent is None:
            passage.progress.status = 413
            passage.progress.failure = AgentError(f"the request is over {_LIMIT}")
            return refusal(413, str(passage.progress.failure))
        self._read_request(sent, seen_results)
        call = await log.begin(self._target(), self._request or sent, self._context) if log else None
        try:
            if log and call and call.stored:
                await self._replay(log, call, call.stored)
            else:
                with passage.forwarding():
                    await self._forward(sent)
        finally:
            is_whole = self._read_reply()
            if log and call:
                self._record(log, call, is_whole)
        return passage.response

    def _record(self, log: ModelCalls, call: ModelCall, is_whole: bool) -> None:
        progress, usage = self._passage.progress, self.observed.usage
        is_refusal = progress.failure is not None and not blames_provider(progress)
        if progress.status is None or not (is_whole or is_refusal):
            gave_up = progress.hung_up and progress.status is None and not progress.failure
            log.end(call, None, cost=0.0 if progress.failure else usage.cost, abandoned=gave_up)
            return
        tokens = (usage.input_tokens or 0) + (usage.output_tokens or 0)
        reading = perf_counter() - progress.heard  # A replay reads the reply again.
        log.end(
            call, self._raw_reply(), cost=0.0 if is_refusal else usage.cost, tokens=tokens, waited=reading
        )

    async def _receive(self) -> bytes | None:
        """Return the request's body, or None if it is too large."""
        await self._passage.ask_for_body()
        body = bytearray()
        async for chunk in self._passage.request.content.iter_any():
            body += chunk
            if len(body) > limits.CAPTURED_BYTES:
                return None
        return bytes(body)

    def _read_request(self, sent: bytes, seen_results: set[tuple[int, str]]) -> None:
        self._passage.progress.body_hash = hash(sent)
        with suppress(*UNREADABLE, zlib.error):  # The provider is the one to refuse a bad request.
            if self._passage.request.headers.get("content-encoding", "").lower() in ("gzip", "deflate"):
                sent = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(sent, limits.CAPTURED_BYTES)
            self._request = {**json.loads(sent)}
            self.observed.results = new_results(self._api, self._request, seen_results)
        is_chat_stream = self._api is CHAT and self._request.get("stream") is True
        if is_chat_stream and not object_at(self._request, "stream_options").get("include_usage"):
            self._filter = UsageFilter()

    def _target(self) -> str:
        """Return all that can change the reply apart from the body, without credentials."""
        url, headers = self._passage.url, self._passage.request.headers
        address = hide_in_url(str(url)) if url.raw_query_string else str(url)
        return " ".join(
            [address, *(f"{name}={headers[name]}" for name in _DECIDING_HEADERS if name in headers)]
        )

    async def _replay(self, log: ModelCalls, call: ModelCall, stored: RawReply) -> None:
        passage, reply = self._passage, stored.body.encode(errors="surrogatepass")
        body = (
            self._filter.passed(reply) + self._filter.rest if self._filter and stored.status == 200 else reply
        )
        passage.response.set_status(stored.status)
        passage.response.headers["Content-Type"] = stored.content_type
        passage.response.content_length = len(body)
        early = b""
        if log.in_real_time and "event-stream" in stored.content_type:
            # An agent reads a live stream while the model writes it, so that work is not extra time.
            early = _before_last_events(body)
            await passage.write(early)
        await log.wait_for(call, self._context)
        passage.progress.status, passage.progress.heard = stored.status, perf_counter()
        self._reply += reply
        self._seen = len(reply)
        await passage.write(body[len(early) :])

    async def _forward(self, sent: bytes) -> None:
        passage = self._passage
        takes_option: dict[tuple[str, str], bool] = self._context.workspace.once("stream_options", dict)
        model = passage.upstream.origin, str(self._request.get("model"))
        if self._filter and takes_option.get(model, True):
            # A chat stream counts its tokens only on request. Not every server knows that option.
            options = object_at(self._request, "stream_options") | {"include_usage": True}
            body = json.dumps(self._request | {"stream_options": options}).encode()
            headers = passage.headers("accept-encoding", *_BODY_HEADERS)
            async with passage.send(body, headers, decompress=True) as reply:
                if reply.status == 200:
                    takes_option[model] = True
                if reply.status not in (400, 422):
                    return await self._pass_on(reply)
                # Sending it again after any other refusal would give the agent a second chance.
                start = await reply.content.readany()
                if b"stream_options" not in start and (model in takes_option or _ABOUT_CONTENT.search(start)):
                    return await self._pass_on(reply, start)
        # Without the agent's Accept-Encoding, the reply comes in a form that can be read here.
        async with passage.send(sent, passage.headers("accept-encoding"), decompress=True) as reply:
            if self._filter and reply.status == 200:
                takes_option.setdefault(model, False)
            return await self._pass_on(reply)

    async def _pass_on(self, reply: aiohttp.ClientResponse, start: bytes = b"") -> None:
        """Pass a reply on to the agent. `start` is what has been read of it already."""
        passage, progress = self._passage, self._passage.progress
        self._content_type = reply.headers.get("content-type", "application/json")
        if reply.status != 200:
            self._filter = None
        is_changed = self._filter or "content-encoding" in reply.headers
        await passage.begin_reply(reply, *(_BODY_HEADERS if is_changed else ()))
        self._reply += start
        await passage.write(start)
        async for chunk in reply.content.iter_any():
            progress.heard = perf_counter()
            if len(self._reply) <= limits.CAPTURED_BYTES:
                self._reply += chunk
            if not progress.hung_up:
                self._seen = len(self._reply)
            await passage.write(self._filter.passed(chunk) if self._filter else chunk)
        if self._filter:
            await passage.write(bytes(self._filter.rest))

    def _raw_reply(self) -> RawReply:
        status = self._passage.progress.status or 200
        return RawReply(self._reply.decode(errors="replace"), self._content_type, status)

    def _read_reply(self) -> bool:
        """Note what the reply holds, or how it failed. Tell whether the agent got a whole reply."""
        passage, progress = self._passage, self._passage.progress
        status, headers = progress.status, passage.response.headers
        if status is None:
            return False
        if status >= 400:
            progress.failure = passage.provider.failure(status, headers, structured(self._raw_reply().body))
        elif status >= 300:
            if not headers.get("location", "").startswith(passage.local_url):
                self.observed.unknown = f"{progress.host} redirected it; set the base URL to the new address"
        elif len(self._reply) > limits.CAPTURED_BYTES:
            self.observed.unknown = f"its reply is over {_LIMIT}"
        else:
            return self._read_success()
        return False

    def _read_success(self) -> bool:
        progress, text = self._passage.progress, self._raw_reply().body
        try:
            said = read_reply(self._api, text)
        except ReportedError as error:
            progress.failure = self._passage.provider.failure(status_within(error.body), {}, error.body)
            return False
        except UNREADABLE as error:
            if not progress.failure and not progress.hung_up:
                self.observed.unknown = f"its reply cannot be read ({clip(str(error), 120)})"
                return progress.status == 200
            return False
        if said.is_finished:
            progress.failure = None  # Losing the connection after the last event loses nothing.
        elif not progress.hung_up:
            progress.failure = progress.failure or TryAgain(f"{progress.host} broke off its reply")
        if progress.failure:
            return False
        self.observed.said, self.observed.usage = said, self._usage_of(said)
        seen = said if self._seen == len(self._reply) else self._read_until_hang_up()
        if seen is None or not seen.is_finished:  # The agent cannot have acted on calls that it did not get.
            said.calls = [call for call in seen.calls if call.invalid_args is None] if seen else []
            return False
        return True

    def _read_until_hang_up(self) -> Said | None:
        """Read the part of a stream that the agent got. It may have left only the token counts unread."""
        try:
            return read_reply(self._api, self._reply[: self._seen].decode(errors="replace"))
        except UNREADABLE:
            return None

    def _usage_of(self, said: Said) -> CallUsage:
        upstream, asked_for = self._passage.upstream, self._request.get("model")
        model = said.model or (asked_for if isinstance(asked_for, str) else None)
        if said.usage is None:
            return CallUsage(model)
        usage = CallUsage(model, upstream.provider, *(getattr(said.usage, name) for name in TOKEN_COUNTS))
        if self._price is not None:
            usage.cost = self._price.cost_of(said.usage)
        elif model is not None:
            cost = listed_cost(said.usage, model, upstream.provider, upstream.origin + upstream.path)
            usage.cost = listed_price(usage) if cost is None else cost
        return usage
