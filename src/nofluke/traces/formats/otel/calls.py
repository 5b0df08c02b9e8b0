"""Finding the model calls and tool calls in one trial's spans.

Several layers of instrumentation may report one model call, and one tool call can appear in the model's
reply, in its own span and in the next prompt. Each is counted once.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from nofluke.core.data import text_of
from nofluke.core.tool_log import TimedCall
from nofluke.core.trace import ToolCall, Trace
from nofluke.traces.calls import NOT_RECORDED
from nofluke.traces.formats import smolagents
from nofluke.traces.formats.otel.span import Span
from nofluke.traces.metrics import add_totals
from nofluke.traces.transcript import Transcript

# These instrumentations give every tool call a span, so a trial without such a span called no tool.
_TRACING_TOOLS = ("openinference.instrumentation.langchain", "pydantic-ai")
_FLAT_LISTS = ("llm.input_messages.", "llm.output_messages.", "gen_ai.prompt.", "gen_ai.completion.")


class SpanTree:
    """The spans in order of their start, with their nesting."""

    def __init__(self, spans: list[Span]) -> None:
        self._by_id = {span.id: span for span in spans}  # An export that was sent again repeats its spans.
        self.spans = sorted(self._by_id.values(), key=lambda span: (span.start, -span.end))
        self._guardrails = {span.id for span in self.spans if span.is_guardrail or span.is_named_guardrail}
        if all(self.is_guardrail(span) for span in self.spans if span.kind == "model"):
            # Every model call would be in a guardrail, so "guardrail" is just part of the agent's name.
            self._guardrails = {span.id for span in self.spans if span.is_guardrail}

    def ancestors(self, span: Span) -> Iterator[Span]:
        seen = {span.id}
        while span.parent in self._by_id and span.parent not in seen:
            seen.add(span.parent)
            span = self._by_id[span.parent]
            yield span

    def parent_of(self, span: Span) -> Span | None:
        """Return the nearest model, tool or agent span around this one."""
        return next((one for one in self.ancestors(span) if one.kind), None)

    def is_guardrail(self, span: Span) -> bool:
        """Tell whether the span is a guardrail or an evaluator, or within one."""
        lineage = chain([span], self.ancestors(span))
        return bool(self._guardrails) and any(one.id in self._guardrails for one in lineage)

    def is_in_tool(self, span: Span) -> bool:
        return any(one.kind == "tool" for one in self.ancestors(span))


def read_spans(spans: list[Span]) -> tuple[Trace, list[TimedCall]]:
    """Return the trace, with None for what the spans do not show, and its tool calls with their times."""
    tree = SpanTree(spans)
    ordered, models, tools = tree.spans, _model_calls(tree), _tool_runs(tree)
    # The user does not see what a guardrail or a tool's own model writes, nor smolagents' code.
    by_smolagents = any(span.scope == smolagents.SCOPE for span in ordered)
    user_facing = {span for span in models if not tree.is_guardrail(span)}
    user_facing = {span for span in user_facing if not tree.is_in_tool(span)} or user_facing
    trace = Trace()
    calls: list[TimedCall] = []
    waiting: list[ToolCall] = []  # Calls that the model made and that have no result yet, newest first.
    attached: set[int] = set()
    for span in sorted([*models, *tools], key=lambda span: span.start):
        if span.kind == "tool":
            new_calls = [] if _attach_run(span.tool_call, waiting, attached) else [replace(span.tool_call)]
        else:
            _take_results(span, waiting)
            if span in user_facing:
                _take_messages(span, trace, with_reply=not by_smolagents)
            new_calls = _distinct(span.reply.calls) if span.reply else []
            waiting[:0] = new_calls
        for call in new_calls:
            call.after = len(trace.messages)
            calls.append(TimedCall(call, span.start))
    if by_smolagents:
        calls = [timed for timed in calls if timed.call.name != smolagents.ANSWER_TOOL]
    traces_every_tool = any(span.kind == "agent" and span.scope in _TRACING_TOOLS for span in ordered)
    if tools or traces_every_tool or (models and all(span.reply for span in models)):
        trace.tool_calls = [timed.call for timed in calls]
    trace.steps = len(models) or None
    add_totals(trace, [span.usage() for span in models])
    return trace, calls


def _take_results(span: Span, waiting: list[ToolCall]) -> None:
    """Give waiting calls the results that appear in a model call's prompt."""
    for result in span.new_input.unmatched_results:
        if call := next(filter(result.answers, waiting), None):
            result.apply_to(call)
            waiting[:] = [other for other in waiting if other is not call]


def _take_messages(span: Span, trace: Trace, *, with_reply: bool) -> None:
    if not trace.messages:
        asked = [message for message in span.new_input.trace.messages if message["role"] == "user"]
        trace.messages += asked[-1:]
    if with_reply and span.reply and span.reply.trace.messages:
        trace.messages += span.reply.trace.messages
        trace.output = span.reply.trace.output or trace.output


def _distinct(calls: list[ToolCall]) -> list[ToolCall]:
    """Drop repeats. Instrumentation may list a call both as a content block and among the reply's calls."""
    by_key = {(call.id or index, call.name, text_of(call.args)): call for index, call in enumerate(calls)}
    return list(by_key.values())


