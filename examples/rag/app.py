"""Answers questions about a bicycle shop, with a real retriever and a simulated writer."""

import json
import math
import random
import re
from pathlib import Path

import nofluke

PAGES = json.loads((Path(__file__).parent / "help.json").read_text())
STOP_WORDS = {
    "a",
    "an",
    "and",
    "can",
    "do",
    "doe",
    "how",
    "i",
    "in",
    "is",
    "my",
    "of",
    "on",
    "the",
    "to",
    "you",
}


def keywords(text: str) -> set[str]:
    words = re.findall(r"\w+", text.lower())
    return {word.removesuffix("s") if len(word) > 3 else word for word in words} - STOP_WORDS


def relevance(question: str, text: str) -> float:
    """Add up the keywords that the two share. One that few pages have counts for more."""
    shared = keywords(question) & keywords(text)
    return sum(
        math.log(1 + len(PAGES) / sum(word in keywords(page) for page in PAGES.values())) for word in shared
    )


def retrieve(question: str, k: int) -> list[dict[str, str]]:
    ranked = sorted(PAGES.items(), key=lambda page: -relevance(question, page[1]))
    return [{"id": name, "text": text} for name, text in ranked[:k] if relevance(question, text)]


def answer(question: str, k: int = 2, invent_rate: float = 0.0) -> dict[str, object]:
    docs = retrieve(question, k)
    sentences = [sentence for doc in docs for sentence in re.split(r"(?<=\.) ", doc["text"])]
    text = max(sentences, key=lambda one: relevance(question, one), default="Sorry, I cannot answer that.")
    if random.Random(nofluke.current().seed).random() < invent_rate:
        text += " Every customer also gets a free helmet."
    return {"answer": text, "docs": docs}
