"""Calling the agent."""

import asyncio
from functools import partial

from nofluke.core import limits
from nofluke.core.data import text_of
from nofluke.core.errors import AgentError
from nofluke.core.parts import Template
from nofluke.core.protocols import Agent, TrialContext
from nofluke.core.timing import answer_in_time
from nofluke.runner.turns import bound, converse
from nofluke.traces.answer import keep_answer


async def get_answer(agent: Agent | Template[Agent], context: TrialContext) -> None:
    """Leave the agent's work in `context.trace`, with `error` set if it failed."""
    try:
        if isinstance(agent, Agent) and agent.replays:
            await asyncio.sleep(0)  # Nothing else here would give Ctrl-C its turn.
            await agent.answer(context)
        else:
            answer = partial(converse, agent) if context.case.turns else bound(agent, context).answer
            await answer_in_time(answer, context)
    except AgentError as error:
        context.trace.error = str(error)
    if len(text_of(context.trace.output)) > limits.TRACE_CHARS:
        context.trace.output = None
        context.trace.error = f"the output is over the limit of {limits.TRACE_CHARS // limits.MB} MB"
    keep_answer(context.trace)
