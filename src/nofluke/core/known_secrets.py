"""The secrets that this process knows, and finding them in a text however they were escaped."""

import json
import os
import re
import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

Span = tuple[int, int]

_RECENT = 2000  # How many are remembered of those that no running trial and no variable holds any more.
_FEW = 32  # Up to this many are each looked for in turn. With more, the index is quicker.
_GRAM = 6
_LONG = 1000  # A longer value, such as a prompt, is looked for only as it is and as JSON.
_RUN = "[A-Za-z0-9]+"  # What no way of escaping changes.
_BACKSLASHES = r"(?:\\|%(?:25)*5[Cc]){0,64}+"
_NAMED_ESCAPES = {
    "\n": "n",
    "\r": "r",
    "\t": "t",
    " ": r"\+|%2[Bb]",
    "&": "&(?:amp;)+",
    "<": "&(?:amp;)*lt;",
    ">": "&(?:amp;)*gt;",
    '"': "&(?:amp;)*quot;",
    "'": "&(?:amp;)*apos;",
}


@dataclass(eq=False)
class Secret:
    value: str
    configured: bool  # It came from the environment or the settings, and not from a trace.
    variable: str | None = None  # The environment variable that was set to it,
    variable_value: str | None = None  # and to what, as it may have been only a part.
    trial: "weakref.ref[object] | None" = None  # The trial in which it was last seen.

    def __post_init__(self) -> None:
        self.runs: list[str] = re.findall(_RUN, self.value)
        self.anchor = max(self.runs, key=len, default="")

    @property
    def grams(self) -> list[str]:
        """Return its keys in the index. Cut a text that holds it into equal pieces, and one is among them."""
        tail = self.anchor[1 - 2 * _GRAM :]  # Keys of one issuer start alike.
        return [tail[at : at + _GRAM] for at in range(_GRAM)] if len(tail) == 2 * _GRAM - 1 else []

    @property
    def is_in_use(self) -> bool:
        in_a_trial = self.trial is not None and self.trial() is not None
        return in_a_trial or bool(self.variable and os.environ.get(self.variable) == self.variable_value)

    def spans(self, text: str) -> list[Span]:
        spans = list(_occurrences(self.value, text))
        if len(self.value) > _LONG:
            once = json.dumps(self.value)[1:-1]
            return [*spans, *_occurrences(once, text), *_occurrences(json.dumps(once)[1:-1], text)]
        # A pattern is slow to compile, so it is used only if the text may hold an escaped copy.
        if text.count(self.anchor) > len(spans) and all(run in text for run in self.runs[:20]):
            spans += [match.span() for match in self._escaped.finditer(text)]
        return spans

    @cached_property
    def _escaped(self) -> re.Pattern[str]:
        pieces = re.findall(rf"{_RUN}\\*|[^\\]\\*", self.value)
        return re.compile("".join(map(_in_any_escaping, pieces)) or re.escape(self.value))


def _occurrences(value: str, text: str) -> Iterator[Span]:
    end = 0
    while (start := text.find(value, end)) >= 0:
        end = start + len(value)
        yield start, end


def _in_any_escaping(piece: str) -> str:
    """Return a pattern for a run of letters or one other character, and any backslashes after it."""
    text = piece.rstrip("\\")
    after = _BACKSLASHES if text != piece else ""
    if text.isascii() and text.isalnum():
        return text + after
    utf8, code = text.encode(errors="surrogatepass"), ord(text)
    forms = [
        "".join(f"%(?:25)*{byte:02x}" for byte in utf8),
        _BACKSLASHES.join(f"x{byte:02x}" for byte in utf8),
        _BACKSLASHES.join(
            f"u{unit}" for unit in text.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
        ),
        f"x{code:02x}|u{code:08x}|&(?:amp;)*#(?:0*{code}|x0*{code:x});",
    ]
    named = f"{_NAMED_ESCAPES[text]}|" if text in _NAMED_ESCAPES else ""
    return f"{_BACKSLASHES}(?:(?i:{'|'.join(forms)})|{named}{re.escape(text)}){after}"


