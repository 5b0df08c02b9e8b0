"""Calls the agent for one trial."""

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
    """Call the agent, and leave its trace in `context.trace`, with `error` set if it failed."""
    try:
        if isinstance(agent, Agent) and agent.replays:
            await asyncio.sleep(0)  # A replay never waits, so Ctrl-C could not interrupt it.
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
