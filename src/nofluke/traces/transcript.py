"""The builder that every format's reader fills in as it goes through a conversation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from nofluke.core.data import text_of
from nofluke.core.trace import ToolCall, Trace
from nofluke.traces.calls import set_result
from nofluke.traces.metrics import CallUsage, add_totals

_TOKEN_CAPS = ("length", "max_tokens", "max_output_tokens")


class ToolResult(NamedTuple):
    """A tool's result. `failed` is the format's own error flag; without one, the result's text decides."""

    call_id: Any
    result: Any
    name: Any = None
    failed: bool | None = None

    def answers(self, call: ToolCall) -> bool:
        """Tell whether this is the result of `call`: by id if both have one, or else by name."""
        if self.call_id and call.id:
            return call.id == text_of(self.call_id)
        return self.name in (None, call.name)

    def apply_to(self, call: ToolCall) -> None:
        set_result(call, self.result)
        if self.failed is not None:
            call.error = (call.error or text_of(self.result or "the tool failed")) if self.failed else None


class Transcript:
    """Builds a Trace message by message. Its output is the last assistant text.

    `asked` lists the user messages that the agent was given. If the transcript repeats them, only what
    follows the last one is kept, since the rest is not the agent's work.
    """

    def __init__(self, asked: Sequence[str] = ()) -> None:
        self._question = asked[-1] if asked else None
        self._times_asked = self._times_unseen = asked.count(self._question)
        self._reset()

    def _reset(self) -> None:
        self.calls: list[ToolCall] = []
        self.trace = Trace(output="", tool_calls=self.calls, steps=0)
        self.unmatched_results: list[ToolResult] = []  # Their calls are not in the transcript.
        self.is_replying = False  # Whether the last thing read came from the model.
        self.why_unfinished: str | None = None  # Set if the last reply ended abnormally.
        self._step_start = 0  # An index into the messages.
        self._usages: list[CallUsage] = []
        self._unanswered: list[ToolCall] = []  # The newest step's come first, as ids may be reused.
        self._unanswered_in_step = 0

    def begin_step(self, usage: CallUsage) -> None:
        """Start a new model call."""
        self._usages.append(usage)
        self.trace.steps, self._unanswered_in_step, self.is_replying = len(self._usages), 0, True
        self.why_unfinished, self._step_start = None, len(self.trace.messages)

    def end_abnormally(self, reason: str, detail: Any = None) -> None:
        """Record an abnormal finish reason. Text that a token cap cut off still counts as an answer."""
        has_text = any(one["role"] == "assistant" for one in self.trace.messages[self._step_start :])
        if not (has_text and reason.lower() in _TOKEN_CAPS):
            cause = f"{reason}: {detail}" if detail else reason
            self.why_unfinished = f"the model's reply ended with {cause}"

    def add_text(self, role: str, text: str) -> None:
        """Add a message's text, and start over if it repeats the question that the agent was given."""
        self.is_replying = self.is_replying and role == "assistant"
        if role == "user" and text == self._question and self._times_unseen:
            self._times_unseen -= 1
            self._reset()
        elif role == "user" and self._times_unseen < self._times_asked:
            return  # A prompt that the agent wrote for its own model is not a turn of the conversation.
        if text:
            self.trace.messages.append({"role": role, "content": text})
        if role == "assistant" and text.strip():
            self.trace.output = text

    def add_call(self, call: ToolCall) -> None:
        call.after = len(self.trace.messages)
        self.calls.append(call)
        self._unanswered.insert(self._unanswered_in_step, call)
        self._unanswered_in_step += 1

    def add_result(self, result: ToolResult) -> None:
        self.is_replying = False
        for index, call in enumerate(self._unanswered):
            if result.answers(call):
                result.apply_to(self._unanswered.pop(index))
                if index < self._unanswered_in_step:
                    self._unanswered_in_step -= 1
                return
        if not any(map(result.answers, self.calls)):
            self.unmatched_results.append(result)

    def known_calls(self) -> list[ToolCall] | None:
        """Return the tool calls, or None if a result without a call shows that some were cut out."""
        return None if self.unmatched_results else self.calls

    def finished(self) -> Trace:
        """Return the trace, with its totals and its cost."""
        add_totals(self.trace, self._usages)
        self.trace.error = self.trace.error or self.why_unfinished
        self.trace.tool_calls = self.known_calls()
        return self.trace
