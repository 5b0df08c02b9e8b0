"""Turning captured model calls into a trace's tool calls, steps, tokens and cost."""

from collections.abc import Collection, Sequence

from nofluke.agents.capture.model_call import Observed
from nofluke.core.data import to_data
from nofluke.core.tool_log import TimedCall
from nofluke.core.trace import ToolCall, Trace
from nofluke.traces.merging import merge_calls
from nofluke.traces.metrics import TOKEN_COUNTS, add_totals
from nofluke.traces.transcript import ToolResult

FIGURES = ("tool_calls", "steps", "cost", *TOKEN_COUNTS)


class ResultMatcher:
    """Gives each tool call its result, which a later request brings."""

    def __init__(self) -> None:
        self.unanswered: list[ToolCall] = []
        self._failed: set[int | None] = set()  # The requests that the agent may send again.

    def read(self, call: Observed) -> None:
        """Take the results in a call's request, and then expect those of the calls in its reply."""
        if call.progress.body_hash not in self._failed:
            for result in call.results:
                self._give(result)
        call.results = []
        if call.said is None:
            self._failed.add(call.progress.body_hash)
        else:
            self._failed.discard(call.progress.body_hash)
            self.unanswered += [one for one in call.said.calls if one.result is None]

    def _give(self, result: ToolResult) -> None:
        for index in reversed(range(len(self.unanswered))):
            if result.answers(self.unanswered[index]):
                plain = result._replace(result=to_data(result.result, lenient=True))
                return plain.apply_to(self.unanswered.pop(index))
        return None


def trace_of(calls: Sequence[Observed]) -> Trace | None:
    """Return the figures of some model calls, or None if none reached a model."""
    answered = {call.progress.body_hash for call in calls if call.said}
    steps = [call for call in calls if call.said or call.unknown or _was_abandoned(call, answered)]
    if not steps:
        return None
    trace = Trace(steps=len(steps))
    add_totals(trace, [call.usage for call in steps])
    if not any(call.unknown for call in steps):
        trace.tool_calls = [one for call in steps if call.said for one in call.said.calls]
    return trace


def _was_abandoned(call: Observed, answered: Collection[int | None]) -> bool:
    """Tell whether the agent hung up on a call that it did not retry. The provider may charge for it."""
    progress = call.progress
    return progress.hung_up and not progress.failure and progress.body_hash not in answered


def add_figures(trace: Trace, captured: Trace, stated: set[str]) -> None:
    """Add captured figures to the agent's own trace, counting nothing twice.

    What the agent `stated` stays. What was only inferred, as from spans, stays if it covers more.
    """
    trace.model = trace.model or captured.model
    if "tool_calls" not in stated and captured.tool_calls is not None:
        trace.tool_calls = _merged(captured.tool_calls, trace.tool_calls)
    if "steps" not in stated:
        trace.steps = max(trace.steps or 0, captured.steps or 0)
    covers_more = trace.tokens is not None and trace.tokens > (captured.tokens or 0)
    if covers_more:
        return
    if "cost" not in stated and captured.cost is not None:
        trace.cost = captured.cost
    if stated.isdisjoint(TOKEN_COUNTS):
        for name in TOKEN_COUNTS:
            setattr(trace, name, getattr(captured, name))


def _merged(asked: list[ToolCall], own: list[ToolCall] | None) -> list[ToolCall]:
    """Merge the calls that the model asked for with those that the agent's side shows, which win."""
    if own is None:
        return asked
    # Positions in the agent's own list serve as times, which keeps that list's order.
    timed = [TimedCall(call, position) for position, call in enumerate(own, 1)]
    calls = []
    for one in merge_calls([TimedCall(call) for call in asked], timed):
        if one.start:
            one.call.after = own[one.start - 1].after
        if one.start or one.call.result is not None:  # Otherwise nothing shows that the tool ever ran.
            calls.append(one.call)
    return calls
