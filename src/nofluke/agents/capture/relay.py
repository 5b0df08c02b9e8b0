"""Forwarding a request as it is, and what forwarding a model call has in common with that."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import aiohttp
from aiohttp import web
from yarl import URL

from nofluke.agents.capture.upstream import Upstream
from nofluke.core import limits
from nofluke.core.errors import NoflukeError, TryAgain, Ungraded, describe
from nofluke.core.secrets import redact
from nofluke.models.http.failures import Provider

# These describe one connection, and not the request or the reply.
_HOP_HEADERS = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "host", "expect"}
_HOP_HEADERS |= {"proxy-authorization", "proxy-authenticate", "proxy-connection", "alt-svc"}
_HANDSHAKE_HEADERS = tuple(f"sec-websocket-{name}" for name in ("key", "version", "extensions", "protocol"))
KEY_HEADERS = ("authorization", "x-api-key", "api-key")

Headers = list[tuple[str, str]]
WebSocket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


@dataclass(eq=False)
class Progress:
    """How far one request has come. Times are by `perf_counter`."""

    host: str
    is_model_call: bool = False
    started: float = field(default_factory=perf_counter)
    heard: float = field(default_factory=perf_counter)  # When the provider last sent anything.
    ended: float | None = None
    status: int | None = None  # Set once the provider has begun to reply.
    failure: Exception | None = None  # As `Provider.failure` classifies it.
    hung_up: bool = False  # The agent closed the connection.
    body_hash: int | None = None  # Equal for the attempts at one model call.


@dataclass
class Passage:
    """One request from the agent, on its way to `url` and back."""

    request: web.BaseRequest
    upstream: Upstream
    url: URL
    local_url: str  # What the agent has in place of the upstream's origin.
    session: aiohttp.ClientSession
    response: web.StreamResponse = field(default_factory=web.StreamResponse)

    def __post_init__(self) -> None:
        self.progress = Progress(self.upstream.host)

    @property
    def provider(self) -> Provider:
        key = next(filter(None, map(self.request.headers.get, KEY_HEADERS)), "").rpartition(" ")[2]
        return Provider(self.upstream.host, key, "the agent's key", "check the base URL")

    @property
    def is_websocket(self) -> bool:
        return self.request.headers.get("upgrade", "").lower() == "websocket"

    def headers(self, *left_out: str) -> Headers:
        """Return the request's headers, to send on."""
        if self.upstream.login is None:
            return _end_to_end(self.request.headers, left_out)
        headers = _end_to_end(self.request.headers, (*left_out, "authorization"))
        return [*headers, ("Authorization", self.upstream.login)]

    async def ask_for_body(self) -> None:
        """Tell a client that waits for it, as curl does, to send the body."""
        if self.request.headers.get("expect", "").lower() == "100-continue" and self.request.transport:
            self.request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def send(
        self, body: Any, headers: Headers, *, decompress: bool
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        return self.session.request(
            self.request.method,
            self.url,
            data=body,
            headers=headers,
            skip_auto_headers=() if decompress else ("Accept-Encoding",),
            auto_decompress=decompress,
            proxy=self.upstream.proxy,
            ssl=self.upstream.tls,
            allow_redirects=False,  # One could lead anywhere, with the agent's key.
        )

    async def begin_reply(self, reply: aiohttp.ClientResponse, *left_out: str) -> None:
        """Pass on the reply's status and headers."""
        self.progress.status, self.progress.heard = reply.status, perf_counter()
        self.response.set_status(reply.status, reply.reason)
        self.response.headers.extend(_end_to_end(reply.headers, left_out))
        if location := reply.headers.get("location"):
            self.response.headers["Location"] = self._location(location)
        with suppress(ConnectionError):
            await self.response.prepare(self.request)

    def _location(self, written: str) -> str:
        """Return a redirect's target for the agent. It comes back here only if it is under the base URL."""
        try:
            target = self.url.with_query(None).join(URL(written))
            is_ours = str(target.origin()) == self.upstream.origin and self.upstream.serves(target.raw_path)
        except ValueError:
            return written
        return self.local_url + target.raw_path_qs if is_ours else str(target)

    async def write(self, data: bytes) -> None:
        """Pass on a piece of the reply, if the agent is still listening."""
        if data and not self.progress.hung_up:
            with suppress(ConnectionError):
                await self.response.prepare(self.request)  # It does nothing the second time.
                await self.response.write(data)

    @contextmanager
    def forwarding(self) -> Iterator[None]:
        """Note a failure to get a whole reply, and make the agent see one too."""
        try:
            with self.provider.connecting():
                yield
        except (TryAgain, NoflukeError) as failure:
            self._fail(failure)
        except OSError as error:
            self._fail(Ungraded(f"no reply from {self.upstream.host}: {describe(error)}"))

    def _fail(self, failure: Exception) -> None:
        self.progress.failure = failure
        if not self.response.prepared:
            self.response = refusal(502, str(failure))
        elif self.request.transport is not None:
            self.request.transport.close()  # Ending the body normally would pass it off as complete.


def refusal(status: int, reason: str) -> web.Response:
    """Return an error of the pass-through's own, in the shape that OpenAI and Anthropic share."""
    error = {"type": "nofluke_error", "message": redact(f"nofluke's capture: {reason}")}
    return web.json_response({"type": "error", "error": error}, status=status)


def _end_to_end(headers: Mapping[str, str], left_out: tuple[str, ...]) -> Headers:
    named = [name.strip() for name in headers.get("connection", "").lower().split(",")]
    dropped = _HOP_HEADERS.union(named, left_out)
    return [(name, value) for name, value in headers.items() if name.lower() not in dropped]


async def relay(passage: Passage) -> web.StreamResponse:
    """Forward a request and its reply byte for byte, as they arrive."""
    with passage.forwarding():
        if passage.is_websocket:
            await _relay_websocket(passage)
        else:
            await _relay_http(passage)
    return passage.response


async def _relay_http(passage: Passage) -> None:
    request, progress = passage.request, passage.progress
    await passage.ask_for_body()
    body = request.content.iter_any() if request.body_exists else None
    async with passage.send(body, passage.headers(), decompress=False) as reply:
        if reply.status >= 400:  # Its body may be compressed, so the status alone decides.
            progress.failure = passage.provider.failure(reply.status, reply.headers, "")
        await passage.begin_reply(reply)
        async for chunk in reply.content.iter_any():
            progress.heard = perf_counter()
            await passage.write(chunk)


async def _relay_websocket(passage: Passage) -> None:
    offered = passage.request.headers.get("sec-websocket-protocol", "").replace(",", " ").split()
    try:
        theirs = await passage.session.ws_connect(
            passage.url,
            headers=passage.headers(*_HANDSHAKE_HEADERS),
            protocols=offered,
            proxy=passage.upstream.proxy,
            ssl=passage.upstream.tls,
            max_msg_size=limits.CAPTURED_BYTES,
        )
    except aiohttp.WSServerHandshakeError as error:  # A client may then fall back to HTTP.
        passage.response = refusal(max(error.status, 400), f"{passage.upstream.host} refused a WebSocket")
        return
    passage.progress.status = 101
    chosen = [theirs.protocol] if theirs.protocol else []
    passage.response = ours = web.WebSocketResponse(protocols=chosen, max_msg_size=limits.CAPTURED_BYTES)
    async with theirs:
        await ours.prepare(passage.request)
        await asyncio.gather(_pass_messages(ours, theirs), _pass_messages(theirs, ours))


async def _pass_messages(source: WebSocket, target: WebSocket) -> None:
    with suppress(ConnectionError):
        async for message in source:
            if message.type is aiohttp.WSMsgType.TEXT:
                await target.send_str(message.data)
            elif message.type is aiohttp.WSMsgType.BINARY:
                await target.send_bytes(message.data)
    await target.close()
