"""Stands in for a model. It calls a sentence supported if the context has all of its words."""

import re


def block(name: str, prompt: str) -> str:
    found = re.search(rf'<(data-\w+) name="{name}">\n(.*?)\n</\1>', prompt, re.S)
    assert found, f"the prompt has no {name}"
    return found[2]


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def judge(prompt: str) -> dict[str, object]:
    known, items = words(block("context", prompt)), []
    for number, sentence in re.findall(r"^Item (\d+): (.*)", block("items", prompt), re.M):
        if sentence.startswith("Sorry"):
            verdict, reason = "no claim", "it is a refusal"
        elif absent := sorted(words(sentence) - known):
            verdict, reason = "unsupported", f"the context lacks {max(absent, key=len)!r}"
        else:
            verdict, reason = "supported", "the context has all of its words"
        items.append({"item": int(number), "reason": reason, "verdict": verdict})
    return {"items": items}
