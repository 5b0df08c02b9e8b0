"""The `agentbase` agent, which runs on the Agentbase hosting service."""

import json
import os
from dataclasses import dataclass, field
from typing import Any, ClassVar

import aiohttp

from nofluke.core.case import Case, conversation_of
from nofluke.core.config import Config, Name
from nofluke.core.data import json_in, structured, text_of, to_data
from nofluke.core.errors import NoflukeError, Ungraded, describe
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Agent, FieldRole, TrialContext
from nofluke.core.trace import ToolCall, Trace
from nofluke.files.prompts import prompt_text
from nofluke.models.http.credentials import read_key
from nofluke.models.http.endpoint import CONNECTION_ERRORS, Endpoint, body_of, check_url
from nofluke.models.http.error_body import message_of
from nofluke.models.http.events import events_of
from nofluke.models.http.failures import Provider
from nofluke.models.http.retry import Retrying
from nofluke.models.http.stalls import StallPolicy, stall_timer
from nofluke.traces.calls import set_args, set_result
from nofluke.traces.messages import text_of_message
from nofluke.traces.metrics import metric_or_none

_DEFAULT_URL = "https://api.agentbase.sh/"
_RESERVED = ("message", "mode", "system", "version", "background", "streaming_tokens", "stream", "callback")


@dataclass(kw_only=True)
class AgentbaseOptions(Config):
    """Which hosted agent to run. The service chooses whatever is left out."""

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
        url = check_url(self.base_url or os.environ.get("AGENTBASE_BASE_URL") or _DEFAULT_URL, source)
        key = read_key(self.api_key, "AGENTBASE_API_KEY")
        headers = {"Accept": "text/event-stream"} | ({"Authorization": f"Bearer {key}"} if key else {})
        # A stale connection would cause a retry, and a retry may run the agent twice.
        self._endpoint = Endpoint(url, headers, keep_alive=False)
        self._provider = Provider(self._endpoint.host, key, "AGENTBASE_API_KEY", f"check {source}")
        options = {**vars(self.agentbase), "system": prompt_text(self.agentbase.system, "system", workspace)}
        self._body = {name: value for name, value in options.items() if value is not None}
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
        if not self._provider.key and self._endpoint.public.startswith(_DEFAULT_URL.rstrip("/")):
            raise NoflukeError("there is no API key for Agentbase", "set AGENTBASE_API_KEY")
        query = None
        if context.memory:
            if not context.memory["session"]:
                raise Ungraded("Agentbase named no session, so the conversation cannot continue")
            query = {"session": context.memory["session"]}
        message = text_of_message(conversation_of(context.case)[-1])
        body = json.dumps({"message": message, **self._body}).encode()
        reader = EventReader(context.trace)

        async def send() -> None:
            with self._provider.connecting():
                async with self._endpoint.post(body, context.workspace, query) as response:
                    if response.status != 200:
                        text = await body_of(response)
                        raise self._provider.failure(response.status, response.headers, text)
                    await self._read_reply(response, reader)

        stalls = StallPolicy(self.key, context.case.id, streams=True)
        await self.with_retries(send, self._endpoint.host, context.workspace, context, stalls)
        if context.memory is not None and not context.memory:
            context.memory["session"] = reader.session

    async def _read_reply(self, response: aiohttp.ClientResponse, reader: "EventReader") -> None:
        """Read the reply. The agent has started and may have acted, so nothing is retried from here on."""
        cause = ""
        stall_timer().forbid_retry()
        try:
            if response.content_type == "application/json":
                reader.add_unstreamed(json_in(await body_of(response, stall_timer().heard), fences=False))
            else:
                async for event in events_of(response):
                    stall_timer().hand_over()
                    reader.add(json_in(event.data, fences=False))
        except CONNECTION_ERRORS as error:
            cause = f": {describe(error)}"
        if not reader.is_finished:
            raise Ungraded(f"the reply from {self._endpoint.host} ended before the agent had finished{cause}")


class EventReader:
    """Fills in a trace event by event, so that a timeout loses nothing.

    Agentbase's documentation gives more than one shape for some events, and all of them are accepted.
    """

    def __init__(self, trace: Trace) -> None:
        self.session: str | None = None
        self.is_finished = False
        self._trace = trace
        self._unanswered: list[ToolCall] = []
        self._costs: list[Any] = []  # None for a charge that cannot be read.
        self._steps: set[str] = set()

    def add(self, event: Any) -> None:
        if not isinstance(event, dict):
            return
        trace, kind = self._trace, event.get("type")
        event = to_data(event, lenient=True)
        if trace.tool_calls is None:
            trace.tool_calls = []
        if event.get("session") and not self.session:
            self.session = text_of(event["session"])
        if kind in ("agent_response", "agent_message"):
            content = event.get("content", event.get("message"))
            if content is not None and text_of(content).strip():
                trace.output = content
                trace.messages.append({"role": "assistant", "content": content})
        elif kind == "agent_tool_use":
            trace.tool_calls.append(self._call(_tool_fields(event)))
        elif kind == "agent_tool_response":
            self._add_result(_tool_fields(event))
        elif kind == "agent_cost":
            self._costs.append(metric_or_none("cost", event.get("cost")))
            trace.cost = None if None in self._costs else round(sum(self._costs), 12)
        elif kind == "agent_step":
            self._steps.add(text_of(event.get("stepNumber", event.get("step", f"#{len(self._steps)}"))))
            trace.steps = len(self._steps)
        elif kind in ("agent_error", "error"):  # Keep reading afterwards, since the cost may follow.
            reason = event.get("error") or event.get("content") or event.get("message") or "no reason given"
            trace.error = trace.error or f"Agentbase reported an error: {message_of(reason)}"
            self.is_finished = True
        elif kind == "agent_completed":
            self.is_finished = True
            if trace.output is None:
                trace.output = ""

    def add_unstreamed(self, reply: Any) -> None:
        """Read a reply that came as one JSON object. Such a reply does not list the tool calls."""
        if isinstance(reply, dict) and reply.get("error"):
            self.add({**reply, "type": "agent_error"})
        elif isinstance(reply, dict) and reply.get("message"):
            self.add({**reply, "type": "agent_message"})
            self.is_finished = True
        self._trace.tool_calls = None

    def _call(self, fields: dict[str, Any]) -> ToolCall:
        call = ToolCall(text_of(fields.get("tool") or "(unnamed)"), after=len(self._trace.messages))
        set_args(call, fields.get("input"))
        self._unanswered.append(call)
        return call

    def _add_result(self, fields: dict[str, Any]) -> None:
        """Calls have no ids, so a result belongs to the oldest unanswered call of its tool."""
        for index, call in enumerate(self._unanswered):
            if fields.get("tool") in (None, call.name):
                set_result(self._unanswered.pop(index), fields.get("response", fields.get("content")))
                if fields.get("error"):
                    call.error = text_of(fields["error"])
                return


def _tool_fields(event: dict[str, Any]) -> dict[str, Any]:
    inner = structured(event.get("content"))
    return to_data(inner, lenient=True) if isinstance(inner, dict) and "tool" in inner else event
