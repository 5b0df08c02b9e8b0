"""The user's own HTTP service as the agent."""

import json
from dataclasses import dataclass, field
from typing import Any, ClassVar

import aiohttp

from nofluke.agents.http_replies import read_reply
from nofluke.agents.replies.fields import ReplyFields
from nofluke.core.case import Case, conversation_of, input_of
from nofluke.core.config import Name
from nofluke.core.data import UNSET, to_data
from nofluke.core.errors import AgentError, NoflukeError, TryAgain, describe
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Agent, FieldRole, TrialContext
from nofluke.core.references import Reference, leaves
from nofluke.core.secrets import is_secret_name
from nofluke.files.descriptors import shortage_behind
from nofluke.models.http.credentials import read_headers
from nofluke.models.http.endpoint import CONNECTION_ERRORS, Endpoint, body_of, check_url
from nofluke.models.http.error_body import message_of
from nofluke.models.http.retry import Retrying, retry_after


@dataclass(kw_only=True)
class HttpAgent(Retrying, Agent):
    """POSTs `body` as JSON, and reads a reply of JSON, text or server-sent events."""

    key = main = "http"
    remote, in_process = True, False
    field_roles: ClassVar = {"headers": FieldRole.DATA, "body": FieldRole.DATA}
    http: Name
    headers: Any = field(default_factory=dict, repr=False)  # Checked by us: an error must not quote it.
    body: Any = UNSET
    output_at: Name | None = None
    tool_calls_at: Name | None = None
    cost_at: Name | None = None

    def prepare(self, workspace: Workspace) -> None:
        # A connection that is used again can be closed by the server just then. The trial would be an
        # error, since a POST cannot safely be sent twice.
        url, headers = check_url(self.http, "http"), read_headers(self.headers)
        self._endpoint = Endpoint(url, headers, keep_alive=False)
        self._fields = ReplyFields(self.output_at, self.tool_calls_at, self.cost_at)
        self._used = [leaf for leaf in leaves(self.written) if isinstance(leaf, Reference)]
        if self.body is not UNSET and not {used.root for used in self._used} - {"trial"}:
            raise NoflukeError(
                "`body` has no $input, so every case would be the same",
                "make a whole value the reference, as in `body: {question: $input}`",
            )

    def identity(self) -> Any:
        body = [] if self.body is UNSET else [self.body]
        return [self._endpoint.public, body, self.output_at, self.tool_calls_at, self.cost_at]

    def admit(self, case: Case) -> None:
        super().admit(case)
        sends_input = self.body is UNSET or any(used.root == "input" for used in self._used)
        if len(conversation_of(case)) == 1 or (case.input is not UNSET and sends_input):
            return
        sends_all = any(used.root == "messages" and not used.path for used in self._used)
        has_session = any(str(used) == "$trial.id" or used.needs_fixture for used in self._used)
        if not sends_all and not (case.turns and has_session):
            session = ", or $trial.id as a session's id if the service remembers" if case.turns else ""
            raise NoflukeError(
                f"case {case.id!r} is a conversation, but the service would see only its last message",
                f"send it whole with `body: {{messages: $messages}}`{session}",
            )

    async def answer(self, context: TrialContext) -> None:
        body = {"input": input_of(context.case)} if self.body is UNSET else self.body
        as_typed = isinstance(body, str) and "json" not in self._endpoint.headers["content-type"].lower()
        text = body if as_typed else json.dumps(to_data(body, lenient=True))
        encoded = str(text).encode(errors="replace")
        await self.with_retries(lambda: self._post(encoded, context), self._endpoint.host, context)

    async def _post(self, body: bytes, context: TrialContext) -> None:
        """The service is what is being tested, so of its failures only a 429 is tried again."""
        try:
            async with self._endpoint.post(body, context.workspace) as response:
                if response.status >= 300:
                    raise self._failure(response, await body_of(response))
                await read_reply(response, self._fields, context)
        except CONNECTION_ERRORS as error:
            if isinstance(error, aiohttp.ClientConnectorError) and (shortage := shortage_behind(error)):
                raise shortage from None  # Nothing was sent, so it is safe to wait and try again.
            raise AgentError(f"no whole reply from {self._endpoint.host}: {describe(error)}") from None

    def _failure(self, response: aiohttp.ClientResponse, body: str) -> Exception:
        status, moved = response.status, response.headers.get("location")
        message = f"redirects are not followed, so write {moved} in `http`" if moved else message_of(body)
        said = f"{self._endpoint.host} answered {status}{message and ': '}{message}"
        if status == 429:
            return TryAgain(said, retry_after(response.headers))
        if status == 401 and any(map(is_secret_name, self._endpoint.headers)):
            return NoflukeError(f"the key was rejected; {said}", "check the agent's `headers`")
        return AgentError(said)
