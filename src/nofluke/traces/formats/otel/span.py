"""One OpenTelemetry span, and the meaning of its `gen_ai` or OpenInference attributes."""

import ast
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

from nofluke.core.data import UNSET, structured, text_of, to_data
from nofluke.core.trace import ToolCall
from nofluke.traces.blocks import blocks_in
from nofluke.traces.calls import NOT_RECORDED, BadTranscript, object_at, set_args
from nofluke.traces.formats import formats
from nofluke.traces.formats.chat import is_tool_block
from nofluke.traces.formats.gemini import is_gemini
from nofluke.traces.formats.langchain import as_chat_message
from nofluke.traces.formats.openai_responses import is_item
from nofluke.traces.messages import add_message
from nofluke.traces.metrics import CallUsage, metric_or_none, read_usage
from nofluke.traces.transcript import ToolResult, Transcript

_KINDS = {
    **dict.fromkeys(("llm", "chat", "completion", "text_completion", "generate_content"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("agent", "chain", "invoke_agent", "invoke_workflow"), "agent"),
}
# The spellings of each count after `gen_ai.usage.` or `llm.token_count.`, with the current one first.
_TOKENS = {
    "input_tokens": "input_tokens prompt_tokens prompt",
    "output_tokens": "output_tokens completion_tokens completion",
    "cache_read_tokens": "cache_read.input_tokens cache_read_input_tokens details.cache_read_tokens "
    "prompt_details.cache_read",
    "cache_write_tokens": "cache_creation.input_tokens cache_write.input_tokens cache_creation_input_tokens "
    "details.cache_write_tokens prompt_details.cache_write",
}
_LONGEST_LITERAL = 100_000
_ADK_SUMMARY = "(merged tools)"  # The "tool" of a span that Google's ADK adds after parallel calls.
_GUARDRAIL_NAME = re.compile(r"guardrails?(?![a-z])|Guardrails?(?![a-z])|GUARDRAIL")


@dataclass(eq=False)
class Span:
    id: Any  # Unique across traces.
    parent: Any
    name: str
    scope: str  # The instrumentation that made it.
    start: int  # Nanoseconds since 1970.
    end: int
    attributes: dict[str, Any]
    error: str | None = None

    def first(self, *keys: str) -> Any:
        """Return the first of these attributes that has a value."""
        found = (self.attributes.get(key) for key in keys)
        return next((value for value in found if value not in (None, "", "__REDACTED__")), None)

    @cached_property
    def kind(self) -> str | None:
        """Return "model", "tool" or "agent", or None for any other span."""
        # The OpenAI Agents SDK adds a span for a handoff, which is already among the model's calls.
        is_handoff = self.scope.endswith("openai_agents") and self.name.partition(" to ")[0] == "handoff"
        if self.first("gen_ai.tool.name") == _ADK_SUMMARY or (is_handoff and not self.first("tool.name")):
            return None
        if declared := self.first("openinference.span.kind", "gen_ai.operation.name", "llm.request.type"):
            return _KINDS.get(text_of(declared).lower())
        if self.first("gen_ai.tool.name"):
            return "tool"
        model = self.first("gen_ai.request.model", "gen_ai.response.model", "gen_ai.prompt.0.role")
        return "model" if model and "embed" not in f"{self.name} {model}".lower() else None

    @property
    def is_guardrail(self) -> bool:
        return text_of(self.first("openinference.span.kind")).upper() in ("GUARDRAIL", "EVALUATOR")

    @property
    def is_named_guardrail(self) -> bool:
        names = f"{self.name} {self.first('gen_ai.agent.name', 'agent.name') or ''}"
        return self.kind != "tool" and bool(_GUARDRAIL_NAME.search(names))

    @cached_property
    def reply(self) -> Transcript | None:
        """Return the model's reply, or None if it was not recorded or was cut short."""
        messages = self._messages("gen_ai.output.messages", "gen_ai.completion", "llm.output_messages")
        return _read([_as_reply(message) for message in messages]) if messages else None

    @cached_property
    def new_input(self) -> Transcript:
        """Return what the model was sent after its previous reply: a question, or tool results."""
        messages = self._messages("gen_ai.input.messages", "gen_ai.prompt", "llm.input_messages")
        replies = [i for i, message in enumerate(messages) if message.get("role") in ("assistant", "model")]
        return _read(messages[replies[-1] + 1 if replies else 0 :]) or Transcript()

    def usage(self) -> CallUsage:
        model = self.first("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
        provider = self.first("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system")
        usage = read_usage(None, model, provider)
        for name, spellings in _TOKENS.items():
            keys = map(".".join, product(("gen_ai.usage", "llm.token_count"), spellings.split()))
            setattr(usage, name, metric_or_none(name, self.first(*keys)))
        cached = (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)
        if usage.input_tokens is not None and cached > usage.input_tokens:  # Cached ones were left out.
            usage.input_tokens += cached
        cost = self.first("gen_ai.usage.cost", "llm.cost.total", "operation.cost")
        usage.cost = metric_or_none("cost", cost)
        return usage

    @cached_property
    def tool_call(self) -> ToolCall:
        """Return the call that a tool span records."""
        name = self.first("gen_ai.tool.name", "tool.name") or self.name.removeprefix("execute_tool ")
        call_id = self.first("gen_ai.tool.call.id", "tool.id", "tool_call.id")
        result = self.first("gen_ai.tool.call.result", "tool_response", "output.value")
        answer = ToolResult(call_id, result)
        if isinstance(fields := structured(result), dict) and (message := as_chat_message(fields)):
            call_id = call_id or message["tool_call_id"]
            answer = ToolResult(call_id, message["content"], failed=message["is_error"])
        call = ToolCall(text_of(name), id=text_of(call_id) if call_id else None)
        answer.apply_to(call)
        call.error = self.error or call.error
        args = self.first("gen_ai.tool.call.arguments", "tool_arguments", "input.value")
        set_args(call, _from_python(args))
        call.args = _by_name(call.args, structured(self.first("tool.parameters")))
        if args is None or call.args is UNSET:
            call.args, call.invalid_args = None, NOT_RECORDED
        return call

    def _messages(self, whole: str, older: str, flat: str) -> list[dict[str, Any]]:
        """Return the messages under an attribute's current or older name, or in its flattened form."""
        written = self.first(whole, older)
        if written is None:
            written = [_as_chat(fields) for fields in _unflattened(self.attributes, older, flat)]
        written = structured(written)
        messages = [structured(message) for message in written] if isinstance(written, list) else []
        return messages if all(isinstance(message, dict) for message in messages) else []


def from_sdk(span: Any) -> Span:
    """Convert a span object of the OpenTelemetry SDK."""
    attributes = to_data(dict(span.attributes or {}), lenient=True)
    events = {event.name: dict(event.attributes or {}) for event in span.events}
    failed = span.status.status_code.name == "ERROR"
    return Span(
        span.context.span_id,
        span.parent and span.parent.span_id,
        span.name,
        getattr(span.instrumentation_scope, "name", ""),
        span.start_time,
        span.end_time or 2**64,
        standard_attributes(span.name, attributes),
        failure_of(span.status.description, events.get("exception", {})) if failed else None,
    )


def standard_attributes(name: str, attributes: dict[str, Any]) -> dict[str, Any]:
    """Return a span's attributes, plus the `gen_ai` equivalents of any that are a framework's own."""
    for one in formats():
        if one.span_attributes:
            attributes = one.span_attributes(name, attributes) | attributes
    return attributes


def failure_of(description: Any, exception: dict[str, Any]) -> str:
    """Return why a span failed, without the traceback that some instrumentation adds."""
    parts = [text_of(exception[key]) for key in ("exception.type", "exception.message") if exception.get(key)]
    described = text_of(description or "").partition("Traceback")[0].strip()
    return ": ".join(parts) or described or "the span failed"


def _as_reply(message: dict[str, Any]) -> dict[str, Any]:
    """Give an output message the assistant's role, unless it is of a kind that has no role."""
    has_no_role = is_item(message) or (is_gemini(message) and "parts" not in message)
    return message if has_no_role else {**message, "role": "assistant"}


def _read(messages: list[dict[str, Any]]) -> Transcript | None:
    transcript = Transcript()
    try:
        for message in messages:
            add_message(transcript, message)
    except BadTranscript:
        return None
    return transcript


def _from_python(args: Any) -> Any:
    """Parse arguments written as a Python dict, as some versions of LangChain write them."""
    if isinstance(args, str) and args.startswith("{'") and len(args) < _LONGEST_LITERAL:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return to_data(ast.literal_eval(args))
    return args


def _by_name(args: Any, parameters: Any) -> Any:
    """Unpack a Python call's `{args, kwargs}`. Return UNSET if an argument's name cannot be told."""
    if not isinstance(args, dict) or args.keys() - {"sanitize_inputs_outputs"} != {"args", "kwargs"}:
        return args
    if not (isinstance(args["args"], list) and isinstance(args["kwargs"], dict)):
        return args
    names = list(object_at(parameters, "properties") or parameters) if isinstance(parameters, dict) else []
    if len(args["args"]) > len(names):
        return UNSET
    return dict(zip(names, args["args"], strict=False)) | args["kwargs"]


def _unflattened(attributes: dict[str, Any], *prefixes: str) -> list[dict[str, Any]]:
    """Return the list that the keys `PREFIX.0.a`, `PREFIX.1.a` and so on spell out."""
    for prefix in prefixes:
        items: dict[int, dict[str, Any]] = {}
        for key, value in attributes.items():
            if key.startswith(f"{prefix}."):
                index, _, rest = key[len(prefix) + 1 :].partition(".")
                if index.isdecimal() and len(index) < 10:
                    items.setdefault(int(index), {})[rest.removeprefix("message.")] = value
        if items:
            return [items[index] for index in sorted(items)]
    return []


def _as_chat(fields: dict[str, Any]) -> dict[str, Any] | None:
    """Turn the flattened attributes of one message into `{role, content}`, or None if they were withheld."""
    calls = [
        {key.rpartition(".")[2]: value for key, value in call.items()}
        for call in _unflattened(fields, "tool_calls")
    ]
    if name := fields.get("function_call.name") or fields.get("function_call_name"):
        args = fields.get("function_call.arguments") or fields.get("function_call_arguments_json")
        calls.append({"name": name, "arguments": args})
    pieces = [
        text_of(part.get("message_content.text") or "")
        for part in _unflattened(fields, "contents")
        if part.get("message_content.type", "text") == "text"
    ]
    numbered = [text_of(fields[key]) for key in fields if key.removeprefix("content.").isdecimal()]
    content = fields.get("content") or "".join(pieces or numbered)
    if content == "__REDACTED__" or fields.keys() <= {"finish_reason"}:
        return None
    if blocks := _blocks_of(content):
        content = [block for block in blocks if not (calls and block.get("type") == "tool_use")]
    known: dict[str, Any] = {key: fields[key] for key in ("tool_call_id", "name") if key in fields}
    return {"role": fields.get("role", "user"), "content": content, "tool_calls": calls, **known}


def _blocks_of(content: Any) -> list[dict[str, Any]] | None:
    """Return the provider's blocks, where instrumentation wrote them as JSON text."""
    blocks = structured(content) if isinstance(content, str) and content.startswith("[") else None
    if not isinstance(blocks, list):
        return None
    return blocks if all(map(is_tool_block, blocks)) else blocks_in(blocks)
