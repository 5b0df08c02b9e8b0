"""Calls the agent for one trial: once, or once for each of a case's `turns`."""

import asyncio
from dataclasses import replace
from functools import partial

from nofluke.core import limits
from nofluke.core.data import text_of
from nofluke.core.errors import AgentError, NoflukeError, Ungraded
from nofluke.core.parts import Template
from nofluke.core.protocols import Agent, TrialContext
from nofluke.core.timing import answer_in_time
from nofluke.core.trace import Trace
from nofluke.traces.answer import RAW_OUTPUT, keep_answer

_SUMMED = ("steps", "cost", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


async def get_answer(agent: Agent | Template[Agent], context: TrialContext) -> None:
    """Call the agent, and leave its trace in `context.trace`, with `error` set if it failed."""
    try:
        if isinstance(agent, Agent) and agent.replays:
            await asyncio.sleep(0)  # A replay never waits, so Ctrl-C could not interrupt it.
            await agent.answer(context)
        else:
            answer = partial(_converse, agent) if context.case.turns else _bound(agent, context).answer
            await answer_in_time(answer, context)
    except AgentError as error:
        context.trace.error = str(error)
    if len(text_of(context.trace.output)) > limits.TRACE_CHARS:
        context.trace.output = None
        context.trace.error = f"the output is over the limit of {limits.TRACE_CHARS // limits.MB} MB"
    keep_answer(context.trace)


def _bound(agent: Agent | Template[Agent], context: TrialContext) -> Agent:
    """Return the agent with its references resolved for this trial and turn."""
    if isinstance(agent, Agent):
        return agent
    try:
        return agent.bind(context.workspace, context.case, context.trial)
    except NoflukeError as error:
        raise Ungraded(f"the agent could not be set up: {error.problem}") from None


async def _converse(agent: Agent | Template[Agent], context: TrialContext) -> None:
    """Send each user turn to the agent, with the conversation so far. Stop at the first error."""
    case, whole = context.case, Trace(tool_calls=[], **dict.fromkeys(_SUMMED, 0))  # type: ignore[arg-type]
    history: list[dict[str, str]] = []
    context.memory = {}
    for turn in case.turns or []:
        history.append({"role": "user", "content": turn})
        context.case, context.trace = replace(case, messages=list(history)), Trace()
        try:
            await _bound(agent, context).answer(context)
        finally:
            keep_answer(context.trace)
            _add_turn(whole, turn, context.trace)
            context.case, context.trace = case, whole
        if whole.error is not None:
            return
        history.append({"role": "assistant", "content": text_of(whole.output)})


def _add_turn(whole: Trace, asked: str, turn: Trace) -> None:
    """Add the user's message and the agent's trace of one turn to the trace of the whole conversation."""
    # An agent may report the whole conversation each time. Only what follows the last question is new.
    start = max((i + 1 for i, message in enumerate(turn.messages) if message["role"] == "user"), default=0)
    whole.messages.append({"role": "user", "content": asked})
    shift = len(whole.messages) - start
    replies = turn.messages[start:]
    if turn.output is not None and replies[-1:] != [{"role": "assistant", "content": turn.output}]:
        replies = [*replies, {"role": "assistant", "content": turn.output}]
    whole.messages.extend(replies)
    if whole.tool_calls is None or turn.tool_calls is None:
        whole.tool_calls = None
    else:
        for call in turn.tool_calls:
            after = len(turn.messages) if call.after is None else call.after
            if after >= start:
                whole.tool_calls.append(replace(call, after=after + shift))
    for name in _SUMMED:
        so_far, more = getattr(whole, name), getattr(turn, name)
        setattr(whole, name, None if so_far is None or more is None else so_far + more)
    whole.output, whole.error, whole.state = turn.output, turn.error, turn.state
    is_cut_off = whole.is_cut_off or turn.is_cut_off
    whole.meta = {RAW_OUTPUT: turn.meta[RAW_OUTPUT]} if RAW_OUTPUT in turn.meta else {}
    whole.model = turn.model or whole.model
    if is_cut_off:
        whole.mark_cut_off()
