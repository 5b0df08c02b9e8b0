"""Sending a request to an OpenAI-compatible server, through whichever of the two APIs it accepts."""

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from nofluke.core.case import Message
from nofluke.core.data import quoted, structured
from nofluke.core.errors import AgentError, NoflukeError, TryAgain, Ungraded
from nofluke.core.parts import Workspace
from nofluke.core.waiting import Clock
from nofluke.models.chat import Ending, Reply, Request
from nofluke.models.http.credentials import read_key
from nofluke.models.http.endpoint import Endpoint, body_of, check_url
from nofluke.models.http.error_body import ErrorBody, message_of
from nofluke.models.http.failures import AccessDenied, Provider, status_within
from nofluke.models.http.retry import RequestAdjusted
from nofluke.models.http.stalls import stall_timer
from nofluke.models.openai.completions import completion_request, read_completion, reasoning_fields
from nofluke.models.openai.own_key import would_leak
from nofluke.models.openai.responses import read_response, response_request, unsupported_by_responses
from nofluke.models.openai.strict_mode import fits_strict_mode
from nofluke.models.tool_names import USUAL_NAME
from nofluke.traces.calls import BadTranscript

_WITHHELD = "`base_url` (OpenAI's own key goes there only if you write `api_key: ${OPENAI_API_KEY}`)"
_OPENAI = "https://api.openai.com/v1"
_CHAT, _RESPONSES = "/chat/completions", "/responses"
_REFUSALS = (400, 401, 403, 404, 405, 410, 422)
# How a server says that it does not serve this request through an API.
_WRONG_API = {
    _CHAT: r"/responses\b|responses (api|endpoint)|not a chat model|chatCompletion operation does not work"
    r"|not (supported|accessible|available) (in|on|via|with) (the )?\S*chat.completions",
    _RESPONSES: r"api\.responses\.write|not (supported|accessible|available) (in|on|via|with) (the )?\S*"
    r"responses|(use|only supported in) (the )?\S*chat.completions",
}