class KnownSecrets:
    """Those of the suite last for the life of the process. Those of trials are forgotten in time."""

    def __init__(self) -> None:
        self.by_value: dict[str, Secret] = {}
        self._passing: OrderedDict[str, Secret] = OrderedDict()  # Oldest first.
        self._unshared: dict[str, Secret] = {}
        self._by_gram: dict[str, set[Secret]] = {}
        self._by_head: dict[str, set[Secret]] = {}  # By the first characters, and by the last.
        self._by_tail: dict[str, set[Secret]] = {}
        self._new_lock()
        if hasattr(os, "register_at_fork"):  # Another thread may hold the lock as the agent forks.
            os.register_at_fork(after_in_child=self._new_lock)

    def _new_lock(self) -> None:
        self._lock = threading.RLock()

    def add(self, new: Secret, *, lasting: bool) -> None:
        with self._lock:
            secret = self.by_value.setdefault(new.value, new)
            secret.configured |= new.configured
            if secret is new:
                for index, key in self._places(secret):
                    index.setdefault(key, set()).add(secret)
                self._passing[new.value] = new
            elif new.value not in self._passing:
                return
            secret.trial = new.trial or secret.trial
            if new.variable:
                secret.variable, secret.variable_value = new.variable, new.variable_value
            self._unshared[new.value] = secret
            if lasting:
                del self._passing[new.value]
            else:
                self._passing.move_to_end(new.value)
                self._forget_oldest()

    def _places(self, secret: Secret) -> Iterator[tuple[dict[str, set[Secret]], str]]:
        yield from ((self._by_gram, gram) for gram in set(secret.grams) or [""])
        if not re.search(r"\s|://", secret.value):  # The start of a prompt or an address is ordinary text.
            yield self._by_head, secret.value[:_GRAM]
            yield self._by_tail, secret.value[-_GRAM:]

    def _forget_oldest(self) -> None:
        for _ in range(min(2, len(self._passing) - _RECENT)):  # Two for each new one, to catch up.
            value, secret = self._passing.popitem(last=False)
            if secret.is_in_use:
                self._passing[value] = self._unshared[value] = secret  # A parent is forgetting it too.
                continue
            del self.by_value[value]
            self._unshared.pop(value, None)
            for index, key in self._places(secret):
                index[key].remove(secret)
                if not index[key]:
                    del index[key]

    def take_unshared(self) -> list[tuple[Secret, bool]]:
        """Return those that were added or seen again since the last call, and whether each is lasting."""
        with self._lock:
            taken, self._unshared = self._unshared, {}
            return [(secret, value not in self._passing) for value, secret in taken.items()]

    def spans(self, text: str, *, configured_only: bool = False) -> list[Span]:
        """Return where secrets stand in `text`. The spans may overlap, and are in no order."""
        with self._lock:
            present = [secret for secret in self._candidates(text) if secret.anchor in text]
            halves = list(self._halves(text)) if "..." in text else []
        return [
            *(span for one in present if one.configured or not configured_only for span in one.spans(text)),
            *(span for one, span in halves if one.configured or not configured_only),
        ]

    def may_be_in(self, text: str) -> bool:
        """Return False if no secret is in `text`, or in the data that it is the JSON of."""
        with self._lock:
            for secret in self._candidates(text):
                if secret.anchor in text:
                    return True
            return "..." in text and any(self._halves(text))

    def _candidates(self, text: str) -> Iterable[Secret]:
        if len(self.by_value) <= _FEW:
            return self.by_value.values()
        found = set(self._by_gram.get("", ()))
        for start in range(0, len(text), _GRAM << 16):  # A part at a time, to spare memory.
            pieces = re.findall(f"(?s).{{{_GRAM}}}", text[start : start + (_GRAM << 16)])
            found.update(*(self._by_gram[gram] for gram in self._by_gram.keys() & pieces))
        return found

    def _halves(self, text: str) -> Iterator[tuple[Secret, Span]]:
        """Yield what is left of secrets that were cut short with "...", before they were known."""
        dots, earliest = list(re.finditer(r"\.{3,}", text)), 0
        for cut, following in zip(dots, [*dots[1:], None], strict=True):
            for start in range(max(earliest, cut.start() - 300), cut.start() - _GRAM + 1):
                for secret in self._by_head.get(text[start : start + _GRAM], ()):
                    if secret.value.startswith(text[start : cut.start()]):
                        yield secret, (start, cut.start())
                        break
            earliest, latest = cut.end(), following.start() if following else len(text)
            for end in range(earliest + _GRAM, min(latest, earliest + 300) + 1):
                for secret in self._by_tail.get(text[end - _GRAM : end], ()):
                    if secret.value.endswith(text[earliest:end]):
                        yield secret, (earliest, end)
                        break
