"""A Trace that grows as a conversation is read, whatever its format."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from nofluke.core.data import text_of
from nofluke.core.trace import ToolCall, Trace
from nofluke.traces.calls import set_result
from nofluke.traces.metrics import CallUsage, Pricer, add_totals

_TOKEN_CAPS = ("length", "max_tokens", "max_output_tokens")


class ToolResult(NamedTuple):
    """A tool's result. `failed` is the format's own flag; without one, the result has to tell."""

    call_id: Any
    result: Any
    name: Any = None
    failed: bool | None = None

    def fits(self, call: ToolCall) -> bool:
        if self.call_id and call.id:
            return call.id == text_of(self.call_id)
        return self.name in (None, call.name)

    def give_to(self, call: ToolCall) -> None:
        set_result(call, self.result)
        if self.failed is not None:
            call.error = (call.error or text_of(self.result or "the tool failed")) if self.failed else None


class Transcript:
    """The output is the last assistant text, wherever the conversation ends.

    `asked` is the user's side of a conversation that the agent was given. Where the transcript repeats
    that conversation, only what follows its last question is the agent's work.
    """

    def __init__(self, asked: Sequence[str] = ()) -> None:
        self._question = asked[-1] if asked else None
        self._repeats = self._repeats_left = asked.count(self._question)
        self._begin()

    def _begin(self) -> None:
        self.calls: list[ToolCall] = []
        self.trace = Trace(output="", tool_calls=self.calls, steps=0)
        self.strays: list[ToolResult] = []  # Results of calls that the transcript does not show.
        self.replying = False  # Whether the model had the last word.
        self.unfinished: str | None = None  # Why the model's last reply is no answer.
        self._step_began = 0  # At which of the messages.
        self._spends: list[CallUsage] = []
        self._unanswered: list[ToolCall] = []  # The newest step's first, since ids are sometimes used again.
        self._of_this_step = 0

    def step(self, spend: CallUsage) -> None:
        """A model call begins."""
        self._spends.append(spend)
        self.trace.steps, self._of_this_step, self.replying = len(self._spends), 0, True
        self.unfinished, self._step_began = None, len(self.trace.messages)

    def stop(self, reason: str, detail: Any = None) -> None:
        """The model's reply ended abnormally. A token cap may be meant, so then its text is an answer."""
        has_text = any(one["role"] == "assistant" for one in self.trace.messages[self._step_began :])
        if not (has_text and reason.lower() in _TOKEN_CAPS):
            self.unfinished = f"the model's reply ended with {reason}{f': {detail}' if detail else ''}"

    def say(self, role: str, text: str) -> None:
        self.replying = self.replying and role == "assistant"
        if role == "user" and text == self._question and self._repeats_left:
            self._repeats_left -= 1
            self._begin()
        elif role == "user" and self._repeats_left < self._repeats:
            return  # A prompt that the agent wrote to itself is no turn of the conversation.
        if text:
            self.trace.messages.append({"role": role, "content": text})
        if role == "assistant" and text.strip():
            self.trace.output = text

    def call(self, call: ToolCall) -> None:
        call.after = len(self.trace.messages)
        self.calls.append(call)
        self._unanswered.insert(self._of_this_step, call)
        self._of_this_step += 1

    def answer(self, answer: ToolResult) -> None:
        self.replying = False
        for index, call in enumerate(self._unanswered):
            if answer.fits(call):
                answer.give_to(self._unanswered.pop(index))
                self._of_this_step -= index < self._of_this_step
                return
        if not any(map(answer.fits, self.calls)):
            self.strays.append(answer)

    def finished(self, price: Pricer | None) -> Trace:
        add_totals(self.trace, self._spends, price)
        self.trace.error = self.trace.error or self.unfinished
        if self.strays:  # Some calls were cut out, so the list is not all of them.
            self.trace.tool_calls = None
        return self.trace
