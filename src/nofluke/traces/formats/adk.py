"""The sessions and spans of Google's Agent Development Kit. Its events are read as Gemini messages."""

from typing import Any

from nofluke.core.data import structured, to_data
from nofluke.core.trace import Trace
from nofluke.traces.formats import AgentInput, TraceFormat, is_from
from nofluke.traces.messages import is_message, read_messages


def _span_attributes(span_name: str, attributes: dict[str, Any]) -> dict[str, Any]:
    """Translate ADK's `gcp.vertex.agent.*` attributes."""

    def own(name: str) -> Any:
        value = structured(attributes.get(f"gcp.vertex.agent.{name}"))
        return value if isinstance(value, dict) else None

    found: dict[str, Any] = {}
    args, result = own("tool_call_args"), own("tool_response")
    if args or result:  # ADK writes {} for both when content capture is off.
        found |= {"gen_ai.tool.call.arguments": args, "gen_ai.tool.call.result": result}
    elif "tool.name" in attributes and isinstance(part := structured(attributes.get("output.value")), dict):
        is_wrapped = part.get("name") == attributes["tool.name"] and part.keys() <= {"id", "name", "response"}
        if is_wrapped and "response" in part:  # OpenInference records Gemini's whole `function_response`.
            found["gen_ai.tool.call.result"] = part["response"]
    if isinstance(content := (own("llm_response") or {}).get("content"), dict):
        found["gen_ai.output.messages"] = [content]
    if contents := (own("llm_request") or {}).get("contents"):
        found["gen_ai.input.messages"] = contents
    return found


def _is_event(value: Any) -> bool:
    return is_from(value, "google.adk.events") and is_message(to_data(value, lenient=True))


def _read_events(result: Any, given: AgentInput) -> Trace | None:
    """Read a session or a list of events. Unlike other lists of messages, these show every tool call."""
    if is_from(result, "google.adk.sessions") and hasattr(result, "events"):
        result = result.events
    elif not (type(result) is list and result and _is_event(result[-1])):
        return None
    return read_messages(to_data(result, lenient=True), given.user_messages)


FORMAT = TraceFormat("Google ADK", read_result=_read_events, span_attributes=_span_attributes)
