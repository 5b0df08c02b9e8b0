"""Reading verdicts from a reply in plain words, for a judge that does not write JSON."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from nofluke.checks.judge.prompts import NO_CLAIM, SUPPORTED, UNSUPPORTED, Rubric

_TRUTH = {
    **dict.fromkeys(["pass", "passed", "passes", "yes", "true"], True),
    **dict.fromkeys(["fail", "failed", "fails", "no", "false"], False),
}
_SUPPORT = {
    "supported": SUPPORTED,
    **dict.fromkeys(["unsupported", "not supported", "contradicted"], UNSUPPORTED),
    **dict.fromkeys(["no claim", "no_claim"], NO_CLAIM),
}
_NUMBER = r"(-?\d{1,9}(?:\.\d{1,9})?)(?: ?(?:/|out of) ?(\d{1,9}))?"
_WORDS = {
    "criteria": _NUMBER,
    "pairwise": r"(?:(?:output|answer|response) )?(?:(?-i:A|B)|tie)",
    "grounded_in": "|".join(_SUPPORT),
}
_LABEL = (
    r"\b(?:verdict|answer|result|grade|score|rating|winner|decision|conclusion|overall)"
    r"(?: ?[:=]| is:?) ?(?:\[\[)?"
)
# A verdict stands alone between punctuation: "No profanity" and "does not pass" are not verdicts.
_BEFORE = r"(?:^|: ?|[.!] | [-\u2013\u2014] |\[\[)"
_AFTER = r"(?=$|[.,!;](?!\d)|:| ?[(\]\u2013\u2014]| - | is better\b| because\b)"
_NUMBERED = re.compile(r"(?:item |criterion )?(\d{1,3})(?:[.)] |: ?| - )(?=.)", re.I)
_DECORATION = re.compile("[*#\u2705\u274c\u2713\u2714\u2717\u2718\ufe0f]")
_NEGATION = re.compile(r"n['\u2019]t\b|\b(?:not|but|however|fail|contradict|disagree)", re.I)


class ItemVerdict(NamedTuple):
    value: Any  # True or False; a score; "A", "B" or "tie"; or whether a sentence is supported.
    reason: str
    labelled: bool = False  # It follows a label such as "Verdict:".
    firm: bool = True  # If not, it may answer some other question. It can only cast doubt on a verdict.


def value_of(word: str, rubric: Rubric) -> Any:
    """Return the verdict that a word stands for, or None if it is not one that the rubric asks for."""
    word = word.strip().lower()
    if rubric.form == "pairwise":
        return {"a": "A", "b": "B", "tie": "tie"}.get(re.sub(r"^(output|answer|response) ", "", word))
    if rubric.form == "grounded_in":
        return _SUPPORT.get(word)
    if rubric.form != "criteria":
        return _TRUTH.get(word)
    number = re.fullmatch(_NUMBER, word)
    return float(number[1]) if number and float(number[2] or rubric.scale[1]) == rubric.scale[1] else None


def verdicts_in_lines(
    text: str, rubric: Rubric, is_quoted: Callable[[str], bool]
) -> Iterator[tuple[int, ItemVerdict]]:
    """Yield each verdict with the index of its item. `is_quoted` spots text copied from the output."""
    word = _WORDS.get(rubric.form, "|".join(_TRUTH))
    pattern = re.compile(rf"(?:(?P<label>{_LABEL})|{_BEFORE})(?P<word>{word}){_AFTER}", re.I)
    only_item = rubric.form == "pairwise" or len(rubric.items) <= 1
    heading = None  # An item that has been named, and whose verdict may follow on a line of its own.
    for line in map(_bare, text.split("\n")):
        if not line or line.startswith(">") or is_quoted(line):
            continue
        named, rest = _item_of(line, rubric)
        heading = heading if named is None else named
        rest = re.sub(r'"[^"]*"|\u201c[^\u201d]*\u201d|`[^`]*`', "...", rest)
        for match in pattern.finditer(rest):
            value, labelled = value_of(match["word"], rubric), bool(match["label"])
            index = heading if labelled and named is None else named
            if only_item:
                index = 0
            if value is None or index is None or any(map(is_quoted, _phrases(match))):
                continue
            firm = labelled or _is_firm(match, rubric, named is not None, text)
            reason = rest[match.end() :].strip(" .,:;-]\u2013\u2014") or (text.strip() if only_item else "")
            yield index, ItemVerdict(value, reason, labelled and only_item, firm)
            heading = None if firm else heading


def _bare(line: str) -> str:
    """Return the line without Markdown. A table's row reads as `1: is polite: PASS`."""
    line = " ".join(_DECORATION.sub("", line).split()).removeprefix("- ")
    return line.strip("| ").replace(" | ", ": ") if line.startswith("|") else line


def _is_firm(match: re.Match[str], rubric: Rubric, on_item: bool, reply: str) -> bool:
    """Tell whether a word with no label answers the question, as `Profanity: yes` and `Issues: 8` do not."""
    word, after, opens = match["word"], match.string[match.end() :], not match.start()
    if rubric.form == "criteria":
        has_scale = bool(re.search("/|of", word, re.I))
        return has_scale or (on_item and match[0][0] not in ".!") or (opens and not after.strip(".]"))
    if rubric.form == "pairwise":
        return after.startswith(" is better") or (opens and not after.startswith(":"))
    if (
        rubric.form == "grounded_in"
    ):  # "Supported: no" opens with the word, but does not give it as a verdict.
        is_denied = re.match(r"\W*(?:no|false|partly|partially)\b", after, re.I)
        return (opens or word.isupper()) and (not is_denied or _SUPPORT[word.lower()] == UNSUPPORTED)
    if word.lower().startswith(("pass", "fail")):
        return opens or word.isupper() or (on_item and match[0][0] in ": ")
    # "Yes, it contradicts the reference" opens with a yes, but does not mean a pass.
    return opens and (on_item or not _TRUTH[word.lower()] or not _NEGATION.search(reply))


def _phrases(match: re.Match[str]) -> Iterator[str]:
    """Yield the verdict with the words around it, to see whether the phrase came from the graded text."""
    line, word = match.string, match["word"]
    if match["label"]:
        yield match[0]
    if match.start():
        yield " ".join([*re.findall(r"\w+", line[: match.start("word")])[-2:], word])
    elif len(following := re.findall(r"\w+", line[match.end() :])[:3]) == 3:
        yield " ".join([word, *following])


def _item_of(line: str, rubric: Rubric) -> tuple[int | None, str]:
    """Return the index of the item that a line is about, and the rest of the line."""
    if rubric.form == "pairwise":
        return None, line
    index = None
    if numbered := _NUMBERED.match(line):
        is_score = rubric.form == "criteria" and len(rubric.items) == 1 and numbered[1] != "1"
        if not is_score:
            index, line = int(numbered[1]) - 1, line[numbered.end() :]
    for position, item in enumerate(rubric.items):
        for name in (item.rstrip(".?"), item.partition(": ")[0]):
            named = re.match(rf"{re.escape(name)}[.?]?(?::| [-\u2013\u2014]|(?<=[.?])) ?", line, re.I)
            if named and index in (None, position):
                return position, line[named.end() :]
    return index, line
