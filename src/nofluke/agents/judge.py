"""A model, or any agent, as a suite's judge."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nofluke.core.case import Case
from nofluke.core.data import text_of
from nofluke.core.errors import AgentError, NoflukeError, Ungraded
from nofluke.core.parts import Template, Workspace
from nofluke.core.protocols import Agent, TrialContext
from nofluke.core.questions import JudgeReply
from nofluke.core.timing import answer_in_time
from nofluke.models.chat import RAISE_TOKEN_CAP
from nofluke.processes.guard import folder_prefix

FLAW = "flaw_of_reply"  # The key in a trace's `meta` under which a judge says why its reply is not whole.


@dataclass
class SuiteJudge:
    agent: Agent | Template[Agent]
    prompt: str | None
    record: dict[str, Any]

    async def ask(self, prompt: str, schema: dict[str, Any], context: TrialContext) -> JudgeReply:
        """The prompt is the judge's input, and `$meta.schema` is the shape of the reply."""
        case = Case(id=context.case.id, input=prompt, meta={"schema": schema})
        own = TrialContext(
            case, replace(context.trial, folder=None), context.workspace, context.call, context.timeout
        )
        with ExitStack() as stack:
            if getattr(self.agent, "cls", self.agent).needs_folder:  # type: ignore[union-attr]
                folder = stack.enter_context(
                    TemporaryDirectory(prefix=folder_prefix(), ignore_cleanup_errors=True)
                )
                own.trial.folder = Path(folder).resolve()
            try:
                await answer_in_time(partial(self._answer, context.workspace), own)
                if own.trace.error is not None:
                    raise AgentError(own.trace.error)
            except (AgentError, Ungraded) as error:
                raise Ungraded(f"the judge gave no answer: {error}") from None
            except NoflukeError as error:
                error.problem = f"the judge: {error.problem}"
                raise
        trace = own.trace
        text = "" if trace.output is None else text_of(trace.output)
        cut_off = f"it was cut off at the token cap; in the suite's `judge`, {RAISE_TOKEN_CAP}"
        flaw = cut_off if trace.is_cut_off else trace.meta.get(FLAW)
        return JudgeReply(text, flaw, trace.model, trace.cost, trace.tokens)

    async def _answer(self, workspace: Workspace, context: TrialContext) -> None:
        agent = self.agent
        await (
            agent if isinstance(agent, Agent) else agent.bind(workspace, context.case, context.trial)
        ).answer(context)
