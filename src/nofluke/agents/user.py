"""A suite's `user`: a model or an agent that plays the other side of a conversation."""

import re
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nofluke.core.case import Case, Message
from nofluke.core.data import UNSET, quoted
from nofluke.core.errors import AgentError, NoflukeError, Ungraded
from nofluke.core.parts import Template
from nofluke.core.protocols import Agent, TrialContext, records_calls
from nofluke.core.timing import answer_in_time
from nofluke.core.tool_log import current_log
from nofluke.core.trace import Trace
from nofluke.processes.guard import folder_prefix
from nofluke.traces.answer import RAISE_TOKEN_CAP, keep_answer

STOP = "###STOP###"
_STOP = re.compile(r"##+ ?STOP ?##+", re.IGNORECASE)  # Models vary it.


@dataclass(slots=True)
class SimulatedUser:
    agent: Agent | Template[Agent]
    goal: Any  # None if the suite gives it none.
    max_turns: int

    @property
    def records_calls(self) -> bool:
        return records_calls(self.agent)

    def without_goal(self, case: Case) -> Case:
        if self.goal is None:
            return case
        expected = UNSET if case.expected == self.goal else _without(case.expected, self.goal)
        meta = {} if case.meta == self.goal else _without(case.meta, self.goal)
        return replace(case, meta=meta, expected=expected)

    def case_for(self, case: Case, said: list[Message]) -> Case:
        """Return what the simulator is asked. Its own settings find the goal under `$meta.goal`."""
        meta = case.meta if self.goal is None else {**case.meta, "goal": self.goal}
        return replace(case, input=UNSET, turns=None, messages=said, files=None, meta=meta)

    async def reply(self, said: list[Message], context: TrialContext, record: dict[str, Any]) -> str | None:
        trial = replace(context.trial, made_folder=None, make_folder=None)  # The agent could read its files.
        case = self.case_for(context.case, list(said))
        own = TrialContext(case, trial, context.workspace, context.call, context.timeout)
        own.model_calls = context.model_calls
        has_answered = False
        try:
            await self._ask(own)
            has_answered = True
            text = _message_in(own.trace)
        except (AgentError, Ungraded) as error:
            raise Ungraded(f"the simulated user gave no message: {error}") from None
        except NoflukeError as error:
            error.problem = f"the simulated user: {error.problem}"
            raise
        finally:
            _add_usage(record, own.trace, has_answered=has_answered)
        if text.strip() and not _STOP.search(text):
            return text
        if re.search(r"\w", unsent := _STOP.sub("", text).strip()):
            record["unsent"] = unsent
        return None

    async def _ask(self, context: TrialContext) -> None:
        with ExitStack() as stack:
            kind = self.agent.cls if isinstance(self.agent, Template) else self.agent
            if kind.needs_folder:
                folder = TemporaryDirectory(prefix=folder_prefix(), ignore_cleanup_errors=True)
                context.trial.made_folder = Path(stack.enter_context(folder)).resolve()
            await answer_in_time(self._answer, context)

    async def _answer(self, context: TrialContext) -> None:
        current_log.set(None)  # What the simulator calls is not the agent's doing.
        agent = self.agent
        if isinstance(agent, Template):
            try:
                agent = agent.bind(context.workspace, context.case, context.trial)
            except NoflukeError as error:
                raise Ungraded(f"it could not be set up: {error.problem}") from None
        await agent.answer(context)


def _message_in(trace: Trace) -> str:
    """Return the text of the simulator's reply, which is empty if it chose to say nothing."""
    keep_answer(trace)
    if trace.is_cut_off:
        raise Ungraded(f"its reply was cut off at the token cap; in the suite's `user`, {RAISE_TOKEN_CAP}")
    if trace.error is not None:
        raise Ungraded(trace.error)
    if not isinstance(trace.output, str | None):
        raise Ungraded(f"it returned {quoted(trace.output, 60)}, which is not text")
    return trace.output or ""


def _add_usage(record: dict[str, Any], trace: Trace, *, has_answered: bool) -> None:
    record["calls"] += 1
    record["seconds"] += trace.seconds or 0.0
    record["model"] = trace.model or record["model"]
    for name, more in (("cost", trace.cost), ("tokens", trace.tokens)):
        if (
            has_answered or more is not None
        ):  # A call that failed does not make the earlier ones' cost unknown.
            record[name] = None if record[name] is None or more is None else record[name] + more


def _without(value: Any, goal: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without(item, goal) for key, item in value.items() if item != goal}
    return [_without(item, goal) for item in value if item != goal] if isinstance(value, list) else value
