"""Reading the object that a framework or a model client returns to a Python agent.

As plain JSON, such an object holds the whole conversation, so a check like `contains` would find the
question in it. Objects are recognized by their module's name, so that no framework has to be imported.
"""

import re
from typing import Any

from nofluke.core.data import to_data
from nofluke.core.trace import Trace
from nofluke.traces.calls import BadTranscript
from nofluke.traces.formats import FORMATS, AgentInput, formats
from nofluke.traces.messages import is_message, read_messages

_DICT_KEYS = {key for keys in FORMATS.values() for key in keys}
# No format reads these packages' results, which mix the answer with the question, reasoning or tool results.
_UNREAD_MODULES = re.compile(
    r"(ag2|agent_framework|agno|autogen|autogen_agentchat|claude_agent_sdk|cohere|haystack|llama_index"
    r"|ollama|semantic_kernel|strands)\.|crewai\.types\.streaming"
)


def read_framework_result(result: Any, given: AgentInput) -> Trace | None:
    """Return the trace in a framework's result, or None if the value is the answer itself."""
    if type(result) is str or (type(result) is dict and _DICT_KEYS.isdisjoint(result)):
        return None
    for one in formats():
        if one.read_result and (trace := one.read_result(result, given)):
            return trace
    last = result[-1] if type(result) is list and result else result
    if _UNREAD_MODULES.match(type(last).__module__) and not isinstance(last, str):
        kind = f"{type(last).__module__.partition('.')[0]}'s {type(last).__name__}"
        raise BadTranscript(f"{kind} is not a known result; return its final text, or a nofluke.Trace")
    return read_conversation(result, given)


def read_conversation(result: Any, given: AgentInput) -> Trace | None:
    """Read an SDK's message, a list of them, or a state with `messages`. Return None for other data."""
    if isinstance(result, dict) and not _is_sdk_message(result):
        state = result
    else:
        state = {"messages": result if type(result) is list else [result]}
    messages = state.get("messages")
    if not (isinstance(messages, list) and messages):
        return None
    if not (_is_sdk_message(messages[-1]) or (len(state) == 1 and _is_own_chat(messages, given.last))):
        return None
    trace = read_messages(to_data(messages, lenient=True), given.user_messages)
    trace.tool_calls = trace.tool_calls or None  # The code around the model may have called tools too.
    if state.get("structured_response") is not None:
        trace.output = to_data(state["structured_response"])
    elif rest := to_data({key: state[key] for key in state if key != "messages"}, lenient=True):
        trace.output = {"reply": trace.output} | {key: rest[key] for key in rest if rest[key] != given.last}
    return trace


def _is_sdk_message(value: Any) -> bool:
    return any(one.is_sdk_object(value) for one in formats()) and is_message(to_data(value, lenient=True))


def _is_own_chat(messages: list[Any], question: Any) -> bool:
    """Tell whether plain data is the agent's own conversation: it has the question, and ends in a reply."""
    if not all(map(is_message, messages)) or messages[-1].get("role") != "assistant":
        return False
    asked = (to_data(one.get("content"), lenient=True) for one in messages if one.get("role") == "user")
    return question in asked
