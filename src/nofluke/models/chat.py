"""The requests to a model and its replies, in a form that is the same for every provider."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol

from nofluke.core.case import Message
from nofluke.core.data import clip, quoted, text_of
from nofluke.core.parts import Workspace
from nofluke.core.trace import ToolCall
from nofluke.core.waiting import Clock
from nofluke.traces.prices import TokenCounts
from nofluke.traces.reasoning import without_reasoning


class Ending(Enum):
    """Why a model stopped writing."""

    NORMAL = auto()
    CUT_OFF = auto()  # At the token cap.
    FILTERED = auto()
    MALFORMED = auto()  # The model's fault, so a retry would hide how often the agent fails.
    OUTAGE = auto()
    UNKNOWN = auto()


_WORDS = {
    Ending.NORMAL: "stop tool_calls tool_call function_call end_turn tool_use stop_sequence eos eos_token "
    "complete completed",
    Ending.CUT_OFF: "length max_tokens max_output_tokens model_length model_context_window_exceeded",
    Ending.FILTERED: "content_filter content_filtered guardrail_intervened refusal safety recitation "
    "prohibited_content blocklist spii model_armor image_safety sensitive error_toxic",
    Ending.MALFORMED: "function_call_filter malformed_function_call malformed_response malformed_tool_use "
    "malformed_model_output unexpected_tool_call too_many_tool_calls schema_enforcement_failed language "
    "repetition",
    Ending.OUTAGE: "error network_error insufficient_system_resource overloaded timeout abort cancelled",
    Ending.UNKNOWN: "other",
}
_ENDINGS = {word: ending for ending, words in _WORDS.items() for word in words.split()}


def ending_of(reason: str, upstream: str | None = None) -> Ending:
    """Classify a provider's finish reason. An unknown one is never treated as a normal finish.

    A gateway may also pass on the original `upstream` reason. If that is abnormal it decides, because
    gateways translate the reasons that they do not know to "stop" or "error".
    """
    original = _ENDINGS.get(_word(upstream or ""), Ending.NORMAL)
    return _ENDINGS.get(_word(reason), Ending.UNKNOWN) if original is Ending.NORMAL else original


def _word(reason: str) -> str:
    return reason.partition(":")[0].strip().lower()  # Gemini writes "content_filter: RECITATION".


@dataclass(frozen=True, slots=True)
class ToolSchema:
    """A tool as it is described to the model."""

    name: str
    description: str | None
    parameters: dict[str, Any]


@dataclass(slots=True)
class Reply:
    """A model's reply. In a later request's messages, it stands for itself and its calls' results."""

    raw_text: str  # With any reasoning that the model wrote into it.
    calls: list[ToolCall]
    ending: Ending
    finish_reason: str  # As the provider wrote it.
    model: str
    usage: TokenCounts | None
    native: Any  # The reply as it must be sent back to the provider, with any signed reasoning.
    # True if an empty text means no answer: the reply has separate reasoning, or no content at all.
    needs_text: bool = False
    cost: float | None = None

    @property
    def text(self) -> str:
        return without_reasoning(self.raw_text)

    @property
    def flaw(self) -> str | None:
        """Return why this is not a complete answer, or None if it is one."""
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
    """A client for one provider's protocol."""

    host: str
    url: str  # Without its secrets. It is part of fingerprints.
    target: str  # The address and the API that requests go to, without secrets.
    tool_name: re.Pattern[str]  # The names that the provider allows.

    def refusal_of(self, media_type: str) -> str | None:
        """Return why an image or a PDF of this type could not be sent, or None if it can."""

    def admit(self, messages: Sequence[Message]) -> None:
        """Raise NoflukeError if these could not be sent."""

    def native_to_data(self, native: Any) -> Any:
        """Return a reply's `native` as JSON data."""

    def native_from_data(self, data: Any) -> Any:
        """Undo `native_to_data`."""

    async def send(
        self, request: Request, settings: dict[str, Any], workspace: Workspace, clock: Clock
    ) -> Reply:
        """Make one attempt. Raise TryAgain if another may succeed."""


def result_text(call: ToolCall) -> str:
    """Return a call's result or error as the text to send to the model."""
    return f"Error: {call.error}" if call.error and call.result is None else text_of(call.result)
