"""Hearing each piece of a reply that an SDK reads for us, so that a slow reply is not taken for a stall."""

import re
from collections.abc import AsyncIterator

import httpx2

from nofluke.models.http.stalls import listener

_KEEP_ALIVE = re.compile(rb"(\s|event: ping\r?\ndata: .*\n)*+")


def listen_to(client: object) -> None:
    if isinstance(client, httpx2.AsyncClient) and _on_response not in client.event_hooks["response"]:
        client.event_hooks["response"].append(_on_response)


async def _on_response(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _Heard(response.stream)


class _Heard(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream, self._listener = stream, listener()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            if not _KEEP_ALIVE.fullmatch(chunk):
                self._listener.heard()
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
