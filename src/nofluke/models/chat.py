"""What is said to a model and what it says back, whoever the provider is."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from nofluke.core.case import Message
from nofluke.core.data import clip, quoted, text_of
from nofluke.core.protocols import TrialContext
from nofluke.core.trace import ToolCall
from nofluke.models.endings import Ending
from nofluke.traces.prices import TokenCounts
from nofluke.traces.reasoning import without_reasoning

RAISE_TOKEN_CAP = "raise `max_tokens` or `max_completion_tokens` in `settings`"


@dataclass(frozen=True, slots=True)
class ToolSchema:
    """A tool as the model is told of it."""

    name: str
    description: str | None
    parameters: dict[str, Any]


@dataclass(slots=True)
class Reply:
    """Put back among the messages, it stands for itself and for the results of its calls."""

    raw_text: str  # With any reasoning that the model wrote into it.
    calls: list[ToolCall]
    ending: Ending
    finish_reason: str  # In the provider's words.
    model: str
    usage: TokenCounts | None
    native: Any  # As the provider wants it back, signed reasoning included.
    # It has reasoning in a field of its own, or no content at all, so an empty text would be no answer.
    needs_text: bool = False
    cost: float | None = None

    @property
    def text(self) -> str:
        return without_reasoning(self.raw_text)

    @property
    def flaw(self) -> str | None:
        """Say why this is not a whole answer, or return None if it is one."""
        match self.ending:
            case Ending.NORMAL:
                return None
            case Ending.CUT_OFF:
                return "it was cut off at the token cap"
            case Ending.FILTERED:
                return f"the provider's content filter withheld it ({clip(self.finish_reason, 80)})"
            case Ending.MALFORMED:
                return f"the provider found it malformed ({clip(self.finish_reason, 80)})"
        return f"it ended with {quoted(self.finish_reason, 80)}, which is not known to be a normal finish"


@dataclass(frozen=True, slots=True)
class Request:
    messages: Sequence[Message | Reply]  # A Message is in OpenAI's format.
    tools: Sequence[ToolSchema] = ()
    schema: dict[str, Any] | None = None  # The JSON Schema that the answer is to follow.


class Chat(Protocol):
    """One provider's protocol."""

    host: str
    url: str  # Without its secrets. It is part of fingerprints.
    tool_name: re.Pattern[str]  # The names that the provider allows.

    def admit(self, messages: Sequence[Message]) -> None:
        """Raise NoflukeError if these could not be sent."""

    async def send(self, request: Request, settings: dict[str, Any], context: TrialContext) -> Reply:
        """One attempt. Raise TryAgain if another may succeed."""


def result_text(call: ToolCall) -> str:
    """What the model is told that a call came to."""
    return f"Error: {call.error}" if call.error and call.result is None else text_of(call.result)


def with_ids(calls: Sequence[ToolCall], used: set[str]) -> Iterator[tuple[ToolCall, str]]:
    """Give each call an id that is not in `used`. Servers refuse the missing ids that they gave out."""
    for call in calls:
        call_id = call.id if call.id and call.id not in used else f"call{len(used):05}"
        used.add(call_id)
        yield call, call_id


def arguments_text(call: ToolCall) -> str:
    """Return a call's arguments as they go back. Servers refuse the broken ones that they gave out."""
    return json.dumps(call.args if isinstance(call.args, dict) else {})
