"""The pass-through's server, which has one port for a run and secret paths for each agent process."""

import asyncio
import logging
import secrets
import socket
from collections.abc import Awaitable, Callable, Mapping

import aiohttp
from aiohttp import web

from nofluke.agents.capture.relay import Passage, refusal, relay
from nofluke.agents.capture.upstream import LOOPBACK, Upstream, proxy_exemption, upstreams_in
from nofluke.core.parts import Workspace

Handler = Callable[[Passage], Awaitable[web.StreamResponse]]

_IDLE_SECONDS = 4.0  # Many servers close an idle connection after five, and a POST on it would be lost.
_logger = logging.Logger("nofluke.capture")  # Outside the tree of loggers: its lines would quote requests.
_logger.addHandler(logging.NullHandler())


class PassThrough:
    """Listens on loopback, and hands each request to the line that its path names."""

    def __init__(self) -> None:
        self.routes: dict[str, tuple[Line, Upstream]] = {}  # By the first step of the path.
        self.url = ""
        self._starting: asyncio.Task[None] | None = None

    async def start(self, workspace: Workspace) -> None:
        """Start listening, unless that is done, until the run ends. Raise OSError if it cannot."""
        if self._starting is None:
            listener = socket.create_server((LOOPBACK, 0), backlog=socket.SOMAXCONN)
            self.url = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
            self._starting = asyncio.create_task(self._listen(listener))
            workspace.cleanup.push_async_callback(self._stop)
        await asyncio.shield(self._starting)

    async def _listen(self, listener: socket.socket) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=20),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("User-Agent", "Accept", "Content-Type"),
            middlewares=(_without_websocket_redirects,),
        )
        server = web.Server(
            self._handle, handler_cancellation=True, auto_decompress=False, access_log=None, logger=_logger
        )
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.SockSite(self._runner, listener, backlog=socket.SOMAXCONN).start()

    async def _stop(self) -> None:
        assert self._starting is not None
        await self._starting
        self._starting = None
        await self._runner.cleanup()
        await self._session.close()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        token, slash, rest = request.rel_url.raw_path.removeprefix("/").partition("/")
        if token not in self.routes:
            return refusal(404, "this is not the address of a trial that is running")
        line, upstream = self.routes[token]
        if not upstream.serves(slash + rest):
            return refusal(404, "this path is outside the base URL")
        if line.handler is None:
            return refusal(404, "the trial that made this call has ended")
        url = upstream.url_of(slash + rest, request.rel_url.raw_query_string)
        return await line.handler(Passage(request, upstream, url, f"{self.url}/{token}", self._session))


class Line:
    """The secret addresses of one agent process, which lead to the trial that it is working on.

    A command has a line for one trial. A Python worker keeps its line, as its client may be made only once.
    """

    def __init__(self, server: PassThrough) -> None:
        self.handler: Handler | None = relay  # Until a trial takes over, since an import may make a call.
        self._server = server
        self._tokens: dict[Upstream, str] = {}

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return what to add to an agent's environment, so that its model calls come here."""
        urls = {name: self._url_for(upstream) for name, upstream in upstreams_in(environment).items()}
        return urls | proxy_exemption(environment)

    def _url_for(self, upstream: Upstream) -> str:
        if upstream not in self._tokens:
            self._tokens[upstream] = secrets.token_hex(16)
            self._server.routes[self._tokens[upstream]] = self, upstream
        # The path is kept, because some clients look for /v1 at its end.
        return f"{self._server.url}/{self._tokens[upstream]}{upstream.path}"

    def close(self) -> None:
        while self._tokens:
            del self._server.routes[self._tokens.popitem()[1]]


async def _without_websocket_redirects(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Refuse the redirect of a handshake, which aiohttp would follow to any host."""
    reply = await send(request)
    if "upgrade" in request.headers and 300 <= reply.status < 400:
        reply.close()
        raise aiohttp.WSServerHandshakeError(reply.request_info, (), status=reply.status)
    return reply


async def open_line(workspace: Workspace) -> Line:
    """Return a new line to the run's pass-through. Raise OSError if that cannot be started."""
    server = workspace.once("pass-through", PassThrough)
    await server.start(workspace)
    return Line(server)
