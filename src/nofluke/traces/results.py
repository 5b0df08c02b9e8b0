"""What frameworks and model clients return, as a Trace.

As plain JSON such a result holds the whole conversation, so `contains` would find the question in it.
They are told by their module's name, so that none of them has to be imported.
"""

from collections.abc import Sequence
from typing import Any

from nofluke.core.data import to_data
from nofluke.core.trace import Trace
from nofluke.traces.calls import BadTranscript
from nofluke.traces.formats.bedrock import is_converse_response
from nofluke.traces.formats.crewai import read_crewai_result
from nofluke.traces.formats.openai_agents import read_run_result
from nofluke.traces.formats.smolagents import read_smolagents_result
from nofluke.traces.messages import is_message, read_messages
from nofluke.traces.metrics import Pricer

_MESSAGE_MODULES = (
    "langchain_core.messages",
    "pydantic_ai.messages",
    "openai.types",
    "anthropic.types",
    "google.genai.types",
    "google.adk.events",
    "litellm.types",
    "groq.types",
    "mistralai.",
)
# The results of these hold the question, the reasoning or the tools' results beside the answer.
_UNREAD_MODULES = (
    "ag2.",
    "agent_framework.",
    "agno.",
    "autogen.",
    "autogen_agentchat.",
    "claude_agent_sdk.",
    "cohere.",
    "crewai.types.streaming",
    "haystack.",
    "llama_index.",
    "ollama.",
    "semantic_kernel.",
    "strands.",
)


def read_framework_result(result: Any, question: Any, asked: Sequence[str], price: Pricer) -> Trace | None:
    """Return None for any other value. `question` is what the agent was last asked."""

    def read(messages: Any) -> Trace:
        return read_messages(to_data(messages, lenient=True), asked=asked, price=price)

    last = result[-1] if type(result) is list and result else result
    module = type(last).__module__
    if module.startswith(_UNREAD_MODULES) and not isinstance(last, str):
        kind = f"{module.partition('.')[0]}'s {type(last).__name__}"
        raise BadTranscript(f"{kind} is no known result; return its final text, or a nofluke.Trace")
    if module.startswith("pydantic_ai.") and hasattr(result, "new_messages"):
        if not hasattr(result, "output"):
            return None  # A stream.
        trace = read(result.new_messages())
        trace.output = to_data(result.output)
        return trace
    if module == "agents.result" and hasattr(result, "new_items"):
        return read_run_result(result, price)
    if module.startswith("crewai.") and hasattr(result, "raw"):
        return read_crewai_result(result)
    if module.startswith("smolagents.") and hasattr(result, "steps"):
        return read_smolagents_result(result, price)
    if module.startswith("google.adk.sessions") and hasattr(result, "events"):
        return read(result.events)
    if module.startswith("langgraph.") and hasattr(result, "value"):
        result = result.value  # What `invoke(..., version="v2")` wraps the state in.
    is_state = isinstance(result, dict) and not is_converse_response(result)
    state = result if is_state else {"messages": result if type(result) is list else [result]}
    messages = state.get("messages")
    if not (isinstance(messages, list) and messages):
        return None
    if not (_is_message_object(messages[-1]) or (len(state) == 1 and _repeats(messages, question))):
        return None
    trace = read(messages)
    # Code around the model may have called tools too. ADK's events tell of all, unless only one is given.
    if not (module.startswith("google.adk.") and type(result) is list):
        trace.tool_calls = trace.tool_calls or None
    if state.get("structured_response") is not None:
        trace.output = to_data(state["structured_response"])
    elif others := to_data({key: state[key] for key in state if key != "messages"}, lenient=True):
        trace.output = {"reply": trace.output} | {key: one for key, one in others.items() if one != question}
    return trace


def _is_message_object(value: Any) -> bool:
    is_known = type(value).__module__.startswith(_MESSAGE_MODULES)
    return is_converse_response(value) or (is_known and is_message(to_data(value, lenient=True)))


def _repeats(messages: list[Any], question: Any) -> bool:
    """Tell whether plain data is the agent's own conversation: the question, and at its end a reply."""
    if not all(map(is_message, messages)) or messages[-1].get("role") != "assistant":
        return False
    return any(
        one.get("role") == "user" and to_data(one.get("content"), lenient=True) == question
        for one in messages
    )
