"""Hides from the judge whether a trial had the skill, so that it cannot favour either run."""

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


def blinded(planned: PlannedCheck, giveaways: Collection[str], *, shows_work: bool) -> PlannedCheck:
    """Return a judge's check with the skill hidden from it, and any other check unchanged.

    `giveaways` are the paths that would reveal the skill. With `shows_work`, the judge also sees the trial's
    tool calls and the files that it wrote.
    """
    kind = planned.check.cls if isinstance(planned.check, Template) else type(planned.check)
    if not issubclass(kind, Judge):
        return planned
    return replace(
        planned, check=_BlindJudge(check=planned.check, giveaways=giveaways, shows_work=shows_work)
    )


@dataclass(kw_only=True)
class _BlindJudge(Grader):
    key = main = "judge"
    check: Any
    giveaways: Collection[str]
    shows_work: bool

    async def evaluate(self, context: TrialContext) -> Score:
        judge, trace = self._judge(context), context.trace
        context.trace = view = self._view(trace, context)
        if self.shows_work:
            view.tool_calls = [*(view.tool_calls or []), *self._written_files(trace)]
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
        """Return the trace without the messages and tool calls that mention the skill."""
        messages = [
            message
            for message in trace.messages
            if message["role"] == "assistant"
            or ((trace.user or _is_turn(message, context.case)) and not self._reveals(message))
        ]
        calls = trace.tool_calls and [
            replace(call, result=self._without_giveaways(call.result))
            for call in trace.tool_calls
            if call.name.lower() != "skill" and not self._reveals([call.args, call.invalid_args, call.error])
        ]
        return replace(trace, messages=messages, tool_calls=calls)

    def _reveals(self, value: Any) -> bool:
        text = text_of(value)
        return any(path in text for path in self.giveaways)

    def _without_giveaways(self, result: Any) -> Any:
        """Remove the parts of a tool's result that mention the skill, such as one line of a listing."""
        if isinstance(result, dict):
            return {
                key: self._without_giveaways(item) for key, item in result.items() if not self._reveals(key)
            }
        if isinstance(result, list):
            return [kept for item in result if (kept := self._without_giveaways(item)) or not item]
        if isinstance(result, str):
            return "\n".join(line for line in result.split("\n") if not self._reveals(line))
        return result

    def _written_files(self, trace: Trace) -> Iterator[ToolCall]:
        """Yield the files that the trial wrote as tool calls, which the agent's output cannot forge."""
        room = _FILE_CHARS
        for path, file in (trace.files or {}).items():
            if not self._reveals(path):
                text = file.get("text", "")
                shown = {"text": text if len(text) <= room else f"{text[:room]}[cut]"} if text else {}
                room = max(0, room - len(text))
                yield ToolCall("file", {"path": path, **shown}, file["change"])


def _is_turn(message: Message, case: Case) -> bool:
    """Tell whether a message is one of the case's own. An agent may load a skill as a user message."""
    text = text_of(message["content"])
    return message["role"] == "user" and any(turn in text for turn in case.turns or [])
