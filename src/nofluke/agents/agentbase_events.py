"""Agentbase's events to a trace. Its pages disagree on some shapes, so each of them is read."""

from contextlib import suppress
from typing import Any

from nofluke.core.data import structured, text_of, to_data
from nofluke.core.trace import ToolCall, Trace
from nofluke.models.http.error_body import message_of
from nofluke.traces.calls import BadTranscript, set_args, set_result
from nofluke.traces.reported import read_metric


class EventReader:
    """Fills in the trace event by event, so that a timeout loses none of it."""

    def __init__(self, trace: Trace) -> None:
        self.session: str | None = None
        self.is_over = False
        self._trace = trace
        self._unanswered: list[ToolCall] = []
        self._costs: list[float | None] = []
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
            self._say(event.get("content", event.get("message")))
        elif kind == "agent_tool_use":
            trace.tool_calls.append(self._call(_fields_of(event)))
        elif kind == "agent_tool_response":
            self._answer(_fields_of(event))
        elif kind == "agent_cost":
            self._pay(event.get("cost"))
        elif kind == "agent_step":
            self._steps.add(text_of(event.get("stepNumber", event.get("step", f"#{len(self._steps)}"))))
            trace.steps = len(self._steps)
        elif kind in ("agent_error", "error"):  # Reading goes on: what the attempt cost may follow.
            said = event.get("error") or event.get("content") or event.get("message") or "no reason given"
            trace.error, self.is_over = (
                trace.error or f"Agentbase reported an error: {message_of(said)}",
                True,
            )
        elif kind == "agent_completed":
            self.is_over = True
            if trace.output is None:
                trace.output = ""

    def add_whole(self, reply: Any) -> None:
        """A reply that was not streamed. It says nothing of tools."""
        if isinstance(reply, dict) and reply.get("error"):
            self.add({**reply, "type": "agent_error"})
        elif isinstance(reply, dict) and reply.get("message"):
            self.add({**reply, "type": "agent_message"})
            self.is_over = True
        self._trace.tool_calls = None

    def _say(self, content: Any) -> None:
        if content is not None and text_of(content).strip():
            self._trace.output = content
            self._trace.messages.append({"role": "assistant", "content": content})

    def _call(self, fields: dict[str, Any]) -> ToolCall:
        call = ToolCall(text_of(fields.get("tool") or "(unnamed)"), after=len(self._trace.messages))
        set_args(call, fields.get("input"))
        self._unanswered.append(call)
        return call

    def _answer(self, fields: dict[str, Any]) -> None:
        """Calls have no ids, so a result belongs to the oldest unanswered call of its tool."""
        for index, call in enumerate(self._unanswered):
            if fields.get("tool") in (None, call.name):
                set_result(self._unanswered.pop(index), fields.get("response", fields.get("content")))
                if fields.get("error"):
                    call.error = text_of(fields["error"])
                return

    def _pay(self, written: Any) -> None:
        self._costs.append(None)  # One unreadable charge makes the total unknown.
        with suppress(BadTranscript):
            self._costs[-1] = read_metric("cost", written)
        known = [cost for cost in self._costs if cost is not None]
        self._trace.cost = round(sum(known), 12) if len(known) == len(self._costs) else None


def _fields_of(event: dict[str, Any]) -> dict[str, Any]:
    inner = structured(event.get("content"))
    return to_data(inner, lenient=True) if isinstance(inner, dict) and "tool" in inner else event
