"""Removing the typography that models and word processors add, such as curly quotes and special spaces."""

import re
import unicodedata

_QUOTES = dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc\u2032\u00b4", "'") | dict.fromkeys(
    "\u201c\u201d\u201e\u201f\u2033", '"'
)
_HYPHENS = "\u2010\u2011\u2012\u2013\u2212\u2043\ufe63"  # An em dash is a mark of its own.
_INVISIBLE = re.compile("[\u034f\u115f\u1160\u3164\ufe00-\ufe0f]")  # Besides Unicode's format characters.
# Wide letters, ligatures and the like. Raised digits are not among them, since 10² is not 102.
_SAME_SIGN = ("<wide>", "<narrow>", "<font>", "<compat>", "<small>")


class _PlainForms(dict[int, str]):
    """A table for `str.translate` that works each character out when it is first met."""

    def __missing__(self, code: int) -> str:
        char = form = chr(code)
        category = unicodedata.category(char)
        if char in _QUOTES or category == "Zs":
            form = _QUOTES.get(char, " ")
        elif char in _HYPHENS:
            form = "-"
        elif category == "Cf" or _INVISIBLE.match(char):
            form = ""
        elif unicodedata.decomposition(char).startswith(_SAME_SIGN):
            form = unicodedata.normalize("NFKC", char)
        self[code] = form
        return form


_PLAIN = _PlainForms()
_QUOTES_AND_SPACES = str.maketrans(_QUOTES | dict.fromkeys("\u00a0\u2007\u2009\u202f", " "))

# The Cyrillic and Greek letters that are drawn as Latin ones are.
_LOOK_ALIKES = str.maketrans(
    "аеорсухіјѕһԁԛԝӏАВЕКМНОРСТУХІЈЅԚԜ" + "οναιρυΑΒΕΖΗΙΚΜΝΟΡΤΥΧ",
    "aeopcyxijshdqwlABEKMHOPCTYXIJSQW" + "ovaipuABEZHIKMNOPTYX",
)


def plain(text: str) -> str:
    """Return the text with plain quotes, spaces, hyphens and letters, and without invisible characters."""
    return text if text.isascii() else text.translate(_PLAIN)


def without_look_alikes(text: str) -> str:
    """Return `plain` text in which no word that has a Latin letter has a Cyrillic or Greek twin of one."""

    def in_latin(word: re.Match[str]) -> str:
        return word[0].translate(_LOOK_ALIKES) if re.search("[A-Za-z]", word[0]) else word[0]

    text = plain(text)
    return re.sub(r"\w+", in_latin, text) if re.search("[\u0391-\u052f]", text) else text


def plain_quotes_and_spaces(text: str) -> str:
    return text if text.isascii() else text.translate(_QUOTES_AND_SPACES)


def plain_pattern(pattern: str) -> str:
    """Return the regex without typography inside its words. Elsewhere it may be what the regex is for."""

    def replace(match: re.Match[str]) -> str:
        text = match[0]
        is_escape_or_set = text[0] in "[\\"
        return text if is_escape_or_set or plain(text) == text else re.escape(plain(text))

    return re.sub(r"\\.[^\x00-\x7f]?|\[[^\[\]]*\]|(?<=\w)[^\x00-\x7f](?=\w)", replace, pattern)


def is_about_typography(pattern: str) -> bool:
    """Tell whether a regex names characters that `plain` would change, or asks for ASCII."""
    return plain(pattern) != pattern or bool(re.search(r"\\[xuUNpP0]|ascii|-~", pattern))
