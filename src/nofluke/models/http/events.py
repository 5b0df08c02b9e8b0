"""Reading server-sent events."""

from collections.abc import AsyncIterator
from typing import NamedTuple

import aiohttp

from nofluke.core.data import json_in
from nofluke.models.http.endpoint import chunks_of


class StreamEvent(NamedTuple):
    name: str
    data: str
    is_cut: bool = False  # The stream ended in the middle of its last line.


async def events_of(response: aiohttp.ClientResponse) -> AsyncIterator[StreamEvent]:
    """Yield each event as it arrives. Some servers leave out the blank line between two JSON objects."""
    name, next_name = "", None
    data: list[str] = []
    field = ""
    async for line in _lines_of(response):
        if line is None:
            if data:
                yield StreamEvent(next_name or name, "\n".join(data), is_cut=field == "data")
            else:
                yield StreamEvent("", "", is_cut=True)
            return
        field, _, value = line.partition(":")
        if data and field == "data" and _is_whole(data):
            yield StreamEvent(name, "\n".join(data))
            name, next_name, data = next_name or "", None, []
        if not line:
            if data:
                yield StreamEvent(next_name or name, "\n".join(data))
            name, next_name, data = "", None, []
        elif field == "data":
            data.append(value.removeprefix(" "))
        elif field == "event" and data:  # It may follow its own data, or lead the next event's.
            next_name = value.strip()
        elif field == "event":
            name = value.strip()


def _is_whole(data: list[str]) -> bool:
    return len(data) == 1 and isinstance(json_in(data[0], fences=False), dict)


async def _lines_of(response: aiohttp.ClientResponse) -> AsyncIterator[str | None]:
    """Yield each line, and None after one that is cut short. aiohttp's own reader refuses a long line."""
    pending = bytearray()
    async for chunk in chunks_of(response):
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                yield line.decode("utf-8-sig", errors="replace").removesuffix("\r")
    yield pending.decode("utf-8-sig", errors="replace").removesuffix("\r")
    yield None if pending.strip() and not pending.startswith(b":") else ""  # Either ends the last event.