def _attach_run(run: ToolCall, waiting: list[ToolCall], attached: set[int]) -> bool:
    """Give a tool span's outcome to the model's call that asked for it. Tell whether there was one."""
    named = [call for call in waiting if call.name == run.name]
    if run.id:
        named = [call for call in named if call.id == run.id or not (call.id or id(call) in attached)]
    else:
        named = [call for call in named if id(call) not in attached]
    if not named:
        return False
    # LangChain writes a lone argument without its name.
    bare = run.args if run.invalid_args is None else run.invalid_args
    alike = (call for call in named if call.args == run.args or _values(call.args) in ([bare], [str(bare)]))
    call = next(alike, named[0])
    attached.add(id(call))
    call.result, call.error, call.id = run.result, run.error, call.id or run.id
    if isinstance(run.args, dict):
        call.args, call.invalid_args = run.args, None
    if run.result is not None or run.error is not None or not call.id:  # Else wait for the next prompt.
        waiting[:] = [other for other in waiting if other is not call]
    return True


def _values(args: Any) -> list[Any]:
    return list(args.values()) if isinstance(args, dict) else []


def _model_calls(tree: SpanTree) -> list[Span]:
    """Return one span for each model call, with the attributes of every layer that reported it."""
    children: dict[Span, list[Span]] = {span: [] for span in tree.spans if span.kind == "model"}
    outermost: list[Span] = []
    for span in children:
        # A call that a tool makes is its own, even where the tool runs within a model's span.
        parent = tree.parent_of(span)
        if parent and parent.kind == "model":
            children[parent].append(span)
        else:
            outermost.append(span)
    calls, stack = [], [(span, span.attributes) for span in reversed(outermost)]
    while stack:
        span, attributes = stack.pop()
        inner_calls = [inner for inner in children[span] if not _was_rejected(inner)]
        if len(inner_calls) == 1:  # Both spans are one call, and the outer may know what the inner does not.
            stack.append((inner_calls[0], _overlaid(attributes, inner_calls[0].attributes)))
        elif inner_calls:
            stack += [(inner, inner.attributes) for inner in reversed(inner_calls)]
        elif not _was_rejected(span):
            calls.append(replace(span, attributes=attributes))
    return _merge_duplicates(sorted(calls, key=lambda span: (span.start, -span.end)), _merged_call)


def _overlaid(outer: dict[str, Any], inner: dict[str, Any]) -> dict[str, Any]:
    """Merge attributes. Layers may number messages differently, so each list comes whole from one."""
    replaced = tuple(prefix for prefix in _FLAT_LISTS if any(key.startswith(prefix) for key in inner))
    return {key: value for key, value in outer.items() if not key.startswith(replaced)} | inner


def _was_rejected(span: Span) -> bool:
    """Tell whether the provider refused this request, which then does not count as a step."""
    return span.error is not None and span.reply is None and span.usage().input_tokens is None


def _merge_duplicates(spans: Iterable[Span], merge: Callable[[Span, Span], Span | None]) -> list[Span]:
    """Merge overlapping spans of different instrumentation. `merge` returns None for two separate calls."""
    kept: list[Span] = []
    running: list[tuple[int, set[str]]] = []  # An index into `kept`, and the scopes that reported it.
    for span in spans:
        running = [(index, scopes) for index, scopes in running if kept[index].end >= span.start]
        for index, scopes in running:
            if span.scope not in scopes and (merged := merge(kept[index], span)):
                kept[index] = merged
                scopes.add(span.scope)
                break
        else:
            running.append((len(kept), {span.scope}))
            kept.append(span)
    return kept


def _merged_call(outer: Span, inner: Span) -> Span | None:
    """Merge two spans if a framework and its client both report one model call in them."""
    if inner.start < outer.end and inner.end <= outer.end and _same_call(outer, inner):
        return replace(outer, attributes=_overlaid(outer.attributes, inner.attributes))
    return None


def _same_call(one: Span, other: Span) -> bool:
    usages = one.usage(), other.usage()
    shorter, longer = sorted((usage.model or "" for usage in usages), key=len)
    if shorter not in longer:
        return False
    if one.reply and other.reply:
        return _content(one.reply) == _content(other.reply)
    counts = {(usage.input_tokens, usage.output_tokens) for usage in usages}
    return len(counts) == 1 and (None, None) not in counts


def _content(reply: Transcript) -> list[Any]:
    return [reply.trace.output, *((call.name, call.args) for call in reply.calls)]


def _tool_runs(tree: SpanTree) -> list[Span]:
    """Return one span for each run of a tool."""

    def is_repeat(span: Span) -> bool:  # As when an MCP client and its server both report a call.
        parent = tree.parent_of(span)
        if parent is None or parent.kind != "tool" or parent.tool_call.name != span.tool_call.name:
            return False
        return parent.scope != span.scope or (parent.tool_call.id or "none") == span.tool_call.id

    runs = (span for span in tree.spans if span.kind == "tool" and not is_repeat(span))
    # A framework's own spans and its instrumentation's may be two trees, which both have the run.
    return _merge_duplicates(runs, _merged_run)


def _same_run(one: ToolCall, other: ToolCall) -> bool:
    if one.name != other.name:
        return False
    if one.id and other.id:
        return one.id == other.id
    return one.args == other.args or NOT_RECORDED in (one.invalid_args, other.invalid_args)


def _merged_run(first: Span, second: Span) -> Span | None:
    call, inner = first.tool_call, second.tool_call
    if not _same_run(call, inner):
        return None
    if inner.invalid_args != NOT_RECORDED:
        call.args, call.invalid_args = inner.args, inner.invalid_args
    call.result = call.result if inner.result is None else inner.result
    call.error, call.id = inner.error or call.error, call.id or inner.id
    return first
