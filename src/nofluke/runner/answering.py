"""Calls the agent for one trial: once, or once for each turn of a conversation."""

import asyncio
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from nofluke.core import limits
from nofluke.core.case import Message
from nofluke.core.data import UNSET, text_of
from nofluke.core.errors import AgentError, NoflukeError, Ungraded
from nofluke.core.parts import Template
from nofluke.core.protocols import Agent, TrialContext
from nofluke.core.timing import answer_in_time
from nofluke.core.trace import Trace, call_positions
from nofluke.core.users import User, script_of
from nofluke.core.waiting import off_the_clock
from nofluke.processes.activity import current_activity
from nofluke.processes.board import AGENT, USER
from nofluke.traces.answer import RAW_OUTPUT, keep_answer

_SUMMED = ("steps", "cost", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_USER_SUMS = ("turns", "calls", "seconds", "cost", "tokens")


async def get_answer(agent: Agent | Template[Agent], context: TrialContext, user: User | None) -> None:
    """Call the agent, and leave its trace in `context.trace`, with `error` set if it failed."""
    try:
        if not isinstance(agent, Template) and agent.is_recorded:
            await asyncio.sleep(0)  # It never waits, so Ctrl-C could not interrupt it.
            await agent.answer(context)
        elif user or context.case.turns:
            await answer_in_time(partial(_converse, agent, user), context)
        else:
            await answer_in_time(_bound(agent, context).answer, context)
    except AgentError as error:
        context.trace.error = str(error)
    if len(text_of(context.trace.output)) > limits.TRACE_CHARS:
        context.trace.output = None
        context.trace.error = f"the output is over the limit of {limits.TRACE_CHARS // limits.MB} MB"
    keep_answer(context.trace)


def _bound(agent: Agent | Template[Agent], context: TrialContext) -> Agent:
    """Return the agent with its references resolved for this trial and turn."""
    if not isinstance(agent, Template):  # Quicker to tell than an abstract class.
        return agent
    try:
        return agent.bind(context.workspace, context.case, context.trial)
    except NoflukeError as error:
        raise Ungraded(f"the agent could not be set up: {error.problem}") from None


async def _converse(agent: Agent | Template[Agent], user: User | None, context: TrialContext) -> None:
    """Send each user turn to the agent, with the conversation so far. Stop at the first error."""
    case, whole = context.case, Trace(tool_calls=[], **dict.fromkeys(_SUMMED, 0))  # type: ignore[arg-type]
    script = iter(script_of(case))
    history: list[Message] = []
    visible = replace(user.without_goal(case), input=UNSET, turns=script_of(case)) if user else case
    if user:
        whole.user = {"ended": None, "model": None, **dict.fromkeys(_USER_SUMS, 0)}
    context.memory, context.earlier = {}, whole
    with ExitStack() as context.after_turns:
        turn = next(script, None)
        while turn is not None:
            history.append({"role": "user", "content": turn})
            context.case, context.trace = replace(visible, messages=list(history)), Trace()
            try:
                await _bound(agent, context).answer(context)
            finally:
                keep_answer(context.trace)
                _add_turn(whole, turn, context.trace)
                context.case, context.trace = case, whole
            if whole.error is not None:
                return
            if whole.output is None:  # Without a reply, two turns would read as one.
                whole.messages.append({"role": "assistant", "content": None})
            history.append({"role": "assistant", "content": text_of(whole.output)})
            if (turn := next(script, None)) is None and user:
                turn = await _next_message(user, history, context)


async def _next_message(user: User, history: list[Message], context: TrialContext) -> str | None:
    """Ask the simulated user what it says now, off the agent's clock. Return None if the turns are over."""
    record, activity = context.trace.user, current_activity.get()
    assert record is not None and activity is not None
    activity.begin(USER, context.timeout)
    try:
        with off_the_clock(context):
            message = await user.reply(history, context, record)
    finally:
        activity.begin(AGENT, context.timeout)
    if message is None:
        record["ended"] = "stop"
    elif record["turns"] >= user.max_turns:
        record["ended"], record["unsent"], message = "max_turns", message, None
    return message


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
        positions = call_positions(replace(turn, messages=[*turn.messages[:start], *replies]))
        for call, after in zip(turn.tool_calls, positions, strict=True):
            if after >= start:
                whole.tool_calls.append(replace(call, after=after + shift))
    for name in _SUMMED:
        so_far, more = getattr(whole, name), getattr(turn, name)
        setattr(whole, name, None if so_far is None or more is None else so_far + more)
    whole.output, whole.error, whole.state = turn.output, turn.error, turn.state
    is_cut_off = whole.is_cut_off or turn.is_cut_off
    whole.meta.pop(RAW_OUTPUT, None)  # It belongs to the reply before.
    whole.meta |= turn.meta
    whole.model = turn.model or whole.model
    if whole.user:
        whole.user["turns"] += 1
    if is_cut_off:
        whole.mark_cut_off()
