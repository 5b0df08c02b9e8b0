"""Turning captured model calls into a trace's tool calls, steps, tokens and cost."""

from collections.abc import Collection, Sequence
from typing import Any

from nofluke.agents.capture.model_call import Observed
from nofluke.agents.capture.relay import Progress
from nofluke.agents.capture.replies import Said
from nofluke.core.data import to_data
from nofluke.core.protocols import TrialContext
from nofluke.core.tool_log import TimedCall
from nofluke.core.trace import ToolCall, Trace
from nofluke.models.chat import Ending
from nofluke.traces.merging import merge_calls
from nofluke.traces.metrics import TOKEN_COUNTS, add_totals
from nofluke.traces.transcript import ToolResult

FIGURES = ("tool_calls", "steps", "cost", *TOKEN_COUNTS)
_NO_CALL = (
    "a trial made no captured model call, so its tool calls, tokens and cost are unknown; if it did call a "
    "model, have the client take its address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL, and leave them as "
    "nofluke set them"
)
_NO_RESULT = (
    "a captured tool call never got a result, so the model asked for it but nothing shows that it ran; "
    "if that matters, check what the tool did"
)


class TrialFigures:
    """Collects a trial's model calls, and adds them to its trace turn by turn."""

    def __init__(self, context: TrialContext) -> None:
        self._context = context
        self._pending: list[Observed] = []  # Those that no trace has yet.
        self._websockets: list[Progress] = []
        self._results = _ResultMatcher()
        self._has_attempts = self._has_steps = False
        self._knows_what_ran = False  # The agent has a record of its own tool calls.
        self._stated: set[str] = set()  # The figures that the agent gave itself, in its last turn.
        self._zeroed: set[str] = set()  # Those that a turn with no call has counted as zero.

    def add(self, call: Observed) -> None:
        """Add a call that has just begun."""
        self._pending.append(call)
        self._has_attempts = True

    def add_websocket(self, progress: Progress) -> None:
        self._websockets.append(progress)

    def end_turn(self, stated: Collection[str]) -> None:
        """Add the calls that have ended to the trace. The `stated` figures stay, if the agent gave them."""
        trace, ended = self._context.trace, self._take_ended()
        self._stated = {name for name in stated if getattr(trace, name) is not None}
        for call in ended:
            if call.unknown:
                self._context.workspace.warn(f"a model call has unknown figures, because {call.unknown}")
        if (captured := _trace_of(ended)) is not None:
            self._has_steps, self._knows_what_ran = True, trace.tool_calls is not None
            _add_figures(trace, captured, self._stated)
            if _is_cut_off(trace.output, ended[-1].said):
                trace.mark_cut_off()
        elif self._context.earlier is not None:
            self._count_as_zero(trace)

    def _take_ended(self) -> list[Observed]:
        """Give tool calls their results, and return the model calls that have ended since the last turn."""
        if (earlier := self._context.earlier) is not None:  # A result may follow the user's approval.
            calls = earlier.tool_calls or []
            self._results.unanswered = [call for call in calls if call.id and call.result is None]
        for call in self._pending:
            self._results.read(call)
        ended = [call for call in self._pending if call.progress.ended is not None]
        self._pending = [call for call in self._pending if call.progress.ended is None]
        opened = [one for one in self._websockets if one.status == 101]
        return ended + [Observed(one, unknown="it went over a WebSocket") for one in opened]

    def _count_as_zero(self, trace: Trace) -> None:
        """Keep a turn that needed no model from making the whole conversation's figures unknown."""
        for name in FIGURES:
            if getattr(trace, name) is None:
                setattr(trace, name, [] if name == "tool_calls" else 0)
                self._zeroed.add(name)

    def end_trial(self) -> None:
        """Mark what remains unknown in the whole trace, and warn of it."""
        trace = self._context.trace
        unknown = set() if self._has_steps else set(self._zeroed)
        if self._pending:  # They were made, and what they used is not known.
            unknown |= {"cost", *TOKEN_COUNTS} - self._stated
        for name in unknown:
            setattr(trace, name, None)
        if trace.output is None:
            return
        if not self._has_steps and not self._has_attempts:
            self._context.workspace.warn(_NO_CALL)
        elif self._results.unanswered and trace.tool_calls and not self._knows_what_ran:
            self._context.workspace.warn(_NO_RESULT)


def _is_cut_off(output: Any, last: Said | None) -> bool:
    """Tell whether the agent's output is a reply that the token cap ended."""
    return last is not None and last.ending is Ending.CUT_OFF and last.text.strip() == str(output).strip()


class _ResultMatcher:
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


def _trace_of(calls: Sequence[Observed]) -> Trace | None:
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


def _add_figures(trace: Trace, captured: Trace, stated: set[str]) -> None:
    """Add captured figures to the agent's own trace, counting nothing twice.

    What the agent `stated` stays. What was only inferred, as from spans, stays if it covers more.
    """
    trace.model = trace.model or captured.model
    if "tool_calls" not in stated and captured.tool_calls is not None:
        trace.tool_calls = _merged(captured.tool_calls, trace.tool_calls)
    if "steps" not in stated:
        trace.steps = max(trace.steps or 0, captured.steps or 0)
    if (trace.tokens or 0) > (captured.tokens or 0):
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
