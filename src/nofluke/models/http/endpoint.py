"""Sending POST requests and reading their bodies, for every agent and model that uses HTTP."""

import re
from base64 import b64encode
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any
from urllib.parse import unquote, urlsplit, urlunsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from nofluke.core import limits
from nofluke.core.errors import AgentError, NoflukeError
from nofluke.core.parts import Workspace
from nofluke.core.secrets import hide, hide_in_url

CONNECTION_ERRORS = (aiohttp.ClientError, TimeoutError)  # What a request raises when no whole reply comes.


class Endpoint:
    """A URL that has passed `check_url`, and its headers. `public` is the URL without its secrets."""

    def __init__(self, url: str, headers: Mapping[str, str], *, keep_alive: bool = True) -> None:
        self.public = hide_in_url(url)
        parts = urlsplit(url)
        self.host = parts.netloc.rpartition("@")[2]
        self._url = urlunsplit(parts._replace(netloc=self.host))
        self._scheme, self._keep_alive = parts.scheme, keep_alive
        self.headers = {"content-type": "application/json"} | {k.lower(): v for k, v in headers.items()}
        if parts.username is not None:
            login = b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
            hide(login)
            self.headers["authorization"] = f"Basic {login}"

    def post(
        self, body: bytes, workspace: Workspace, query: Mapping[str, str] | None = None
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        # A redirect would carry the keys to another host, or turn the POST into a GET.
        return _session(workspace, self._keep_alive).post(
            self._url,
            data=body,
            params=query,
            headers=self.headers,
            proxy=workspace.once(("proxy", self._scheme, self.host), self._find_proxy),
            allow_redirects=False,
        )

    def _find_proxy(self) -> str | None:
        """Return the proxy for this host. aiohttp's `trust_env` would use a thread for every request."""
        proxy = None if proxy_bypass(self.host) else getproxies().get(self._scheme)
        if proxy:
            hide_in_url(proxy := proxy if "://" in proxy else f"http://{proxy}")
        return proxy


def check_url(url: str, setting: str) -> str:
    """Return an HTTP or HTTPS URL without surrounding spaces, or raise an error that names `setting`."""
    try:
        parts = urlsplit(url := url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        valid = valid and url.isprintable() and " " not in parts.netloc
    except ValueError:
        valid = False
    if not valid:
        shown = re.sub(r"(?<=\?).*|[^/]*(?:/[^/].*)?(?=@)", "...", url)  # Wherever a secret could be.
        raise NoflukeError(f"{setting} is not a URL: {shown!r}", "write it like http://127.0.0.1:8000/v1")
    return url


def _session(workspace: Workspace, keep_alive: bool) -> aiohttp.ClientSession:
    sessions: dict[bool, Any] = workspace.once("http sessions", dict)
    if keep_alive not in sessions or sessions[keep_alive].closed:
        sessions[keep_alive] = aiohttp.ClientSession(
            # The runner already limits concurrency and time.
            connector=aiohttp.TCPConnector(limit=0, force_close=not keep_alive),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=20),
            cookie_jar=aiohttp.DummyCookieJar(),  # Trials must not share state.
        )
        workspace.cleanup.push_async_callback(sessions[keep_alive].close)
    return sessions[keep_alive]  # type: ignore[no-any-return]


async def chunks_of(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """Yield the body as it arrives. Raise AgentError if it exceeds the size limit."""
    size = 0
    async for chunk in response.content.iter_any():
        size += len(chunk)
        if size > limits.TRACE_CHARS:
            raise AgentError(f"the reply is over the limit of {limits.TRACE_CHARS // limits.MB} MB")
        yield chunk


async def body_of(response: aiohttp.ClientResponse, heard: Callable[[], None] | None = None) -> str:
    """Return the body as text. `heard` is called for each chunk, except keep-alive whitespace."""
    body = bytearray()
    async for chunk in chunks_of(response):
        body += chunk
        if heard and not chunk.isspace():
            heard()
    try:
        text = body.decode(response.charset or "utf-8", errors="replace")
    except LookupError:
        text = body.decode(errors="replace")
    return text.removeprefix("\ufeff")
