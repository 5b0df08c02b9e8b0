"""Find what differs between two values, word by word, and lay out a file's diff."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any, Literal, NamedTuple

from nofluke.core.data import text_of
from nofluke.reports.pages.steps import pretty

_WORDS = re.compile(r" ?\w+|\s+|.")
_SENTENCES = re.compile(r"[^\n.!?]*[\n.!?]|[^\n.!?]+")
_MOST_TOKENS = 1500  # That difflib is given at once, since its time grows with their square.
_MOST_CHARS = 100_000  # That are compared, from the first difference on.
_LEAST_LIKENESS = 0.5
_CONTEXT = 100  # Characters that stay unfolded on each side of a difference.
_LEAST_FOLDED = 200
_LINE_KINDS = {"+": "added", "-": "removed", "@": "hunk"}


class Piece(NamedTuple):
    text: str
    kind: Literal["same", "differs", "unlike", "folded", "left out"]  # Unlike text is too changed to mark.


def word_diff(value: Any, other: Any, width: int) -> list[Piece]:
    """Split `value` into pieces by whether `other` has them too. Long stretches that it has are folded.

    About `width` characters are kept of the pieces that show, and as many of the folded ones.
    """
    indent = any(pretty(one) != text_of(one) for one in (value, other))
    found = _compared(pretty(value, indent), pretty(other, indent), by_sentences=True)
    pieces = [
        Piece("".join(one.text for one in run), kind) for kind, run in groupby(found, lambda one: one.kind)
    ]
    return list(_within(width, _folded(pieces)))


def _compared(ours: str, theirs: str, *, by_sentences: bool) -> Iterator[Piece]:
    """Compare two texts by words. If they are long, `by_sentences` narrows down where to look."""
    a, b = _WORDS.findall(ours), _WORDS.findall(theirs)
    start = _shared_start(a, b)
    end = _shared_start(a[start:][::-1], b[start:][::-1])
    head, tail = "".join(a[:start]), "".join(a[len(a) - end :])
    a, b = a[start : len(a) - end], b[start : len(b) - end]
    yield Piece(head, "same")
    if max(len(a), len(b)) <= _MOST_TOKENS:
        yield from _by_words(a, b, shared=start + end)
    elif by_sentences:
        yield from _by_sentences("".join(a), "".join(b))
    else:
        yield Piece("".join(a), "unlike")
    yield Piece(tail, "same")


def _shared_start(a: list[str], b: list[str]) -> int:
    return next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _by_words(a: list[str], b: list[str], shared: int) -> Iterator[Piece]:
    """`shared` counts the words around these that both texts have."""
    matcher = SequenceMatcher(None, a, b)
    matched = shared + sum(block.size for block in matcher.get_matching_blocks())
    if 2 * matched < _LEAST_LIKENESS * (len(a) + len(b) + 2 * shared):
        yield Piece("".join(a), "unlike")
        return
    for change, start, stop, _, _ in matcher.get_opcodes():
        text = "".join(a[start:stop])
        if change != "equal" and text.startswith(" ") and text.strip():
            yield from (Piece(" ", "same"), Piece(text[1:], "differs"))
        else:
            yield Piece(text, "same" if change == "equal" else "differs")


def _by_sentences(ours: str, theirs: str) -> Iterator[Piece]:
    a, b = (_SENTENCES.findall(text[:_MOST_CHARS])[:_MOST_TOKENS] for text in (ours, theirs))
    for change, start, stop, other_start, other_stop in SequenceMatcher(None, a, b).get_opcodes():
        text, other = "".join(a[start:stop]), "".join(b[other_start:other_stop])
        if change == "replace":
            yield from _compared(text, other, by_sentences=False)
        else:
            yield Piece(text, "same" if change == "equal" else "differs")
    if rest := ours[sum(map(len, a)) :]:
        yield Piece(rest, "unlike")


def _folded(pieces: list[Piece]) -> Iterator[Piece]:
    """Fold the middle of each long stretch that both have. An empty piece marks where the other has more."""
    pieces = [piece for piece in pieces if piece.text or piece.kind != "same"]
    for at, (text, kind) in enumerate(pieces):
        start = _CONTEXT if at else 0
        stop = len(text) - (_CONTEXT if pieces[at + 1 :] else 0)
        if kind != "same" or len(pieces) == 1 or stop - start < _LEAST_FOLDED:
            yield Piece(text, kind)
            continue
        start, stop = start and _break_near(text, start), _break_near(text, stop)
        yield from (Piece(text[:start], kind), Piece(text[start:stop], "folded"), Piece(text[stop:], kind))


def _break_near(text: str, place: int) -> int:
    """Return the start of a line or a word shortly after `place`, or else `place`."""
    for separator in "\n ":
        if (found := text.find(separator, place, place + _CONTEXT // 2)) >= 0:
            return found + 1
    return place


def _within(width: int, pieces: Iterator[Piece]) -> Iterator[Piece]:
    room = folded_room = width
    for text, kind in pieces:
        if kind == "folded":
            fits = len(text) <= folded_room
            folded_room -= len(text) if fits else 0
            yield Piece(text, "folded" if fits else "left out")
        elif len(text) > room:
            yield Piece(text[:room], kind)
            yield Piece(text[room:] + "".join(piece.text for piece in pieces), "left out")
        elif text:
            room -= len(text)
            yield Piece(text, kind)


class FileDiff(NamedTuple):
    lines: list[tuple[str, str]]  # Each line's kind and text.
    added: int
    removed: int
    left_out: int  # Lines.


def file_diff(change: dict[str, Any], width: int) -> FileDiff | None:
    """Return the lines of a file's diff that fit in `width` characters, or None if it is not known."""
    if change.get("diff"):
        lines = str(change["diff"]).split("\n")
    elif change.get("change") == "added" and change.get("text"):
        lines = [f"+{line}" for line in str(change["text"]).removesuffix("\n").split("\n")]
    else:
        return None
    kinds, kept = [_LINE_KINDS.get(line[:1], "") for line in lines], []
    for kind, line in zip(kinds, lines, strict=True):
        if width <= 0:
            break
        kept.append((kind, line if len(line) <= width else f"{line[:width]}..."))
        width -= len(line) + 1
    return FileDiff(kept, kinds.count("added"), kinds.count("removed"), len(lines) - len(kept))
