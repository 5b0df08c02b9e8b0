"""Showing a judge a trial's work, but not which side of a skill's test it is on."""

from collections.abc import Collection, Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from nofluke.checks.judge.check import Judge
from nofluke.core.case import Case, Message
from nofluke.core.data import text_of
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.parts import Template
from nofluke.core.plan import PlannedCheck
from nofluke.core.protocols import Grader, TrialContext
from nofluke.core.score import Score
from nofluke.core.trace import ToolCall, Trace

_FILE_CHARS = 100_000  # Of all the files that one trial wrote.


def blinded(planned: PlannedCheck, marks: Collection[str], *, shows_work: bool) -> PlannedCheck:
    """`marks` are the paths that give the skill away. With `shows_work`, calls and files are shown too."""
    kind = planned.check.cls if isinstance(planned.check, Template) else type(planned.check)
    if not issubclass(kind, Judge):
        return planned
    return replace(planned, check=_Blind(check=planned.check, marks=marks, shows_work=shows_work))


@dataclass(kw_only=True)
class _Blind(Grader):
    key = main = "judge"
    check: Any
    marks: Collection[str]
    shows_work: bool

    async def evaluate(self, context: TrialContext) -> Score:
        judge, trace = self._judge(context), context.trace
        context.trace = view = self._view(trace, context)
        if self.shows_work:
            view.tool_calls = [*(view.tool_calls or []), *self._written(trace)]
            judge.tool_calls = bool(view.tool_calls)
        try:
            return await judge.evaluate(context)
        finally:
            context.trace = trace

    def _judge(self, context: TrialContext) -> Judge:
        if isinstance(self.check, Judge):
            return copy(self.check)
        try:
            judge: Judge = self.check.bind(context.workspace, context.case, context.trial)
        except NoflukeError as error:
            raise Ungraded(error.problem) from None
        return judge

    def _view(self, trace: Trace, context: TrialContext) -> Trace:
        messages = [
            message
            for message in trace.messages
            if message["role"] == "assistant"
            or (_is_turn(message, context.case) and not self._tells(message))
        ]
        calls = trace.tool_calls and [
            replace(call, result=self._without_marks(call.result))
            for call in trace.tool_calls
            if call.name.lower() != "skill" and not self._tells([call.args, call.invalid_args, call.error])
        ]
        return replace(trace, messages=messages, tool_calls=calls)

    def _tells(self, value: Any) -> bool:
        text = text_of(value)
        return any(mark in text for mark in self.marks)

    def _without_marks(self, result: Any) -> Any:
        """A listing of the folder keeps its other entries."""
        if isinstance(result, dict):
            return {key: self._without_marks(item) for key, item in result.items() if not self._tells(key)}
        if isinstance(result, list):
            return [kept for item in result if (kept := self._without_marks(item)) or not item]
        if isinstance(result, str):
            return "\n".join(line for line in result.split("\n") if not self._tells(line))
        return result

    def _written(self, trace: Trace) -> Iterator[ToolCall]:
        """As calls, which the judge sees apart from the output, so that an output cannot forge them."""
        room = _FILE_CHARS
        for path, file in (trace.files or {}).items():
            if not self._tells(path):
                text = file.get("text", "")
                shown = {"text": text[:room] + "[cut]" * (len(text) > room)} if text else {}
                room = max(0, room - len(text))
                yield ToolCall("file", {"path": path, **shown}, file["change"])


def _is_turn(message: Message, case: Case) -> bool:
    """An agent may load a skill as a message in the user's name."""
    said = text_of(message["content"])
    return message["role"] == "user" and any(turn in said for turn in case.turns or [])
