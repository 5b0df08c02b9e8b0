"""Runs a case with `turns`: it calls the agent once for each turn, and joins the traces into one."""

from dataclasses import replace

from nofluke.core.data import text_of
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.parts import Template
from nofluke.core.protocols import Agent, TrialContext
from nofluke.core.trace import Trace
from nofluke.traces.answer import RAW_OUTPUT, keep_answer

_SUMMED = ("steps", "cost", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def bound(agent: Agent | Template[Agent], context: TrialContext) -> Agent:
    """Return the agent with its references resolved for this trial and turn."""
    if isinstance(agent, Agent):
        return agent
    try:
        return agent.bind(context.workspace, context.case, context.trial)
    except NoflukeError as error:
        raise Ungraded(f"the agent could not be set up: {error.problem}") from None


async def converse(agent: Agent | Template[Agent], context: TrialContext) -> None:
    """Send each user turn to the agent, with the conversation so far. Stop at the first error."""
    case, whole = context.case, Trace(tool_calls=[], **dict.fromkeys(_SUMMED, 0))  # type: ignore[arg-type]
    history: list[dict[str, str]] = []
    context.memory = {}
    for turn in case.turns or []:
        history.append({"role": "user", "content": turn})
        context.case, context.trace = replace(case, messages=list(history)), Trace()
        try:
            await bound(agent, context).answer(context)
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
        placed = [
            (len(turn.messages) if call.after is None else call.after, call) for call in turn.tool_calls
        ]
        whole.tool_calls += [replace(call, after=after + shift) for after, call in placed if after >= start]
    for name in _SUMMED:
        so_far, more = getattr(whole, name), getattr(turn, name)
        setattr(whole, name, None if so_far is None or more is None else so_far + more)
    whole.output, whole.error, whole.state = turn.output, turn.error, turn.state
    is_cut_off = whole.is_cut_off or turn.is_cut_off
    whole.meta = {RAW_OUTPUT: turn.meta[RAW_OUTPUT]} if RAW_OUTPUT in turn.meta else {}
    whole.model = turn.model or whole.model
    if is_cut_off:
        whole.mark_cut_off()
