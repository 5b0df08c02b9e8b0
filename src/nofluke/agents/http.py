"""The `http` agent, which calls the user's own HTTP service."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import aiohttp

from nofluke.agents.replies.fields import ReplyFields
from nofluke.agents.replies.streams import json_lines_of, raise_reported_error, read_stream
from nofluke.core.case import Case, conversation_of, input_of
from nofluke.core.config import Name
from nofluke.core.data import UNSET, json_in, quoted, to_data
from nofluke.core.errors import AgentError, NoflukeError, TryAgain, describe
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Agent, FieldRole, TrialContext
from nofluke.core.references import Reference, leaves
from nofluke.core.secrets import is_secret_name
from nofluke.files.descriptors import shortage_behind
from nofluke.models.http.credentials import read_headers
from nofluke.models.http.endpoint import CONNECTION_ERRORS, Endpoint, body_of, check_url
from nofluke.models.http.error_body import describe_status, message_of
from nofluke.models.http.events import StreamEvent, events_of
from nofluke.models.http.retry import Retrying, retry_after

_JSON_LINES = ("ndjson", "jsonl", "jsonlines", "json-lines", "json-seq", "stream+json")


@dataclass(kw_only=True)
class HttpAgent(Retrying, ReplyFields, Agent):
    """POSTs `body` as JSON, and reads a reply of JSON, text or server-sent events."""

    key = main = "http"
    remote, in_process = True, False
    field_roles: ClassVar = {"headers": FieldRole.DATA, "body": FieldRole.DATA}
    http: Name
    headers: Any = field(default_factory=dict, repr=False)  # Validated later, so no error quotes it.
    body: Any = UNSET

    def prepare(self, workspace: Workspace) -> None:
        url, headers = check_url(self.http, "http"), read_headers(self.headers)
        # The server may close a reused connection at any moment, and a POST cannot safely be sent twice.
        self._endpoint = Endpoint(url, headers, keep_alive=False)
        self.check_paths()
        self._references = [leaf for leaf in leaves(self.written) if isinstance(leaf, Reference)]
        if self.body is not UNSET and all(one.root == "trial" for one in self._references):
            raise NoflukeError(
                "`body` has no $input, so every case would be the same",
                "make a whole value the reference, as in `body: {question: $input}`",
            )

    def identity(self) -> Any:
        body = [] if self.body is UNSET else [self.body]
        return [self._endpoint.public, body, self.output_at, self.tool_calls_at, self.cost_at]

    def admit(self, case: Case) -> None:
        """Refuse a conversation of which the service would see only the last message."""
        super().admit(case)
        sends_input = self.body is UNSET or any(one.root == "input" for one in self._references)
        if len(conversation_of(case)) == 1 or (case.input is not UNSET and sends_input):
            return
        sends_all = any(one.root == "messages" and not one.path for one in self._references)
        has_session = any(str(one) == "$trial.id" or one.needs_fixture for one in self._references)
        if not sends_all and not (case.turns and has_session):
            session = ", or $trial.id as a session's id if the service remembers" if case.turns else ""
            raise NoflukeError(
                f"case {case.id!r} is a conversation, but the service would see only its last message",
                f"send it whole with `body: {{messages: $messages}}`{session}",
            )

    async def answer(self, context: TrialContext) -> None:
        body = {"input": input_of(context.case)} if self.body is UNSET else self.body
        is_plain_text = isinstance(body, str) and "json" not in self._endpoint.headers["content-type"].lower()
        text = body if is_plain_text else json.dumps(to_data(body, lenient=True))
        send = partial(self._post, str(text).encode(errors="replace"), context)
        await self.with_retries(send, self._endpoint.host, context.workspace, context)

    async def _post(self, body: bytes, context: TrialContext) -> None:
        """Send one request. The service is under test, so the only failure that is retried is a 429."""
        try:
            async with self._endpoint.post(body, context.workspace) as response:
                if response.status >= 300:
                    raise self._failure(response, await body_of(response))
                await self._read_response(response, context)
        except CONNECTION_ERRORS as error:
            if isinstance(error, aiohttp.ClientConnectorError) and (shortage := shortage_behind(error)):
                raise shortage from None  # Nothing was sent, so it is safe to wait and try again.
            raise AgentError(f"no whole reply from {self._endpoint.host}: {describe(error)}") from None

    def _failure(self, response: aiohttp.ClientResponse, body: str) -> Exception:
        status, message = response.status, message_of(body)
        if location := response.headers.get("location"):
            message = f"redirects are not followed, so write {location} in `http`"
        problem = describe_status(self._endpoint.host, status, message)
        if status == 429:
            return TryAgain(problem, retry_after(response.headers))
        if status == 401 and any(map(is_secret_name, self._endpoint.headers)):
            return NoflukeError(f"the key was rejected; {problem}", "check the agent's `headers`")
        return AgentError(problem)

    async def _read_response(self, response: aiohttp.ClientResponse, context: TrialContext) -> None:
        if response.content_type == "text/event-stream":
            return await self._read_events(response, context)
        reply = text = await body_of(response)
        is_json = text and response.content_type.endswith(("/json", "+json"))
        # Some services send JSON lines with the content type of JSON or of text.
        is_mislabelled = (is_json or self.output_at) and _has_json_lines(text)
        if is_mislabelled or response.content_type.endswith(_JSON_LINES):
            return read_stream(json_lines_of(text), self, context)
        if is_json and (reply := json_in(text, fences=False)) is UNSET:
            raise AgentError(f"the reply is labelled JSON, but is not valid JSON: {quoted(text)}")
        return self.read_reply(to_data(reply, lenient=True), context)

    async def _read_events(self, response: aiohttp.ClientResponse, context: TrialContext) -> None:
        events: list[StreamEvent] = []
        try:
            async for event in events_of(response):
                raise_reported_error(event)
                is_whole = event.data == "[DONE]" or isinstance(json_in(event.data, fences=False), dict)
                if event.is_cut and not is_whole and response.content_length is None:
                    raise AgentError(f"the stream ended in the middle of an event: {quoted(event.data)}")
                events.append(event)
        except BaseException:
            with suppress(AgentError):  # Keep what came before the error or the timeout.
                read_stream(events, self, context)
            raise
        read_stream(events, self, context)


def _has_json_lines(text: str) -> bool:
    first, _, rest = text.strip().partition("\n")
    return rest.lstrip().startswith("{") and isinstance(json_in(first, fences=False), dict)
