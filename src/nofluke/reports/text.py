"""Format values for reports, and make untrusted text safe to print."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rich.text import Text

from nofluke.core.data import count, text_of
from nofluke.core.media import shortened
from nofluke.core.results import StatusCounts

# Control codes, lone surrogates, and the characters that reorder text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")
_COLOURS = {
    **dict.fromkeys(["passed", "better", "improved"], "green"),
    **dict.fromkeys(["failed", "error", "broken", "worse", "regressed"], "red"),
    **dict.fromkeys(["skipped", "rose", "no_clear_difference"], "default"),
}


class Fact(NamedTuple):
    """One labelled line of a report."""

    label: str  # Empty for a note on the fact before it.
    text: str
    value: str = ""  # A number that stands in bold before the text.

    @property
    def line(self) -> Text:
        """Return the fact as the terminal shows it."""
        value = (Text(self.value, "bold"), "  ") if self.value else ()
        return labelled(self.label, *value, plain(self.text))


def visible(text: str, keep: str = "") -> str:
    """Spell out each character, except those in `keep`, that could drive a terminal or break a file."""
    return _UNSAFE.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def spreadsheet_cell(value: Any) -> str:
    text = visible(text_of(value), keep="\t\r\n")
    # A spreadsheet would run this as a formula.
    return f"'{text}" if isinstance(value, str) and text.lstrip().startswith(("=", "+", "-", "@")) else text


def plain(text: str, style: str = "") -> Text:
    """Return one line of untrusted text, which is never read as markup."""
    return Text(visible(shortened(text)), style)


def cut(text: str, style: str = "") -> Text:
    """Return the same as `plain`, cut off at the edge of the screen."""
    return Text(visible(shortened(text)[:500]), style, no_wrap=True, overflow="ellipsis")


def coloured(word: str, *, loud: bool = False) -> Text:
    """Return a status, a verdict or a case's state in its colour."""
    colour, word = _COLOURS.get(word, "yellow"), word.replace("_", " ")
    return Text(word.upper(), f"bold {colour}") if loud else Text(word, colour)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    if seconds >= 1:
        return f"{seconds:,.1f} s"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.01 else f"{seconds * 1000:.1f} ms"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    if cost >= 1 or cost == 0:
        return f"${cost:,.2f}"
    return f"${cost:.4f}" if cost >= 0.001 else f"${cost:.6f}"


def passes_text(outcomes: StatusCounts) -> str:
    return f"{outcomes.passed:,} of {count(outcomes.total, 'trial')} passed"


def labelled(label: str, *parts: str | Text) -> Text:
    return Text.assemble((f"{label:<11}", "bold"), *parts)


def more_line(rows: int) -> Text:
    return plain(f"and {rows:,} more; --verbose lists them all", "dim")


def sections(*parts: Iterable[Text]) -> Iterator[Text | str]:
    """Yield the lines of each part that has any, after a blank line."""
    for part in parts:
        if lines := list(part):
            yield ""
            yield from lines


def warning_line(warning: str) -> Text:
    return Text.assemble(("warning: ", "yellow"), plain(warning))
