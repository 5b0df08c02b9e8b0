"""The model behind a suite's `judge: {model: ...}`."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from nofluke.agents.judge import FLAW
from nofluke.core.errors import AgentError, NoflukeError
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Agent, TrialContext
from nofluke.files.attachments import with_attachments
from nofluke.files.prompts import prompt_text
from nofluke.models.chat import Ending, Reply, Request
from nofluke.models.http.failures import AccessDenied
from nofluke.models.model import Model


@dataclass(kw_only=True)
class JudgeModel(Model, Agent):
    """Asks a model for a verdict, using structured output unless the provider refuses it."""

    key = main = "model"
    system: Any = None
    structured: bool = True

    def prepare(self, workspace: Workspace) -> None:
        self.connect(workspace)
        self._system = prompt_text(self.system, "system", workspace)
        self._use_schema = self.structured

    def identity(self) -> Any:
        return {**self.behaviour(), "system": self._system}

    async def answer(self, context: TrialContext) -> None:
        reply, trace = await self._reply(context), context.trace
        trace.output, trace.model, trace.cost = reply.raw_text, reply.model, reply.cost
        if reply.ending is Ending.CUT_OFF:
            trace.mark_cut_off()
        elif reply.flaw:  # Not raised, so that the reply is kept and its cost is counted.
            trace.meta[FLAW] = reply.flaw
        if reply.usage is not None:
            trace.input_tokens, trace.output_tokens = reply.usage.input_tokens, reply.usage.output_tokens

    async def _reply(self, context: TrialContext) -> Reply:
        ask = partial(self.ask, workspace=context.workspace, clock=context, case_id=context.case.id)
        messages = [] if self._system is None else [{"role": "system", "content": self._system}]
        messages.append(
            {"role": "user", "content": with_attachments(context.case.input, context.case.files or [])}
        )
        if self._use_schema:
            try:
                return await ask(Request(messages, schema=context.case.meta["schema"]))
            except AccessDenied:
                raise
            except (AgentError, NoflukeError):  # A router answers 404 if none of its hosts takes a schema.
                pass  # If the schema was not the cause, the next request raises the same error.
        reply = await ask(Request(messages))
        self._use_schema = False
        return reply
