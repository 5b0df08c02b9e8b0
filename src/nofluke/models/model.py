"""A language model by name, with its retries and its price. Agents and judges call models through it."""

from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

from nofluke.core.config import Name
from nofluke.core.data import to_data
from nofluke.core.errors import AgentError, NoflukeError, missing_extra
from nofluke.core.parts import Workspace
from nofluke.core.protocols import TrialContext
from nofluke.core.secrets import is_secret_name
from nofluke.core.waiting import Clock
from nofluke.models.chat import Chat, Reply, Request
from nofluke.models.http.credentials import read_headers
from nofluke.models.http.retry import Retrying
from nofluke.models.http.stalls import StallPolicy
from nofluke.models.stored import refusal_to_stored, reply_from_stored, reply_to_stored, request_to_data
from nofluke.models.tool_names import ToolNames
from nofluke.traces.prices import Price, TokenCounts, listed_cost

_RESERVED = ("model", "messages", "input", "tools", "stream", "background", "n", "max_retries")


@dataclass
class RequestClock:
    """The `Clock` for a request that is not part of a trial."""

    timeout: float
    waited: float = 0.0
    waiting_since: float | None = None


@dataclass(kw_only=True)
class Model(Retrying):
    """A model, named "provider:name". Only `settings` is added to its requests."""

    model: Name
    base_url: Name | None = None
    api_key: str | None = field(default=None, repr=False)
    settings: dict[str, Any] = field(default_factory=dict)
    price: Price | None = None

    def connect(self, workspace: Workspace) -> None:
        """Do all the slow loading now, so that it is not timed as the agent's. Nothing is sent."""
        self._provider, _, name = self.model.partition(":")
        if not name:
            fix = f"write openai:{self.model} for a server with OpenAI's protocol, or anthropic:{self.model}"
            raise NoflukeError(f"the model {self.model!r} does not start with a provider", fix)
        self._settings = to_data(self.settings, lenient=True)
        headers = read_headers(self._settings.pop("extra_headers", {}))
        self._public_headers = {name: value for name, value in headers.items() if not is_secret_name(name)}
        extra = self._settings.get("extra_body", {})
        if not isinstance(extra, dict):
            raise NoflukeError("`extra_body` should be a mapping of keys to values", "change the value")
        for key in _RESERVED:
            if key in self._settings or key in extra:
                raise NoflukeError(f"`settings` cannot set {key!r}", "remove it")
        chat_key = ("chat", self.model, self.base_url, self.api_key, *headers.items(), *self._settings)
        self._chat = workspace.once(chat_key, lambda: self._open(name, headers, workspace))
        if self.price is None:
            workspace.once("price list", lambda: listed_cost(TokenCounts(1, 1), name, self._provider))

    def _open(self, name: str, headers: dict[str, str], workspace: Workspace) -> Chat:
        if self._provider == "openai":
            from nofluke.models.openai.client import OpenAIChat

            return OpenAIChat(name, self.base_url, self.api_key, headers)
        try:
            from nofluke.models.providers import ProviderChat, refuse_unknown_settings, warnings_into
        except ImportError:
            error = missing_extra(f"the model {self.model!r}", "providers")
            error.fix = f"{error.fix}, or write openai:{self.model} if its server speaks OpenAI's protocol"
            raise error from None
        with warnings_into(workspace):
            chat = ProviderChat(self.model, self.base_url, self.api_key, headers)
        refuse_unknown_settings(self._settings, self._provider)
        return chat

    def refusal_of(self, media_type: str) -> str | None:
        """Return why the provider could not be sent an image or a PDF of this type, or None if it can."""
        return self._chat.refusal_of(media_type)

    def behaviour(self) -> dict[str, Any]:
        """Return the settings that affect replies and cost, without keys, headers or rate limits."""
        return {"model": self.model, "url": self._chat.url, "settings": self._settings, "price": self.price}

    async def ask(
        self, request: Request, workspace: Workspace, clock: Clock, case_id: str | None = None
    ) -> Reply:
        """Send a request, with retries, and return the priced reply. `StallPolicy` explains `case_id`.

        Raise Ungraded in an outage, AgentError if the request is refused, and NoflukeError for a bad key.
        """
        reply = await self._send(request, workspace, clock, case_id)
        self._set_cost(reply)
        return reply

    async def ask_in_trial(self, request: Request, context: TrialContext) -> Reply:
        """Ask for an agent or a simulated user: the call is recorded, and may be replayed."""
        calls, chat = context.model_calls, self._chat
        if calls is None:
            return await self.ask(request, context.workspace, context, context.case.id)
        fields = request_to_data(request) | {"model": self.model, "settings": self._settings}
        call = await calls.begin(chat.target, fields | {"headers": self._public_headers}, context)
        waited = context.waited
        try:
            if call.stored:
                await calls.wait_for(call, context)
                reply = reply_from_stored(call.stored, chat)
            else:
                reply = await self._send(request, context.workspace, context, context.case.id)
        except AgentError as refusal:
            calls.end(call, refusal_to_stored(refusal), cost=0.0, waited=context.waited - waited)
            raise
        waited, answered = context.waited - waited, perf_counter()  # A replay does the rest again.
        self._set_cost(reply)
        tokens = reply.usage.input_tokens + reply.usage.output_tokens if reply.usage else None
        stored = call.stored or reply_to_stored(reply, chat)
        calls.end(call, stored, cost=reply.cost, tokens=tokens, waited=waited + perf_counter() - answered)
        return reply

    async def _send(self, request: Request, workspace: Workspace, clock: Clock, case_id: str | None) -> Reply:
        chat = self._chat
        names = ToolNames(request, chat.tool_name)
        settings = names.in_settings(self._settings)
        send = partial(chat.send, names.in_request(request), settings, workspace, clock)
        reply = await self.with_retries(send, chat.host, workspace, clock, StallPolicy(self.model, case_id))
        names.restore(reply)
        return reply

    def _set_cost(self, reply: Reply) -> None:
        if reply.usage is not None and self.price is not None:
            reply.cost = self.price.cost_of(reply.usage)
        elif reply.usage is not None:
            reply.cost = listed_cost(reply.usage, reply.model, self._provider, self._chat.url)
