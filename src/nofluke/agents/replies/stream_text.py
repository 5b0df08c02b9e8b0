"""Joining the pieces of text in a stream, so that the output holds the answer exactly once."""

import re
from itertools import accumulate, groupby, pairwise, takewhile
from typing import Any, NamedTuple

from nofluke.core.data import quoted
from nofluke.core.errors import AgentError

_KIND_KEYS = ("type", "event", "kind", "object")
_NOT_ANSWER = re.compile(r"reason|think|thought|tool|function|arguments", re.I)
_FINAL = re.compile(r"final|^result$", re.I)
_FINAL_FLAGS = ("final", "is_final", "isFinal")
_END_MARKER = re.compile(r"\W*(done|end|eos|complete|completed|finished|close|stop)\W*", re.I)


class Piece(NamedTuple):
    """A value from one event of a stream."""

    value: Any
    name: str = ""  # The name of the server-sent event.
    event: Any = None  # The event's whole data.

    def field(self, key: str) -> Any:
        return self.event.get(key) if isinstance(self.event, dict) else None

    @property
    def kind(self) -> str:
        """Return the event's name and type, which tell pieces of the answer from other text."""
        words = [self.name if self.name != "message" else "", *map(self.field, _KIND_KEYS)]
        return " ".join(dict.fromkeys(word for word in words if word and isinstance(word, str)))


def is_not_answer(piece: Piece) -> bool:
    """Tell whether a piece is reasoning, or part of a tool call."""
    return bool(_NOT_ANSWER.search(piece.kind)) or piece.field("thought") is True


def join_pieces(pieces: list[Piece]) -> str:
    """Join the pieces, or return the whole text if the stream repeats it after them."""
    pieces = [piece for piece in pieces if piece.value]
    if any(map(_is_from_adk, pieces)):
        return _last_adk_message(pieces)
    runs = [list(run) for _, run in groupby(pieces, key=lambda piece: piece.kind)]
    texts = [_text_of_run(run) for run in runs]
    kinds = [run[0].kind for run in runs]
    if len(runs) > 1 and _END_MARKER.fullmatch(texts[-1]) and not _is_whole(kinds[-1], texts[-1], runs[-2]):
        del runs[-1], texts[-1], kinds[-1]
    if len(runs) > 1 and not _is_whole(kinds[-1], texts[-1], runs[-2]):
        if len(set(kinds)) == 2 and kinds[0] == kinds[-1] and _is_whole(kinds[-2], texts[-2], runs[-3]):
            return texts[-1]  # A later message, which came only in pieces.
        named = quoted(", ".join(kind or "unnamed" for kind in dict.fromkeys(kinds)))
        raise AgentError(
            f"events of several kinds have text ({named}), so the answer is unclear; "
            "pick one kind in `output_at`, as in $[?@.type=='token'].text"
        )
    return texts[-1] if texts else ""


def _text_of_run(run: list[Piece]) -> str:
    """Return the text of consecutive pieces of one kind."""
    texts: list[str] = [piece.value for piece in run]
    if len(set(texts)) > 2 and all(later.startswith(text) for text, later in pairwise(texts)):
        return texts[-1]  # Each has the whole text so far.
    *before, last = texts
    # A word may come twice in a row, so a single word counts as the full text only if it is flagged.
    is_flagged = any(run[-1].field(key) is True for key in _FINAL_FLAGS)
    is_flagged |= bool(run[0].field("partial")) and not run[-1].field("partial")
    may_be_whole = is_flagged or len(set(before)) > 1 or " " in last.strip()
    is_whole = may_be_whole and _without_spaces(last) == _without_spaces("".join(before))
    return last if is_whole else "".join(texts)


def _is_whole(kind: str, text: str, before: list[Piece]) -> bool:
    """Tell whether a text is the whole answer, given the pieces of another kind that came before it."""
    if _FINAL.search(kind):
        return True
    whole, pieces = _without_spaces(text), [_without_spaces(piece.value) for piece in before]
    so_far = "".join(pieces)
    # The pieces may begin with what the model said before it called a tool.
    is_tail = so_far.endswith(whole) and len(so_far) - len(whole) in accumulate(map(len, pieces), initial=0)
    return bool(whole and so_far) and (is_tail or whole.startswith(so_far))


def _is_from_adk(piece: Piece) -> bool:
    content = piece.field("content")
    is_marked = piece.field("author") is not None or piece.field("partial") is not None
    return is_marked and isinstance(content, dict) and "parts" in content


def _last_adk_message(pieces: list[Piece]) -> str:
    """Return the last message of a Google ADK stream, where an event that is not `partial` is whole."""
    last = pieces[-1].event
    if pieces[-1].field("partial"):
        message = list(takewhile(lambda piece: piece.field("partial"), reversed(pieces)))[::-1]
    else:
        message = [piece for piece in pieces if piece.event is last]
    return "".join(piece.value for piece in message)


def _without_spaces(text: str) -> str:
    return "".join(text.split())
