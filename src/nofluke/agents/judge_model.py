"""A language model that judges."""

from dataclasses import dataclass
from typing import Any

from nofluke.agents.judge import FLAW
from nofluke.core.errors import AgentError, NoflukeError
from nofluke.core.parts import Workspace
from nofluke.core.protocols import Agent, TrialContext
from nofluke.files.prompts import prompt_text
from nofluke.models.chat import Reply, Request
from nofluke.models.endings import Ending
from nofluke.models.http.failures import AccessDenied
from nofluke.models.model import Model


@dataclass(kw_only=True)
class JudgeModel(Model, Agent):
    """Asks for structured output until the provider turns out not to have it."""

    key = main = "model"
    system: Any = None
    structured: bool = True

    def prepare(self, workspace: Workspace) -> None:
        self.connect(workspace)
        self._system = prompt_text(self.system, "system", workspace)
        self._has_schemas = self.structured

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
        messages = [] if self._system is None else [{"role": "system", "content": self._system}]
        messages.append({"role": "user", "content": context.case.input})
        if self._has_schemas:
            try:
                return await self.ask(Request(messages, schema=context.case.meta["schema"]), context)
            except AccessDenied:
                raise
            except (AgentError, NoflukeError):  # A router answers 404 if none of its hosts takes a schema.
                pass  # If the schema was not the trouble, the same error comes again.
        reply = await self.ask(Request(messages), context)
        self._has_schemas = False
        return reply
