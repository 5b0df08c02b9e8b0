"""Cut a long list into pages."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from aiohttp import web

T = TypeVar("T")


class Paged(NamedTuple, Generic[T]):
    """One page of a long list, with the addresses of the pages before and after it."""

    items: Sequence[T]
    start: int
    total: int
    previous: str | None
    next: str | None


def paged(request: web.Request, items: Sequence[T], size: int, holding: int | None = None) -> Paged[T]:
    """Return the page that the query names, or else the one that has the item at index `holding`."""
    last = max(1, -(-len(items) // size))
    asked = number_in(request, "page") or (holding or 0) // size + 1
    number = min(asked, last)

    def link(to: int) -> str | None:
        url = request.rel_url.without_query_params("trial", "token").update_query(page=to)
        return str(url) if 1 <= to <= last else None

    start = (number - 1) * size
    return Paged(items[start : start + size], start, len(items), link(number - 1), link(number + 1))


def number_in(request: web.Request, name: str) -> int | None:
    text = request.query.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 10 else None
