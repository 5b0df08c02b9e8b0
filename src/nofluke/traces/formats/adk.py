"""The `gcp.vertex.agent.*` attributes of Google ADK's spans, rewritten as `gen_ai` attributes."""

from typing import Any

from nofluke.core.data import structured


def from_adk(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the `gen_ai` attributes that a span's own stand for. There are none for another's span."""

    def own(name: str) -> Any:
        value = structured(attributes.get(f"gcp.vertex.agent.{name}"))
        return value if isinstance(value, dict) else None

    found: dict[str, Any] = {}
    args, result = own("tool_call_args"), own("tool_response")
    if args or result:  # With the capture of content switched off, ADK writes {} for both.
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
