"""Writes the earlier turns of a conversation as OpenAI's chat messages, with tool calls and their results."""

import json

from nofluke.core.case import Message
from nofluke.core.data import text_of
from nofluke.core.trace import ToolCall, Trace, in_order
from nofluke.models.chat import result_text


def messages_with_calls(trace: Trace) -> list[Message]:
    messages: list[Message] = []
    for position, event in enumerate(in_order(trace)):
        if not isinstance(event, ToolCall):
            messages.append({"role": event["role"], "content": text_of(event["content"])})
            continue
        call_id = event.id or f"call_{position}"
        arguments = event.invalid_args or json.dumps(event.args, ensure_ascii=False)
        call = {"id": call_id, "type": "function", "function": {"name": event.name, "arguments": arguments}}
        if messages[-1]["role"] != "assistant":  # Otherwise the call came with that text.
            messages.append({"role": "assistant", "content": None})
        messages[-1]["tool_calls"] = [call]
        messages.append({"role": "tool", "tool_call_id": call_id, "content": result_text(event)})
    return messages