class OpenAIChat:
    """Uses the Responses API at OpenAI's own address, and Chat Completions elsewhere.

    If the server refuses that API, or a field that the user did not ask for, the run continues without it.
    """

    tool_name = USUAL_NAME

    def __init__(self, name: str, base_url: str | None, api_key: str | None, headers: dict[str, str]) -> None:
        source = "base_url" if base_url else "OPENAI_BASE_URL"
        parts = urlsplit(check_url(base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI, source))
        path = parts.path.rstrip("/")
        root = path.removesuffix(_CHAT).removesuffix(_RESPONSES)
        key, key_source = read_key(api_key, "OPENAI_API_KEY"), "OPENAI_API_KEY"
        if base_url and not api_key and would_leak(key, parts.hostname or ""):
            key, key_source = "", _WITHHELD
        headers = {"Authorization": f"Bearer {key}", **headers} if key else headers
        self._endpoints = {
            api: Endpoint(urlunsplit(parts._replace(path=root + api)), headers) for api in _WRONG_API
        }
        self._at_openai = f".{parts.hostname}".endswith(".api.openai.com")
        self._prefers_responses = path.endswith(_RESPONSES) or (self._at_openai and not path.endswith(_CHAT))
        self._refused: dict[str, str] = {}  # The APIs and fields that the server refused, and why.
        # The address of Chat Completions stands for both, so that the choice changes no fingerprint.
        self._name, self.host, self.url = name, self._endpoints[_CHAT].host, self._endpoints[_CHAT].public
        self.target = self._endpoints[_RESPONSES if self._prefers_responses else _CHAT].public
        fix = f"check the model's name ({name}), and base_url, which usually ends in /v1"
        self._provider = Provider(self.host, key, key_source, fix)

    def refusal_of(self, media_type: str) -> None:
        """Refuse no type. OpenAI takes them all, and only another server itself knows what it takes."""

    def admit(self, messages: Sequence[Message]) -> None:
        """Accept any messages. They are already in OpenAI's format, so the server validates them."""

    def native_to_data(self, native: Any) -> Any:
        return native

    def native_from_data(self, data: Any) -> Any:
        return data

    async def send(
        self, request: Request, settings: dict[str, Any], workspace: Workspace, clock: Clock
    ) -> Reply:
        if self._at_openai and "authorization" not in self._endpoints[_CHAT].headers:
            fix = "set OPENAI_API_KEY, or name another server with `base_url`"
            raise AccessDenied("there is no API key for OpenAI", fix)
        settings = settings | settings.get("extra_body", {})
        settings.pop("extra_body", None)
        api, already_refused = self._api_for(request, settings), set(self._refused)
        sent = json.dumps({"model": self._name} | self._body(api, request, settings))
        with self._provider.connecting():
            async with self._endpoints[api].post(sent.encode(), workspace) as response:
                data = structured(await body_of(response, stall_timer().heard))
        status = status_within(data) if response.status == 200 and _is_error(data) else response.status
        if status == 200:
            return self._reply(api, data)
        problem = self._provider.describe_reply(status, data)
        refused = _refused_in(ErrorBody(data, sent), api, request) if status in _REFUSALS else ()
        if newly_refused := [one for one in refused if one not in already_refused]:
            self._refused |= dict.fromkeys(newly_refused, problem)
            raise RequestAdjusted(problem)
        if api == _RESPONSES and status in (404, 405) and _CHAT in already_refused:
            self._refused[api] = problem
            raise self._no_api_error(None)
        raise self._provider.failure(status, response.headers, data, sent)

    def _api_for(self, request: Request, settings: dict[str, Any]) -> str:
        """Return the path of the API to use, given what the server has refused so far."""
        # A replayed reply may have come from the Responses API, though this run has seen no refusal yet.
        chat_works = _CHAT not in self._refused and not any(map(_came_from_responses, request.messages))
        if chat_works and not self._prefers_responses:
            return _CHAT
        unsupported = unsupported_by_responses(request, settings)
        if unsupported is None and _RESPONSES not in self._refused:
            return _RESPONSES
        if chat_works:
            return _CHAT
        raise self._no_api_error(unsupported)

    def _no_api_error(self, unsupported: str | None) -> NoflukeError:
        refusals = [f"at {api}, {self._refused[api]}" for api in _WRONG_API if api in self._refused]
        if unsupported is None:
            problem = f"neither API takes the request: {'; '.join(refusals)}"
            return NoflukeError(problem, self._provider.if_not_found)
        problem = f"{self._name} needs the Responses API here, which does not take {unsupported}"
        return NoflukeError("; ".join([problem, *refusals]), "remove that, or use another model")

    def _body(self, api: str, request: Request, settings: dict[str, Any]) -> dict[str, Any]:
        schema = None
        if request.schema is not None:
            is_strict = fits_strict_mode(request.schema, at_openai=self._at_openai)
            schema = {"name": "output", "schema": request.schema, "strict": is_strict}
        if api == _CHAT:
            return completion_request(request, schema, settings, self._refused)
        try:
            return response_request(request, schema, settings, with_reasoning="include" not in self._refused)
        except BadTranscript as error:
            raise AgentError(f"cannot send the case's messages: {error}") from None

    def _reply(self, api: str, data: Any) -> Reply:
        read, kind = (read_completion, "a chat completion") if api == _CHAT else (read_response, "a response")
        try:
            reply = read(data, self._name)
        except (LookupError, TypeError, AttributeError, BadTranscript):
            failure = self._provider.failure(400, {}, data) if isinstance(data, dict) else None
            if isinstance(failure, NoflukeError):  # Some report even a bad key with a 200.
                raise failure from None
            raise Ungraded(f"{self.host} did not answer with {kind}: {quoted(data)}") from None
        if reply.ending is Ending.OUTAGE:
            cause = message_of(data["choices"][0].get("error")) if api == _CHAT else ""
            raise TryAgain(f"{self.host} broke off its reply: {cause or reply.finish_reason}")
        return reply


def _is_error(data: Any) -> bool:
    if not isinstance(data, dict) or data.get("choices"):
        return False
    return bool(data.get("error")) or data.get("object") == "error"


def _came_from_responses(item: Message | Reply) -> bool:
    return isinstance(item, Reply) and isinstance(item.native, list)


def _refused_in(error: ErrorBody, api: str, request: Request) -> Iterator[str]:
    """Yield the API or the fields that the server refused, among those that nofluke chose itself."""
    refuses_reasoning = error.mentions("encrypted content is not supp") or error.rejects_field("include")
    if api == _RESPONSES and refuses_reasoning:
        yield "include"
    elif error.mentions(_WRONG_API[api]) or error.has_code("unsupported_api_for_model"):
        yield api
    elif api == _CHAT:
        yield from filter(error.rejects_field, reasoning_fields(request))
