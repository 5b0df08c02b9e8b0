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
from nofluke.core.trial import Caller, Trial
from nofluke.models.chat import RAISE_TOKEN_CAP
from nofluke.processes.guard import folder_prefix

FLAW = "flaw_of_reply"  # The key in a trace's `meta` under which a judge says why its reply is not whole.


@dataclass
class SuiteJudge:
    agent: Agent | Template[Agent]
    prompt: str | None
    record: dict[str, Any]
    workspace: Workspace

    async def ask(self, case: Case, trial: Trial, call: Caller, timeout: float) -> JudgeReply:
        """Have the judge answer `case`, whose input is the prompt. It never sees the agent's folder."""
        trial = replace(trial, made_folder=None, make_folder=None)
        own = TrialContext(case, trial, self.workspace, call, timeout)
        with ExitStack() as stack:
            if getattr(self.agent, "cls", self.agent).needs_folder:  # type: ignore[union-attr]
                folder = stack.enter_context(
                    TemporaryDirectory(prefix=folder_prefix(), ignore_cleanup_errors=True)
                )
                trial.made_folder = Path(folder).resolve()
            try:
                await answer_in_time(partial(self._answer, self.workspace), own)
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
