"""Splitting an answer into the sentences that a grounding judge must rule on.

Code does this, so that the judge can neither leave a claim out nor make one up, and so that the schema of
its reply can fix the number of verdicts.
"""

import re
from collections.abc import Iterator
from typing import Any

from nofluke.core.data import json_in, text_of

_CODE = re.compile(r"(^ {0,8}```.*?(?:^ {0,8}```|\Z))", re.M | re.S)
# A line that was wrapped in the middle of a sentence goes on in lower case.
_WRAP = re.compile(r"(?<=[\w,]) ?\r?\n {0,8}(?=[a-z]++(?![:)]|\. ))")
# A sentence keeps the quotes, brackets and citations such as [2] that follow its full stop.
_END = re.compile(r"""[.!?]["')*_\u201d\u2019]*+(?: ?\[[^\[\]]{1,30}\])*+ |[\u3002\uff01\uff1f\u0964] ?""")
_ABBREVIATION = re.compile(r"(?:\b(?:[A-Z]|Mrs?|Ms|Dr|Prof|St|Fig|vs|cf|approx|e\.g|i\.e))\.$")
_NUMBER_SIGN = re.compile(r"\b(?:No|Art|Sec|pp?|Jan|Feb|Mar|Apr|Aug|Sept?|Oct|Nov|Dec)\. \d$")
_LIST_NUMBER = re.compile(r"[#* ]*\d{1,3}\.")
_LAYOUT = " -=_*#|:`~.>"  # A line of only these, such as a table's rule, says nothing.


def answer_data(answer: Any) -> Any:
    """Return the object or list that a text consists of, or else the answer. Prose around JSON is kept."""
    if not isinstance(answer, str):
        return answer
    text = answer.strip()
    is_fenced = text.startswith("```") and text.endswith("```") and text.count("```") == 2
    data = json_in(text, fences=is_fenced)
    return data if isinstance(data, dict | list) else answer


def sentences_in(answer: Any, label: str = "") -> Iterator[str]:
    """Yield each sentence of an answer. In an object, each is labelled with the keys that lead to it."""
    if isinstance(answer, dict):
        for key, value in answer.items():
            yield from sentences_in(value, f"{label}{key}: ")
    elif isinstance(answer, list):
        for item in answer:
            # The fields of one record in a list belong together, as a name and its price do.
            yield from [label + text_of(item)] if isinstance(item, dict) else sentences_in(item, label)
    elif answer is not None:
        for position, part in enumerate(_CODE.split(text_of(answer))):
            is_code = position % 2
            for line in [part] if is_code else _WRAP.sub(" ", part).splitlines():
                text = " ".join(line.split())
                yield from (
                    label + one for one in ([text] if is_code else _split(text)) if one.strip(_LAYOUT)
                )


def _split(line: str) -> Iterator[str]:
    start = 0
    for end in _END.finditer(line):
        stop, after = end.start() + 1, end.end()
        near = max(start, stop - 10)
        goes_on = (
            line[after : after + 1].islower()
            or _ABBREVIATION.search(line, near, stop)
            or _NUMBER_SIGN.search(line, near, after + 1)
            or (stop < 10 and _LIST_NUMBER.fullmatch(line, 0, stop))
        )
        if not (goes_on and end[0][0] in ".!?"):
            yield line[start:after].strip()
            start = after
    yield line[start:]
