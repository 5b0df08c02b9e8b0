"""A check's `turn`, which narrows it to one turn of a conversation."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from nofluke.checks.context import Missing
from nofluke.core.data import count
from nofluke.core.protocols import TrialContext
from nofluke.core.trace import turn_starts


@contextmanager
def narrowed(context: TrialContext, turn: int) -> Iterator[None]:
    """Let a check see one turn as the whole trial, with the earlier ones as the case's messages."""
    case, trace, asked = context.case, context.trace, len(context.judgements)
    turns = trace.by_turn()
    if abs(turn) > len(turns):
        raise Missing(f"there is no turn {turn}: the conversation ended after {count(len(turns), 'turn')}")
    index = turn - 1 if turn > 0 else turn
    context.trace = own = turns[index]
    if len(turns) > 1:
        said = trace.messages[: turn_starts(trace)[index]] + own.messages
        question = max(at for at, message in enumerate(said) if message["role"] == "user")
        context.case = replace(case, turns=None, messages=said[: question + 1])
    try:
        yield
    finally:
        context.case, context.trace = case, trace
        for record in context.judgements[asked:]:  # A person who labels it must see this turn's reply.
            record.setdefault("subject", own.output)
