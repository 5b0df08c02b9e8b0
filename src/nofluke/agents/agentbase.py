"""An agent hosted by Agentbase."""

import json
import os
from dataclasses import dataclass, field
from typing import Any, ClassVar

import aiohttp

from nofluke.agents.agentbase_events import EventReader
from nofluke.core.case import Case, conversation_of
from nofluke.core.config import Config, Name
from nofluke.core.data import json_in, to_data
from nofluke.core.errors import NoflukeError, Ungraded, describe
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Agent, FieldRole, TrialContext
from nofluke.files.prompts import prompt_text
from nofluke.models.http.credentials import read_key
from nofluke.models.http.endpoint import CONNECTION_ERRORS, Endpoint, body_of, check_url
from nofluke.models.http.events import events_of
from nofluke.models.http.failures import Provider
from nofluke.models.http.retry import Retrying
from nofluke.models.http.stalls import listener
from nofluke.traces.openai_chat import text_of_message

_AGENTBASE = "https://api.agentbase.sh/"
_RESERVED = ("message", "mode", "system", "version", "background", "streaming_tokens", "stream", "callback")


@dataclass(kw_only=True)
class AgentbaseOptions(Config):
    """Which agent runs. What is left out is the service's to choose."""

    mode: str | None = None
    system: Any = None
    version: str | None = None

    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {} if value is None else value


@dataclass(kw_only=True)
class AgentbaseAgent(Retrying, Agent):
    """Sends the input to Agentbase, and reads steps, tools, cost and errors from its event stream."""

    key = main = "agentbase"
    remote, in_process = True, False
    field_roles: ClassVar = {"settings": FieldRole.DATA}
    agentbase: AgentbaseOptions
    base_url: Name | None = None
    api_key: str | None = field(default=None, repr=False)
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def system_path(cls, fields: dict[str, Any]) -> tuple[str, ...]:
        return ("agentbase", "system")

    def prepare(self, workspace: Workspace) -> None:
        for key in _RESERVED:
            if key in self.settings:
                fix = "put it under `agentbase`" if hasattr(self.agentbase, key) else "remove it"
                raise NoflukeError(f"`settings` cannot set {key!r}", fix)
        source = "base_url" if self.base_url else "AGENTBASE_BASE_URL"
        url = check_url(self.base_url or os.environ.get("AGENTBASE_BASE_URL") or _AGENTBASE, source)
        key = read_key(self.api_key, "AGENTBASE_API_KEY")
        headers = {"Accept": "text/event-stream"} | ({"Authorization": f"Bearer {key}"} if key else {})
        # A connection that had gone stale would mean a retry, and a retry may run the agent twice.
        self._endpoint = Endpoint(url, headers, keep_alive=False)
        self._provider = Provider(self._endpoint.host, key, "AGENTBASE_API_KEY", f"check {source}")
        chosen = {**vars(self.agentbase), "system": prompt_text(self.agentbase.system, "system", workspace)}
        self._body = {name: value for name, value in chosen.items() if value is not None}
        self._body |= to_data(self.settings, lenient=True)

    def identity(self) -> Any:
        return [self._endpoint.public, self._body]

    def admit(self, case: Case) -> None:
        super().admit(case)
        if case.turns is None and [message["role"] for message in conversation_of(case)] != ["user"]:
            raise NoflukeError(
                f"case {case.id!r} has `messages`, but Agentbase takes one user message at a time",
                "write the user's messages as `turns`",
            )

    async def answer(self, context: TrialContext) -> None:
        if not self._provider.key and self._endpoint.public.startswith(_AGENTBASE.rstrip("/")):
            raise NoflukeError("there is no API key for Agentbase", "set AGENTBASE_API_KEY")
        query = None
        if context.memory:
            if not context.memory["session"]:
                raise Ungraded("Agentbase named no session, so the conversation cannot go on")
            query = {"session": context.memory["session"]}
        message = text_of_message(conversation_of(context.case)[-1])
        body = json.dumps({"message": message, **self._body}).encode()
        transcript = EventReader(context.trace)

        async def send() -> None:
            with self._provider.connecting():
                async with self._endpoint.post(body, context.workspace, query) as response:
                    if response.status != 200:
                        raise self._provider.failure(
                            response.status, response.headers, await body_of(response)
                        )
                    await self._follow(response, transcript)

        await self.with_retries(send, self._endpoint.host, context, self.key, streams=True)
        if context.memory is not None and not context.memory:
            context.memory["session"] = transcript.session

    async def _follow(self, response: aiohttp.ClientResponse, transcript: EventReader) -> None:
        """The agent has begun and may have acted, so nothing is tried again from here on."""
        cause = ""
        listener().forbid_retry()
        try:
            if response.content_type == "application/json":
                transcript.add_whole(json_in(await body_of(response, listener().heard), fences=False))
            else:
                async for event in events_of(response):
                    listener().hand_over()
                    transcript.add(json_in(event.data, fences=False))
        except CONNECTION_ERRORS as error:
            cause = f": {describe(error)}"
        if not transcript.is_over:
            raise Ungraded(f"the reply from {self._endpoint.host} ended before the agent had finished{cause}")
