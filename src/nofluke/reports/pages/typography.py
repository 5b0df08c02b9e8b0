"""Choose how a text is set: code in monospace, and right-to-left quotes in their own direction."""

import re
from typing import Any

from markupsafe import Markup

from nofluke.reports.text import visible

_FENCED = re.compile(r"^( {0,3}```.*?(?:^ {0,3}```[ \t]*$|\Z))", re.MULTILINE | re.DOTALL)
_JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*(?:["{\[\]]|-?[\d.]+\s*(?:,|\]\s*\Z)))')
_STATEMENT = re.compile(
    r"(?:async )?def \w+\(|class \w+[(:]|import [\w.]+(?:$|[,;]| as | from )|from [\w.]+ import "
    r"|(?:export )?(?:function\b[ \w]*\(|(?:const|let|var) \w+ =)|(?:func|fn) \w+\(|#include |#!/"
    r"|(?:SELECT|INSERT INTO|UPDATE|DELETE FROM|CREATE TABLE) |diff --git |@@ -\d"
    r"|Traceback \(most|<[?!]?\w+[ >]"
)
_CODE_LINE = re.compile(r"(?:\t| {2,})[^\s*\d-]|.*[{};]$|[\w.\[\]]+ [-+]?= |[\w.]+\(.*\)$")
_SAMPLE_CHARS = 2000
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_QUOTED = re.compile(r"""((?<!\w)'[^'\n]*(?:'|\Z)|"(?:[^"\\\n]|\\.)*"?)""")


def is_code(value: Any) -> bool:
    """Tell whether a whole value is data, JSON in a text, or a program."""
    if not isinstance(value, str):
        return True
    text = value[:_SAMPLE_CHARS]
    if _JSON.match(text) or _STATEMENT.match(text.lstrip()):
        return True
    lines = [line for line in text.splitlines() if line.strip()]
    if len(lines) < 2 or "```" in text:
        return False
    return 2 * sum(bool(_STATEMENT.match(line) or _CODE_LINE.match(line)) for line in lines) > len(lines)


def with_code_blocks(text: str) -> Markup:
    """Escape prose, and set its fenced blocks as code."""
    pieces = _FENCED.split(visible(text, keep="\t\r\n"))
    return _wrapped(pieces, Markup("<code dir=ltr>{}</code>"))


def with_quotes_isolated(text: str) -> Markup:
    """Escape JSON or a reason. A quote in a right-to-left script must not swap places with its neighbours."""
    text = visible(text, keep="\t\r\n")
    return _wrapped(_QUOTED.split(text) if _RIGHT_TO_LEFT.search(text) else [text], Markup("<bdi>{}</bdi>"))


def _wrapped(pieces: list[str], element: Markup) -> Markup:
    """Join pieces of text, with every second one inside an element."""
    return Markup().join(element.format(piece) if at % 2 else piece for at, piece in enumerate(pieces))
