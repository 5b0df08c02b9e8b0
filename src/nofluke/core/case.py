"""A case: one thing to ask the agent."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from nofluke.core.cells import ListCell, list_in
from nofluke.core.config import LISTED, STRUCTURED, Config, Name
from nofluke.core.data import UNSET, text_of
from nofluke.core.hints import Accepts, CheckLike, default

Kind = Literal["capability", "regression"]
Message = dict[str, Any]

_ROLES = ("system", "developer", "user", "assistant", "tool")

KIND_TRIALS: dict[Kind, int] = {"capability": 10, "regression": 20}


@dataclass(kw_only=True, slots=True)
class Case(Config):
    """An input, and the checks that the agent's answer to it must pass."""

    id: Name | None = None
    description: str | None = None
    tags: Accepts[Annotated[list[Name], LISTED], Sequence[str]] = default(factory=list)
    input: Any = UNSET
    messages: Annotated[list[Message] | None, STRUCTURED] = None
    turns: Annotated[list[str] | None, Field(min_length=1), STRUCTURED] = None
    variations: Annotated[list[Any], STRUCTURED] = field(default_factory=list)
    vary: Literal["in_turn", "random"] | None = None
    expected: Any = UNSET
    meta: Annotated[dict[str, Any], STRUCTURED] = field(default_factory=dict)
    files: Annotated[Any, STRUCTURED] = None
    checks: Accepts[Annotated[list[Any], STRUCTURED], Sequence[CheckLike]] = default(factory=list)
    kind: Kind | None = None
    when: Name | None = None
    holdout: bool | None = None
    kept_from: Annotated[dict[str, Any] | None, STRUCTURED] = None  # Written by `nofluke keep`.


def input_of(case: Case) -> Any:
    """Return the input, or else the last user message."""
    messages = conversation_of(case) if case.turns else case.messages
    for message in reversed(messages or []):
        if message["role"] == "user":
            return message.get("content")
    return case.input


def chat_in(input: Any) -> list[Message] | None:
    """Return the messages of an input that is a list of chat messages, also in a table's cell."""
    items = list_in(input) if isinstance(input, ListCell) else input
    return items if isinstance(items, list) and items and all(map(_is_message, items)) else None


def _is_message(item: Any) -> bool:
    if not isinstance(item, dict) or item.get("role") not in _ROLES:
        return False
    return isinstance(item.get("content"), str | list) or "tool_calls" in item


def conversation_of(case: Case) -> list[Message]:
    """Return what the case asks as chat messages, in whichever form it was written."""
    if case.messages is not None:
        return case.messages
    if case.turns is not None:
        return [{"role": "user", "content": turn} for turn in case.turns]
    if case.input is UNSET:
        return []
    return chat_in(case.input) or [{"role": "user", "content": text_of(case.input)}]


def variations_of(case: Case) -> list[Case]:
    """Return the case as written, and then a copy for each of its variations."""
    if not case.variations:
        return [case]
    if case.turns is not None:
        return [case, *(replace(case, turns=[*case.turns[:-1], text_of(last)]) for last in case.variations)]
    if case.messages is None:
        first = [case] if case.input is not UNSET else []
        return first + [replace(case, input=variation) for variation in case.variations]
    cases = [case]
    for variation in case.variations:
        messages = list(case.messages)
        last = max(index for index, message in enumerate(messages) if message["role"] == "user")
        messages[last] = {**messages[last], "content": text_of(variation)}
        cases.append(replace(case, messages=messages))
    return cases
