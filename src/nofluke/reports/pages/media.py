"""Put images and PDFs into a page, each once. Its script copies one to the other places that show it."""

import re
from base64 import b64encode
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from markupsafe import Markup

from nofluke.core.media import DATA_URL, IMAGES, TEXT, data_url_of, media_type_of
from nofluke.core.results import CaseRecord
from nofluke.files.attachments import attachment_in
from nofluke.store.files import file_of, hash_of
from nofluke.store.store import Store

MOST_BYTES = 10_000_000  # Of the images and PDFs in a one-file report, as base64.
_MOST_IN_A_VALUE = 20

# Only templates/media.html can write these, since a quote in any other text is escaped.
_WITH_CONTENT = re.compile(r'(data-file="([0-9a-f]{64})") (?:src|href)="([^"]*+)"')
_PLACE = re.compile(r'<(img|a) data-file="([0-9a-f]{64})"([^>]*+>(?:download</a>)?)')
_LEFT_OUT = '<small class="absent">Left out of this file. <code>nofluke view</code> shows it.</small>'


class PageFile(NamedTuple):
    key: str  # The hash of its content.
    is_image: bool
    url: Markup


def files_in(value: Any) -> list[PageFile]:
    """Return the images and PDFs that JSON data holds as base64. Their content decides what they are."""
    found = filter(None, map(_page_file, dict.fromkeys(_urls_in(value))))
    return list(found)[:_MOST_IN_A_VALUE]


def texts_of(case: CaseRecord, store: Store) -> dict[str, str]:
    """Return the content of a case's text files, by hash."""
    keys = (file["hash"] for file in case.files if file["type"] == TEXT)
    return {key: file_of(store.query, key).decode() for key in keys}


class Gallery:
    """The files of one page. Pass each large piece through `taken_out`, and the whole through `put_in`."""

    def __init__(self, room: float = float("inf")) -> None:
        self._room = room
        self._urls: dict[str, str] = {}

    def taken_out(self, piece: Markup) -> Markup:
        """Return a piece of the page without its files, and keep those for which there is room."""

        def without_content(match: re.Match[str]) -> str:
            self._keep(match[2], match[3])
            return match[1]

        return Markup(_WITH_CONTENT.sub(without_content, str(piece)))

    def add_files_of(self, case: CaseRecord, store: Store) -> None:
        for file in case.files:
            key = file["hash"]
            if file["type"] != TEXT and key not in self._urls and file["bytes"] * 4 / 3 < self._room:
                self._keep(key, _url_of(file_of(store.query, key)))

    def put_in(self, page: str) -> str:
        """Return the page with each file in the first place that shows it."""
        placed: set[str] = set()

        def filled(place: re.Match[str]) -> str:
            tag, key, rest = place.groups()
            if key not in self._urls:
                return _LEFT_OUT
            if key in placed:
                return place[0]
            placed.add(key)
            return (
                f'<{tag} data-original="{key}" {"src" if tag == "img" else "href"}="{self._urls[key]}"{rest}'
            )

        return _PLACE.sub(filled, str(self.taken_out(Markup(page))))

    def _keep(self, key: str, url: str) -> None:
        if key not in self._urls and len(url) <= self._room:
            self._urls[key] = url
            self._room -= len(url)


def _urls_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from (url[0] for url in DATA_URL.finditer(value)) if ";base64," in value else ()
    elif isinstance(value, dict) and "source" in value and (url := data_url_of(value)):
        yield url
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _urls_in(item)


@lru_cache(maxsize=4)  # Every trial of a case shows the same ones.
def _page_file(url: str) -> PageFile | None:
    file = attachment_in(url, "")
    if file is None or not media_type_of(content := file.content()):
        return None
    return PageFile(hash_of(content), file.media_type in IMAGES, Markup(_url_of(content)))


def _url_of(content: bytes) -> str:
    return f"data:{media_type_of(content)};base64,{b64encode(content).decode()}"
