"""OpenAI's Chat Completions protocol, which vLLM, Ollama, OpenRouter and most others also speak."""

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from nofluke.core.case import Message
from nofluke.core.data import quoted, structured
from nofluke.core.errors import NoflukeError, TryAgain, Ungraded
from nofluke.core.protocols import Context
from nofluke.core.trace import ToolCall
from nofluke.models.chat import Offer, Reply, Request, result_text, without_thinking
from nofluke.models.credentials import read_key
from nofluke.models.failures import Provider, message_of
from nofluke.models.prices import Usage
from nofluke.models.stalls import listener
from nofluke.models.web import Endpoint, body_of, check_url
from nofluke.traces.calls import BadTranscript
from nofluke.traces.openai_chat import calls_of_message, text_of_message

_OPENAI = "https://api.openai.com/v1"
_REASONING = ("reasoning_content", "reasoning_details")  # Some servers want it back with a tool's result.


class OpenAIChat:
    def __init__(self, name: str, base_url: str | None, api_key: str | None, headers: dict[str, str]) -> None:
        source = "base_url" if base_url else "OPENAI_BASE_URL"
        parts = urlsplit(check_url(base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI, source))
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        key = read_key(api_key, "OPENAI_API_KEY")
        self._endpoint = Endpoint(
            urlunsplit(parts._replace(path=f"{path}/chat/completions")),
            {"Authorization": f"Bearer {key}", **headers} if key else headers,
        )
        self._name, self.host, self.url = name, self._endpoint.host, self._endpoint.public
        fix = f"check the model's name ({name}), and base_url, which usually ends in /v1"
        self._provider = Provider(self.host, key, "OPENAI_API_KEY", fix)

    def admit(self, messages: Sequence[Message]) -> None:
        """They are in this protocol's own format, so the server is the one to judge them."""

    async def send(self, request: Request, settings: dict[str, Any], context: Context) -> Reply:
        if self.url.startswith(_OPENAI) and "authorization" not in self._endpoint.headers:
            raise NoflukeError(
                "there is no API key for OpenAI", "set OPENAI_API_KEY, or name another server with `base_url`"
            )
        with self._provider.connecting():
            async with self._endpoint.post(self._body(request, settings), context.workspace) as response:
                data = structured(await body_of(response, listener().heard))
        if response.status != 200:
            raise self._provider.failure(response.status, response.headers, data)
        if isinstance(data, dict) and data.get("error") and not data.get("choices"):
            # A gateway sends its 200 before the model has answered, and the real status in the body.
            code = data["error"].get("code") if isinstance(data["error"], dict) else None
            raise self._provider.failure(code if type(code) is int and code >= 400 else 502, {}, data)
        try:
            return self._reply(data)
        except (LookupError, TypeError, AttributeError, BadTranscript):
            raise Ungraded(f"{self.host} did not answer with a chat completion: {quoted(data)}") from None

    def _body(self, request: Request, settings: dict[str, Any]) -> bytes:
        body: dict[str, Any] = {"model": self._name, "messages": list(_messages(request))}
        if request.tools:
            body["tools"] = [_tool(offer) for offer in request.tools]
        if request.schema is not None:
            wanted = {"name": "output", "schema": request.schema, "strict": _is_closed(request.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": wanted}
        body |= settings
        return json.dumps(body | body.pop("extra_body", {})).encode()

    def _reply(self, data: Any) -> Reply:
        choice = data["choices"][0]
        if choice.get("finish_reason") == "error":
            raise TryAgain(f"{self.host} broke off its reply: {message_of(choice.get('error'))}")
        message = choice["message"]
        text, calls = without_thinking(text_of_message(message)), calls_of_message(message)
        model = str(data.get("model") or self._name)
        return Reply(text, calls, choice.get("finish_reason"), model, _usage(data.get("usage")), message)


def _messages(request: Request) -> Iterator[Message]:
    ids: set[str] = set()
    for item in request.messages:
        if not isinstance(item, Reply):
            yield item
            continue
        said = {"role": "assistant", "content": item.text}
        if not item.calls:
            yield said
            continue
        originals = item.native.get("tool_calls") or [{}]
        calls = [_call(call, original, ids) for call, original in zip(item.calls, originals, strict=True)]
        yield (
            said
            | {key: item.native[key] for key in _REASONING if item.native.get(key)}
            | {"tool_calls": calls}
        )
        for call, sent in zip(item.calls, calls, strict=True):
            yield {"role": "tool", "tool_call_id": sent["id"], "content": result_text(call)}


def _call(call: ToolCall, original: Any, ids: set[str]) -> dict[str, Any]:
    """A call as it goes back. Servers refuse the missing ids and broken arguments that they gave out."""
    call_id = call.id if call.id and call.id not in ids else f"call{len(ids):05}"
    ids.add(call_id)
    function = {"name": call.name, "arguments": json.dumps(call.args if isinstance(call.args, dict) else {})}
    signature = original.get("extra_content") if isinstance(original, dict) else None  # Gemini's.
    sent = {"id": call_id, "type": "function", "function": function}
    return sent | {"extra_content": signature} if signature else sent


def _tool(offer: Offer) -> dict[str, Any]:
    described = {"description": offer.description} if offer.description else {}
    return {"type": "function", "function": {"name": offer.name, **described, "parameters": offer.parameters}}


def _is_closed(schema: Any) -> bool:
    """Strict mode takes only objects that require all of their fields and allow no others."""
    if isinstance(schema, list):
        return all(map(_is_closed, schema))
    if not isinstance(schema, dict):
        return True
    if schema.keys() & {"oneOf", "allOf", "not", "if", "dependentRequired", "dependentSchemas"}:
        return False  # Nor does it take these.
    if schema.get("type") == "object" or "properties" in schema:
        optional = set(schema.get("properties", ())) - set(schema.get("required", ()))
        if optional or schema.get("additionalProperties") is not False:
            return False
    return all(map(_is_closed, schema.values()))


def _usage(usage: Any) -> Usage | None:
    read, written = _tokens(usage, "prompt_tokens"), _tokens(usage, "completion_tokens")
    if not read or written is None:  # No prompt is empty: a server that does not count may send zeros.
        return None
    written = max(written, (_tokens(usage, "total_tokens") or 0) - read)  # Some count reasoning only there.
    details = usage.get("prompt_tokens_details")
    return Usage(read, written, _tokens(details, "cached_tokens"), _tokens(details, "cache_write_tokens"))


def _tokens(counts: Any, name: str) -> int | None:
    tokens = counts.get(name) if isinstance(counts, dict) else None
    return tokens if type(tokens) is int and 0 <= tokens < 10**12 else None
