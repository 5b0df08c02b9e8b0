"""Removing a model's reasoning from a text that holds both the reasoning and the answer."""

import re

from nofluke.core.data import UNSET, json_in

# Special tokens around reasoning. The opening one may be in the chat template, and so not in the reply.
_TOKENS = {
    "<think>": "</think>",
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>thought": "<channel|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
}
# These could also be elements of an XML answer, so they count only at the start of a line.
_TAGS = {f"<{name}>": f"</{name}>" for name in ("thinking", "reasoning", "thought", "scratchpad")}
_CLOSING = _TOKENS | _TAGS
_MARKER = re.compile("|".join(map(re.escape, ["```", *_CLOSING, *_TOKENS.values()])))
_AROUND_ANSWER = {"<|START_RESPONSE|>": "<|END_RESPONSE|>", "<|begin_of_solution|>": "<|end_of_solution|>"}

# OpenAI's harmony format, and what is left of it when a server drops the special tokens.
_HARMONY = re.compile(r"(<\|start\|>assistant)?<\|channel\|>(analysis|commentary|final)")
_FINAL_CHANNEL = re.compile(r"<\|channel\|>final(?: ?<\|constrain\|>\w+| json)?\s*<\|message\|>")
_HARMONY_END = re.compile(r"<\|(?:end|return)\|>")
_NEXT_CHANNEL = "<|end|><|start|>assistant<|channel|>"

_QUOTES = "`'\"‘“"


def without_reasoning(text: str) -> str:
    """Return the answer in a text, or "" if it is all reasoning. A marker that is only mentioned stays."""
    if text.startswith("analysis") and "assistantfinal" in text:
        return text.rpartition("assistantfinal")[2].lstrip()
    if "<" not in text and "[/THINK]" not in text and "[THINK]" not in text and "◁" not in text:
        return text
    is_harmony = _HARMONY.match(text.lstrip()) or _NEXT_CHANNEL in text
    if not (is_harmony or _MARKER.search(text)) or json_in(text, fences=False) is not UNSET:
        return text
    if is_harmony:
        _, *finals = _FINAL_CHANNEL.split(text)
        return _HARMONY_END.split(finals[-1], maxsplit=1)[0].strip() if finals else ""
    answer = _without_blocks(text)
    if len(answer) == len(text):
        return text
    answer = answer.strip()
    for opening, closing in _AROUND_ANSWER.items():
        if answer.startswith(opening):
            return answer.removeprefix(opening).removesuffix(closing).strip()
    return answer


def _without_blocks(text: str) -> str:
    """Remove each block of reasoning, except in code fences or where its marker is only mentioned."""
    kept: list[str] = []
    start = position = 0  # Where the text that is not yet in `kept` begins, and how far it has been read.
    in_fence = has_opened = False
    while found := _MARKER.search(text, position):
        marker, at, position = found[0], found.start(), found.end()
        if marker == "```":
            in_fence = not in_fence
        elif marker not in _CLOSING:  # A closing token. With no opening one, all before it is reasoning.
            if not (has_opened or in_fence or _is_mentioned(text, at, position)):
                start, has_opened = position, True
        else:
            is_first = (start > 0 or not has_opened) and _is_blank(text, start, at)
            has_opened, starts_line = True, is_first or text[at - 1] == "\n"
            if in_fence or not (starts_line or (marker in _TOKENS and not _is_mentioned(text, at, position))):
                continue
            kept.append(text[start:at])
            end = text.find(_CLOSING[marker], position)
            if end < 0:  # A token cap cut the reasoning off.
                return "".join(kept if starts_line else [*kept, text[at:]])
            start = position = end + len(_CLOSING[marker])
    return "".join(kept) + text[start:]


def _is_blank(text: str, start: int, end: int) -> bool:
    while end > start and text[end - 1].isspace():
        end -= 1
    return end == start


def _is_mentioned(text: str, start: int, end: int) -> bool:
    """Tell whether the marker at this place is quoted, or stands as a word in a sentence."""
    before, after = text[max(start - 2, 0) : start], text[end : end + 1]
    if before and before[-1] in _QUOTES and after and after in "`'\"’”":
        return True
    return len(before) == 2 and before[1] == " " and before[0] not in ".!?\n" and after != "\n"
