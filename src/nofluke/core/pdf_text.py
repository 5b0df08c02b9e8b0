"""The text in a PDF, found well enough to search it for secrets. It is not fit to be read by a person."""

import re
import zlib
from base64 import a85decode
from collections.abc import Iterator
from contextlib import suppress
from unicodedata import normalize

from nofluke.core import limits

_MOST_BYTES = 64 * limits.MB  # Of all the streams once unpacked, so that a small file cannot fill the memory.
_WORD_GAP = -200  # In thousandths of the font's size. TeX writes such a gap in place of a space.

_STREAM_START = re.compile(r">>\s{0,9}stream\r?\n")
_NOT_TEXT = re.compile(r"/Subtype\s*/(?:Image|Type1C|CIDFontType0C|OpenType)|/Length1")
_NUMBER = r"[-+]?[\d.]{1,20}"
_TOKEN = re.compile(
    rf"(?<!\\)\((?P<literal>(?:[^()\\]++|\\.|\([^()]*+\))*+)\)(?P<gap>\s*{_NUMBER})?"
    rf"|<(?P<hex>[0-9A-Fa-f\s]*+)>(?P<hex_gap>\s*{_NUMBER})?"
    rf"|(?<=\s)(?P<y>{_NUMBER})\s+T(?P<move>[dDm])|T\*|(?<=\s)['\"]",
    re.S,
)
_ESCAPE = re.compile(r"\\(?:([0-7]{1,3})|\r?\n|(.))", re.S)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}
_HEX = r"<([0-9A-Fa-f]{2,4})>\s*"

# A piece of a page: the codes of some characters in one font, or else white space.
Piece = bytes | str


def text_of_pdf(content: bytes) -> str:
    """Return a PDF's metadata, links and form fields, and its pages as each of its fonts would read them."""
    texts: list[str] = []
    pieces: list[Piece] = []
    fonts: list[tuple[int, dict[int, str]]] = []
    for part, is_stream in _parts(content.decode("latin-1")):
        if "begincmap" in part:
            fonts.append(_character_map(part))
        elif is_stream and re.search(r"\bT[jJ]\b", part):
            pieces += [*_pieces(part), "\n"]
        else:
            texts += [_as_text(piece) for piece in _pieces(part) if isinstance(piece, bytes)]
    # To learn which font a piece is in would take a whole PDF parser. The wrong font only gives gibberish.
    texts += [_read_with(pieces, width, characters) for width, characters in [(1, {}), *fonts]]
    return normalize("NFKC", "\n".join(dict.fromkeys(texts)))  # This spells out ligatures.


def _parts(pdf: str) -> Iterator[tuple[str, bool]]:
    """Yield each stream that may hold text, unpacked, and what lies between the streams."""
    room, position = _MOST_BYTES, 0
    while (start := _STREAM_START.search(pdf, position)) and (end := pdf.find("endstream", start.end())) > 0:
        before, position = pdf[position : start.start()], end
        yield before, False
        settings = before.rpartition(" obj")[2]
        if room > 0 and not _NOT_TEXT.search(settings):
            stream = _unpacked(pdf[start.end() : end].encode("latin-1"), settings, room)
            room -= len(stream)
            yield stream.decode("latin-1"), True
    yield pdf[position:], False


def _unpacked(stream: bytes, settings: str, room: int) -> bytes:
    try:
        if "/ASCII85Decode" in settings:
            stream = a85decode(stream.strip().removesuffix(b"~>"))
        return zlib.decompressobj().decompress(stream, room) if "/FlateDecode" in settings else stream
    except (ValueError, zlib.error):
        return b""


def _pieces(stream: str) -> Iterator[Piece]:
    height = None
    for token in _TOKEN.finditer(stream):
        if token["literal"] is not None:
            yield _ESCAPE.sub(_unescaped, token["literal"]).encode("latin-1")
        elif token["hex"] is not None:
            with suppress(ValueError):
                yield bytes.fromhex(token["hex"])
        elif token["move"] == "m":
            yield "" if token["y"] == height else "\n"
            height = token["y"]
        elif token["y"] is None or token["y"].strip("+-.0"):
            yield "\n"
        with suppress(ValueError):
            if (gap := token["gap"] or token["hex_gap"]) and float(gap) < _WORD_GAP:
                yield " "


def _unescaped(escape: re.Match[str]) -> str:
    if escape[1]:
        return chr(int(escape[1], 8) % 256)
    return _CONTROLS.get(escape[2], escape[2]) if escape[2] else ""


def _as_text(string: bytes) -> str:
    return string.decode("utf-16" if string.startswith(b"\xfe\xff") else "latin-1", errors="replace")


def _character_map(cmap: str) -> tuple[int, dict[int, str]]:
    """Return the number of bytes in each of a font's codes, and the character that each stands for."""
    characters: dict[int, str] = {}
    width = 1
    for section in cmap.split("beginbfchar")[1:]:
        for code, target in re.findall(_HEX + r"<(\w+)>", section.partition("endbfchar")[0]):
            characters[int(code, 16)], width = _unicode(target), len(code) // 2
    for section in cmap.split("beginbfrange")[1:]:
        ranges = re.findall(_HEX + _HEX + r"(?:<(\w+)>|\[([^\[\]]*)\])", section.partition("endbfrange")[0])
        for first, last, start, listed in ranges:
            targets = [_unicode(target) for target in re.findall(r"<(\w+)>", listed)]
            if len(character := _unicode(start)) == 1 and character.isascii():  # A secret is ASCII.
                targets = list(map(chr, range(ord(character), 128)))
            characters.update(zip(range(int(first, 16), int(last, 16) + 1), targets, strict=False))
            width = len(first) // 2
    return width, characters


def _unicode(digits: str) -> str:
    try:
        return bytes.fromhex(digits).decode("utf-16-be")
    except ValueError:
        return ""


def _read_with(pieces: list[Piece], width: int, characters: dict[int, str]) -> str:
    encoding = "utf-16-be" if width == 2 else "latin-1"
    return "".join(
        piece if isinstance(piece, str) else piece.decode(encoding, errors="replace").translate(characters)
        for piece in pieces
    )
