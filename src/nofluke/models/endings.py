"""Why a model stopped writing. Each provider has its own words for that."""

from enum import Enum, auto


class Ending(Enum):
    NORMAL = auto()
    CUT_OFF = auto()  # At the token cap.
    FILTERED = auto()
    MALFORMED = auto()  # The model's own fault, so asking again would hide how often the agent fails.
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
    """Read a finish reason. A word that is not known to be a normal finish is never taken for one.

    A gateway translates the reason and may pass on the `upstream` one, which then decides if it names a
    fault: gateways turn reasons that they do not know into "stop" or "error".
    """
    original = _ENDINGS.get(_word(upstream or ""), Ending.NORMAL)
    return _ENDINGS.get(_word(reason), Ending.UNKNOWN) if original is Ending.NORMAL else original


def _word(reason: str) -> str:
    return reason.partition(":")[0].strip().lower()  # Gemini writes "content_filter: RECITATION".
