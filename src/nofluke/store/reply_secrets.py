"""Finds secrets in a model's reply, which must then not be stored for replay."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from nofluke.core.call_log import RawReply
from nofluke.core.secrets import may_hold_secret, redact_configured, redact_data

# Signed or encrypted reasoning and token probabilities, which look like secrets and are not.
_OPAQUE = re.compile(r"(?i)signature$|^encrypted_content$|^obfuscation$|logprobs$")
_ARGUMENTS = ("args", "arguments", "input")  # Of a tool call, where such a name is the tool's own.


def holds_secret(reply: RawReply) -> bool:
    """Tell whether blanking would change a reply, even if a stream has the secret in several pieces."""
    documents = list(_documents_in(reply.body))
    if len(documents) > 1:
        documents.append(_joined_texts(documents))
    if not may_hold_secret(json.dumps(documents)):
        return False
    readable = _without_opaque([one for one in documents if may_hold_secret(json.dumps(one))])
    return redact_data(readable, learn=False) != readable or redact_configured(reply.body) != reply.body


def _documents_in(body: str) -> Iterator[Any]:
    """Yield a reply's JSON, or that of each event of a stream. Any other line is yielded as text."""
    for text in [body] if body.lstrip().startswith("{") else filter(str.strip, body.split("\n")):
        try:
            yield json.loads(text.removeprefix("data:"))
        except (ValueError, RecursionError):
            yield text


def _joined_texts(events: list[Any]) -> list[str]:
    """Join the pieces of text that a stream's events have in the same place."""
    pieces = defaultdict(list)

    def collect(value: Any, place: str) -> None:
        if isinstance(value, str):
            pieces[place].append(value)
        elif isinstance(value, list):
            for item in value:
                collect(item, place)
        elif isinstance(value, dict):
            for name, item in value.items():
                if item and not name.endswith("signature"):
                    collect(item, f"{place}{value.get('index', '')}.{name}")

    for holder in _holders_of_deltas(events):
        place = holder.get("index"), holder.get("output_index"), holder.get("content_index")
        collect(holder.get("delta"), str(place))
    return ["".join(texts) for texts in pieces.values()]


def _holders_of_deltas(events: list[Any]) -> Iterator[dict[str, Any]]:
    """Yield each choice of a Chat Completions stream, and each event of another."""
    for event in events:
        choices = event.get("choices") if isinstance(event, dict) else None
        for holder in choices if isinstance(choices, list) else [event]:
            if isinstance(holder, dict):
                yield holder


def _without_opaque(data: Any) -> Any:
    if isinstance(data, dict):
        kept = {name: item for name, item in data.items() if not _OPAQUE.search(name)}
        return {name: item if name in _ARGUMENTS else _without_opaque(item) for name, item in kept.items()}
    return [_without_opaque(item) for item in data] if isinstance(data, list) else data
