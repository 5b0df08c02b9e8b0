"""Rewriting LaTeX, Markdown and other scripts' digits in one plain notation, for reading numbers."""

import re
import unicodedata

from nofluke.checks.typography import plain

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ", "0123456789+-n")
_MARKS = str.maketrans(
    {
        **dict.fromkeys("\u2044\u2215", "/"),
        **dict.fromkeys("\u00d7\u00b7\u22c5\u2217\u2715", "*"),
        "\u066b": ".",  # Arabic has marks of its own for decimals and thousands.
        "\u066c": "'",
        "\u066a": "%",
        "\u2236": ":",
    }
)
_COMMANDS = {
    **dict.fromkeys(["dfrac", "tfrac", "cfrac", "nicefrac", "sfrac"], r"\frac"),
    **dict.fromkeys(["times", "cdot", "ast"], "*"),
    **dict.fromkeys(["left", "right", "displaystyle", "big", "Big", "!"], ""),
    **dict.fromkeys([",", ";", ":", " ", "quad", "qquad", "\\", "(", ")", "[", "]"], " "),
    **dict.fromkeys(["pm", "mp"], "±"),
    **dict.fromkeys(["approx", "le", "leq", "ge", "geq", "sim"], " = "),
    "sqrt": "√",
    "pi": "π",
    "div": "÷",
    "$": "$",
    "%": "%",
    "infty": "∞",
}
_WRAPPER_OR_BRACE = re.compile(
    r"\\(?:boxed|fbox|mbox|text(?:bf|it|rm|normal|tt)?|math(?:rm|bf|it|sf|tt)"
    r"|boldsymbol|bm|underline|num) ?\{|[{}]"
)


def plain_notation(text: str) -> str:
    """Return the text with ASCII digits, `^{2}` for a superscript, and no formatting markup."""
    if not text.isascii():
        # Between other digits, a wide comma may just as well end a clause.
        text = re.sub("(?<![\uff10-\uff19])\uff0c", "\u3001", text)
        text = plain(text).translate(_MARKS)
        text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ]+", lambda run: f"^{{{run[0].translate(_SUPERSCRIPTS)}}}", text)
        text = re.sub("[¼-¾⅐-⅞]", _spelt_fraction, text)
        text = re.sub(r"[^\D0-9]", lambda digit: str(int(digit[0])), text)
    if "\\" in text:
        # In LaTeX a space after a sign means nothing, ! is a factorial, and a decimal comma is written {,}.
        text = re.sub(r"(\{ ?|\\[(\[]\s?|\$)- (?=[\d\\])", r"\1-", text)
        text = re.sub(r"- (?=\\(?:[dt]?frac|sqrt|pi))", "-", text)
        text = re.sub(r"(?<=\d)!(?=\})", " factorial", text)
        text = re.sub(r"\\boxed\{(-?\d{1,9},\d\d?)\}", r"(\1)", text)
        text = _unwrapped(re.sub(r"\\([A-Za-z]+|.)", lambda name: _COMMANDS.get(name[1], name[0]), text))
        text = re.sub(r"\^ ?(?:\\circ|\{\\circ\})", "°", text)
        text = re.sub(r"\\frac ?(\d) ?(\d)", r"\\frac{\1}{\2}", text)
        text = re.sub(r"\\frac ?(\d)", r"\\frac{\1}", text)
    text = re.sub(r"(?<=[\d)])\*\*(?=-?\d)|(?<=\d) \*\* (?=-?\d)", "^", text)
    text = re.sub(r"<sup>(-?\d{1,9})</sup>", r"^{\1}", text)
    return re.sub(" {2,}", " ", text.replace("**", "").replace("{,}", ",").replace("{.}", "."))


def _spelt_fraction(glyph: re.Match[str]) -> str:
    top, bottom = unicodedata.normalize("NFKC", glyph[0]).split("\u2044")
    return rf"\frac{{{top}}}{{{bottom}}}"


def _unwrapped(text: str) -> str:
    """Replace each formatting command, such as `\\boxed{...}`, with what it holds."""
    wrappers: list[bool] = []  # Whether each open brace belongs to such a command.

    def replace(token: re.Match[str]) -> str:
        if token[0] == "}":
            return "" if wrappers and wrappers.pop() else "}"
        wrappers.append(token[0] != "{")
        if token[0] == "{":
            return "{"
        return " " if text[token.start() - 1 : token.start()].isalnum() else ""

    return _WRAPPER_OR_BRACE.sub(replace, text)
